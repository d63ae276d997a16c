import jax.numpy as jnp
from jax import Array

from benchmark_utils.engine import axes, tree
from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.estimators.hypergradient import Pair
from benchmark_utils.estimators.inner_solvers import sgd
from benchmark_utils.parameters import POSITIVE, one_of
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class Solver(StochasticJaxSolver):
    """BOME: full-batch descent on f over (z, x), under a dynamic barrier on the inner gap.

    With r = step_size, y = n_inner_steps gradient steps from z, and q = g(z, x) - g(y, x):
        lmbda = max(0, phi - <grad f, grad q>) / |grad q|^2, with y held fixed
        (z, x) -= (r, r / outer_ratio) (grad f + lmbda grad q)
    phi is eta |grad q|^2 if choice_phi is "grad_norm", and eta q if it is "value".

    Liu, Ye, Wright, Stone and Liu, "BOME! Bilevel optimization made easy: a simple first-order
    approach", NeurIPS 2022.
    Departure: 1e-20 is added to the divisor.
    """

    name = "BOME"
    family = "Hessian-free"
    z_descends_f = True
    parameters = {
        "step_size": ["auto"],
        "outer_ratio": [None],
        "n_inner_steps": [10],
        "eta": [0.5],
        "choice_phi": ["grad_norm"],
        "outer_optimizer": ["sgd"],
    }
    rules = {"eta": POSITIVE, "choice_phi": one_of("grad_norm", "value")}
    search_space = {
        "step_size": axes.inner_step(0.5),
        "outer_ratio": axes.outer_step(0.1),
        "n_inner_steps": axes.around(5, 1, 300),
        "eta": axes.around(0.5, 0.01, 8),
    }

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> Pair:
        return Pair(z, x)

    def step(self, state: Pair, t: Array, inner: Level, outer: Level, hp: Settings) -> Pair:
        z, x = state
        f, g = outer.full(z, x), inner.full(z, x)
        g_best = inner.full(sgd(inner, z, x, hp.step_size, hp.n_inner_steps), x)
        grad_f = Pair(f.grad_z(), f.grad_x())
        grad_q = Pair(g.grad_z(), tree.sub(g.grad_x(), g_best.grad_x()))
        size = tree.dot(grad_q, grad_q)
        phi = hp.eta * (size if hp.choice_phi == "grad_norm" else g.value() - g_best.value())
        lmbda = jnp.maximum(phi - tree.dot(grad_f, grad_q), 0) / (size + 1e-20)
        direction = tree.add_scaled(grad_f, lmbda, grad_q)
        z = tree.add_scaled(z, -hp.step_size, direction.z)
        return Pair(z, outer_step(x, direction.x, hp.step_size / hp.outer_ratio))
