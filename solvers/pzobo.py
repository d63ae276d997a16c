import jax
from jax import Array

from benchmark_utils.engine import axes, control, tree
from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.estimators.hypergradient import Pair
from benchmark_utils.estimators.inner_solvers import sgd
from benchmark_utils.parameters import POSITIVE, integer
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class Solver(StochasticJaxSolver):
    """PZOBO: a full-batch hypergradient from finite differences of the inner trajectory.

    With r = step_size, Z(x) = n_inner_steps gradient steps from z, and Gaussian vectors w:
        z = Z(x)
        x -= r / outer_ratio (grad_x f + mean over w of <(Z(x + mu w) - z) / mu, grad_z f> w)
    A small mu needs float64.

    Sow, Ji and Liang, "On the convergence theory for Hessian-free bilevel algorithms",
    NeurIPS 2022.
    Departure: Z is warm-started, as in the authors' code, so the estimate has the bias of a
    Neumann series of n_inner_steps terms.
    """

    name = "PZOBO"
    family = "Hessian-free"
    parameters = {
        "step_size": ["auto"],
        "outer_ratio": [None],
        "n_inner_steps": [10],
        "mu": [0.1],
        "n_gaussian_vectors": [10],
        "outer_optimizer": ["sgd"],
    }
    rules = {"mu": POSITIVE, "n_gaussian_vectors": integer(1)}
    search_space = {
        "step_size": axes.inner_step(0.5),
        "outer_ratio": axes.outer_step(0.03),
        "n_inner_steps": axes.around(10, 1, 300),
        "n_gaussian_vectors": axes.around(3, 1, 100),
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> Pair:
        return Pair(z, x)

    def step(self, state: Pair, t: Array, inner: Level, outer: Level, hp: Settings) -> Pair:
        x = state.x
        z = sgd(inner, state.z, x, hp.step_size, hp.n_inner_steps)
        f = outer.full(z, x)
        grad_z_f = f.grad_z()

        def estimate(w: PyTree) -> PyTree:
            shifted = tree.add_scaled(x, hp.mu, w)
            moved = sgd(inner, state.z, shifted, hp.step_size, hp.n_inner_steps)
            return tree.scale(tree.dot(tree.sub(moved, z), grad_z_f) / hp.mu, w)

        estimates = control.vmap(estimate, control.normal_like(x, hp.n_gaussian_vectors))
        direction = tree.add(f.grad_x(), jax.tree.map(lambda leaf: leaf.mean(0), estimates))
        return Pair(z, outer_step(x, direction, hp.step_size / hp.outer_ratio))
