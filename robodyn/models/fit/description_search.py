"""The conventions under which a description is the robot as logged: its mounting, its joints' directions and
zeros, the efforts' signs, and the joints whose effort leaves gravity out.

Each change from the given conventions has a price, so the simplest explanation wins. The search makes one
change at a time, in right angles, and then frees all angles.

A mounting wins over a zero that does the same. The prices and thresholds were chosen on the real logs of six
arms, sound and with injected faults.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from robodyn.models.fit.chain_search import RIGHT_ANGLE
from robodyn.models.fit.conventions import CLEAR, LIKELY, Conventions
from robodyn.models.fit.description_score import MOUNTING, DescriptionScore

PRICE = LIKELY  # nats per row, for each change
WHILE_SEARCHING = 0.5  # of that price: the first of several changes may gain little
AS_GOOD = 0.15  # nats per row, within which the log cannot tell two conventions apart
BEAM = 4
MOST_CHANGES = 8
POOR_FIT = 1.3  # times the rough model's error, on the typical joint: worth a longer search
MOST_RIVALS = 2
LEAST_ANGLE = 0.05  # rad or m: the errors of real sensors look like smaller ones


class Match(NamedTuple):
    conventions: Conventions
    rivals: tuple[Conventions, ...] = ()  # those that fit about as well, or somewhat better
    untested: tuple[int, ...] = ()  # the joints whose direction the log does not show


class DescriptionSearch:
    """A search that remembers the cost of all conventions that it has tried.

    Args:
        turning: the joints whose direction and zero may change; `revolute` are those of them that turn.
        gravity_is_stated: whether the user gave it. Then it changes only if nothing else explains the log.
    """

    def __init__(
        self,
        score: DescriptionScore,
        given: Conventions,
        turning: list[int],
        revolute: list[int],
        gravity_is_stated: bool,
    ) -> None:
        self._score = score
        self._given = given
        self._turning = turning
        self._revolute = revolute
        self._gravity_is_stated = gravity_is_stated
        self._costs: dict[Conventions, float] = {}

    def run(self) -> Match:
        given = self._given
        self._descend(given)
        self._widen()
        for _ in range(2):
            before = self._best()
            polished = self._with_free_angles(before)
            if self._best() == before:
                break
            self._descend(polished)
        best = self._best()
        if self._costs[given] - self._costs[best] > CLEAR:
            return Match(best, self._rivals(best), self._untested(best))
        likely = self._priced(best) < self._priced(given) - AS_GOOD / 2
        return Match(given, (best,) * likely, self._untested(given))

    def _rivals(self, best: Conventions) -> tuple[Conventions, ...]:
        """Those with other changes, and no more of them, that fit about as well."""
        found = {self._changes(best): best}
        for each in sorted(self._costs, key=self._priced):
            as_simple = self._count(each) < self._count(best) + 0.5
            if as_simple and self._priced(each) < self._priced(best) + AS_GOOD:
                found.setdefault(self._changes(each), each)
        return tuple(found.values())[1 : 1 + MOST_RIVALS]

    def _untested(self, chosen: Conventions) -> tuple[int, ...]:
        """The joints whose other direction would not have been corrected."""
        opposite = {joint: replace(chosen, reversed=chosen.reversed ^ {joint}) for joint in self._turning}
        bound = self._priced(chosen, 0) + CLEAR
        return tuple(joint for joint, each in opposite.items() if self._priced(each, 0) < bound)

    def _descend(self, current: Conventions) -> None:
        """The best change, for as long as one gains. Most logs stop at the first."""
        while better := self._improvements(current):
            current = better[0]

    def _widen(self) -> None:
        """The best first change can lead to the robot's mirror image, so a beam looks for fewer changes."""
        beam = [self._given]
        for changes in range(1, MOST_CHANGES + 1):
            best = self._best()
            if changes > math.ceil(self._count(best)) and self._score.misfit(best) < POOR_FIT:
                return
            following = dict.fromkeys(each for member in beam for each in self._improvements(member))
            beam = sorted(following, key=self._priced)[:BEAM]

    def _improvements(self, now: Conventions) -> list[Conventions]:
        """With the best first."""
        bound = self._priced(now, WHILE_SEARCHING)
        better = [each for each in self._neighbours(now) if self._priced(each, WHILE_SEARCHING) < bound]
        return sorted(better, key=self._priced)

    def _neighbours(self, now: Conventions) -> Iterator[Conventions]:
        """Those that differ only in the efforts' signs come together, because they share a regressor."""
        driven = frozenset(self._score.joints)
        everything = frozenset(now.order)
        for flip in [driven, *(frozenset({joint}) for joint in driven)]:
            yield replace(now, flipped=now.flipped ^ flip)
        for joint in self._turning:
            yield (turned := replace(now, reversed=now.reversed ^ {joint}))
            yield replace(turned, flipped=now.flipped ^ ({joint} & driven))  # only its position was negated
            for zero in (-1, 0, 1, 2) if joint in self._revolute else (0,):
                yield _with_zero(now, joint, zero * RIGHT_ANGLE)
        if self._gravity_is_stated and not self._given.has_gravity:
            return
        yield replace(now, weightless=everything if now.has_gravity else frozenset())
        if now.has_gravity:
            yield from (replace(now, weightless=now.weightless ^ {joint}) for joint in driven)
            for gravity in self._mountings():
                yield (mounted := replace(now, gravity=gravity))
                yield replace(mounted, flipped=now.flipped ^ driven)  # at rest, each undoes the other

    def _mountings(self) -> list[tuple[float, ...]]:
        axes = math.hypot(*self._given.gravity) * np.r_[np.eye(3), -np.eye(3)] + 0.0
        return [self._given.gravity, *map(tuple, axes.tolist())]

    def _with_free_angles(self, start: Conventions) -> Conventions:
        """All zeros and the mounting are fitted. Then each goes back to a right angle, unless that costs."""
        free = [*self._turning, *[MOUNTING] * start.has_gravity]
        current = self._score.polished(start, free)
        if self._score.cost(current) > self._priced(start, 0) - PRICE:
            return start
        for angle in list(free):
            if _distance(current, unchanged := self._as_given(current, angle)) < LEAST_ANGLE:
                current = unchanged
                free.remove(angle)
        current = self._score.polished(current, free)
        # Where a zero and the mounting can stand in for each other, the later one is left to do it.
        free.sort(key=partial(self._oddness, current))
        for angle in sorted(free, key=lambda each: (each == MOUNTING) != self._gravity_is_stated):
            others = [each for each in free if each != angle]
            options = dict.fromkeys([self._as_given(current, angle), self._squared(current, angle)])
            simpler = min((self._score.polished(each, others) for each in options), key=self._unlisted)
            slight = self._oddness(current, angle) < LEAST_ANGLE
            if slight or self._unlisted(simpler) < self._unlisted(current):
                current, free = simpler, others
        self._priced(current)
        return current

    def _unlisted(self, conventions: Conventions) -> float:
        """`_priced`, for steps on the way, which are no candidates."""
        return self._score.cost(conventions) + PRICE * self._count(conventions)

    def _as_given(self, now: Conventions, angle: int) -> Conventions:
        return replace(now, gravity=self._given.gravity) if angle == MOUNTING else _with_zero(now, angle, 0.0)

    def _squared(self, now: Conventions, angle: int) -> Conventions:
        """With this angle at the nearest right one."""
        if angle == MOUNTING:
            return replace(now, gravity=max(self._mountings(), key=lambda each: np.dot(each, now.gravity)))
        turns = round(now.zeros[angle] / RIGHT_ANGLE) * (angle in self._revolute)
        return _with_zero(now, angle, ((turns + 1) % 4 - 1) * RIGHT_ANGLE)

    def _oddness(self, now: Conventions, angle: int) -> float:
        return _distance(now, self._squared(now, angle))

    def _best(self) -> Conventions:
        return min(self._costs, key=self._priced)

    def _priced(self, conventions: Conventions, share: float = 1.0) -> float:
        """The cost, with this share of the price of its changes."""
        if conventions not in self._costs:
            self._costs[conventions] = self._score.cost(conventions)
        return self._costs[conventions] + share * PRICE * self._count(conventions)

    def _count(self, now: Conventions) -> float:
        """How many changes. One to all joints counts once, and an odd angle one and a half times."""
        flipped = len(now.flipped)
        driven = len(self._score.joints)
        count: float = min(flipped, 1 + driven - flipped) + len(now.reversed)
        count += len(now.partly_weightless) + (now.has_gravity != self._given.has_gravity)
        count += sum(1.5 if zero % RIGHT_ANGLE else 1 for zero in now.zeros if zero)
        if self._is_remounted(now):  # a little less than a zero, which would also move the joint's limits
            count += (0.9 if now.gravity in self._mountings() else 1.4) + self._gravity_is_stated
        return count

    def _is_remounted(self, now: Conventions) -> bool:
        return now.has_gravity and now.gravity != self._given.gravity

    def _changes(self, now: Conventions) -> tuple:
        """What was changed, however far."""
        return now.flipped, now.weightless, now.reversed, tuple(map(bool, now.zeros)), self._is_remounted(now)


def _distance(one: Conventions, other: Conventions) -> float:
    """In rad or m."""
    tilt = math.dist(one.gravity, other.gravity) / math.hypot(*one.gravity)
    return tilt + math.dist(one.zeros, other.zeros)


def _with_zero(now: Conventions, joint: int, zero: float) -> Conventions:
    return replace(now, zeros=(*now.zeros[:joint], zero, *now.zeros[joint + 1 :]))
