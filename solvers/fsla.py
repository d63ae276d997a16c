from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from benchmark_utils.engine import axes, tree
from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.estimators.directions import Point, decay, step_of
from benchmark_utils.estimators.hypergradient import Pair, hypergradient, linear_sgd
from benchmark_utils.estimators.inner_solvers import sgd
from benchmark_utils.estimators.recursive import storm
from benchmark_utils.parameters import NONE, POSITIVE
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class State(NamedTuple):
    point: Point
    previous_x: PyTree
    direction: PyTree


class Solver(StochasticJaxSolver):
    """FSLA: one stochastic step on z and on v, and recursive momentum on the hypergradient.

    With c = (1 + t / decay_scale)^(-1/2), D = grad_x f + J v and five separate batches:
        z -= c step_size grad_z g;  v -= c v_step (H v + grad_z f), both from the old point
        d = D(z, v, x) + (1 - min(c eta, 1)) (d - D(previous point)), both on the same batches
        x -= c step_size / outer_ratio d
    The first d is D alone. If eta is None, it is step_size.

    Li, Gu and Huang, "A fully single loop algorithm for bilevel optimization without Hessian
    inverse", AAAI 2022.
    Departure: the momentum weight is held at most 1.
    """

    name = "FSLA"
    family = "Single loop"
    parameters = {
        "step_size": ["auto"],
        "outer_ratio": [None],
        "batch_size": [64],
        "decay_scale": [1.0],
        "v_step": [None],
        "eta": [None],
        "outer_optimizer": ["sgd"],
    }
    rules = {"eta": POSITIVE | NONE}
    search_space = {
        "step_size": axes.inner_step(0.5),
        "outer_ratio": axes.outer_step(0.003),
        "decay_scale": axes.decay_scale(),
        "v_step": axes.times("step_size"),
        "eta": axes.around(0.25, 1e-4, 1),
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> State:
        return State(Point.start(z, x), x, tree.zeros_like(x))

    def step(self, state: State, t: Array, inner: Level, outer: Level, hp: Settings) -> State:
        old, factor = state.point, decay(t, 1 / 2, hp.decay_scale)
        step, v_step, eta = (factor * step_of(hp, n) for n in ("step_size", "v_step", "eta"))
        z = sgd(inner, old.z, old.x, step)
        grad_z_f = outer.sample(old.z, old.x).grad_z()
        v = linear_sgd(inner, Pair(old.z, old.x), old.v, grad_z_f, v_step, 1)
        i, j = inner.draw(), outer.draw()
        now, before = (
            hypergradient(i.at(u.z, u.x), j.at(u.z, u.x), u.v)
            for u in (Point(z, v, old.x), old._replace(x=state.previous_x))
        )
        direction = storm(state.direction, now, before, jnp.minimum(eta, 1), t)
        x = outer_step(old.x, direction, step / hp.outer_ratio)
        return State(Point(z, v, x), old.x, direction)
