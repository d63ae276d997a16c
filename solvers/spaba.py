from jax import Array

from benchmark_utils.engine import axes, control
from benchmark_utils.estimators.directions import Point
from benchmark_utils.estimators.recursive import Recursion, sarah_step
from benchmark_utils.parameters import FRACTION, NONE
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class Solver(StochasticJaxSolver):
    """SPABA: SRBA with its full passes at random times (the PAGE estimate).

    At the first iteration, and later with the given probability, d = D(u) on all data;
    otherwise d += D(u) - D(previous u) on one pair of batches. u = (z, v, x) moves along d, v by
    v_step, and v is projected on the ball of the given radius.
    For the batch size B, the probability
    defaults to B / (n + m + B).

    Chu, Xu, Yao and Zhang, "SPABA: a single-loop and probabilistic stochastic bilevel algorithm
    achieving optimal sample complexity", ICML 2024.
    Departure: there is no projection by default.
    """

    name = "SPABA"
    family = "Variance reduction"
    parameters = {
        "step_size": ["auto"],
        "outer_ratio": [None],
        "batch_size": [64],
        "probability": [None],
        "radius": [None],
        "v_step": [None],
        "outer_optimizer": ["sgd"],
    }
    rules = {"probability": FRACTION | NONE}
    search_space = {
        "step_size": axes.inner_step(0.125),
        "outer_ratio": axes.outer_step(0.003),
        "v_step": axes.times("step_size"),
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> Recursion:
        return Recursion.start(Point.start(z, x))

    def step(
        self, state: Recursion, t: Array, inner: Level, outer: Level, hp: Settings
    ) -> Recursion:
        size, probability = max(inner.batch_size, outer.batch_size), hp.probability
        if probability is None:
            probability = size / (inner.n_samples + outer.n_samples + size)
        return sarah_step(state, (t == 0) | (control.uniform() < probability), inner, outer, hp)
