"""Planning in a thread of its own, while a fast loop follows the last plan."""

import math
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from robodyn.control.planner import Planner, require_positive
from robodyn.control.policy import Policy
from robodyn.control.problem import ForwardProblem
from robodyn.errors import InputError
from robodyn.forward.arguments import require_counts

MARGIN = 1.25  # on the time that the last plan took


class _Scheduled(NamedTuple):
    policy: Policy
    start: int  # in steps since the first call
    seconds: float  # that it took to make


class BackgroundPlanner:
    """`controller(state, t)` returns an action at once, at any rate. `t` is the loop's clock, in seconds.

    Meanwhile the planner works on the state that the model predicts for when it will be done. Its plan takes
    over then. Use it in a `with` block, which ends the thread.

    Args:
        planner: of a `ForwardProblem`.
        dt: the seconds in one step of its model.
        state: where the robot is. The first plans are made here and now, which may compile.
        lead: how many steps ahead a plan starts. By default, as many as the last one took.

    Attributes:
        overdue: whether the last call came after the end of its plan, whose last gains then hold the robot.
    """

    def __init__(self, planner: Planner, dt: float, state: ArrayLike, *, lead: int | None = None) -> None:
        require_positive(dt=dt)
        if not isinstance(planner, Planner):
            raise InputError(f"expected a planner such as ILQR, not a {type(planner).__name__}")
        if lead is not None:
            require_counts(lead=lead)
            if lead >= len(planner.centre):
                raise InputError(f"lead must be under the horizon of {len(planner.centre)} steps, not {lead}")
        self._planner = planner
        self._dt = dt
        self._lead = lead
        self.overdue = False
        planner.reset()
        planner(np.asarray(state, float))
        first = _Scheduled(planner.policy(), 0, 0.0)
        assert isinstance(planner.problem, ForwardProblem)  # or there would be no policy
        self._model = planner.problem.model(planner.start)
        seconds = self._plan(first, np.asarray(state, float), 0, 1).seconds  # for a first guess at the lead
        planner.reset()
        planner(np.asarray(state, float))
        self._current = _Scheduled(planner.policy(), 0, seconds)
        self._next: Future[_Scheduled] | None = None
        self._origin: float | None = None
        self._step = -1
        self._thread = ThreadPoolExecutor(1, "robodyn planner")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._thread.shutdown()

    def __call__(self, state: ArrayLike, t: float) -> np.ndarray:
        """The action for a state (state size,). Whatever went wrong in the planner is raised here."""
        origin = t if self._origin is None else self._origin
        steps = (t - origin) / self._dt + 1e-9
        if not self._step <= steps < math.inf:
            raise InputError(f"t must be finite and must not go back, and is {t}")
        self._origin = origin
        if self._next is not None and self._next.done() and steps >= self._next.result().start:
            self._current = self._next.result()
            self._next = None
        policy, start, seconds = self._current
        action = policy(state, steps - start)
        self.overdue = steps - start > len(policy.actions)
        # The model steps from one boundary to the next, so only a state at a boundary can be predicted from.
        if self._next is None and int(steps) > self._step:
            lead = self._lead or min(math.ceil(MARGIN * seconds / self._dt), len(policy.actions))
            self._next = self._thread.submit(
                self._plan, self._current, np.array(state, float), int(steps), lead
            )
        self._step = int(steps)
        return action

    def wait(self) -> None:
        """Until the plan in progress is made. A simulation that outruns the clock calls this in each step."""
        if self._next is not None:
            self._next.result()

    def _plan(self, last: _Scheduled, measured: np.ndarray, now: int, lead: int) -> _Scheduled:
        began = time.perf_counter()
        policy, model = last.policy, self._model
        state = model.observe(policy.states[min(now - last.start, len(policy.actions))], measured)
        for step in range(now, now + lead):
            state = model(state, policy(state[: len(measured)], step - last.start))
        self._planner.skip(now + lead - last.start - 1)
        self._planner(state)
        return _Scheduled(self._planner.policy(), now + lead, time.perf_counter() - began)
