"""Copy this file under another name in solvers/; docs/add_a_solver.md explains it."""

from typing import NamedTuple

from jax import Array

from benchmark_utils.engine import axes, control, tree
from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class State(NamedTuple):
    z: PyTree
    v: PyTree
    x: PyTree


class Solver(StochasticJaxSolver):
    """A few stochastic steps on z, then one on v and one on x."""

    name = "Stochastic template"
    parameters = {
        "step_size": ["auto"],
        "outer_ratio": [None],
        "batch_size": [64],
        "n_inner_steps": [3],
        "outer_optimizer": ["sgd"],
    }
    # Optional: without it, the tuner varies the steps and every other float.
    search_space = {"step_size": axes.inner_step(0.5), "outer_ratio": axes.outer_step(0.01)}

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> State:
        return State(z, tree.zeros_like(z), x)

    def step(self, state: State, t: Array, inner: Level, outer: Level, hp: Settings) -> State:
        z, v, x = state

        def move_z(z: PyTree) -> PyTree:
            return tree.add_scaled(z, -hp.step_size, inner.sample(z, x).grad_z())

        z = control.loop(hp.n_inner_steps, move_z, z)
        # Each `sample` draws a fresh batch, and its oracles count themselves.
        g, f = inner.sample(z, x), outer.sample(z, x)
        v = tree.add_scaled(v, -hp.step_size, tree.add(g.hvp(v), f.grad_z()))
        hypergradient = tree.add(f.grad_x(), g.cross(v))
        return State(z, v, outer_step(x, hypergradient, hp.step_size / hp.outer_ratio))
