from jax import Array

from benchmark_utils.engine import axes, control, tree
from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.estimators.directions import Point, directions
from benchmark_utils.parameters import integer
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class Solver(StochasticJaxSolver):
    """NSBO: inexact Newton steps on z and v that share their Hessians.

    With r = step_size and SOBA's directions D on one inner and one outer batch:
        s = r (D_z, D_v);  n_inner_steps times s -= r (H s - (D_z, D_v)), on a fresh batch
        (z, v) -= s;  x -= r / outer_ratio D_x
    With n_inner_steps=0 this is SOBA with constant steps.

    Dong, Yang, Yao and Zhang, "Efficient curvature-aware hypergradient approximation for
    bilevel optimization", ICML 2025.
    Departure: all batches have the same size, and x moves along the hypergradient from before
    the Newton step.
    """

    name = "NSBO"
    family = "Single loop"
    parameters = {
        "step_size": ["auto"],
        "outer_ratio": [None],
        "batch_size": [64],
        "n_inner_steps": [1],
        "outer_optimizer": ["sgd"],
    }
    rules = {"n_inner_steps": integer(0)}
    search_space = {
        "step_size": axes.inner_step(0.25),
        "outer_ratio": axes.outer_step(0.003),
        "n_inner_steps": axes.around(1, 1, 100),
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> Point:
        return Point.start(z, x)

    def step(self, point: Point, t: Array, inner: Level, outer: Level, hp: Settings) -> Point:
        direction = directions(inner.draw(), outer.draw(), point)
        targets = [direction.z, direction.v]

        def refine(moves: list[PyTree]) -> list[PyTree]:
            g = inner.sample(point.z, point.x)
            residuals = tree.sub([g.hvp(move) for move in moves], targets)
            return tree.add_scaled(moves, -hp.step_size, residuals)

        moves = control.loop(hp.n_inner_steps, refine, tree.scale(hp.step_size, targets))
        z, v = tree.sub([point.z, point.v], moves)
        return Point(z, v, outer_step(point.x, direction.x, hp.step_size / hp.outer_ratio))
