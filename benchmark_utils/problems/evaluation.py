"""The metrics of one iterate."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmark_utils.parameters import InputError
from benchmark_utils.problems.exact import ValueFunction
from benchmark_utils.problems.precision import precision
from benchmark_utils.problems.problem import FiniteSum, PyTree
from benchmark_utils.problems.task import Metrics, Task

# The value of a point that has none. Not NaN, which pandas would leave out of a median.
WORST = math.inf


class Evaluator:
    """Use one per run: it starts each exact solve from the previous one."""

    def __init__(self, task: Task, dtype: str, exact: bool = False) -> None:
        self._task, self._dtype = task, dtype
        solves = task.strongly_convex and not task.closed_form and (exact or task.is_cheap)
        self._value_function = ValueFunction(task.on_device("float64")[0]) if solves else None

    @property
    def ranked_by(self) -> str:
        """The metric behind `value`. It does not depend on `exact`."""
        if self._task.closed_form:
            return "suboptimality"
        if self._task.strongly_convex and self._task.is_cheap:
            return "value_func"
        return "validation_loss"

    def __call__(self, z: PyTree, x: PyTree) -> Metrics:
        self._check_shapes(z, x)
        z, x = jax.tree.map(lambda leaf: np.array(leaf, np.float64), (z, x))
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((z, x))):
            return {"value": WORST, "diverged": 1}
        with np.errstate(all="ignore"), precision(self._dtype):
            metrics = self._averages(z, x)
            if self._task.metrics is not None:
                metrics |= self._task.metrics(z, x)
            if self._value_function is not None:
                metrics |= self._value_function(z, x)
        metrics = {name: float(number) for name, number in metrics.items()}
        value = metrics[self.ranked_by]
        return {"value": value if math.isfinite(value) else WORST, **metrics, "diverged": 0}

    def _check_shapes(self, z: PyTree, x: PyTree) -> None:
        for name, variable in (("inner_var", z), ("outer_var", x)):
            start = getattr(self._task.problem, f"{name}0")
            expected, found = jax.tree.map(np.shape, start), jax.tree.map(np.shape, variable)
            if found != expected:
                raise InputError(f"the solver's {name} has shape {found}; it must be {expected}.")

    def _averages(self, z: PyTree, x: PyTree) -> Metrics:
        if self._task.closed_form and not self._task.averages:
            return {}
        problem, averages = self._task.on_device(self._dtype)
        z, x = jax.tree.map(lambda leaf: leaf.astype(self._dtype), (z, x))
        functions = {"validation_loss": problem.outer, **averages}
        sums = _block_sums(functions, z, x)
        return {
            name: np.sum(np.asarray(parts), dtype=np.float64) / functions[name].n_samples
            for name, parts in sums.items()
        }


@jax.jit
def _block_sums(functions: dict[str, FiniteSum], z: PyTree, x: PyTree) -> dict[str, jax.Array]:
    """Sums by block, for the host to add up in float64: error counts stay exact."""

    def sums(function: FiniteSum) -> jax.Array:
        size = function.pass_size()

        def block_sum(index: jax.Array) -> jax.Array:
            block = function.block(index, size)
            return jnp.sum(block.losses(z, block.own_part(x)))

        parts = lax.map(block_sum, jnp.arange(function.n_batches(size)))
        if function.penalty is None:
            return parts
        return jnp.append(parts, function.n_samples * function.penalty(z, x))

    return {name: sums(function) for name, function in functions.items()}
