from jax import Array

from benchmark_utils.engine import axes
from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.estimators.directions import Point, step_of
from benchmark_utils.estimators.hypergradient import Pair, hypergradient, linear_sgd
from benchmark_utils.estimators.inner_solvers import sgd
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class Solver(StochasticJaxSolver):
    """AmIGO: warm-started stochastic loops on z and on v, then a step on x.

    With T = n_inner_steps, r = step_size, one outer batch, and a fresh inner batch each time:
        T times z -= r grad_z g;  T times v -= v_step (H v + grad_z f);
        x -= r / outer_ratio (J v + grad_x f)

    Arbel and Mairal, "Amortized implicit differentiation for stochastic bilevel
    optimization", ICLR 2022.
    Departure: both loops have the same length, and v is not solved by conjugate gradients.
    """

    name = "AmIGO"
    family = "Inner loops"
    parameters = {
        "step_size": ["auto"],
        "outer_ratio": [None],
        "batch_size": [64],
        "n_inner_steps": [10],
        "v_step": [None],
        "outer_optimizer": ["sgd"],
    }
    search_space = {
        "step_size": axes.inner_step(0.25),
        "outer_ratio": axes.outer_step(0.03),
        "v_step": axes.times("step_size"),
        "n_inner_steps": axes.around(10, 1, 300),
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> Point:
        return Point.start(z, x)

    def step(self, point: Point, t: Array, inner: Level, outer: Level, hp: Settings) -> Point:
        z, v, x = point
        z = sgd(inner, z, x, hp.step_size, hp.n_inner_steps)
        f = outer.sample(z, x)
        v = linear_sgd(inner, Pair(z, x), v, f.grad_z(), step_of(hp, "v_step"), hp.n_inner_steps)
        direction = hypergradient(inner.sample(z, x), f, v)
        return Point(z, v, outer_step(x, direction, hp.step_size / hp.outer_ratio))
