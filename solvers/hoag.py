from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from benchmark_utils.engine import axes, tree
from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.estimators.directions import Point
from benchmark_utils.estimators.hypergradient import hypergradient
from benchmark_utils.estimators.inner_solvers import lbfgs
from benchmark_utils.estimators.linear_solvers import conjugate_gradient
from benchmark_utils.parameters import FRACTION, POSITIVE
from benchmark_utils.problems.problem import n_entries
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class State(NamedTuple):
    point: Point
    value: Array
    lipschitz: Array
    length: Array


class Solver(StochasticJaxSolver):
    """HOAG: full-batch implicit differentiation with shrinking tolerances and an adaptive step.

    At iteration k, z (L-BFGS) and v (conjugate gradients) are warm-started and solved to
    e_k = max(tol tol_decay^k, 1e-12). Then x -= (grad_x f + J v) / L. The first L makes the
    step as long as first_step sqrt(dim x). Later, with s the length of the last step:
        L *= 0.95 if f_k <= f_(k-1) + e_k / 4 + 5/4 e_(k-1) s - L s^2
        else L *= 2 if f_k > f_(k-1) + e_k

    Pedregosa, "Hyperparameter optimization with approximate gradient", ICML 2016.
    Departure: L doubles only if f has risen; doubling whenever the first test fails stalls.
    Each solve takes at most n_inner_steps steps, and x is not constrained. Near the solution,
    L shrinks until f rises by e_k, so the error is not monotone.
    """

    name = "HOAG"
    family = "Full batch, second order"
    parameters = {
        "tol": [0.001],
        "tol_decay": [0.9],
        "n_inner_steps": [100],
        "first_step": [1.0],
        "outer_optimizer": ["sgd"],
    }
    rules = {"tol": POSITIVE, "tol_decay": FRACTION, "first_step": POSITIVE}
    search_space = {
        "first_step": axes.around(1.0),
        "tol": axes.around(0.01, 1e-8, 10),
        "tol_decay": axes.weight(0.9),
        "n_inner_steps": axes.around(10, 1, 300),
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> State:
        zero = jnp.zeros((), float)
        return State(Point.start(z, x), zero, zero, zero)

    def step(self, state: State, t: Array, inner: Level, outer: Level, hp: Settings) -> State:
        z, v, x = state.point
        previous_tol, tol = (
            jnp.maximum(hp.tol * hp.tol_decay ** (t.astype(float) + k), 1e-12) for k in (0, 1)
        )
        z = lbfgs(inner, z, x, tol, hp.n_inner_steps)
        g, f = inner.full(z, x), outer.full(z, x)
        v = conjugate_gradient(g, tree.scale(-1, f.grad_z()), v, tol, hp.n_inner_steps)
        direction = hypergradient(g, f, v)
        rise, length = f.value() - state.value, state.length
        allowed = tol / 4 + 5 / 4 * previous_tol * length - state.lipschitz * length**2
        factor = jnp.where(rise <= allowed, 0.95, jnp.where(rise > tol, 2.0, 1.0))
        first = tree.norm(direction) / (hp.first_step * n_entries(x) ** 0.5)
        lipschitz = jnp.maximum(jnp.where(t == 0, first, factor * state.lipschitz), 1e-20)
        moved = outer_step(x, direction, 1 / lipschitz)
        return State(Point(z, v, moved), f.value(), lipschitz, tree.norm(tree.sub(moved, x)))
