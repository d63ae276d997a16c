from typing import NamedTuple

from jax import Array

from benchmark_utils.engine import axes
from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.estimators import penalty
from benchmark_utils.parameters import POSITIVE
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class State(NamedTuple):
    z: PyTree
    y: PyTree
    x: PyTree


class Solver(StochasticJaxSolver):
    """F2BA: full-batch first-order steps on f + lmbda g, with a fixed large lmbda.

    With r = step_size:
        n_inner_steps times: z -= r grad_z g(z);  y -= r grad_z (f / lmbda + g)(y)
        x -= r / outer_ratio (grad_x (f + lmbda g)(y) - lmbda grad_x g(z))
    The hypergradient has a bias of order 1 / lmbda.

    Chen, Ma and Zhang, "Near-optimal nonconvex-strongly-convex bilevel optimization with fully
    first-order oracles", JMLR 2025.
    """

    name = "F2BA"
    family = "Hessian-free"
    parameters = {
        "step_size": ["auto"],
        "outer_ratio": [None],
        "n_inner_steps": [10],
        "lmbda": [10.0],
        "outer_optimizer": ["sgd"],
    }
    rules = {"lmbda": POSITIVE}
    search_space = {
        "step_size": axes.inner_step(0.5),
        "outer_ratio": axes.outer_step(0.1),
        "n_inner_steps": axes.around(5, 1, 300),
        "lmbda": axes.around(10.0, 0.1, 1e6),
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> State:
        return State(z, z, x)

    def step(self, state: State, t: Array, inner: Level, outer: Level, hp: Settings) -> State:
        steps = hp.step_size, hp.step_size / hp.lmbda
        z, y = penalty.track(inner, outer, state, hp.lmbda, steps, hp.n_inner_steps)
        direction = penalty.hypergradient(inner, outer, (z, y, state.x), hp.lmbda)
        return State(z, y, outer_step(state.x, direction, hp.step_size / hp.outer_ratio))
