from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from benchmark_utils.engine import axes, control, tree
from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.estimators.directions import step_of
from benchmark_utils.estimators.hypergradient import Pair, neumann_directions, neumann_sum
from benchmark_utils.estimators.recursive import Recursion, period_begins
from benchmark_utils.parameters import integer
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class State(NamedTuple):
    point: Pair
    direction: Pair


class Solver(StochasticJaxSolver):
    """VRBO: SARAH's recursive estimate of MRBO's directions e, with constant steps r.

    Every max(1, period_frac (n + m) / batch_size) iterations, d = e(z, x) on all data. Then:
        x -= r / outer_ratio d_x
        n_inner_steps times: d += e(z, x) - e(previous z, x) on one set of batches, then,
        except for the last time, z -= r d_z
    The first correction spans the move of x, and each later one a move of z. The step of the
    Neumann series is neumann_step.

    Yang, Ji and Liang, "Provably faster algorithms for bilevel optimization", NeurIPS 2021.
    Departure: the large batch is all the data. The authors' code also moves z after the last
    correction, a move that d never sees.
    """

    name = "VRBO"
    family = "Variance reduction"
    parameters = {
        "step_size": ["auto"],
        "outer_ratio": [None],
        "batch_size": [64],
        "n_inner_steps": [10],
        "n_shia_steps": [10],
        "period_frac": [0.1],
        "neumann_step": [None],
        "outer_optimizer": ["sgd"],
    }
    rules = {"n_inner_steps": integer(2)}
    search_space = {
        "step_size": axes.inner_step(0.125),
        "outer_ratio": axes.outer_step(0.03),
        "neumann_step": axes.inner_step(0.5),
        "n_shia_steps": axes.around(10, 1, 300),
        "n_inner_steps": axes.around(10, 2, 300),
        "period_frac": axes.around(0.1, 0.001, 1000),
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> State:
        return State(Pair(z, x), tree.zeros_like(Pair(z, x)))

    def step(self, state: State, t: Array, inner: Level, outer: Level, hp: Settings) -> State:
        inverse = neumann_sum(step_of(hp, "neumann_step"), hp.n_shia_steps)

        def correct(old: Recursion, step: Array) -> tuple[Recursion, None]:
            points = [old.point, old.previous]
            change = tree.sub(*neumann_directions(inner.draw, outer.draw(), points, inverse))
            direction = tree.add(old.direction, change)
            z = tree.add_scaled(old.point.z, -step, direction.z)
            return Recursion(Pair(z, old.point.x), old.point, direction), None

        direction = control.cond(
            period_begins(t, hp.period_frac, inner, outer),
            lambda: neumann_directions(inner.all, outer.all(), [state.point], inverse)[0],
            lambda: state.direction,
        )
        x = outer_step(state.point.x, direction.x, hp.step_size / hp.outer_ratio)
        start = Recursion(Pair(state.point.z, x), state.point, direction)
        steps = jnp.where(jnp.arange(hp.n_inner_steps) < hp.n_inner_steps - 1, hp.step_size, 0)
        end, _ = control.scan(correct, start, steps)
        return State(end.point, end.direction)
