from jax import Array

from benchmark_utils.engine import axes
from benchmark_utils.estimators.directions import Point
from benchmark_utils.estimators.recursive import Recursion, period_begins, sarah_step
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class Solver(StochasticJaxSolver):
    """SRBA: SOBA's directions D with SARAH's recursive estimate and constant steps.

    Every q = max(1, period_frac (n + m) / batch_size) iterations, d = D(u) on all data;
    otherwise d += D(u) - D(previous u) on one pair of batches. u = (z, v, x) moves along d,
    and v is projected on the ball of the given radius.

    Dagréou, Moreau, Vaiter and Ablin, "A lower bound and a near-optimal algorithm for
    bilevel empirical risk minimization", AISTATS 2024.
    Departure: no projection by default, as no valid radius is known beforehand. The paper
    gives z and v one step, which v_step=None does.
    """

    name = "SRBA"
    family = "Variance reduction"
    parameters = {
        "step_size": ["auto"],
        "outer_ratio": [None],
        "batch_size": [64],
        "period_frac": [0.5],
        "radius": [None],
        "v_step": [None],
        "outer_optimizer": ["sgd"],
    }
    search_space = {
        "step_size": axes.inner_step(0.125),
        "outer_ratio": axes.outer_step(0.003),
        "period_frac": axes.around(0.5, 0.001, 1000),
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> Recursion:
        return Recursion.start(Point.start(z, x))

    def step(
        self, state: Recursion, t: Array, inner: Level, outer: Level, hp: Settings
    ) -> Recursion:
        return sarah_step(state, period_begins(t, hp.period_frac, inner, outer), inner, outer, hp)
