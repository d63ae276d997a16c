from jax import Array

from benchmark_utils.engine import axes
from benchmark_utils.estimators.directions import Point, decay, descend, directions, step_of
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class Solver(StochasticJaxSolver):
    """SOBA: simultaneous stochastic steps on z, v and x.

    On one inner and one outer batch, with k = 1 + t / decay_scale and r = step_size / sqrt(k):
        z -= r grad_z g;  v -= v_step / sqrt(k) (H v + grad_z f)
        x -= r / outer_ratio (J v + grad_x f)

    Dagréou, Ablin, Vaiter and Moreau, "A framework for bilevel optimization that enables
    stochastic and global variance reduction algorithms", NeurIPS 2022.
    Departure: the paper gives z and v one step, which v_step=None does. Its steps are fixed, as
    with a large decay_scale, or decay from the first iteration.
    """

    name = "SOBA"
    family = "Single loop"
    parameters = {
        "step_size": ["auto"],
        "outer_ratio": [None],
        "batch_size": [64],
        "decay_scale": [1.0],
        "v_step": [None],
        "outer_optimizer": ["sgd"],
    }
    search_space = {
        "step_size": axes.inner_step(0.5),
        "outer_ratio": axes.outer_step(0.003),
        "decay_scale": axes.decay_scale(),
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> Point:
        return Point.start(z, x)

    def step(self, point: Point, t: Array, inner: Level, outer: Level, hp: Settings) -> Point:
        direction = directions(inner.draw(), outer.draw(), point)
        factor = decay(t, 1 / 2, hp.decay_scale)
        v_step = factor * step_of(hp, "v_step")
        return descend(point, direction, factor * hp.step_size, hp.outer_ratio, v_step)
