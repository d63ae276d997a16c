from typing import NamedTuple

from jax import Array

from benchmark_utils.engine import axes
from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.estimators import penalty
from benchmark_utils.estimators.directions import decay, step_of
from benchmark_utils.parameters import NON_NEGATIVE, NONE, POSITIVE
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class State(NamedTuple):
    z: PyTree
    y: PyTree
    x: PyTree
    lmbda: Array


class Solver(StochasticJaxSolver):
    """F2SA: first-order steps on the penalised function f + lmbda g, with a growing lmbda.

    With k = 1 + t / decay_scale, r = step_size / k^(4/7), c = k^(-5/7) and fresh batches:
        n_inner_steps times: z -= r grad_z g(z);  y -= c y_step grad_z (f + lmbda g)(y)
        x -= c step_size / outer_ratio (grad_x (f + lmbda g)(y) - lmbda grad_x g(z))
        lmbda += delta_lmbda / (decay_scale k^(6/7)), from lmbda0, so that it grows as k^(1/7)
    The reported inner variable is z. If y_step is None, it is step_size.

    Kwon, Kwon, Wright and Nowak, "A fully first-order method for stochastic bilevel
    optimization", ICML 2023.
    Departure: lmbda follows its own schedule, not the ratio of the steps. share_batch=True gives
    the two grad_x g terms one batch, which cuts their noise.
    """

    name = "F2SA"
    family = "Hessian-free"
    parameters = {
        "step_size": ["auto"],
        "outer_ratio": [None],
        "batch_size": [64],
        "n_inner_steps": [10],
        "lmbda0": [1.0],
        "delta_lmbda": [0.1],
        "share_batch": [False],
        "decay_scale": [1.0],
        "y_step": [None],
        "outer_optimizer": ["sgd"],
    }
    rules = {"lmbda0": POSITIVE, "delta_lmbda": NON_NEGATIVE, "y_step": POSITIVE | NONE}
    search_space = {
        "step_size": axes.inner_step(0.5),
        "outer_ratio": axes.outer_step(0.01),
        "decay_scale": axes.decay_scale(),
        "lmbda0": axes.around(4.0, 0.01, 1e6),
        "y_step": axes.times("step_size", per="lmbda0"),
        "n_inner_steps": axes.around(10, 1, 300),
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> State:
        return State(z, z, x, hp.lmbda0)

    def step(self, state: State, t: Array, inner: Level, outer: Level, hp: Settings) -> State:
        z, y, x, lmbda = state
        slow, fast, growth = (decay(t, power / 7, hp.decay_scale) for power in (4, 5, 6))
        steps = slow * hp.step_size, fast * step_of(hp, "y_step")
        z, y = penalty.track(inner, outer, (z, y, x), lmbda, steps, hp.n_inner_steps)
        direction = penalty.hypergradient(inner, outer, (z, y, x), lmbda, hp.share_batch)
        x = outer_step(x, direction, fast * hp.step_size / hp.outer_ratio)
        return State(z, y, x, lmbda + hp.delta_lmbda * growth / hp.decay_scale)
