import math
from typing import Any

import jax
import numpy as np
from benchopt import BaseObjective

from benchmark_utils import fingerprint
from benchmark_utils.parameters import (
    FLAG,
    NONE,
    POSITIVE,
    CheckedParameters,
    InputError,
    integer,
    one_of,
)
from benchmark_utils.precision import use_precision
from benchmark_utils.problems.evaluation import Evaluator
from benchmark_utils.problems.problem import PyTree
from benchmark_utils.problems.task import Task
from benchmark_utils.stopping import DEFAULT_MAX_TIME, OWN_CRITERION, Budget, BudgetCriterion


class Objective(CheckedParameters, BaseObjective):
    """Minimise h(x) = f(x, z*(x)), where z*(x) minimises g(x, z)."""

    name = "Bilevel Optimization"
    min_benchopt_version = "1.10"
    requirements = ["pip::jax", "pip::optax", "scikit-learn", "pip::libsvmdata", "pooch", "tqdm"]
    parameters = {
        "dtype": ["float32"],
        "exact": [False],
        "max_time": [DEFAULT_MAX_TIME],
        "max_calls": [None],
    }
    rules = {
        "dtype": one_of("float32", "float64"),
        "exact": FLAG,
        "max_time": POSITIVE | NONE,
        "max_calls": integer(1, 10**18) | NONE,
    }
    sampling_strategy = "callback"
    stopping_criterion = BudgetCriterion()

    # The digests of code and data, set where the grid is laid out and sent to each run.
    _planned: dict[str, Any] | None = None
    _lacks_criterion = False

    def skip(self, task: Task | None, failure: str | None = None) -> tuple[bool, str | None]:
        try:
            self.checked()
        except InputError as error:
            failure = str(error)
        if failure is not None and self._planned:
            # Only this worker failed. benchopt would cache a skip, but not an error.
            raise InputError(failure)
        return failure is not None, failure

    def set_data(self, task: Task) -> None:
        self.task = task
        if not self._planned:
            self._planned = {
                "code": fingerprint.CODE_DIGEST,
                "data": task.digest,
                "environment": fingerprint.ENVIRONMENT,
            }
        elif self._planned["code"] != fingerprint.CODE_DIGEST:
            raise InputError("benchmark_utils was edited during the run; run the command again.")

    def _get_state(self) -> dict[str, Any]:
        """benchopt hashes this into its cache key."""
        return self._planned or {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Each run gets a copy of the Objective, and only runs do.
        self._planned, self._lacks_criterion = state, True

    def hand_over_budget(self) -> Budget:
        """Called by our criterion, so a run that never calls it has another."""
        self._lacks_criterion = False
        return self.budget

    @property
    def budget(self) -> Budget:
        return Budget(self.max_time or math.inf, self.max_calls or math.inf)

    def get_objective(self) -> dict[str, Any]:
        # JAX is first used here, so a parent process that only lays out runs leaves the GPU alone.
        use_precision(self.dtype)
        self._evaluate = Evaluator(self.task, self.dtype, self.exact)
        return {"problem": self.task.on_device(self.dtype)[0]}

    def evaluate_result(
        self, inner_var: PyTree, outer_var: PyTree, **counters: float
    ) -> dict[str, float]:
        if self._lacks_criterion:
            raise InputError(OWN_CRITERION)
        self._check_shapes(inner_var, outer_var)
        metrics = self._evaluate(inner_var, outer_var)
        # JAX scalars would make the result file unreadable.
        return metrics | {
            name: np.asarray(count).item()
            for name, count in counters.items()
            if name not in metrics
        }

    def save_final_results(self, inner_var: PyTree, outer_var: PyTree, **_: float) -> Any:
        return self.task.saved | {
            "inner_var": _storable(inner_var),
            "outer_var": _storable(outer_var),
        }

    def get_one_result(self) -> dict[str, PyTree]:
        problem = self.task.problem
        return {"inner_var": problem.inner_var0, "outer_var": problem.outer_var0}

    def _check_shapes(self, inner_var: PyTree, outer_var: PyTree) -> None:
        starts = self.get_one_result().items()
        for (name, start), variable in zip(starts, (inner_var, outer_var), strict=True):
            expected, found = jax.tree.map(np.shape, start), jax.tree.map(np.shape, variable)
            if found != expected:
                raise InputError(f"the solver's {name} has shape {found}; it must be {expected}.")


def _storable(variable: PyTree) -> np.ndarray | dict[str, np.ndarray]:
    """An array, or a flat dict of arrays: benchopt reads back no other class."""
    arrays = {
        jax.tree_util.keystr(path, simple=True, separator="/"): np.array(leaf)
        for path, leaf in jax.tree.leaves_with_path(variable)
    }
    return arrays.get("", arrays)
