from jax import Array

from benchmark_utils.estimators.directions import Point, decay, descend, directions
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class Solver(StochasticJaxSolver):
    """SOBA: simultaneous stochastic steps on z, v and x.

    On one inner and one outer batch, at iteration k, with r = step_size / sqrt(k):
        z -= r grad_z g;  v -= r (H v + grad_z f);  x -= r / outer_ratio (J v + grad_x f)

    Dagréou, Ablin, Vaiter and Moreau, "A framework for bilevel optimization that enables
    stochastic and global variance reduction algorithms", NeurIPS 2022.
    """

    name = "SOBA"
    family = "Single loop"
    parameters = {
        "step_size": [0.1],
        "outer_ratio": [1.0],
        "batch_size": [64],
        "outer_optimizer": ["sgd"],
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> Point:
        return Point.start(z, x)

    def step(self, point: Point, t: Array, inner: Level, outer: Level, hp: Settings) -> Point:
        direction = directions(inner.draw(), outer.draw(), point)
        return descend(point, direction, hp.step_size * decay(t, 1 / 2), hp.outer_ratio)
