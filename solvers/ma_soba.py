from typing import NamedTuple

from jax import Array

from benchmark_utils.engine import axes, tree
from benchmark_utils.estimators.directions import Point, descend_averaged, directions
from benchmark_utils.parameters import FRACTION
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class State(NamedTuple):
    point: Point
    average: PyTree


class Solver(StochasticJaxSolver):
    """MA-SOBA: SOBA with constant steps and a moving average of the directions on x.

    With r = step_size and SOBA's directions D on one inner and one outer batch:
        z -= r D_z;  v -= v_step D_v
        d = (1 - momentum) d + momentum D_x, from d = 0;  x -= r / outer_ratio d

    Chen, Xiao and Balasubramanian, "Optimal algorithms for stochastic bilevel optimization
    under relaxed smoothness conditions", JMLR 2024.
    Departure: x follows the new average, not the previous one, and the steps are not scaled by
    the number of iterations.
    """

    name = "MA-SOBA"
    family = "Single loop"
    parameters = {
        "step_size": ["auto"],
        "outer_ratio": [None],
        "batch_size": [64],
        "momentum": [0.1],
        "v_step": [None],
        "outer_optimizer": ["sgd"],
    }
    rules = {"momentum": FRACTION}
    search_space = {
        "step_size": axes.inner_step(0.25),
        "outer_ratio": axes.outer_step(0.003),
        "v_step": axes.times("step_size"),
        "momentum": axes.around(0.1, 1e-4, 1),
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> State:
        return State(Point.start(z, x), tree.zeros_like(x))

    def step(self, state: State, t: Array, inner: Level, outer: Level, hp: Settings) -> State:
        direction = directions(inner.draw(), outer.draw(), state.point)
        return State(*descend_averaged(state.point, direction, state.average, hp))
