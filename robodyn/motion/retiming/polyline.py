"""A plan as the straight lines from each row to the next: what a retimed motion is held to."""

import numpy as np
from scipy.signal import find_peaks

from robodyn.errors import InputError

CORNER = 0.5  # rad: a sharper turn of the path, within CORNER_SPAN tolerances to either side, is a stop
CORNER_SPAN = 20
MOST_VERTICES = 20_000


class Polyline:
    """Positions (rows, joints), with their progress along the path.

    Attributes:
        arc: (rows,), the distance from the start. It never falls, and noise adds little to it, because it is
            measured along an outline that keeps within half the tolerance of the rows.
        corners: the first row, those at which a motion has to stop, and the last.
    """

    def __init__(self, q: np.ndarray, tolerance: float) -> None:
        self.q = q
        vertices, self.arc = _outline(q, tolerance / 2)
        if self.arc[-1] == 0:
            raise InputError("the plan does not move, so it has no path to time")
        sharp = _corners(self.arc[vertices], q[vertices], CORNER_SPAN * tolerance)
        self.corners = vertices[[0, *sharp, -1]]

    def __call__(self, arc: np.ndarray) -> np.ndarray:
        return along(arc, self.arc, self.q)


def along(wanted: np.ndarray, arc: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(wanted, joints): positions on the lines through points (rows, joints), by arc length."""
    return np.column_stack([np.interp(wanted, arc, column) for column in points.T])


def angles(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Between the directions in each row of a and b."""
    sizes = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return np.arccos(np.divide((a * b).sum(1), sizes, out=np.ones_like(sizes), where=sizes > 0).clip(-1, 1))


def too_intricate(what: str) -> InputError:
    return InputError(f"the path has over {what}: time it in parts or, if it is noisy, raise the tolerance")


def _outline(q: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows that the Douglas-Peucker algorithm keeps, and every row's distance along their chords."""
    vertices = [0]
    pending = [len(q) - 1]
    arc = np.zeros(len(q))
    while pending:
        rows = slice(vertices[-1], pending[-1] + 1)
        progress, astray = _along_chord(q[rows])
        if astray.max() <= tolerance:
            arc[rows] = arc[rows.start] + progress
            vertices.append(pending.pop())
        else:
            pending.append(rows.start + int(astray.argmax()))
        if len(vertices) > MOST_VERTICES:
            raise too_intricate(f"{MOST_VERTICES:,} rows that each change its direction")
    return np.array(vertices), arc


def _along_chord(q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place on the chord, and its distance from there. The places never go back."""
    offsets = q - q[0]
    length = np.linalg.norm(offsets[-1])
    direction = offsets[-1] / (length or 1)
    nearest = (offsets @ direction).clip(0, length)
    progress = (np.maximum.accumulate(nearest) + np.minimum.accumulate(nearest[::-1])[::-1]) / 2
    progress[[0, -1]] = 0, length
    astray = np.linalg.norm(offsets - progress[:, None] * direction, axis=1)
    astray[[0, -1]] = 0
    return progress, astray


def _corners(arc: np.ndarray, points: np.ndarray, span: float) -> list[int]:
    before, after = along(arc - span, arc, points), along(arc + span, arc, points)
    sharp = angles(points - before, after - points) > CORNER
    # Rows that are far apart can each be a corner, while of close ones only the sharpest is.
    places = np.sort(np.r_[arc, (arc[:-1] + span / 2)[np.diff(arc) > span]])
    heights = np.zeros(len(places))
    arriving, leaving, across = np.linalg.norm([points - before, after - points, after - before], axis=2)
    heights[np.searchsorted(places, arc)] = (arriving + leaving - across) * sharp
    found = np.searchsorted(arc, places[find_peaks(heights)[0]])
    return found[(arc[found] > span / 4) & (arc[found] < arc[-1] - span / 4)].tolist()
