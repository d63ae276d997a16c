from typing import NamedTuple

from jax import Array

from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.estimators import penalty
from benchmark_utils.estimators.directions import decay
from benchmark_utils.parameters import NON_NEGATIVE, POSITIVE
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class State(NamedTuple):
    z: PyTree
    y: PyTree
    x: PyTree
    lmbda: Array


class Solver(StochasticJaxSolver):
    """F2SA: first-order steps on the penalised function f + lmbda g, with a growing lmbda.

    At iteration k, with r = step_size / k^(4/7), a = step_size / k^(5/7) and fresh batches:
        n_inner_steps times: z -= r grad_z g(z);  y -= a grad_z (f + lmbda g)(y)
        x -= a / outer_ratio (grad_x (f + lmbda g)(y) - lmbda grad_x g(z))
        lmbda += delta_lmbda / k^(6/7), from lmbda0
    The reported inner variable is z.

    Kwon, Kwon, Wright and Nowak, "A fully first-order method for stochastic bilevel
    optimization", ICML 2023.
    Departure: share_batch=True gives the two grad_x g terms one batch, which cuts their noise.
    """

    name = "F2SA"
    family = "Hessian-free"
    parameters = {
        "step_size": [0.1],
        "outer_ratio": [1.0],
        "batch_size": [64],
        "n_inner_steps": [10],
        "lmbda0": [1.0],
        "delta_lmbda": [0.1],
        "share_batch": [False],
        "outer_optimizer": ["sgd"],
    }
    rules = {"lmbda0": POSITIVE, "delta_lmbda": NON_NEGATIVE}

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> State:
        return State(z, z, x, hp.lmbda0)

    def step(self, state: State, t: Array, inner: Level, outer: Level, hp: Settings) -> State:
        z, y, x, lmbda = state
        steps = hp.step_size * decay(t, 4 / 7), hp.step_size * decay(t, 5 / 7)
        z, y = penalty.track(inner, outer, (z, y, x), lmbda, steps, hp.n_inner_steps)
        direction = penalty.hypergradient(inner, outer, (z, y, x), lmbda, hp.share_batch)
        x = outer_step(x, direction, steps[1] / hp.outer_ratio)
        return State(z, y, x, lmbda + hp.delta_lmbda * decay(t, 6 / 7))
