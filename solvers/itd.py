from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from benchmark_utils.engine import axes, control, tree
from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.estimators.hypergradient import Pair
from benchmark_utils.estimators.inner_solvers import sgd
from benchmark_utils.parameters import one_of
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class State(NamedTuple):
    z: PyTree
    x: PyTree
    next_start: PyTree


class Solver(StochasticJaxSolver):
    """ITD: full-batch differentiation through the inner iterations.

    z_T comes from T = n_inner_steps gradient steps of length step_size, from the last z if
    warm_start and else from the start. Then x -= step_size_outer times the derivative of
    f(z_T(x), x), by a backward pass through the stored steps.

    Blondel et al., "Efficient and modular implicit differentiation", NeurIPS 2022, where it is
    the unrolling baseline.
    Departure: the inner step is fixed, with no line search; L-BFGS is not unrolled (see AID).
    """

    name = "ITD"
    family = "Full batch, second order"
    parameters = {
        "inner_solver": ["gd"],
        "step_size_outer": ["auto"],
        "n_inner_steps": [10],
        "step_size": ["auto"],
        "warm_start": [True, False],
        "outer_optimizer": ["sgd"],
    }
    rules = {"inner_solver": one_of("gd")}
    search_space = {
        "step_size": axes.inner_step(0.5),
        "step_size_outer": axes.outer_step(0.1),
        "n_inner_steps": axes.around(10, 1, 300),
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> State:
        return State(z, x, z)

    def step(self, state: State, t: Array, inner: Level, outer: Level, hp: Settings) -> State:
        x = state.x

        def forward(z: PyTree, _: Array) -> tuple[PyTree, PyTree]:
            return sgd(inner, z, x, hp.step_size), z

        def backward(adjoint: Pair, z: PyTree) -> tuple[Pair, None]:
            g = inner.full(z, x)
            products = Pair(g.hvp(adjoint.z), g.cross(adjoint.z))
            return tree.add_scaled(adjoint, -hp.step_size, products), None

        z, path = control.scan(forward, state.next_start, jnp.arange(hp.n_inner_steps))
        f = outer.full(z, x)
        adjoint, _ = control.scan(backward, Pair(f.grad_z(), f.grad_x()), path, reverse=True)
        x = outer_step(x, adjoint.x, hp.step_size_outer)
        return State(z, x, z if hp.warm_start else state.next_start)
