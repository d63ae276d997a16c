"""The Budget, as the criterion by which benchopt stops every solver."""

import math
import multiprocessing
import threading
from typing import Any

import jax
from benchopt.stopping_criterion import StoppingCriterion

from benchmark_utils.devices import current_device
from benchmark_utils.engine.budget import DEFAULT_MAX_TIME, Budget
from benchmark_utils.engine.own_loop import next_stop
from benchmark_utils.engine.recording import Row
from benchmark_utils.engine.solving import uses_engine


class BudgetCriterion(StoppingCriterion):
    """Stop at the budget, at benchopt's own limits or at a non-finite iterate.

    It monitors no metric, because benchopt discards a curve that it finds diverging.
    As it is the only hook that sees both the solver and its rows, it also completes them.
    """

    total_wait = 0.0

    def get_runner_instance(self, *args: Any, **kwargs: Any) -> Any:
        # benchopt writes the solver's strategy into the criterion, which all solvers share.
        return StoppingCriterion.get_runner_instance(BudgetCriterion(), *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        """A solver's class holds it, and benchopt's own way fails to unpickle."""
        return BudgetCriterion, ()

    @property
    def budget(self) -> Budget:
        budget: Budget = self.solver.conditions.budget
        return budget

    def should_stop(self, stop_val: int, rows: list[Row]) -> tuple[bool, str, int]:
        row = rows[-1]
        self._complete(row)
        stop, status, _ = super().should_stop(stop_val, rows)
        if not stop:
            return stop, status, next_stop(self.solver, stop_val, self.budget, _unprefixed(row))
        row["stop_reason"] = self._reason(row) or status
        if self.terminal is not None:
            self._explain(row)
        return stop, status, stop_val

    def check_convergence(self, rows: list[Row]) -> tuple[bool, float]:
        return self._reason(rows[-1]) is not None, self.budget.progress(_unprefixed(rows[-1]))

    def get_next_stop_val(self, stop_val: int) -> int:
        return stop_val  # `should_stop` replaces it.

    def _complete(self, row: Row) -> None:
        if self.strategy == "callback":
            self.total_wait += self.solver.seconds_waited
            row["time"] += self.total_wait
            row["stop_val"] = row.setdefault("objective_iterations", row["stop_val"])
        else:
            row["time"] += self.solver.seconds_waited
        in_main_thread = threading.current_thread() is threading.main_thread()
        row["device"] = current_device().device_kind
        row["backend"] = (
            self.solver.engine_run.program.backend if uses_engine(self.solver) else None
        )
        row["family"] = getattr(self.solver, "family", None)
        row["version-jax"] = jax.__version__
        row["parallel"] = multiprocessing.parent_process() is not None or not in_main_thread

    def _reason(self, row: Row) -> str | None:
        reason = self.budget.stop_reason(_unprefixed(row))
        return reason or ("run_once" if self.strategy == "run_once" else None)

    def _explain(self, row: Row) -> None:
        if self.budget.max_calls < math.inf and "objective_oracle_calls" not in row:
            print(f"\n{self.solver} reports no oracle_calls, so max_calls did not apply to it.")
        if row["stop_reason"] == "diverged":
            print(f"\n{self.solver} diverged; its curve is kept.")
        elif row["stop_reason"] == "max_time" and self.budget.max_time == DEFAULT_MAX_TIME:
            print(
                f"\n{self.solver} was cut by the default max_time={DEFAULT_MAX_TIME:g} (seconds). "
                "For longer runs, pass -o 'Bilevel Optimization[max_time=60]'."
            )


def _unprefixed(row: Row) -> Row:
    return {name.removeprefix("objective_"): value for name, value in row.items()}
