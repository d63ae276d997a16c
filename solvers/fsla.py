from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from benchmark_utils.engine import tree
from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.estimators.directions import Point, decay
from benchmark_utils.estimators.hypergradient import Pair, hypergradient, linear_sgd
from benchmark_utils.estimators.inner_solvers import sgd
from benchmark_utils.estimators.recursive import storm
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class State(NamedTuple):
    point: Point
    previous_x: PyTree
    direction: PyTree


class Solver(StochasticJaxSolver):
    """FSLA: one stochastic step on z and on v, and recursive momentum on the hypergradient.

    At iteration k, with r = step_size / sqrt(k), D = grad_x f + J v and five separate batches:
        z -= r grad_z g;  v -= r (H v + grad_z f), both from the old point
        d = D(z, v, x) + (1 - min(r, 1)) (d - D(previous point)), both on the same batches
        x -= r / outer_ratio d
    The first d is D alone.

    Li, Gu and Huang, "A fully single loop algorithm for bilevel optimization without Hessian
    inverse", AAAI 2022.
    Departure: the momentum weight shares its constant with the steps.
    """

    name = "FSLA"
    family = "Single loop"
    parameters = {
        "step_size": [0.1],
        "outer_ratio": [1.0],
        "batch_size": [64],
        "outer_optimizer": ["sgd"],
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> State:
        return State(Point.start(z, x), x, tree.zeros_like(x))

    def step(self, state: State, t: Array, inner: Level, outer: Level, hp: Settings) -> State:
        old, step = state.point, hp.step_size * decay(t, 1 / 2)
        z = sgd(inner, old.z, old.x, step)
        grad_z_f = outer.sample(old.z, old.x).grad_z()
        v = linear_sgd(inner, Pair(old.z, old.x), old.v, grad_z_f, step, 1)
        i, j = inner.draw(), outer.draw()
        now, before = (
            hypergradient(i.at(u.z, u.x), j.at(u.z, u.x), u.v)
            for u in (Point(z, v, old.x), old._replace(x=state.previous_x))
        )
        direction = storm(state.direction, now, before, jnp.minimum(step, 1), t)
        x = outer_step(old.x, direction, step / hp.outer_ratio)
        return State(Point(z, v, x), old.x, direction)
