"""Arrays that are known, within one scope, to be zero outside a few runs of rows.

When x has one entry per sample, a batch's derivative in x touches only that batch's
entries. It is handed to solvers as an ordinary dense array, so any JAX code works on
it. Code that looks up its patches (`tree`, the SAGA table) skips the zeros, and the
compiler then drops the dense array, which nothing reads.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from benchmark_utils.engine.scope import innermost


class Patch(NamedTuple):
    start: jax.Array | int
    rows: jax.Array


Patches = tuple[Patch, ...]


def of(array: jax.Array) -> Patches | None:
    """The patches that add up to `array`, or None if it may be dense."""
    scope = innermost()
    _, known = scope.patched.get(id(array), (None, None)) if scope else (None, None)
    return known


def assemble(like: jax.Array, patches: Patches) -> jax.Array:
    array = add_to(jnp.zeros_like(like), patches)
    if scope := innermost():
        # By id, because tracers cannot be hashed. Holding the array keeps that id its own.
        scope.patched[id(array)] = array, patches
    return array


def add_to(array: jax.Array, patches: Patches) -> jax.Array:
    for start, rows in patches:
        # A scatter, because XLA would fuse a slice update into its readers, at a test per entry.
        array = array.at[start + jnp.arange(len(rows), dtype=jnp.int32)].add(
            rows, indices_are_sorted=True, unique_indices=True, mode="promise_in_bounds"
        )
    return array
