"""Run a solver that owns its loop, by the protocol of benchopt's solvers."""

import math
import time
from collections.abc import Callable, Iterator
from itertools import count
from types import ModuleType
from typing import Any

import jax

from benchmark_utils.engine import interrupts
from benchmark_utils.engine.budget import Budget
from benchmark_utils.engine.recording import Result, Row, on_host
from benchmark_utils.engine.run import Conditions
from benchmark_utils.parameters import InputError

SPACING, FIRST_TOLERANCE, LEAST_TOLERANCE = 1.5, 3e38, 1e-15
# Between evaluations, the iterates are copied each time the iterations have grown by this share.
LOOK_SHARE = 1 / 200
# A solver that starts anew for each count is brought this near to the last count that fits.
BISECTION_SHARE = 1 / 100
# How deep into a solver's attributes its arrays are looked for, and how far into each container.
MAX_DEPTH, MAX_ITEMS = 4, 100


class UncountedError(InputError):
    """The budget is in calls alone, and the solver does not count them."""


class OwnLoop:
    """It looks at a solver more often than it evaluates it, to keep the last iterate in budget."""

    def __init__(self, solver: Any, conditions: Conditions, show: Callable[[float], None]) -> None:
        self._solver, self._budget, self._show = solver, conditions.budget, show
        self._recorder, problem = (
            conditions.recorder(),
            conditions.task.on_device(conditions.dtype)[0],
        )
        self._start = problem.inner_var0, problem.outer_var0
        self._time, self._stop_reason = 0.0, ""
        # The latest look, as long as it is not recorded, and its cost.
        self._unrecorded: dict[str, Any] | None = None
        self._cost: Row = {}

    def finish(self) -> Result:
        match self._solver.sampling_strategy:
            case "callback":
                self._run_with_callback()
            case "tolerance":
                self._run_to_tolerances()
            case "run_once":
                self._run_anew(0, 0)
                self._stop_reason = self._stop_reason or "run_once"
            case _:
                self._run_for_iterations()
        self._record()
        return self._recorder.result(str(self._solver), self._stop_reason or "the solver")

    def _run_with_callback(self) -> None:
        calls, began, next_look, next_row = count(), 0.0, 0, 0

        def callback() -> bool:
            nonlocal began, next_look, next_row
            self._time += time.perf_counter() - began
            interrupts.check()
            iterations = next(calls)
            if iterations >= next_look and not self._stop_reason:
                self._look(iterations, is_due=iterations >= next_row)
                next_row = self._next_row(iterations) if iterations >= next_row else next_row
                next_look = self._in_budget(
                    iterations, min(next_row, iterations * (1 + LOOK_SHARE))
                )
            began = time.perf_counter()
            return not self._stop_reason

        self._solver.pre_run_hook(callback)
        began = time.perf_counter()
        self._solver.run(callback)
        if not self._stop_reason:  # It left by itself.
            self._time += time.perf_counter() - began
            self._look(next(calls), is_due=True)

    def _run_to_tolerances(self) -> None:
        tolerance, previous = FIRST_TOLERANCE, None
        while not self._stop_reason and tolerance != previous:
            self._run_anew(tolerance, len(self._recorder.rows), tolerance=tolerance)
            previous, tolerance = tolerance, self._next_tolerance(tolerance)

    def _run_for_iterations(self) -> None:
        within, stop = 0, 0
        while self._run_anew(stop, stop) and not self._stop_reason:
            within, stop = stop, self._in_budget(stop, self._next_row(stop))
        if self._cost["iterations"] == stop:
            return
        # That count was past the budget, and one between the two may fit.
        reason, past = self._stop_reason, stop
        while (
            past - within > max(1, within * BISECTION_SHARE) and self._recorder.stop_reason is None
        ):
            middle = (within + past) // 2
            within, past = (middle, past) if self._run_anew(middle, middle) else (within, middle)
        self._stop_reason = self._recorder.stop_reason or reason

    def _run_anew(self, stop: Any, iterations: int, **columns: Any) -> bool:
        """False if that went past the budget."""
        interrupts.check()
        self._solver.pre_run_hook(stop)
        began = time.perf_counter()
        self._solver.run(stop)
        self._time, n_rows = time.perf_counter() - began, len(self._recorder.rows)
        self._look(iterations, is_due=True, **columns)
        return len(self._recorder.rows) > n_rows

    def _next_tolerance(self, tolerance: float) -> float:
        if hasattr(self._solver, "get_next"):
            return float(self._solver.get_next(tolerance))
        return min(1, max(tolerance / SPACING, LEAST_TOLERANCE))

    def _next_row(self, iterations: int) -> int:
        if hasattr(self._solver, "get_next"):
            return int(self._solver.get_next(iterations))
        return max(iterations + 1, int(SPACING * iterations))

    def _in_budget(self, iterations: int, wanted: float) -> int:
        """A later iteration, but not past where the budget should run out."""
        progress = self._budget.progress(self._cost)
        end = iterations / progress * (1 + 1e-12) if progress and iterations else math.inf
        return max(iterations + 1, int(min(wanted, end, self._budget.max_iterations)))

    def _look(self, iterations: int, is_due: bool, **columns: Any) -> None:
        self._time += _wait_for(vars(self._solver))
        reported = self._solver.get_result()
        self._time += _wait_for(reported)
        cost = {"iterations": iterations, "time": self._time, **columns}
        if "oracle_calls" in reported:
            cost["oracle_calls"] = int(reported["oracle_calls"])
        else:
            _require_other_limit(self._solver.name, self._budget)
        if passed := self._budget.passed(cost):
            self._stop_reason = passed
            if not self._cost:  # Only the start is within the budget.
                self._cost = dict.fromkeys(cost, 0) | columns
                self._unrecorded = {"inner_var": self._start[0], "outer_var": self._start[1]}
            return
        self._unrecorded, self._cost = on_host(reported), cost
        self._show(self._budget.progress(cost))
        if is_due or self._budget.reached(cost) or time.time() >= self._budget.deadline:
            self._record()
            self._stop_reason = self._recorder.stop_reason or ""

    def _record(self) -> None:
        if self._unrecorded is not None:
            self._recorder.record(self._unrecorded, **self._cost)
            self._unrecorded = None


def _require_other_limit(name: str, budget: Budget) -> None:
    if budget.max_calls < math.inf and budget._replace(max_calls=math.inf) == Budget():
        raise UncountedError(
            f"{name} reports no oracle_calls, so max_calls cannot end it. Return them from "
            "get_result, or give the run a max_time."
        )


def _wait_for(holder: Any) -> float:
    """Seconds until the work that a solver left running is done: they belong on its clock."""
    running = [one for one in _arrays_in(holder, MAX_DEPTH) if not one.is_ready()]
    began = time.perf_counter()
    jax.block_until_ready(running)
    return time.perf_counter() - began if running else 0.0


def _arrays_in(holder: Any, depth: int) -> Iterator[Any]:
    """Only its own: other threads give the memory of theirs away at any moment."""
    if isinstance(holder, jax.Array):
        yield from () if holder.is_deleted() else (holder,)
    elif depth and isinstance(holder, list | tuple):
        for part in holder[-MAX_ITEMS:]:  # In a history, the last entries are still running.
            yield from _arrays_in(part, depth - 1)
    elif depth and not isinstance(holder, type | ModuleType):
        parts = holder if isinstance(holder, dict) else getattr(holder, "__dict__", {})
        yield from _arrays_in(list(parts.values()), depth)
