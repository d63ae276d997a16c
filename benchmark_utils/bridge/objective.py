"""The adapter between benchopt's runner and a run."""

from typing import Any, ClassVar

import jax
import numpy as np
from benchopt import BaseObjective, BaseSolver

from benchmark_utils.bridge import fingerprint, internals
from benchmark_utils.bridge.layout import lay_out
from benchmark_utils.bridge.stopping import BudgetCriterion
from benchmark_utils.engine.budget import DEFAULT_MAX_TIME, Budget
from benchmark_utils.engine.recording import measure
from benchmark_utils.engine.run import Conditions
from benchmark_utils.parameters import (
    CALLS,
    FLAG,
    NONE,
    POSITIVE,
    CheckedParameters,
    InputError,
    Rule,
    one_of,
)
from benchmark_utils.problems.evaluation import Evaluator
from benchmark_utils.problems.identity import have_same_arrays, magnitudes
from benchmark_utils.problems.precision import precision
from benchmark_utils.problems.problem import PyTree
from benchmark_utils.problems.task import Task

SOLVER_METHODS = ("skip", "set_objective", "warm_up", "pre_run_hook", "run", "get_result")


class BilevelObjective(internals.SharedState, CheckedParameters, BaseObjective):
    """`shared` says how things stood where the grid of runs was laid out."""

    rules: ClassVar[dict[str, Rule]] = {
        "dtype": one_of("float32", "float64"),
        "exact": FLAG,
        "max_time": POSITIVE | one_of(None, "auto"),
        "max_calls": CALLS | NONE,
    }
    sampling_strategy = "callback"
    stopping_criterion = BudgetCriterion()

    def skip(self, task: Task | None, failure: str | None = None) -> tuple[bool, str | None]:
        try:
            self.checked()
        except InputError as error:
            failure = str(error)
        if failure is not None and self.shared:
            # Only this worker failed. benchopt would cache a skip, but not an error.
            raise InputError(failure)
        return failure is not None, failure

    def set_data(self, task: Task) -> None:
        self.conditions = Conditions(task, self.budget, self.dtype, self.exact)
        self.shared = self.shared or {
            "core": fingerprint.CORE_DIGEST,
            "states_budget": self.states_budget,
        }
        if self.shared["core"] != fingerprint.CORE_DIGEST:
            raise InputError("benchmark_utils was edited during the run; run the command again.")
        if (arrays := self.shared.get("arrays")) and not have_same_arrays(arrays, magnitudes(task)):
            raise InputError("the data changed during the run; run the command again.")

    def shown(self, parameters: dict[str, Any]) -> dict[str, Any]:
        if parameters["max_time"] != "auto":
            return parameters
        return parameters | {"max_time": None if parameters["max_calls"] else DEFAULT_MAX_TIME}

    @property
    def states_budget(self) -> bool:
        """Whether the user gave it a limit in calls or in seconds."""
        return bool(self._given["max_calls"]) or self._given["max_time"] not in (None, "auto")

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
        if (files := self.shared.get("solver")) and files != fingerprint.of_class(
            type(solver)
        ).files:
            raise InputError(f"{solver.name} was edited during the run; run the command again.")
        solver.conditions, solver.states_budget = self.conditions, self.shared["states_budget"]
        for name in SOLVER_METHODS:
            vars(solver).pop(name, None)  # That of an earlier run.
            setattr(solver, name, precision(self.dtype)(getattr(solver, name)))

    def get_objective(self) -> dict[str, Any]:
        # A device is first used here, so a process that only lays out runs leaves the GPU alone.
        return {"problem": self.conditions.task.on_device(self.dtype)[0]}

    def evaluate_result(self, inner_var: PyTree, outer_var: PyTree, **others: Any) -> Any:
        """The rows of a whole run, which come with it, or else the metrics of this one point."""
        if "curve" in others:
            return others["curve"]
        return measure(Evaluator(self.conditions.task, self.dtype), inner_var, outer_var, **others)

    def save_final_results(self, inner_var: PyTree, outer_var: PyTree, **_: Any) -> Any:
        return final_results(self.conditions.task, inner_var, outer_var)

    def get_one_result(self) -> dict[str, PyTree]:
        problem = self.conditions.task.problem
        return {"inner_var": problem.inner_var0, "outer_var": problem.outer_var0}


def require_methods(component: Any) -> None:
    if missing := sorted(component.__abstractmethods__):
        page = "add_a_solver" if issubclass(component, BaseSolver) else "add_a_problem"
        raise InputError(
            f"{component.name} must define {' and '.join(missing)}; see docs/{page}.md."
        )


def final_results(task: Task, z: PyTree, x: PyTree) -> dict[str, Any]:
    return task.saved | {"inner_var": _storable(z), "outer_var": _storable(x)}


def _storable(variable: PyTree) -> np.ndarray | dict[str, np.ndarray]:
    """An array, or a flat dict of arrays: benchopt reads back no other class."""
    arrays = {
        jax.tree_util.keystr(path, simple=True, separator="/"): np.array(leaf)
        for path, leaf in jax.tree.leaves_with_path(variable)
    }
    return arrays.get("", arrays)


internals.before_each_run(BilevelObjective, BilevelObjective.adopt)
internals.lay_out_runs(lay_out)
internals.survive_broken_solvers(require_methods)
internals.store_stock_plots(["objective_curve", "table"])
internals.escape_descriptions()
internals.add_to_archive(["plots/*", "config/*", "results/*", "test_config.py", "LICENSE"])
