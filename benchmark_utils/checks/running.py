"""Run a solver in this process as `benchopt run` does, and watch for compilations."""

import contextlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import numpy as np
from benchopt.benchmark import get_running_benchmark
from benchopt.callback import _Callback
from benchopt.utils.run_context import RunContext

from benchmark_utils.checks.report import require
from benchmark_utils.problems.problem import flatten
from benchmark_utils.problems.task import Task
from benchmark_utils.stopping import OWN_CRITERION, BudgetCriterion

COMPILE_EVENT = "/jax/core/compile/backend_compile_duration"


class Outcome(NamedTuple):
    """Compilations are the solver's own: those of the metrics are left out."""

    rows: list[dict[str, Any]]
    result: dict[str, Any]
    compilations: int
    compilations_on_clock: int

    def curve(self, metric: str) -> np.ndarray:
        return np.array([row.get(f"objective_{metric}", np.nan) for row in self.rows])

    @property
    def iterates(self) -> np.ndarray:
        return flatten((self.result["inner_var"], self.result["outer_var"]))


@contextlib.contextmanager
def compilations() -> Iterator[list[float]]:
    """The duration of each compilation in the block."""
    durations: list[float] = []

    def listen(event: str, duration_secs: float, **_: Any) -> None:
        if event == COMPILE_EVENT:
            durations.append(duration_secs)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield durations
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def run_solver(
    solver: Any, task: Task, max_runs: int = 100, repetition: int = 0, **parameters: Any
) -> Outcome:
    """`parameters` are the Objective's."""
    objective = get_running_benchmark().get_benchmark_objective().get_instance(**parameters)
    RunContext().set_run_context(objective, "check", solver, repetition, base_seed=0)
    skipped, reason = objective._set_dataset(SimpleNamespace(_get_data=lambda: {"task": task}))
    require(not skipped, reason)
    off_clock: list[float] = []

    def evaluate(result: dict[str, Any]) -> Any:
        with compilations() as durations:
            rows = objective(result)
        off_clock.extend(durations)
        return rows

    with compilations() as in_set_up:
        skipped, reason = solver._set_objective(objective)
        require(not skipped, f"it skips this problem: {reason}")
        require(solver._solver_strategy == "callback", 'sampling_strategy must be "callback".')
        require(isinstance(solver._stopping_criterion, BudgetCriterion), OWN_CRITERION)
        criterion = solver._stopping_criterion.get_runner_instance(max_runs, solver=solver)
        callback = _Callback(evaluate, solver, {}, criterion)
        solver._warm_up()
        solver.pre_run_hook(callback)
    with compilations() as in_run:
        callback.start()
        solver.run(callback)
    on_clock = len(in_run) - len(off_clock)
    rows, _, result = callback.get_results()
    return Outcome(rows, result, len(in_set_up) + on_clock, on_clock)
