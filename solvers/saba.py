from typing import NamedTuple

from jax import Array

from benchmark_utils.engine import axes
from benchmark_utils.estimators import saga
from benchmark_utils.estimators.directions import Point, descend, step_of
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class State(NamedTuple):
    point: Point
    tables: tuple[saga.Table, saga.Table]


class Solver(StochasticJaxSolver):
    """SABA: SOBA with constant steps and SAGA's variance reduction.

    Each of SOBA's five terms T_i is replaced by T_i - M_i + mean(M), then M_i = T_i. The
    memory M starts at zero or, with mode_init_memory="full", at the terms of the start.

    Dagréou, Ablin, Vaiter and Moreau, "A framework for bilevel optimization that enables
    stochastic and global variance reduction algorithms", NeurIPS 2022.
    Departure: the memory has one row per batch, not per sample. Batches are drawn
    independently, as in the paper's analysis; its experiments used sampling="reshuffle". The
    paper gives z and v one step, which v_step=None does.
    """

    name = "SABA"
    family = "Variance reduction"
    parameters = {
        "step_size": ["auto"],
        "outer_ratio": [None],
        "batch_size": [64],
        "mode_init_memory": ["zero"],
        "sampling": ["iid"],
        "v_step": [None],
        "outer_optimizer": ["sgd"],
    }
    rules = {"mode_init_memory": saga.MODE_INIT_MEMORY}
    search_space = {
        "step_size": axes.inner_step(0.25),
        "outer_ratio": axes.outer_step(0.003),
        "sampling": ["iid", "reshuffle"],
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> State:
        point = Point.start(z, x)
        return State(point, saga.create_for_directions(inner, outer, point, hp.mode_init_memory))

    def step(self, state: State, t: Array, inner: Level, outer: Level, hp: Settings) -> State:
        direction, tables = saga.directions(state.tables, inner.draw(), outer.draw(), state.point)
        point = descend(state.point, direction, hp.step_size, hp.outer_ratio, step_of(hp, "v_step"))
        return State(point, tables)
