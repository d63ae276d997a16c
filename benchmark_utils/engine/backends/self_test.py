"""On a JAX newer than this code, do the CPU backends still give the plain one's results?"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmark_utils.engine.backends import cpu, plain
from benchmark_utils.problems.problem import PyTree


def _loop(state: PyTree, counts: jax.Array, data: jax.Array) -> tuple[PyTree, jax.Array]:
    weights = np.linspace(0.5, 1, 4, dtype=np.float32)

    def step(i: jax.Array, state: PyTree) -> PyTree:
        z, v = state
        return jnp.tanh(z @ data[i] + v), lax.cond(i > 0, lambda: v @ data[i] * weights, lambda: z)

    return lax.fori_loop(0, counts[0], step, state), counts + 1


def main() -> None:
    rng = np.random.default_rng(0)
    for shape, backend in (((4,), "one_kernel"), ((2, 4), "merged_products")):
        z, v, data = (rng.random(size, np.float32) for size in (shape, shape, (3, 4, 4)))
        arguments = (z, v), np.array([3], np.int32), data
        traced = jax.jit(_loop).trace(*arguments)
        fast, reference = (module.compile_loop(traced, arguments) for module in (cpu, plain))
        np.testing.assert_equal(fast.backend, backend)
        found, expected = (loop.function(*arguments)[0] for loop in (fast, reference))
        np.testing.assert_allclose(found, expected, rtol=1e-5)
