from typing import Any

from jax import Array

from benchmark_utils.engine import axes, tree
from benchmark_utils.engine.outer_optimizer import outer_step
from benchmark_utils.estimators.directions import Point
from benchmark_utils.estimators.hypergradient import Pair, hypergradient, neumann_sum
from benchmark_utils.estimators.inner_solvers import backtracking_descent, lbfgs
from benchmark_utils.estimators.linear_solvers import conjugate_gradient, nystrom
from benchmark_utils.parameters import NON_NEGATIVE, POSITIVE, integer, one_of
from benchmark_utils.stochastic_jax_solver import Level, PyTree, Settings, StochasticJaxSolver


class Solver(StochasticJaxSolver):
    """AID: full-batch approximate implicit differentiation.

    z is warm-started and solved to the gradient norm `tol` in at most n_inner_steps steps of
    backtracking gradient descent or L-BFGS. Then x -= step_size_outer (grad_x f + J v), where
    v approaches -H^-1 grad_z f. With N = n_linear_steps, linear_solver is one of:
        cg: at most N warm-started steps of conjugate gradients, to the residual `tol`
        neumann: a series of N products, with the step `step_size`
        nystrom: (H + damping I)^-1 with H rebuilt from N random columns (Hataya and Yamada,
            AISTATS 2023)
        identity: v = -step_size grad_z f (T1-T2; Luketina et al., ICML 2016)

    Blondel et al., "Efficient and modular implicit differentiation", NeurIPS 2022.
    Departure: plain conjugate gradients, not on the normal equations; no acceleration in "gd".
    """

    name = "AID"
    family = "Full batch, second order"
    parameters = {
        "inner_solver": ["gd", "lbfgs"],
        "step_size_outer": ["auto"],
        "n_inner_steps": [100],
        "tol": [1e-06],
        "linear_solver": ["cg"],
        "n_linear_steps": [20],
        "step_size": ["auto"],
        "damping": [0.5],
        "outer_optimizer": ["sgd"],
    }
    rules = {
        "inner_solver": one_of("gd", "lbfgs"),
        "tol": NON_NEGATIVE,
        "linear_solver": one_of("cg", "neumann", "nystrom", "identity"),
        "n_linear_steps": integer(1),
        "damping": POSITIVE,
    }
    search_space = {
        "step_size_outer": axes.outer_step(0.1),
        "inner_solver": ["lbfgs", "gd"],
        "n_inner_steps": axes.around(10, 1, 300),
        "n_linear_steps": axes.around(10, 1, 300),
    }

    def standardised(self, parameters: dict[str, Any]) -> dict[str, Any]:
        values = super().standardised(parameters)
        if values["linear_solver"] in ("cg", "nystrom") and values["step_size"] == "auto":
            values["step_size"] = 0.1  # These do not read it, so they need not pay for an estimate.
        return values

    def init(self, z: PyTree, x: PyTree, inner: Level, outer: Level, hp: Settings) -> Point:
        return Point.start(z, x)

    def step(self, point: Point, t: Array, inner: Level, outer: Level, hp: Settings) -> Point:
        z, v, x = point
        solve = lbfgs if hp.inner_solver == "lbfgs" else backtracking_descent
        z = solve(inner, z, x, hp.tol, hp.n_inner_steps)
        g, f = inner.full(z, x), outer.full(z, x)
        b = tree.scale(-1, f.grad_z())
        if hp.linear_solver == "cg":
            v = conjugate_gradient(g, b, v, hp.tol, hp.n_linear_steps)
        elif hp.linear_solver == "nystrom":
            v = nystrom(g, b, hp.n_linear_steps, hp.damping)
        else:
            n_products = hp.n_linear_steps if hp.linear_solver == "neumann" else 0
            [v] = neumann_sum(hp.step_size, n_products)(inner.all, [Pair(z, x)], [b])
        return Point(z, v, outer_step(x, hypergradient(g, f, v), hp.step_size_outer))
