"""Vector arithmetic on pytrees."""

from functools import reduce

import jax
import jax.numpy as jnp

from benchmark_utils.engine import patches
from benchmark_utils.engine.scope import innermost
from benchmark_utils.problems.problem import PyTree

Scalar = jax.Array | float


def add(a: PyTree, b: PyTree) -> PyTree:
    return jax.tree.map(_add, a, b)


def sub(a: PyTree, b: PyTree) -> PyTree:
    return add_scaled(a, -1, b)


def scale(factor: Scalar, a: PyTree) -> PyTree:
    return jax.tree.map(lambda leaf: _scale(factor, leaf), a)


def add_scaled(a: PyTree, factor: Scalar, b: PyTree) -> PyTree:
    """a + factor * b."""
    return add(a, scale(factor, b))


def zeros_like(a: PyTree) -> PyTree:
    return jax.tree.map(jnp.zeros_like, a)


def rebuilt(a: PyTree) -> PyTree:
    """The same arrays in new dicts and lists, which no edit of the old ones can reach."""
    return jax.tree.map(lambda leaf: leaf, a)


def where(condition: jax.Array, a: PyTree, b: PyTree) -> PyTree:
    if (scope := innermost()) and scope.optimizer_state:
        scope.note_choice(a, jnp.asarray(condition, bool))
        scope.note_choice(b, ~jnp.asarray(condition, bool))
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), a, b)


def dot(a: PyTree, b: PyTree) -> jax.Array:
    return reduce(jnp.add, jax.tree.leaves(jax.tree.map(_dot, a, b)))


def norm(a: PyTree) -> jax.Array:
    return jnp.sqrt(dot(a, a))


def _dot(a: jax.Array, b: jax.Array) -> jax.Array:
    of_a = patches.of(a)
    if a is b and of_a is not None and len(of_a) == 1:
        a = b = of_a[0].rows
    return jnp.sum(a * b)


def _add(a: jax.Array, b: jax.Array) -> jax.Array:
    of_a, of_b = patches.of(a), patches.of(b)
    if (of_a is None and of_b is None) or not _are_alike(a, b):
        return a + b
    if of_a is not None and of_b is not None:
        return patches.assemble(a, of_a + of_b)
    return patches.add_to(jnp.asarray(b if of_b is None else a), of_a or of_b or ())


def _are_alike(a: jax.Array, b: jax.Array) -> bool:
    """If not, their sum broadcasts or promotes, which patches cannot follow."""
    return jnp.shape(a) == jnp.shape(b) and jnp.result_type(a) == jnp.result_type(b)


def _scale(factor: Scalar, a: jax.Array) -> jax.Array:
    of_a = patches.of(a)
    # A factor per entry lines up with the whole array, not with a patch's rows.
    if of_a is None or jnp.ndim(factor):
        return factor * a
    return patches.assemble(a, tuple(patches.Patch(start, factor * rows) for start, rows in of_a))
