"""Numbers that tell one problem from another, and that rounding does not change.

A hash of the arrays would differ between machines wherever the data is computed, and would miss
what the losses do with it.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmark_utils.problems.precision import precision
from benchmark_utils.problems.problem import FiniteSum, PyTree, as_numpy, flatten, unflatten
from benchmark_utils.problems.task import Task

DIGITS = 9


def probes(task: Task) -> list[str]:
    """What g, f and the averages give at a fixed point near the start, where zeros hide nothing."""
    problem, averages = task.on_device("float64")
    functions = [problem.inner, problem.outer, *(averages[name] for name in sorted(averages))]
    start = problem.inner_var0, problem.outer_var0
    flat = flatten(start)
    point = flat + 0.1 * np.sin(1.0 + np.arange(len(flat))) ** 2
    with precision("float64"):
        found = _sizes(functions, *unflatten(point, start))
        if not np.isfinite(flatten(found)).all():  # The point is outside a loss's domain.
            found = _sizes(functions, *start)
    counts = [len(flat), *(function.n_samples for function in functions)]
    return [f"{number:.{DIGITS}g}" for number in (*counts, *flatten(found), abs(flat).sum())]


def magnitudes(task: Task) -> list[float]:
    """One number per array. It needs no device, and sees an edit of a data file."""
    arrays = map(as_numpy, jax.tree.leaves((task.problem, task.averages)))
    return [float(np.abs(array).sum(dtype=float)) for array in arrays]


def have_same_arrays(one: list[float], other: list[float]) -> bool:
    return len(one) == len(other) and np.allclose(one, other, 10.0**-DIGITS, 0, equal_nan=True)


@jax.jit
def _sizes(functions: list[FiniteSum], z: PyTree, x: PyTree) -> list[jax.Array]:
    """Sums of positive terms, which no cancellation can turn into noise."""

    def sizes(function: FiniteSum) -> jax.Array:
        size = function.pass_size()

        def of_block(index: jax.Array) -> jax.Array:
            block = function.block(index, size)
            losses = block.losses(z, block.own_part(x))
            return jnp.stack([abs(losses).sum(), jnp.maximum(losses, 0).sum()])

        sums = lax.map(of_block, jnp.arange(function.n_batches(size))).sum(0)
        if function.penalty is None:
            return sums
        return jnp.append(sums, function.penalty(z, None if function.per_sample_x else x))

    return list(map(sizes, functions))
