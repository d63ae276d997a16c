from typing import NamedTuple

from jax import Array

from benchmark_utils.engine import axes, tree
from benchmark_utils.estimators import saga
from benchmark_utils.estimators.directions import Point, descend_averaged
from benchmark_utils.parameters import FRACTION
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class State(NamedTuple):
    point: Point
    average: PyTree
    tables: tuple[saga.Table, saga.Table]


class Solver(StochasticJaxSolver):
    """MA-SABA: SABA with a moving average of the directions on x.

    With r = step_size and SABA's corrected directions D:
        z -= r D_z;  v -= v_step D_v
        d = (1 - momentum) d + momentum D_x, from d = 0;  x -= r / outer_ratio d

    Chu, Xu, Yao and Zhang, "SPABA: a single-loop and probabilistic stochastic bilevel algorithm
    achieving optimal sample complexity", ICML 2024.
    Departure: x follows the new average, and the memory has one row per batch.
    """

    name = "MA-SABA"
    family = "Variance reduction"
    parameters = {
        "step_size": ["auto"],
        "outer_ratio": [None],
        "batch_size": [64],
        "momentum": [0.1],
        "mode_init_memory": ["zero"],
        "sampling": ["iid"],
        "v_step": [None],
        "outer_optimizer": ["sgd"],
    }
    rules = {"momentum": FRACTION, "mode_init_memory": saga.MODE_INIT_MEMORY}
    search_space = {
        "step_size": axes.inner_step(0.25),
        "outer_ratio": axes.outer_step(0.003),
        "v_step": axes.times("step_size"),
        "sampling": ["iid", "reshuffle"],
        "momentum": axes.around(0.1, 1e-4, 1),
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> State:
        point = Point.start(z, x)
        tables = saga.create_for_directions(inner, outer, point, hp.mode_init_memory)
        return State(point, tree.zeros_like(x), tables)

    def step(self, state: State, t: Array, inner: Level, outer: Level, hp: Settings) -> State:
        direction, tables = saga.directions(state.tables, inner.draw(), outer.draw(), state.point)
        return State(*descend_averaged(state.point, direction, state.average, hp), tables)
