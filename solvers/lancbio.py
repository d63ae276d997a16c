from typing import NamedTuple

from jax import Array

from benchmark_utils.engine import axes, tree
from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.estimators import lanczos
from benchmark_utils.estimators.directions import Point
from benchmark_utils.estimators.hypergradient import hypergradient
from benchmark_utils.estimators.inner_solvers import sgd
from benchmark_utils.parameters import integer
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class State(NamedTuple):
    point: Point
    process: lanczos.Process


class Solver(StochasticJaxSolver):
    """LancBiO: full-batch steps, with v from a Lanczos process that spans the iterations.

    With r = step_size: z -= r grad_z g, then b = -grad_z f. Every restart_period iterations the
    process restarts from v0 = v and w = H v0, with its first vector along b - w. Each iteration
    extends its basis Q and tridiagonal matrix T by one product with the current H; then
        v = v0 + Q T^-1 Q' (b - w);  x -= r / outer_ratio (grad_x f + J v)

    Yang, Gao and Yuan, "LancBiO: dynamic Lanczos-aided bilevel optimization via Krylov
    subspace", ICLR 2025.
    Departure: the period is fixed, at most dim z, and the process also restarts when its
    space is exhausted.
    """

    name = "LancBiO"
    family = "Full batch, second order"
    parameters = {
        "step_size": ["auto"],
        "outer_ratio": [None],
        "restart_period": [10],
        "outer_optimizer": ["sgd"],
    }
    rules = {"restart_period": integer(1)}
    search_space = {
        "step_size": axes.inner_step(0.5),
        "outer_ratio": axes.outer_step(0.005),
        "restart_period": axes.around(10, 1, 100),
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> State:
        return State(Point.start(z, x), lanczos.exhausted(z, hp.restart_period))

    def step(self, state: State, t: Array, inner: Level, outer: Level, hp: Settings) -> State:
        z, x = sgd(inner, state.point.z, state.point.x, hp.step_size), state.point.x
        g, f = inner.full(z, x), outer.full(z, x)
        v, process = lanczos.advance(state.process, g, tree.scale(-1, f.grad_z()), state.point.v)
        x = outer_step(x, hypergradient(g, f, v), hp.step_size / hp.outer_ratio)
        return State(Point(z, v, x), process)
