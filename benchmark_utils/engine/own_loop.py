"""Run a solver that owns its loop, by the protocol of benchopt's solvers."""

import math
import time
from collections.abc import Callable
from itertools import count
from typing import Any

import jax

from benchmark_utils.engine import interrupts
from benchmark_utils.engine.budget import MAX_ITERATIONS, Budget
from benchmark_utils.engine.recording import Result, Row
from benchmark_utils.engine.run import Conditions
from benchmark_utils.parameters import InputError

SPACING, FIRST_TOLERANCE, LEAST_TOLERANCE = 1.5, 3e38, 1e-15


def wait_for_device() -> float:
    """Seconds until the work that a solver left running is done: they belong on its clock."""
    arrays: list[Any] = jax.live_arrays()
    running = [array for array in arrays if not array.is_ready()]
    began = time.perf_counter()
    jax.block_until_ready(running)
    return time.perf_counter() - began if running else 0.0


def next_stop(solver: Any, stop: Any, budget: Budget, row: Row) -> Any:
    """The iteration or tolerance of the next evaluation, after the one that gave `row`."""
    if solver.sampling_strategy == "tolerance":
        default = min(1, max(stop / SPACING, LEAST_TOLERANCE))
    else:
        default = min(max(stop + 1, int(SPACING * stop)), budget.max_iterations)
        if stop > 0 and (progress := budget.progress(row)) > 0:
            # No later than where the budget should run out.
            default = min(default, math.floor(stop / progress) + 1)
    return solver.get_next(stop) if hasattr(solver, "get_next") else default


class OwnLoop:
    def __init__(self, solver: Any, conditions: Conditions, show: Callable[[float], None]) -> None:
        self._solver, self._budget, self._show = solver, conditions.budget, show
        self._recorder = conditions.recorder()
        self._stop: Any = FIRST_TOLERANCE if solver.sampling_strategy == "tolerance" else 0
        self._time = 0.0

    def finish(self) -> Result:
        strategy = self._solver.sampling_strategy
        if strategy == "callback":
            self._run_with_callback()
        else:
            while self._run_anew() and strategy != "run_once":
                pass
        return self._recorder.result(
            str(self._solver), "run_once" if strategy == "run_once" else "the solver"
        )

    def _run_with_callback(self) -> None:
        calls, began = count(), 0.0

        def callback() -> bool:
            nonlocal began
            self._time += time.perf_counter() - began
            interrupts.check()
            iterations = next(calls)
            goes_on = iterations < self._stop or self._evaluate(iterations)
            began = time.perf_counter()
            return goes_on

        self._solver.pre_run_hook(callback)
        began = time.perf_counter()
        self._solver.run(callback)
        if not self._recorder.rows or self._recorder.stop_reason is None:  # It left by itself.
            self._time += time.perf_counter() - began
            self._evaluate(next(calls))

    def _run_anew(self) -> bool:
        interrupts.check()
        self._solver.pre_run_hook(self._stop)
        began = time.perf_counter()
        self._solver.run(self._stop)
        self._time = time.perf_counter() - began
        is_count = self._solver.sampling_strategy != "tolerance"
        return self._evaluate(self._stop if is_count else len(self._recorder.rows))

    def _evaluate(self, iterations: int) -> bool:
        """False if the run is over."""
        self._time += wait_for_device()
        row = self._recorder.record(self._solver.get_result(), iterations, time=self._time)
        budget = self._budget
        is_endless = budget.max_time == math.inf and budget.max_iterations == MAX_ITERATIONS
        if is_endless and budget.max_calls < math.inf and "oracle_calls" not in row:
            name = self._solver.name
            raise InputError(f"{name} reports no oracle_calls, so its budget needs a max_time.")
        self._show(budget.progress(row))
        self._stop = next_stop(self._solver, self._stop, budget, row)
        return self._recorder.stop_reason is None
