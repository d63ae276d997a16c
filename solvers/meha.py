from typing import NamedTuple

from jax import Array

from benchmark_utils.engine import axes, tree
from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.estimators.directions import decay, step_of
from benchmark_utils.parameters import NONE, POSITIVE, PROBABILITY, STEP
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class State(NamedTuple):
    z: PyTree
    y: PyTree
    x: PyTree


class Solver(StochasticJaxSolver):
    """MEHA: a full-batch, Hessian-free single loop on the Moreau envelope of g.

    At iteration k, with r = step_size and c = c0 k^c_exponent, each line using the new values:
        y -= y_step (grad_z g(y) + (y - z) / tau)
        x -= r / outer_ratio (grad_x f(z) / c + grad_x g(z) - grad_x g(y))
        z -= r (grad_z f(z) / c + grad_z g(z) - (z - y) / tau)
    The bias shrinks as c grows. If g is K-weakly convex, tau should be below 1 / (2 K).
    If y_step is None, it is step_size. If tau is None, it is 1, or "auto" if step_size is.

    Liu, Liu, Yao, Zeng and Zhang, "Moreau envelope for nonconvex bi-level optimization: a
    single-loop and Hessian-free solution strategy", ICML 2024.
    Departure: x moves before z, and the authors' code has c_exponent near 0.49.
    """

    name = "MEHA"
    family = "Hessian-free"
    z_descends_f = True
    parameters = {
        "step_size": ["auto"],
        "outer_ratio": [None],
        "tau": [None],
        "c0": [1.0],
        "c_exponent": [0.25],
        "y_step": [None],
        "outer_optimizer": ["sgd"],
    }
    follow_step_size = ("outer_ratio", "tau")
    rules = {
        "tau": STEP | NONE,
        "c0": POSITIVE,
        "c_exponent": PROBABILITY,
        "y_step": POSITIVE | NONE,
    }
    search_space = {
        "step_size": axes.inner_step(0.25),
        "outer_ratio": axes.outer_step(0.03),
        "c0": axes.around(1.0, 0.001, 1e6),
        "tau": axes.inner_step(1),
        "y_step": axes.times("step_size"),
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> State:
        return State(z, z, x)

    def step(self, state: State, t: Array, inner: Level, outer: Level, hp: Settings) -> State:
        z, y, x = state
        weight = decay(t, hp.c_exponent) / hp.c0
        along_y = tree.add_scaled(inner.full(y, x).grad_z(), 1 / hp.tau, tree.sub(y, z))
        y = tree.add_scaled(y, -step_of(hp, "y_step"), along_y)
        gap = tree.sub(inner.full(z, x).grad_x(), inner.full(y, x).grad_x())
        along_x = tree.add_scaled(gap, weight, outer.full(z, x).grad_x())
        x = outer_step(x, along_x, hp.step_size / hp.outer_ratio)
        gap = tree.add_scaled(inner.full(z, x).grad_z(), 1 / hp.tau, tree.sub(y, z))
        along_z = tree.add_scaled(gap, weight, outer.full(z, x).grad_z())
        return State(tree.add_scaled(z, -hp.step_size, along_z), y, x)
