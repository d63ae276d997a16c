from jax import Array

from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.estimators.directions import decay
from benchmark_utils.estimators.hypergradient import Pair, neumann_hypergradient, neumann_random
from benchmark_utils.estimators.inner_solvers import sgd
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class Solver(StochasticJaxSolver):
    """BSA: stochastic steps on z, then a hypergradient from one random Neumann term.

    At iteration k, with r = step_size, b = n_hia_steps and a fresh batch for each oracle:
        n_inner_steps times z -= r / sqrt(k) grad_z g
        v = -b r (I - r H)^p grad_z f, with p uniform in 0, ..., b - 1
        x -= r / (outer_ratio sqrt(k)) (grad_x f + J v)

    Ghadimi and Wang, "Approximation methods for bilevel programming", arXiv:1802.02246.
    Departure: the loop lengths do not grow with k, and the step on z decays with k rather
    than within the loop.
    """

    name = "BSA"
    family = "Inner loops"
    parameters = {
        "step_size": [0.1],
        "outer_ratio": [1.0],
        "batch_size": [64],
        "n_inner_steps": [10],
        "n_hia_steps": [10],
        "outer_optimizer": ["sgd"],
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> Pair:
        return Pair(z, x)

    def step(self, state: Pair, t: Array, inner: Level, outer: Level, hp: Settings) -> Pair:
        step = hp.step_size * decay(t, 1 / 2)
        z = sgd(inner, state.z, state.x, step, hp.n_inner_steps)
        inverse = neumann_random(hp.step_size, hp.n_hia_steps)
        direction = neumann_hypergradient(inner, outer, Pair(z, state.x), inverse)
        return Pair(z, outer_step(state.x, direction, step / hp.outer_ratio))
