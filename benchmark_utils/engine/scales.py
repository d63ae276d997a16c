"""Cheap estimates of a problem's scales, from counted oracles on a few batches at the start."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from benchmark_utils.engine import control, tree
from benchmark_utils.engine.budget import Budget
from benchmark_utils.engine.oracles import Level
from benchmark_utils.engine.program import program_for
from benchmark_utils.engine.settings import Settings
from benchmark_utils.engine.stepper import Prepaid, Stepper, inputs_for
from benchmark_utils.problems.problem import Problem, PyTree, n_entries

# Larger batches, and full ones, are estimated on batches of this size.
MAX_BATCH = 512
# The batches that are probed hold about this many samples, and are at most so many.
N_SAMPLES, MAX_BATCHES = 1024, 32
N_POWER_STEPS, N_INNER_STEPS = 12, 20
# That takes up to 400 batches of oracles. A budget of under this many gets a brief estimate.
SMALL_BUDGET = 1000
BRIEF_BATCHES, BRIEF_INNER_STEPS = 1, 3


class Scales(NamedTuple):
    """curvature: the largest eigenvalue of g's Hessian in z, on the steepest batch.

    outer_step: a step along the first hypergradient that moves x by about its own size, or less
        if the hypergradient changes sooner.
    outer_move: how far that step moves an entry of x, which is what a rate means to Adam.
    """

    curvature: float
    outer_step: float
    outer_move: float


class _Probe:
    """A method whose `init` is the estimate, so that the engine counts and times it."""

    name = "The estimate of the problem's scales"

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> Any:
        curvature = jnp.max(_curvatures(z, x, inner, _spread(inner, hp)))
        # A float, so that one compilation serves both estimates.
        others = control.cond(
            hp.with_outer > 0,
            lambda: self._outer_scales(z, x, inner, outer, hp, curvature),
            lambda: jnp.zeros(3, float),
        )
        return jnp.append(curvature, others)

    def _outer_scales(
        self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings, curvature: jax.Array
    ) -> jax.Array:
        """Per entry: the size of the hypergradient, the rate at which it changes, and that of x."""
        step = 0.5 / jnp.where(curvature > 0, curvature, 1)
        size = tree.norm(x) / math.sqrt(n_entries(x))
        nudge = jnp.maximum(size / 20, 0.01)
        # A few batches reach only their own entries of a per-sample x, and overweight them.
        share = len(_spread(inner, hp)) / inner.n_batches if inner.function.per_sample_x else 1
        root = math.sqrt(share * n_entries(x))

        def probe(x: PyTree, _: jax.Array) -> tuple[PyTree, PyTree]:
            slope = tree.scale(share, _hypergradient(z, x, inner, outer, hp, step))
            length = nudge * root / jnp.maximum(tree.norm(slope), 1e-30)
            return tree.add_scaled(x, -length, slope), slope

        slopes = control.scan(probe, x, jnp.arange(2))[1]
        first, second = (jax.tree.map(lambda leaf, i=i: leaf[i], slopes) for i in range(2))
        bend = tree.norm(tree.sub(second, first)) / (nudge * root)
        return jnp.stack([tree.norm(first) / root, bend, size])

    def step(self, state: Any, t: jax.Array, inner: Level, outer: Level, hp: Settings) -> Any:
        return state

    def iterates(self, state: Any) -> tuple[PyTree, PyTree]:
        return state, state


_PROBE = _Probe()


def estimate(
    problem: Problem, batch_size: int | str, max_calls: float = math.inf
) -> tuple[Scales, Prepaid]:
    """The same for every seed. Call it in the problem's precision."""
    (steepest, slope, bend, size_of_x), cost = _probed(
        problem, batch_size, max_calls, with_outer=1.0
    )
    # Where the start is flat, or not finite, any step is as good a guess as another.
    steepest = steepest or 1.0
    outer_step = 1 / (max(slope / max(size_of_x, 1), bend) or steepest)
    return Scales(steepest, outer_step, outer_step * slope or 1.0), cost


def curvature(problem: Problem, batch_size: int | str, max_calls: float) -> tuple[float, Prepaid]:
    """That part of `estimate` alone, at half of the cost. It is zero if it is not finite."""
    (steepest, *_), cost = _probed(problem, batch_size, max_calls, with_outer=0.0)
    return steepest, cost


def _probed(
    problem: Problem, batch_size: int | str, max_calls: float, with_outer: float
) -> tuple[Any, Prepaid]:
    size = MAX_BATCH if isinstance(batch_size, str) else min(batch_size, MAX_BATCH)
    is_brief = bool(max_calls < SMALL_BUDGET * min(size, problem.inner.n_samples))
    inputs = inputs_for(problem, {"batch_size": size, "with_outer": with_outer, "brief": is_brief})
    program = program_for(_PROBE, inputs)
    program.compile()
    for _ in range(1 if program.has_run else 2):  # A first execution is slow.
        stepper = Stepper(program, inputs, (0,), math.inf, Budget())
        stepper.advance(Budget(max_iterations=0))
    program.has_run = True
    assert stepper.position.memory is not None
    numbers = np.nan_to_num(np.asarray(stepper.position.memory.state, float), posinf=0)
    return numbers.tolist(), Prepaid(stepper.position.calls, stepper.time, program.compile_time)


def _spread(level: Level, hp: Settings, count: int | None = None) -> jax.Array:
    """Batches from all over the data, which may be sorted. `count` repeats them."""
    most = BRIEF_BATCHES if hp.brief else MAX_BATCHES
    n_probed = min(level.n_batches, most, -(-N_SAMPLES // level.batch_size))
    indices = np.arange(n_probed) * level.n_batches // n_probed
    return jnp.asarray(np.resize(indices, count or n_probed), jnp.int32)


def _curvatures(z: PyTree, x: PyTree, inner: Level, batches: jax.Array) -> jax.Array:
    """By power iteration on each batch."""
    start = jax.tree.map(lambda leaf: leaf[0], control.normal_like(z, 1))

    def of_batch(_: None, index: jax.Array) -> tuple[None, jax.Array]:
        def multiply(v: PyTree) -> PyTree:
            unit = tree.scale(1 / jnp.maximum(tree.norm(v), 1e-30), v)
            return inner.batch(index).at(z, x).hvp(unit)

        return None, tree.norm(control.loop(N_POWER_STEPS, multiply, start))

    curvatures: jax.Array = control.scan(of_batch, None, batches)[1]
    return curvatures


def _hypergradient(
    z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings, step: jax.Array
) -> PyTree:
    """After a few steps on z and on v: at the start itself, it is often zero."""

    def move(state: PyTree, indices: PyTree) -> tuple[PyTree, None]:
        z, v = state
        g, f = (one.batch(i).at(z, x) for one, i in zip((inner, outer), indices, strict=True))
        along_v = tree.add(g.hvp(v), f.grad_z())
        return tree.add_scaled(state, -step, (g.grad_z(), along_v)), None

    n_steps = BRIEF_INNER_STEPS if hp.brief else N_INNER_STEPS
    indices = _spread(inner, hp, n_steps), _spread(outer, hp, n_steps)
    (z, v), _ = control.scan(move, (z, tree.zeros_like(z)), indices)

    def add(total: PyTree, indices: PyTree) -> tuple[PyTree, None]:
        g, f = (one.batch(i).at(z, x) for one, i in zip((inner, outer), indices, strict=True))
        return tree.add(total, tree.add(g.cross(v), f.grad_x())), None

    count = len(_spread(inner, hp))
    indices = _spread(inner, hp), _spread(outer, hp, count)
    total, _ = control.scan(add, tree.zeros_like(x), indices)
    return tree.scale(1 / count, total)
