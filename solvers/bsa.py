from jax import Array

from benchmark_utils.engine import axes
from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.estimators.directions import decay, step_of
from benchmark_utils.estimators.hypergradient import Pair, neumann_hypergradient, neumann_random
from benchmark_utils.estimators.inner_solvers import sgd
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class Solver(StochasticJaxSolver):
    """BSA: stochastic steps on z, then a hypergradient from one random Neumann term.

    With k = 1 + t / decay_scale, r = step_size, s = neumann_step, b = n_hia_steps and a fresh
    batch for each oracle:
        n_inner_steps times z -= r / sqrt(k) grad_z g
        v = -b s (I - s H)^p grad_z f, with p uniform in 0, ..., b - 1
        x -= r / (outer_ratio sqrt(k)) (grad_x f + J v)

    Ghadimi and Wang, "Approximation methods for bilevel programming", arXiv:1802.02246.
    Departure: the loop lengths do not grow with k, and the step on z decays with k rather
    than within the loop. The step on x follows the same schedule, where the paper fixes it from
    the number of iterations.
    """

    name = "BSA"
    family = "Inner loops"
    parameters = {
        "step_size": ["auto"],
        "outer_ratio": [None],
        "batch_size": [64],
        "n_inner_steps": [10],
        "n_hia_steps": [10],
        "decay_scale": [1.0],
        "neumann_step": [None],
        "outer_optimizer": ["sgd"],
    }
    search_space = {
        "step_size": axes.inner_step(0.25),
        "outer_ratio": axes.outer_step(0.03),
        "decay_scale": axes.decay_scale(),
        "neumann_step": axes.inner_step(0.5),
        "n_hia_steps": axes.around(10, 1, 300),
        "n_inner_steps": axes.around(10, 1, 300),
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> Pair:
        return Pair(z, x)

    def step(self, state: Pair, t: Array, inner: Level, outer: Level, hp: Settings) -> Pair:
        step = hp.step_size * decay(t, 1 / 2, hp.decay_scale)
        z = sgd(inner, state.z, state.x, step, hp.n_inner_steps)
        inverse = neumann_random(step_of(hp, "neumann_step"), hp.n_hia_steps)
        direction = neumann_hypergradient(inner, outer, Pair(z, state.x), inverse)
        return Pair(z, outer_step(state.x, direction, step / hp.outer_ratio))
