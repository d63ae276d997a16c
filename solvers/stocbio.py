from jax import Array

from benchmark_utils.engine import axes
from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.estimators.directions import step_of
from benchmark_utils.estimators.hypergradient import Pair, neumann_hypergradient, neumann_sum
from benchmark_utils.estimators.inner_solvers import sgd
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class Solver(StochasticJaxSolver):
    """StocBiO: stochastic steps on z, then a hypergradient from a truncated Neumann series.

    With r = step_size, s = neumann_step, Q = n_shia_steps, and a fresh batch for each oracle:
        n_inner_steps times z -= r grad_z g
        v = -s (w_0 + ... + w_Q), where w_0 = grad_z f and w_q = (I - s H) w_(q-1)
        x -= r / outer_ratio (grad_x f + J v)

    Ji, Yang and Liang, "Bilevel optimization: convergence analysis and enhanced design",
    ICML 2021.
    Departure: the batches of the series have equal sizes, not geometric ones.
    """

    name = "StocBiO"
    family = "Inner loops"
    parameters = {
        "step_size": ["auto"],
        "outer_ratio": [None],
        "batch_size": [64],
        "n_inner_steps": [10],
        "n_shia_steps": [10],
        "neumann_step": [None],
        "outer_optimizer": ["sgd"],
    }
    search_space = {
        "step_size": axes.inner_step(0.25),
        "outer_ratio": axes.outer_step(0.03),
        "neumann_step": axes.inner_step(0.5),
        "n_shia_steps": axes.around(10, 1, 300),
        "n_inner_steps": axes.around(10, 1, 300),
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> Pair:
        return Pair(z, x)

    def step(self, state: Pair, t: Array, inner: Level, outer: Level, hp: Settings) -> Pair:
        z = sgd(inner, state.z, state.x, hp.step_size, hp.n_inner_steps)
        inverse = neumann_sum(step_of(hp, "neumann_step"), hp.n_shia_steps)
        direction = neumann_hypergradient(inner, outer, Pair(z, state.x), inverse)
        return Pair(z, outer_step(state.x, direction, hp.step_size / hp.outer_ratio))
