from jax import Array

from benchmark_utils.engine import axes
from benchmark_utils.estimators.directions import step_of
from benchmark_utils.estimators.hypergradient import Pair, neumann_random
from benchmark_utils.estimators.recursive import Recursion, double_momentum_step
from benchmark_utils.parameters import FRACTION
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class Solver(StochasticJaxSolver):
    """SUSTAIN: recursive momentum on grad_z g and on TTSA's hypergradient.

    With e = (grad_z g, the hypergradient from one of n_hia_steps Neumann terms) and
    k = 1 + t / decay_scale:
        d = e(z, x) + (1 - eta / k^(2/3)) (d - e(previous z, x)), on the same batches and term
        z -= r d_z;  x -= r / outer_ratio d_x, with r = step_size / k^(1/3)
    The first d is e alone. The step of the Neumann series is neumann_step.

    Khanduri, Zeng, Hong, Wai, Wang and Yang, "A near-optimal algorithm for stochastic bilevel
    optimization via double-momentum", NeurIPS 2021.
    Departure: z and x share eta, and all three schedules share their offset.
    """

    name = "SUSTAIN"
    family = "Inner loops"
    parameters = {
        "step_size": ["auto"],
        "outer_ratio": [None],
        "batch_size": [64],
        "n_hia_steps": [10],
        "eta": [0.5],
        "decay_scale": [1.0],
        "neumann_step": [None],
        "outer_optimizer": ["sgd"],
    }
    rules = {"eta": FRACTION}
    search_space = {
        "step_size": axes.inner_step(0.25),
        "outer_ratio": axes.outer_step(0.01),
        "decay_scale": axes.decay_scale(),
        "neumann_step": axes.inner_step(0.5),
        "n_hia_steps": axes.around(10, 1, 300),
        "eta": axes.around(0.5, 1e-4, 1),
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> Recursion:
        return Recursion.start(Pair(z, x))

    def step(
        self, state: Recursion, t: Array, inner: Level, outer: Level, hp: Settings
    ) -> Recursion:
        inverse = neumann_random(step_of(hp, "neumann_step"), hp.n_hia_steps)
        return double_momentum_step(state, t, inverse, inner, outer, hp)
