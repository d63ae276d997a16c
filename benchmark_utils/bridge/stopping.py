"""The criterion through which `benchopt run` hands each run over to `engine.solving`."""

import math
import multiprocessing
import threading
import time
from typing import Any

import jax
from benchopt.stopping_criterion import StoppingCriterion

from benchmark_utils.bridge import fingerprint
from benchmark_utils.devices import current_device
from benchmark_utils.engine import solving
from benchmark_utils.engine.budget import DEFAULT_MAX_TIME
from benchmark_utils.engine.own_loop import UncountedError
from benchmark_utils.engine.recording import Result, Row
from benchmark_utils.engine.run import Conditions
from benchmark_utils.problems.task import Task

# The columns of a curve that are not metrics, and so get no prefix.
UNPREFIXED = ("time", "backend", "stop_reason", "value_failure")
STATUSES = {"max_evaluations": "max_runs", "timeout": "timeout"}
SECONDS_BETWEEN_PRINTS = 0.2


class BudgetCriterion(StoppingCriterion):
    """To benchopt, a run is one call that returns all of its rows.

    It monitors no metric, because benchopt discards a curve that it finds diverging.
    """

    def get_runner_instance(self, *args: Any, **kwargs: Any) -> Any:
        # benchopt writes the solver's strategy into the criterion, which all solvers share.
        return StoppingCriterion.get_runner_instance(BudgetCriterion(), *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        """A solver's class holds it, and benchopt's own way fails to unpickle."""
        return BudgetCriterion, ()

    def init_stop_val(self) -> Any:
        """benchopt calls this after the warm-up, just before it starts the solver."""
        solver: Any = self.solver
        self._printed = 0.0
        own = {name: getattr(solver, name) for name in ("pre_run_hook", "run", "get_result")}

        def run(callback: Any) -> None:
            vars(solver).update(own)
            result = self._solve()
            solver.get_result = lambda: reported(result)
            if callable(callback):
                callback()

        solver.pre_run_hook, solver.run = lambda _: None, run
        return super().init_stop_val()

    def _solve(self) -> Result:
        conditions: Conditions = self.solver.conditions
        budget = conditions.budget._replace(max_evaluations=self.max_runs)
        if self._timeout_is_budget:
            budget = budget._replace(max_time=self.timeout)
        elif self.timeout is not None and self.solver.states_budget:
            budget = budget._replace(deadline=time.time() + self.timeout)
        try:
            return self._solve_under(conditions._replace(budget=budget))
        except UncountedError:
            budget = budget._replace(max_time=DEFAULT_MAX_TIME)
            return self._solve_under(conditions._replace(budget=budget))

    @property
    def _timeout_is_budget(self) -> bool:
        """Then it counts the solver's seconds alone, so that evaluation takes none of them."""
        is_first = (
            self.timeout is not None and self.timeout < self.solver.conditions.budget.max_time
        )
        return is_first and not self.solver.states_budget

    def _solve_under(self, conditions: Conditions) -> Result:
        return solving.solve_prepared(self.solver, conditions, progress=self._show)

    def _show(self, part: float) -> None:
        if time.time() > self._printed + SECONDS_BETWEEN_PRINTS:
            self._printed = time.time()
            self.progress(float(part))

    def should_stop(self, stop_val: int, rows: list[Row]) -> tuple[bool, str, int]:
        label(rows, run_columns(self.solver.conditions.task))
        last = rows[-1]
        if self._timeout_is_budget and last["stop_reason"] == "max_time":
            last["stop_reason"] = "timeout"
        status = STATUSES.get(last["stop_reason"], "done")
        last["stop_reason"] = STATUSES.get(last["stop_reason"], last["stop_reason"])
        if self.terminal is not None and (remark := self._remark(last)):
            print(f"\n{self.solver} {remark}")
        return True, status, stop_val

    def _remark(self, row: Row) -> str | None:
        budget, reason = self.solver.conditions.budget, row["stop_reason"]
        if reason == "diverged":
            return "diverged; its curve is kept."
        if row["value_failure"]:
            return f"has no final value, because {row['value_failure']}."
        if budget.max_calls < math.inf and "objective_oracle_calls" not in row:
            return "reports no oracle_calls, so max_calls did not apply to it."
        if reason in STATUSES.values() and self.solver.states_budget:
            return f"was cut by benchopt's {reason} before the budget, so it will not be ranked."
        if reason == "max_time" and not self.solver.states_budget:
            return (
                f"was cut by the default max_time={DEFAULT_MAX_TIME:g} (seconds). For longer "
                "runs, pass -o 'Bilevel Optimization[max_time=60]'."
            )
        return None


def run_columns(task: Task) -> dict[str, Any]:
    """What only the process that runs can tell."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    return {
        "data_digest": fingerprint.of_data(task),
        "device": current_device().device_kind,
        "version-jax": jax.__version__,
        "parallel": multiprocessing.parent_process() is not None or not in_main_thread,
    }


def label(rows: list[Row], shared: dict[str, Any]) -> None:
    """Turn rows that have benchopt's prefix on every column into those of a result file."""
    for row in rows:
        row |= {name: row.pop(f"objective_{name}", None) for name in UNPREFIXED} | shared
        row["stop_val"] = row.pop("objective_tolerance", row["objective_iterations"])


def reported(result: Result) -> dict[str, Any]:
    curve = result.curve
    texts = [name for name in UNPREFIXED[1:] if name in curve]
    curve[texts] = curve[texts].astype(object).where(curve[texts].notna(), None)
    return {"inner_var": result.z, "outer_var": result.x, "curve": curve.to_dict("records")}
