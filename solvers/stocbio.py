from jax import Array

from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.estimators.hypergradient import Pair, neumann_hypergradient, neumann_sum
from benchmark_utils.estimators.inner_solvers import sgd
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class Solver(StochasticJaxSolver):
    """StocBiO: stochastic steps on z, then a hypergradient from a truncated Neumann series.

    With r = step_size, Q = n_shia_steps, and a fresh inner batch for each oracle:
        n_inner_steps times z -= r grad_z g
        v = -r (w_0 + ... + w_Q), where w_0 = grad_z f and w_q = (I - r H) w_(q-1)
        x -= r / outer_ratio (grad_x f + J v)

    Ji, Yang and Liang, "Bilevel optimization: convergence analysis and enhanced design",
    ICML 2021.
    Departure: the batches of the series have equal sizes, not geometric ones.
    """

    name = "StocBiO"
    family = "Inner loops"
    parameters = {
        "step_size": [0.1],
        "outer_ratio": [1.0],
        "batch_size": [64],
        "n_inner_steps": [10],
        "n_shia_steps": [10],
        "outer_optimizer": ["sgd"],
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> Pair:
        return Pair(z, x)

    def step(self, state: Pair, t: Array, inner: Level, outer: Level, hp: Settings) -> Pair:
        z = sgd(inner, state.z, state.x, hp.step_size, hp.n_inner_steps)
        inverse = neumann_sum(hp.step_size, hp.n_shia_steps)
        direction = neumann_hypergradient(inner, outer, Pair(z, state.x), inverse)
        return Pair(z, outer_step(state.x, direction, hp.step_size / hp.outer_ratio))
