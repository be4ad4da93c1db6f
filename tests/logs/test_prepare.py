import numpy as np
import pytest

from robodyn.errors import InputError, RobodynWarning
from robodyn.logs.idle import informative_rows
from robodyn.logs.log import Log
from robodyn.logs.prepare import Preparation, prepare


def error(prepared, truth, name):
    """Root mean square, relative to the signal's."""
    return (
        np.sqrt(np.mean((getattr(prepared.log, name) - truth[name][prepared.rows]) ** 2)) / truth[name].std()
    )


def encoders(m, **changes):
    return Log(**{"t": m["t"], "q": np.round(m["q"], 4), "tau": m["tau"]} | changes)


@pytest.mark.parametrize("clock", [None, np.zeros(9)])
def test_a_complete_log_passes_untouched(motion, assert_signals, clock):
    m = motion(9) | {"t": clock}
    prepared = prepare(Log(**m, episode=np.arange(9), effort="command"), Preparation(1.0, True, 0.1))
    assert_signals(prepared.log, m, without=["t"] * (clock is None), atol=0)
    assert prepared.rows.tolist() == prepared.log.episode.tolist() == list(range(9))
    np.testing.assert_array_equal(prepared.smooth_tau, m["tau"])
    with pytest.warns(RobodynWarning, match="cutoff is not applied"):
        prepare(Log(**m, preparation=Preparation(cutoff=5)))


@pytest.mark.parametrize("logged", [(), ("qd",), ("qdd",)])
def test_missing_derivatives_are_computed_and_the_rest_is_kept(motion, logged):
    m = motion(1000)
    log = encoders(m, **{name: m[name] for name in logged})
    prepared = prepare(log)
    assert error(prepared, m, "qd") < 0.002 and error(prepared, m, "qdd") < 0.01
    for name in ("t", "q", "tau", *logged):
        np.testing.assert_array_equal(getattr(prepared.log, name), getattr(log, name)[prepared.rows])


def test_a_planned_motion_keeps_every_row(motion):
    m = motion()
    prepared = prepare(Log(t=m["t"], q=m["q"]))
    assert prepared.smooth_tau is None and len(prepared.rows) == 200 and error(prepared, m, "qdd") < 0.01


def test_wrapped_angles_stay_wrapped_and_do_not_jump():
    t = np.arange(500) / 100
    m = {"t": t, "q": np.c_[3 * t**2 % (2 * np.pi) - np.pi], "qd": np.c_[6 * t]}
    prepared = prepare(Log(t=t, q=m["q"]))
    assert error(prepared, m, "q") == 0 and error(prepared, m, "qd") < 1e-6


@pytest.mark.parametrize("fault", ["uneven", "jitter", "coarse", "bursts", "dropped", "doubled", "epoch"])
def test_faulty_clocks(motion, fault):
    random, even = np.random.default_rng(0), np.arange(1200) / 100
    jittered, lossy = even + random.uniform(0, 0.006, 1200), even[random.random(1200) > 0.03]
    doubled = np.sort(np.r_[even, even[::17]])
    sampled, stamped = {
        "uneven": (jittered, jittered),
        "jitter": (even, jittered),
        "coarse": (even, np.arange(1200) // 4 * 0.04),
        "bursts": (even, np.arange(1200) // 4 * 0.04 + np.arange(1200) % 4 * 1e-5),
        "dropped": (lossy, lossy + random.uniform(0, 0.002, len(lossy))),
        "doubled": (doubled, doubled),
        "epoch": (even, even + 1.7e9),
    }[fault]
    m = motion(t=sampled)
    prepared = prepare(encoders(m, t=stamped))
    assert error(prepared, m, "qdd") < 0.01 and prepared.log.episode.max() == 0


@pytest.mark.parametrize("edge", ["episode", "gap", "clock reset"])
def test_the_filter_never_crosses_an_edge(motion, edge):
    first, second = motion(300), motion(300, speed=0.5)
    both = {name: np.concatenate([first[name], second[name]]) for name in first}
    both["t"][300:] += {"episode": 3.0, "gap": 3.2, "clock reset": 0.0}[edge]
    episode = np.arange(600) // 300 * (edge == "episode")
    together, alone = (
        prepare(log, Preparation(5.0)) for log in (encoders(both, episode=episode), encoders(first))
    )
    np.testing.assert_allclose(together.log.qdd[together.log.episode == 0], alone.log.qdd, atol=1e-6)
    assert together.log.episode.max() == 1


@pytest.mark.parametrize("delay", [0, 3])
def test_a_held_and_delayed_command_lines_up_with_its_acceleration(delay):
    step = 0.02
    command = np.sin(np.outer(np.arange(600) * step, [5.0, 9.0])).sum(axis=1)
    applied = np.r_[np.zeros(delay), command][:600]  # moves a unit mass, integrated exactly
    qd = np.r_[0, np.cumsum(applied * step)[:-1]]
    q = np.r_[0, np.cumsum(qd * step + applied * step**2 / 2)[:-1]]
    log = Log(t=np.arange(600) * step, q=q[:, None], tau=command[:, None], effort="command")

    def mismatch(**settings):
        prepared = prepare(log, Preparation(**settings))
        return np.std(prepared.log.tau - prepared.log.qdd)

    assert mismatch(delay=delay * step) < 0.01 < 0.05 < mismatch(delay=delay * step, hold=False)


def test_the_effort_loses_what_the_accelerations_lose(motion):
    slow, shaking = motion(2000, 1), motion(2000, 1, speed=20)
    m = {name: slow[name] + shaking[name] / 400 for name in ("q", "qdd")}
    prepared = prepare(Log(t=slow["t"], q=m["q"], tau=2 * m["qdd"]), Preparation(cutoff=3))
    assert np.std(prepared.smooth_tau - 2 * prepared.log.qdd) < 0.1
    assert np.std(prepared.log.tau - 2 * prepared.log.qdd) > 2  # the effort to score on still shakes


def test_the_effort_keeps_the_jump_of_friction(motion):
    m = motion(3000)
    prepared = prepare(encoders(m, tau=2 * m["qdd"] + 3 * np.sign(m["qd"])))
    expected = 2 * prepared.log.qdd + 3 * np.sign(m["qd"][prepared.rows])
    assert np.abs(prepared.smooth_tau - expected).max() < 0.5


def test_later_logs_get_the_stored_settings_unless_they_set_their_own(motion):
    stored = prepare(encoders(motion(1000), effort="voltage")).settings
    assert stored.hold and 1 < stored.cutoff < 10
    assert prepare(encoders(motion(1000, speed=1.5)), stored).settings == stored
    assert prepare(encoders(motion(1000), preparation=Preparation(9)), stored).settings.cutoff == 9
    with pytest.warns(RobodynWarning, match="too fast for the filter"):
        prepare(encoders(motion(1000, speed=8)), Preparation(stored.cutoff))


def test_columns_follow_the_model_by_name(motion):
    m = motion()
    model = Log(**m, joint_names=["c", "a", "b"]).joints
    prepared = prepare(Log(**m, joint_names=["a", "b", "c"]), joints=model)
    np.testing.assert_array_equal(prepared.log.tau, m["tau"][:, [2, 0, 1]])
    assert prepared.log.joints == model
    np.testing.assert_array_equal(prepare(Log(**m), joints=model).log.q, m["q"])
    planned = Log(q=m["q"], qd=m["qd"], qdd=m["qdd"], effort="current")  # no effort, so its kind is no matter
    assert prepare(planned, joints=model).log.joints == model


@pytest.mark.parametrize(
    ("count", "robot", "message"),
    [
        (2, {}, "2 joints.*the model has 3"),
        (3, {"joint_names": ["a", "b", "x"]}, "no joint c"),
        (3, {"joint_types": ["revolute", "prismatic", "revolute"]}, "type of b is 'prismatic'"),
        (3, {"effort": "current"}, "effort is a current"),
        (3, {"effort_units": "mN m"}, "effort unit of a"),
        (3, {"actuated": [True, True, False], "tau": np.zeros((200, 3))}, "c is 'passive'"),
    ],
)
def test_another_robot_is_refused(motion, count, robot, message):
    with pytest.raises(InputError, match=message):
        prepare(
            Log(**motion(joints=count) | robot), joints=Log(**motion(), joint_names=["a", "b", "c"]).joints
        )


def test_what_cannot_be_differentiated_says_why(motion):
    m = motion()
    for changes, message in [
        ({"t": None}, "no clock"),
        ({"t": np.zeros(200)}, "never advances"),
        ({"episode": np.arange(200) // 5}, "8 rows in a row"),
        ({"preparation": Preparation(cutoff=0.1)}, "too short for a filter"),
    ]:
        with pytest.raises(InputError, match=message):
            prepare(encoders(m, **changes))
    with pytest.warns(RobodynWarning, match="only 195 of 200 rows"):
        prepare(encoders(m, tau=None, episode=np.arange(200) // 195))


def test_a_robot_at_rest_has_zero_derivatives():
    prepared = prepare(Log(t=np.arange(100) / 100, q=np.ones((100, 2)), tau=np.ones((100, 2))))
    np.testing.assert_allclose(np.c_[prepared.log.qd, prepared.log.qdd], 0, atol=1e-8)
    assert len(prepared.rows) > 80


def test_long_rests_are_thinned_and_all_else_stays(motion):
    moving = motion(600)["qd"]
    qd = np.concatenate([np.zeros((20_000, 3)), moving, np.zeros((40, 3)), moving])
    qd += np.random.default_rng(0).normal(0, 0.02, qd.shape)
    rows = informative_rows(Log(q=qd, qd=qd))
    assert rows[rows >= 20_000].tolist() == list(range(20_000, len(qd)))
    assert 0.2 < (len(rows) - 1200) / len(rows) < 0.3 and rows[0] == 0
    assert len(informative_rows(Log(q=qd[19_900:], qd=qd[19_900:]))) == len(qd) - 19_900


def test_a_chosen_cutoff_gives_way_to_a_faster_plan_and_a_given_one_does_not(motion):
    slow = motion(3000, speed=0.3)
    stored = prepare(Log(t=slow["t"], q=slow["q"].round(3), tau=slow["tau"])).settings
    move = np.exp(-(((slow["t"] - 15) / 0.2) ** 2))[:, None]  # its sharpest acceleration is -2 / 0.2²
    plan = Log(t=slow["t"], q=slow["q"] + 0.1 * move)
    assert stored.cutoff < 2
    assert (prepare(plan, stored).log.qdd - slow["qdd"]).min() == pytest.approx(-5, rel=0.02)
    assert prepare(plan, Preparation(cutoff=stored.cutoff)).settings.cutoff == stored.cutoff


@pytest.mark.parametrize("rows", [slice(500, 501), slice(0, 100)], ids=["glitch", "fast joint"])
def test_a_very_high_speed_does_not_make_ordinary_motion_idle(motion, rows):
    signals = motion(1000)
    signals["qd"][rows, 0] = 628
    assert len(informative_rows(Log(**signals))) == 1000


def test_a_plan_takes_the_joint_types_of_the_model(motion):
    wanted = Log(**motion(), joint_types=["prismatic", "revolute", "revolute"]).joints
    assert prepare(Log(**motion() | {"tau": None}), joints=wanted).log.joint_types == wanted.types


def test_matching_names_to_an_unnamed_model_is_said_or_refused(motion):
    unnamed = Log(**motion()).joints
    with pytest.warns(RobodynWarning, match="in this order: b, a, c"):
        prepare(Log(**motion(), joint_names=["b", "a", "c"]), joints=unnamed)
    with pytest.raises(InputError, match="joint2 is not where the model has it"):
        prepare(Log(**motion(), joint_names=["joint2", "joint3", "joint4"]), joints=unnamed)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"t": np.arange(200).astype("timedelta64[ms]")}, "convert times to seconds"),
        ({"t": np.ma.masked_equal(np.arange(200), 7)}, "masked"),
        ({"actuated": True}, "an entry per joint"),
        ({"preparation": {"cutoff": 5}}, "robodyn.Preparation"),
    ],
)
def test_values_that_would_be_misread_are_refused(motion, change, message):
    with pytest.raises(InputError, match=message):
        Log(**motion() | change)
