from jax import Array

from benchmark_utils.engine import axes
from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.estimators.directions import decay, step_of
from benchmark_utils.estimators.hypergradient import Pair, neumann_hypergradient, neumann_random
from benchmark_utils.estimators.inner_solvers import sgd
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class Solver(StochasticJaxSolver):
    """TTSA: one stochastic step on z and one on x, on two time scales.

    With k = 1 + t / decay_scale, r = step_size, s = neumann_step, b = n_hia_steps and a fresh
    batch for each oracle:
        z -= r / k^(2/5) grad_z g
        v = -b s (I - s H)^p grad_z f, at the new z, with p uniform in 0, ..., b - 1
        x -= r / (outer_ratio k^(3/5)) (grad_x f + J v)

    Hong, Wai, Wang and Yang, "A two-timescale stochastic algorithm framework for bilevel
    optimization: complexity analysis and application to actor-critic", SIAM J. Optim. 2023.
    Departure: b is fixed, and x is not constrained. Both steps decay, where the paper may fix
    them from the number of iterations; a large decay_scale does that.
    """

    name = "TTSA"
    family = "Inner loops"
    parameters = {
        "step_size": ["auto"],
        "outer_ratio": [None],
        "batch_size": [64],
        "n_hia_steps": [10],
        "decay_scale": [1.0],
        "neumann_step": [None],
        "outer_optimizer": ["sgd"],
    }
    search_space = {
        "step_size": axes.inner_step(0.5),
        "outer_ratio": axes.outer_step(0.01),
        "decay_scale": axes.decay_scale(),
        "neumann_step": axes.inner_step(0.5),
        "n_hia_steps": axes.around(10, 1, 300),
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> Pair:
        return Pair(z, x)

    def step(self, state: Pair, t: Array, inner: Level, outer: Level, hp: Settings) -> Pair:
        z = sgd(inner, state.z, state.x, hp.step_size * decay(t, 2 / 5, hp.decay_scale))
        inverse = neumann_random(step_of(hp, "neumann_step"), hp.n_hia_steps)
        direction = neumann_hypergradient(inner, outer, Pair(z, state.x), inverse)
        outer_rate = hp.step_size * decay(t, 3 / 5, hp.decay_scale) / hp.outer_ratio
        return Pair(z, outer_step(state.x, direction, outer_rate))
