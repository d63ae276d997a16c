"""SAGA: correct a batch's terms with those last seen on each batch."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from benchmark_utils.engine import control, patches, tree
from benchmark_utils.engine.oracles import Batch, Level
from benchmark_utils.estimators.directions import Point, combine, inner_terms, outer_terms
from benchmark_utils.parameters import one_of
from benchmark_utils.problems.problem import PyTree, take

Terms = Callable[[Batch], PyTree]
MODE_INIT_MEMORY = one_of("zero", "full")


class Table(NamedTuple):
    """One row per batch. The latest row is written at the start of the next update.

    XLA updates an array in place only if it is written before it is read; the other
    order copies the whole table at every step.
    """

    rows: PyTree
    mean: PyTree
    latest_row: PyTree
    latest_index: jax.Array


def create(level: Level, terms: Terms, fill: bool) -> Table:
    """A table of the terms of every batch if `fill`, else of zeros."""

    def add_batch(total: PyTree, index: jax.Array) -> tuple[PyTree, PyTree]:
        values = terms(level.batch(index))
        return tree.add(total, values), _to_row(values)

    def example() -> tuple[PyTree, PyTree]:
        values = terms(level.batch(jnp.int32(0)))
        return values, _to_row(values)

    total, row = tree.zeros_like(control.for_shapes(example))
    if fill:
        total, rows = control.scan(add_batch, total, jnp.arange(level.n_batches, dtype=jnp.int32))
        row = jax.tree.map(lambda leaf: leaf[0], rows)
    else:
        rows = jax.tree.map(lambda leaf: jnp.zeros((level.n_batches, *leaf.shape), leaf.dtype), row)
    return Table(rows, tree.scale(1 / level.n_batches, total), row, jnp.int32(0))


def update(table: Table, batch: Batch, values: PyTree) -> tuple[PyTree, Table]:
    """values - (the batch's stored row) + (mean of the rows), and the table with `values`."""
    rows = jax.tree.map(
        lambda rows, row: lax.dynamic_update_index_in_dim(
            rows, row, table.latest_index, 0, allow_negative_indices=False
        ),
        table.rows,
        table.latest_row,
    )
    stored = jax.tree.map(lambda leaf: leaf[0], take(rows, batch.index, 1, 0))
    row = _to_row(values)
    change = jax.tree.map(_from_row, values, tree.sub(row, stored))
    mean = tree.add_scaled(table.mean, 1 / batch.level.n_batches, change)
    return tree.add(table.mean, change), Table(rows, mean, row, batch.index)


def create_for_directions(
    inner: Level, outer: Level, point: Point, mode: str
) -> tuple[Table, Table]:
    return (
        create(inner, lambda batch: inner_terms(batch, point), mode == "full"),
        create(outer, lambda batch: outer_terms(batch, point), mode == "full"),
    )


def directions(
    tables: tuple[Table, Table], i: Batch, j: Batch, point: Point
) -> tuple[Point, tuple[Table, Table]]:
    """(D_z, D_v, D_x) with each term corrected by its table."""
    of_g, inner_table = update(tables[0], i, inner_terms(i, point))
    of_f, outer_table = update(tables[1], j, outer_terms(j, point))
    return combine(of_g, of_f), (inner_table, outer_table)


def _to_row(values: PyTree) -> PyTree:
    """Keep only the entries that a batch can touch, so a per-sample x takes O(n) in all."""

    def parts(leaf: jax.Array) -> list[jax.Array]:
        known = patches.of(leaf)
        return [leaf] if known is None else [patch.rows for patch in known]

    return jax.tree.map(parts, values)


def _from_row(like: jax.Array, parts: list[jax.Array]) -> jax.Array:
    known = patches.of(like)
    if known is None:
        return parts[0]
    placed = (patch._replace(rows=rows) for patch, rows in zip(known, parts, strict=True))
    return patches.assemble(like, tuple(placed))
