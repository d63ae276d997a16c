"""The one loop, as pure functions that can be compiled, mapped over settings or run eagerly."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmark_utils.engine import ledger, outer_optimizer, tree
from benchmark_utils.engine.oracles import Level
from benchmark_utils.engine.outer_optimizer import Adam
from benchmark_utils.engine.scope import Carry, Context, Scope
from benchmark_utils.engine.settings import Settings
from benchmark_utils.engine.streams import INNER, MAX_DRAWS, N_STREAMS, OUTER
from benchmark_utils.problems.problem import Problem, PyTree, balanced

# Counts of calls pass 32 bits, so they travel as two digits in this base.
CALLS_BASE = 2**30


class Method(Hashable, Protocol):
    name: str

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> Any: ...

    def step(self, state: Any, t: jax.Array, inner: Level, outer: Level, hp: Settings) -> Any: ...

    def iterates(self, state: Any) -> tuple[PyTree, PyTree]: ...


class Inputs(NamedTuple):
    """What the loop reads and never writes."""

    problem: Problem
    hp: Settings
    window: jax.Array


class Memory(NamedTuple):
    """What a method keeps from one iteration to the next."""

    state: Any
    optimizer_state: Adam | None


class Chunk(NamedTuple):
    """One call of `Loop.iterate`: it starts at iteration `first`, and ends by `last` or `calls`.

    The other fields are the calls made so far and the run's `max_calls`, for `progress`.
    """

    first: Any
    last: Any
    calls: Any
    spent_high: Any
    spent_low: Any
    budget_high: Any
    budget_low: Any

    def packed(self, positions: np.ndarray) -> np.ndarray:
        """After a ledger, in one vector, because each argument costs microseconds to pass."""
        vector = np.zeros(PACKED_CHUNK.shape, np.int32)
        vector[:N_STREAMS], vector[ledger.SIZE :] = positions, self
        return vector


PACKED_CHUNK = jax.ShapeDtypeStruct((ledger.SIZE + len(Chunk._fields),), np.int32)


def batch_sizes(problem: Problem, hp: Settings) -> tuple[int, int]:
    size: Any = getattr(hp, "batch_size", "full")
    n, m = problem.inner.n_samples, problem.outer.n_samples
    return (n, m) if size == "full" else (balanced(size, n), balanced(size, m))


def samples_per_count(problem: Problem, hp: Settings) -> np.ndarray:
    n_samples = problem.inner.n_samples, problem.outer.n_samples
    return ledger.samples_per_count(n_samples, batch_sizes(problem, hp))


@dataclass(eq=False)
class Loop:
    """`used` collects the helpers that the method calls, as it is traced or run."""

    method: Method
    is_eager: bool = False
    used: set[str] = field(default_factory=set)

    def start(self, inputs: Inputs) -> tuple[Memory, jax.Array]:
        """The memory before the first iteration, and the ledger of what it took."""
        problem, hp, window = inputs
        z, x = tree.rebuilt((problem.inner_var0, problem.outer_var0))
        adam = outer_optimizer.initial_state(getattr(hp, "outer_optimizer", "sgd"), x)
        context = Context(window, lambda: jnp.zeros((), float), self.used, self.is_eager)
        init = partial(self.method.init, z, x, *_levels(problem, hp), hp)
        memory, counts = self._run(init, jnp.zeros(ledger.SIZE, jnp.int32), adam, x, context)
        # A Python number in the state would otherwise change type at the first step.
        return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), memory), counts

    def iterate(
        self, memory: Memory, packed_chunk: jax.Array, inputs: Inputs
    ) -> tuple[Memory, jax.Array]:
        """Iterate to the end of the chunk, or until a stream needs refilling.

        Returns the memory, and the ledger followed by the iteration reached.
        """
        problem, hp, window = inputs
        levels, chunk = _levels(problem, hp), Chunk(*packed_chunk[ledger.SIZE :])
        samples = samples_per_count(problem, hp).sum(0)

        def keep_going(carry: tuple[jax.Array, Memory, jax.Array]) -> jax.Array:
            t, _, counts = carry
            calls = jnp.sum(counts.astype(np.float32) * samples.astype(np.float32))
            go = (t < chunk.last) & (calls < chunk.calls.astype(np.float32))
            for stream in range(N_STREAMS):
                go &= counts[stream] <= MAX_DRAWS
            return go

        def step(carry: tuple[jax.Array, Memory, jax.Array]) -> tuple[jax.Array, Memory, jax.Array]:
            t, (state, adam), counts = carry
            progress = partial(_progress, chunk, counts, samples)
            context = Context(window, progress, self.used, self.is_eager, state)
            x = None if adam is None else self.method.iterates(state)[1]
            body = partial(self.method.step, state, t, *levels, hp)
            return t + 1, *self._run(body, counts, adam, x, context)

        start = chunk.first, memory, packed_chunk[: ledger.SIZE]
        t, memory, counts = lax.while_loop(keep_going, step, start)
        return memory, jnp.append(counts, t)

    def _run(
        self,
        body: Callable[[], Any],
        counts: jax.Array,
        adam: Adam | None,
        x: PyTree,
        context: Context,
    ) -> tuple[Memory, jax.Array]:
        x = tree.rebuilt(x)  # The body may edit the state's dicts in place.
        chain = adam and outer_optimizer.begin(adam, x)
        context = context._replace(x=tuple(jax.tree.leaves(x)))
        (counts, chain), state = Scope(Carry(counts, chain), context).run(body)
        if adam is not None:
            adam = outer_optimizer.end(adam, chain, x, self.method.iterates(state)[1], state)
        return Memory(state, adam), counts


def _progress(chunk: Chunk, counts: jax.Array, samples: np.ndarray) -> jax.Array:
    """Added up in integers, so that it does not depend on where the chunks begin."""
    in_chunk = jnp.sum(counts.astype(np.uint32) * samples.astype(np.uint32), dtype=np.uint32)
    carried, low = jnp.divmod(chunk.spent_low.astype(np.uint32) + in_chunk, np.uint32(CALLS_BASE))
    spent = (chunk.spent_high + carried.astype(np.int32)).astype(float) * CALLS_BASE
    budget = chunk.budget_high.astype(float) * CALLS_BASE + chunk.budget_low.astype(float)
    return jnp.minimum((spent + low.astype(float)) / budget, 1)


def _levels(problem: Problem, hp: Settings) -> tuple[Level, Level]:
    inner_size, outer_size = batch_sizes(problem, hp)
    point = problem.inner_var0, problem.outer_var0
    return (
        Level(problem.inner, inner_size, INNER, point),
        Level(problem.outer, outer_size, OUTER, point),
    )
