from jax import Array

from benchmark_utils.estimators.hypergradient import Pair, neumann_sum
from benchmark_utils.estimators.recursive import Recursion, double_momentum_step
from benchmark_utils.parameters import FRACTION
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class Solver(StochasticJaxSolver):
    """MRBO: recursive momentum on grad_z g and on StocBiO's hypergradient.

    With e = (grad_z g, the hypergradient from n_shia_steps Neumann products), at iteration k:
        d = e(z, x) + (1 - eta / k^(2/3)) (d - e(previous z, x)), both on the same batches
        z -= r d_z;  x -= r / outer_ratio d_x, with r = step_size / k^(1/3)
    The first d is e alone. The step of the Neumann series is step_size.

    Yang, Ji and Liang, "Provably faster algorithms for bilevel optimization", NeurIPS 2021.
    Departure: z and x share eta, and the schedules have no offset.
    """

    name = "MRBO"
    family = "Inner loops"
    parameters = {
        "step_size": [0.1],
        "outer_ratio": [1.0],
        "batch_size": [64],
        "n_shia_steps": [10],
        "eta": [0.5],
        "outer_optimizer": ["sgd"],
    }
    rules = {"eta": FRACTION}

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> Recursion:
        return Recursion.start(Pair(z, x))

    def step(
        self, state: Recursion, t: Array, inner: Level, outer: Level, hp: Settings
    ) -> Recursion:
        inverse = neumann_sum(hp.step_size, hp.n_shia_steps)
        return double_momentum_step(state, t, inverse, inner, outer, hp)
