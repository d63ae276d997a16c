"""The adapter between benchopt's runner and a run."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import numpy as np
from benchopt import BaseObjective

from benchmark_utils.bridge import fingerprint, internals
from benchmark_utils.bridge.stopping import BudgetCriterion
from benchmark_utils.engine.budget import Budget
from benchmark_utils.engine.own_loop import wait_for_device
from benchmark_utils.engine.recording import measure
from benchmark_utils.engine.run import Conditions
from benchmark_utils.engine.solving import uses_engine
from benchmark_utils.parameters import (
    FLAG,
    NONE,
    POSITIVE,
    CheckedParameters,
    InputError,
    Rule,
    integer,
    one_of,
)
from benchmark_utils.problems.evaluation import Evaluator
from benchmark_utils.problems.precision import precision
from benchmark_utils.problems.problem import PyTree
from benchmark_utils.problems.task import Task

SOLVER_METHODS = ("skip", "set_objective", "warm_up", "pre_run_hook", "run", "get_result")


class BilevelObjective(internals.KeyedState, CheckedParameters, BaseObjective):
    """`key_state` has the digests of code and data, from where the grid of runs was laid out."""

    rules: ClassVar[dict[str, Rule]] = {
        "dtype": one_of("float32", "float64"),
        "exact": FLAG,
        "max_time": POSITIVE | NONE,
        "max_calls": integer(1, 10**18) | NONE,
    }
    sampling_strategy = "callback"
    stopping_criterion = BudgetCriterion()

    def skip(self, task: Task | None, failure: str | None = None) -> tuple[bool, str | None]:
        try:
            self.checked()
        except InputError as error:
            failure = str(error)
        if failure is not None and self.key_state:
            # Only this worker failed. benchopt would cache a skip, but not an error.
            raise InputError(failure)
        return failure is not None, failure

    def set_data(self, task: Task) -> None:
        self.conditions = Conditions(task, self.budget, self.dtype, self.exact)
        if not self.key_state:
            self.key_state = fingerprint.of(task)
        elif self.key_state["code"] != fingerprint.CODE_DIGEST:
            raise InputError("benchmark_utils was edited during the run; run the command again.")

    @property
    def budget(self) -> Budget:
        return Budget.of(max_time=self.max_time, max_calls=self.max_calls)

    @classmethod
    def require_own_criterion(cls, solver: Any) -> None:
        if not isinstance(internals.inherit_stopping(solver, cls), BudgetCriterion):
            raise InputError(
                "remove the solver's stopping_criterion: all solvers stop by the Objective's, "
                "which also keeps their clock honest."
            )

    def adopt(self, solver: Any) -> None:
        """Give the solver this run's conditions, and its precision in all that benchopt calls."""
        self.require_own_criterion(solver)
        solver.conditions, solver.seconds_waited = self.conditions, 0.0
        for name in SOLVER_METHODS:
            vars(solver).pop(name, None)  # That of an earlier run.
            setattr(solver, name, precision(self.dtype)(getattr(solver, name)))
        if not uses_engine(solver):  # The engine does its own waiting.
            solver.get_result = _after_waiting(solver, solver.get_result)

    def get_objective(self) -> dict[str, Any]:
        # JAX is first used here, so a parent process that only lays out runs leaves the GPU alone.
        self._evaluate = Evaluator(self.conditions.task, self.dtype, self.exact)
        return {"problem": self.conditions.task.on_device(self.dtype)[0]}

    def evaluate_result(self, inner_var: PyTree, outer_var: PyTree, **others: Any) -> Any:
        return measure(self._evaluate, inner_var, outer_var, **others)

    def save_final_results(self, inner_var: PyTree, outer_var: PyTree, **_: Any) -> Any:
        iterates = {"inner_var": _storable(inner_var), "outer_var": _storable(outer_var)}
        return self.conditions.task.saved | iterates

    def get_one_result(self) -> dict[str, PyTree]:
        problem = self.conditions.task.problem
        return {"inner_var": problem.inner_var0, "outer_var": problem.outer_var0}


def _after_waiting(solver: Any, get_result: Callable[[], Any]) -> Callable[[], Any]:
    def waiting() -> Any:
        solver.seconds_waited = wait_for_device()
        return get_result()

    return waiting


def _storable(variable: PyTree) -> np.ndarray | dict[str, np.ndarray]:
    """An array, or a flat dict of arrays: benchopt reads back no other class."""
    arrays = {
        jax.tree_util.keystr(path, simple=True, separator="/"): np.array(leaf)
        for path, leaf in jax.tree.leaves_with_path(variable)
    }
    return arrays.get("", arrays)


internals.before_each_run(BilevelObjective, BilevelObjective.adopt)
internals.store_stock_plots(["objective_curve", "table"])
internals.add_to_archive(["plots/*", "config/*", "results/*", "test_config.py", "LICENSE"])
