import pytest
from scipy import constants

from robodyn.logs.units import parse_unit, split_unit

SPELLINGS = {
    "mrad,mrad/s,mN m,mN·m,mN-m,Nmm,N.mm,mN,mA,msec,milliseconds,mm/s²": 1e-3,
    "µrad,μs,um,uA,µNm": 1e-6,
    "kN m,kNm,kN": 1e3,
    "N cm,cNm": 1e-2,
    "Nm,m N,rad s^-1,rad·s⁻²,hh:mm:ss": 1,
    "deg,°/s,º,degrees per second": constants.degree,
    "rpm,rev/min": 2 * constants.pi / 60,
    "lbf ft,ft-lb": constants.lbf * constants.foot,
    "oz-in": constants.lbf / 16 * constants.inch,
    "kgf cm": constants.kgf / 100,
}


def test_factors_to_si():
    expected = {unit: factor for units, factor in SPELLINGS.items() for unit in units.split(",")}
    assert {unit: parse_unit(unit).factor for unit in expected} == pytest.approx(expected)


def test_words_are_not_taken_for_units():
    names = ["tau_min", "head_turn", "q_cam", "q_joint_1_s", "tau_m"]
    assert [split_unit(name) for name in names] == [(name, None) for name in names]
