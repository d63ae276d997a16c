"""A small problem on which a wrong hypergradient leads to a wrong answer.

On average z*(x) = M x for an orthonormal M, and
    h(x) = 1/2 |M x - target|^2 + 0.15 |x - anchor|^2 + constant.
Both terms of the hypergradient are large at the solution, and the implicit one has most of
the curvature. So dropping or flipping either term fails a twentyfold cut of |grad h|^2,
which the bias of a short Neumann series or of a small penalty still allows.
"""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from benchmark_utils.problems.problem import FiniteSum, Problem, PyTree, flatten
from benchmark_utils.problems.task import Metrics, Task
from benchmark_utils.tasks import quadratic

N_INNER, N_OUTER, DIM_Z, DIM_X = 203, 157, 6, 3
DIRECT_CURVATURE = 0.3
SOLUTION = np.array([1.0, -1.0, 0.5])
# Each term of the hypergradient at the solution, up to its sign.
PULL = np.array([0.3, 0.3, -0.3])
START = SOLUTION + np.array([-1.0, 1.0, 1.0])


def inner_loss(z: PyTree, x: PyTree, sample: PyTree) -> jax.Array:
    (z, _), (x, _), (curvature, matrix, offset) = ravel_pytree(z), ravel_pytree(x), sample
    # The last term leaves z* alone, but misleads a penalty method that lacks a grad_x g.
    return jnp.sum(curvature * (z - matrix @ x - offset) ** 2) / 2 + jnp.sum(x**2) / 4


def outer_loss(z: PyTree, x: PyTree, sample: PyTree) -> jax.Array:
    (z, _), (x, _), (target, anchor) = ravel_pytree(z), ravel_pytree(x), sample
    return (jnp.sum((z - target) ** 2) + DIRECT_CURVATURE * jnp.sum((x - anchor) ** 2)) / 2


@cache
def known_task(nested: bool = False) -> Task:
    """With `nested`, the same problem on pytrees."""
    rng = np.random.default_rng(0)

    def around(mean: np.ndarray, n: int) -> np.ndarray:
        noise = 0.1 * rng.standard_normal((n, *mean.shape))
        return mean + noise - noise.mean(0)

    matrix = np.linalg.qr(rng.standard_normal((DIM_Z, DIM_X)))[0]
    means = np.linspace(1.0, 2.0, DIM_Z), matrix, np.zeros(DIM_Z)
    inner = tuple(around(mean, N_INNER) for mean in means)
    target, anchor = matrix @ (SOLUTION - PULL), SOLUTION + PULL / DIRECT_CURVATURE
    outer = around(target, N_OUTER), around(anchor, N_OUTER)
    z: PyTree = rng.standard_normal(DIM_Z)
    x: PyTree = START
    if nested:
        z, x = {"a": z[:4].reshape(2, 2), "b": (z[4:5], z[5])}, [x[:2], {"c": x[2]}]
    problem = Problem(
        FiniteSum(inner_loss, inner), FiniteSum(outer_loss, outer), z, x, outer_bounds=(-3.0, 3.0)
    )
    solution = _closed_form(inner, target, anchor)

    def metrics(z: PyTree, x: PyTree) -> Metrics:
        return quadratic.metrics(solution, flatten(z), flatten(x))

    return Task(problem, strongly_convex=True, metrics=metrics, closed_form=True)


def _closed_form(inner: PyTree, target: np.ndarray, anchor: np.ndarray) -> quadratic.ClosedForm:
    """In NumPy, so that whatever JAX compiles during a check is the solver's."""
    (curvatures, matrices, offsets), zeros = inner, np.zeros((DIM_X, DIM_Z))
    cross = -(curvatures[..., None] * matrices).mean(0).T
    slope = -(curvatures * offsets).mean(0)
    g = quadratic.Means(np.diag(curvatures.mean(0)), np.eye(DIM_X), cross, slope, zeros[:, 0])
    direct = DIRECT_CURVATURE * np.eye(DIM_X)
    f = quadratic.Means(np.eye(DIM_Z), direct, zeros, -target, -DIRECT_CURVATURE * anchor)
    return quadratic.solve(g, f)


def weighted_loss(z: jax.Array, weight: jax.Array, sample: PyTree) -> jax.Array:
    row, target, _ = sample
    return jax.nn.sigmoid(weight) * (row @ z - target) ** 2 + 0.1 * z @ z


def weighted_loss_of_whole_x(z: jax.Array, x: jax.Array, sample: PyTree) -> jax.Array:
    return weighted_loss(z, x[sample[2]], sample)


def distance_to_one(z: jax.Array, _: jax.Array, row: jax.Array) -> jax.Array:
    return (row @ z - 1) ** 2


@cache
def weighted_task(per_sample_x: bool) -> Task:
    """One weight per sample, declared as such or picked out of a dense x."""
    rng, n = np.random.default_rng(0), 23
    data = rng.standard_normal((n, 3)), rng.standard_normal(n), np.arange(n)
    outer = FiniteSum(distance_to_one, rng.standard_normal((11, 3)))
    inner = FiniteSum(weighted_loss_of_whole_x, data)
    if per_sample_x:
        inner = FiniteSum(weighted_loss, data, per_sample_x=True, block_size=10)
    return Task(Problem(inner, outer, rng.standard_normal(3), rng.standard_normal(n)))
