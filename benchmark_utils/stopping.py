"""The one rule by which every solver stops."""

import math
import multiprocessing
import time
from typing import Any, NamedTuple

import jax
from benchopt.stopping_criterion import StoppingCriterion

from benchmark_utils.engine.run import MAX_ITERATIONS
from benchmark_utils.precision import in_main_thread

DEFAULT_MAX_TIME = 10.0
OWN_CRITERION = (
    "remove the solver's stopping_criterion: all solvers stop by the Objective's, which also "
    "keeps their clock honest."
)


class Budget(NamedTuple):
    max_time: float = math.inf
    max_calls: float = math.inf


class BudgetCriterion(StoppingCriterion):
    """Stop at the budget, at benchopt's own limits or at a non-finite iterate.

    It monitors no metric, because benchopt discards a curve that it finds diverging.
    As it is the only hook that sees both the solver and its rows, it also completes them.
    """

    last_wait = total_wait = 0.0

    def get_runner_instance(self, *args: Any, **kwargs: Any) -> "BudgetCriterion":
        # benchopt writes the solver's strategy into the criterion, which all solvers share.
        runner = StoppingCriterion.get_runner_instance(BudgetCriterion(), *args, **kwargs)
        runner.budget = runner.solver._objective.hand_over_budget()
        if not hasattr(runner.solver, "create_run"):  # The engine does its own waiting.
            runner.solver.get_result = runner._result_after_waiting
        return runner

    def _result_after_waiting(self) -> Any:
        """Work that a solver left running on the device belongs on its clock."""
        arrays: list[Any] = jax.live_arrays()
        running = [array for array in arrays if not array.is_ready()]
        began = time.perf_counter()
        jax.block_until_ready(running)
        self.last_wait = time.perf_counter() - began if running else 0.0
        return type(self.solver).get_result(self.solver)

    def should_stop(self, stop_val: int, rows: list[dict[str, Any]]) -> tuple[bool, str, int]:
        row = rows[-1]
        self._complete(row)
        stop, status, following = super().should_stop(stop_val, rows)
        if stop:
            row["stop_reason"] = self._reason(row) or status
            if self.terminal is not None:
                self._explain(row)
        elif self.strategy != "tolerance" and not hasattr(self.solver, "get_next"):
            # Bring the next point forward to where the budget should run out.
            spent = max(self._spent(row).values())
            if stop_val > 0 and spent > 0:
                following = min(following, math.floor(stop_val / spent) + 1)
        return stop, status, following

    def check_convergence(self, rows: list[dict[str, Any]]) -> tuple[bool, float]:
        return self._reason(rows[-1]) is not None, min(1.0, max(self._spent(rows[-1]).values()))

    def _complete(self, row: dict[str, Any]) -> None:
        if self.strategy == "callback":
            self.total_wait += self.last_wait
            row["time"] += self.total_wait
            row["stop_val"] = row.setdefault("objective_iterations", row["stop_val"])
        else:
            row["time"] += self.last_wait
        row["device"] = jax.devices()[0].device_kind
        row["version-jax"] = jax.__version__
        row["parallel"] = multiprocessing.parent_process() is not None or not in_main_thread()

    def _spent(self, row: dict[str, Any]) -> dict[str, float]:
        return {
            "max_calls": row.get("objective_oracle_calls", 0) / self.budget.max_calls,
            "max_time": row["time"] / self.budget.max_time,
            "max_iterations": row.get("objective_iterations", 0) / MAX_ITERATIONS,
            "run_once": float(self.strategy == "run_once"),
        }

    def _reason(self, row: dict[str, Any]) -> str | None:
        if row["objective_diverged"]:
            return "diverged"
        return next((name for name, part in self._spent(row).items() if part >= 1), None)

    def _explain(self, row: dict[str, Any]) -> None:
        if self.budget.max_calls < math.inf and "objective_oracle_calls" not in row:
            print(f"\n{self.solver} reports no oracle_calls, so max_calls did not apply to it.")
        if row["stop_reason"] == "diverged":
            print(f"\n{self.solver} diverged; its curve is kept.")
        elif row["stop_reason"] == "max_time" and self.budget.max_time == DEFAULT_MAX_TIME:
            print(
                f"\n{self.solver} was cut by the default max_time={DEFAULT_MAX_TIME:g} (seconds). "
                "For longer runs, pass -o 'Bilevel Optimization[max_time=60]'."
            )
