"""Plain ways to judge a motion, which share no code with the package."""

import numpy as np
from scipy.interpolate import CubicHermiteSpline, PPoly


def interpolations(log):
    """The cubic and the quintic of a trajectory controller."""
    h, rise = np.diff(log.t)[:, None], np.diff(log.q, axis=0)
    (v0, v1), (a0, a1) = ((x[:-1], x[1:]) for x in (log.qd, log.qdd))
    quintic = [
        (12 * rise - 6 * (v0 + v1) * h + (a1 - a0) * h**2) / (2 * h**5),
        (-30 * rise + (16 * v0 + 14 * v1) * h + (3 * a0 - 2 * a1) * h**2) / (2 * h**4),
        (20 * rise - (12 * v0 + 8 * v1) * h + (a1 - 3 * a0) * h**2) / (2 * h**3),
        a0 / 2,
        v0,
        log.q[:-1],
    ]
    return CubicHermiteSpline(log.t, log.q, log.qd), PPoly(np.array(quintic), log.t)


def distances(point, rows):
    """From a point to each of the lines between the rows."""
    lines, offsets = np.diff(rows, axis=0), point - rows[:-1]
    shares = ((offsets * lines).sum(1) / ((lines**2).sum(1) + 1e-300)).clip(0, 1)
    return np.linalg.norm(offsets - shares[:, None] * lines, axis=1)


def assert_follows(q, plan, tolerance):
    """Close positions q stay near the plan's lines, and pass each of its rows in order."""
    assert np.abs(q[[0, -1]] - plan[[0, -1]]).max() < 1e-9
    assert max(distances(point, plan).min() for point in q[:: len(q) // 700 + 1]) <= tolerance
    reached = 0
    for row in plan:
        near = np.flatnonzero(distances(row, q[reached:]) <= 1.02 * tolerance)
        assert len(near), f"{row} is left out"
        reached += near[0]


def random_waypoints(rng, joints):
    """Long moves, approach points, slight kinks, reversals, repeated rows and tiny detours."""
    rows = [rng.uniform(-1, 1, joints), rng.uniform(-1, 1, joints)]
    for _ in range(rng.integers(1, 6)):
        last, onward, aside = rows[-1], rows[-1] - rows[-2], rng.normal(size=joints)
        choices = [
            rng.uniform(-1, 1, joints),
            last + aside * 10 ** rng.uniform(-4, -1),
            last + (onward + aside * np.linalg.norm(onward) * rng.uniform(0, 0.2)) * 10 ** rng.uniform(-2, 0),
            last - onward * 10 ** rng.uniform(-3, 0),
            last,
        ]
        rows.append(choices[rng.integers(len(choices))])
    return np.array(rows)[:: rng.choice([1, -1])]
