"""The value function and its gradient in float64, for a strongly convex inner problem.

Newton's method finds z*(x), and conjugate gradients solve its linear systems.
"""

import math
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree

from benchmark_utils.problems.derivatives import Derivatives, on_all
from benchmark_utils.problems.precision import precision
from benchmark_utils.problems.problem import FiniteSum, Problem, PyTree, flatten, n_entries
from benchmark_utils.problems.task import Metrics

# Relative tolerances: on the last Newton step, on the residual of H v = -grad_z f, and
# on the first-order error of h.
STEP_TOLERANCE = 1e-8
RESIDUAL_TOLERANCE = 1e-10
VALUE_TOLERANCE = 1e-11
NEWTON_FORCING = 1e-3
MAX_NEWTON_STEPS = 200
MAX_CG_STEPS = 5000
# Up to this dimension, the inverse Hessian of the first samples is the preconditioner.
MAX_DENSE_DIMENSION = 2048
MIN_SAMPLED, SAMPLES_PER_VARIABLE = 50_000, 64


class InexactError(ArithmeticError):
    pass


class Solution(NamedTuple):
    """h, and flat vectors: its gradient, z*, and the v that solves H v = -grad_z f."""

    value: float
    gradient: np.ndarray
    z: np.ndarray
    v: np.ndarray


class ValueFunction:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._dimension = n_entries(problem.inner_var0)
        n = problem.inner.n_samples
        self._n_sampled = min(n, max(MIN_SAMPLED, SAMPLES_PER_VARIABLE * self._dimension))
        self._products_per_inversion = self._dimension * self._n_sampled // n
        self._forget()

    def _forget(self) -> None:
        self._z = self._v = np.zeros(self._dimension)
        self._inverse_hessian: np.ndarray | None = None
        self._products_since_inversion = 0

    def __call__(self, z: PyTree, x: PyTree) -> Metrics:
        try:
            value, gradient, z_star, _ = self.solve(x)
        except InexactError:
            return dict.fromkeys(("value_func", "grad_norm_sq", "inner_distance"), math.nan)
        gap = flatten(z) - z_star
        return {
            "value_func": value,
            "grad_norm_sq": float(gradient @ gradient),
            "inner_distance": float(gap @ gap),
        }

    def solve(self, x: PyTree) -> Solution:
        with precision("float64"):
            self._x = jax.device_put(x)
            if self._z.any():
                with suppress(InexactError):
                    return self._solve()
            # A bad warm start must not decide the outcome.
            self._forget()
            return self._solve()

    def _solve(self) -> Solution:
        inner, outer = self._problem.inner, self._problem.outer
        self._z = z = self._minimise()
        f = self._at(outer, z)
        self._v = v = self._solve_linear(z, -f.grad_z, RESIDUAL_TOLERANCE / 10, self._v)
        g = self._at(inner, z, v)
        if not (
            _norm(g.hvp + f.grad_z) <= RESIDUAL_TOLERANCE * _norm(f.grad_z)
            and abs(v @ g.grad_z) <= VALUE_TOLERANCE * max(abs(f.value), abs(f.grad_z @ z))
        ):
            raise InexactError
        return Solution(float(f.value), f.grad_x + g.cross, z, v)

    def _minimise(self) -> np.ndarray:
        z = self._z
        g = self._at(self._problem.inner, z)
        for _ in range(MAX_NEWTON_STEPS):
            step = self._solve_linear(z, -g.grad_z, NEWTON_FORCING)
            if _norm(step) <= STEP_TOLERANCE * _norm(z):
                return z + step
            z, g = self._line_search(z, g, step)
        raise InexactError

    def _line_search(
        self, z: np.ndarray, g: Derivatives, step: np.ndarray
    ) -> tuple[np.ndarray, Derivatives]:
        rounding = 1e-13 * abs(g.value)
        for length in 0.5 ** np.arange(60):
            there = self._at(self._problem.inner, z + length * step)
            if there.value <= g.value + 1e-4 * length * (g.grad_z @ step) + rounding:
                return z + length * step, there
        raise InexactError

    def _solve_linear(
        self, z: np.ndarray, target: np.ndarray, tolerance: float, guess: np.ndarray | None = None
    ) -> np.ndarray:
        from scipy.sparse.linalg import LinearOperator, cg  # Slow to import.

        def product(v: np.ndarray) -> np.ndarray:
            self._products_since_inversion += 1
            return np.array(_product(self._problem.inner, self._problem.inner_var0, z, self._x, v))

        if not np.isfinite(target).all():
            raise InexactError
        size = self._dimension
        hessian = LinearOperator((size, size), product, dtype=float)
        solve = partial(cg, hessian, target, rtol=tolerance)
        if size > MAX_DENSE_DIMENSION:
            solution, failed = solve(guess, maxiter=MAX_CG_STEPS)
        else:
            # Renew the preconditioner once as many products are spent as that costs.
            patience = max(self._products_per_inversion - self._products_since_inversion, 1)
            solution, failed = solve(guess, maxiter=patience, M=self._inverse_hessian)
            if failed:
                self._invert_hessian(z)
                solution, failed = solve(
                    maxiter=min(10 * size, MAX_CG_STEPS), M=self._inverse_hessian
                )
        if failed:
            raise InexactError
        return np.asarray(solution)

    def _invert_hessian(self, z: np.ndarray) -> None:
        from scipy.linalg import cho_factor, cho_solve

        block = self._problem.inner.block(0, self._n_sampled)
        like, x = self._problem.inner_var0, block.own_part(self._x)
        hessian = np.asarray(_hessian(block.samples, like, z, x))
        try:
            self._inverse_hessian = cho_solve(cho_factor(hessian), np.eye(len(z)))
        except ValueError as error:  # Not finite, or not positive definite in float64.
            raise InexactError from error
        self._products_since_inversion = 0

    def _at(self, function: FiniteSum, z: np.ndarray, v: np.ndarray | None = None) -> Derivatives:
        flat = _flat_derivatives(function, self._problem.inner_var0, z, self._x, v)
        result: Derivatives = jax.tree.map(np.asarray, flat)
        return result


@jax.jit
def _flat_derivatives(
    function: FiniteSum, like: PyTree, z: jax.Array, x: PyTree, v: jax.Array | None
) -> Derivatives:
    _, unflatten = ravel_pytree(like)
    if v is None:
        value, *vectors = on_all(function, unflatten(z), x, order=1)[:3]
    else:
        value, *vectors = on_all(function, unflatten(z), x, unflatten(v), order=2)
    return Derivatives(value, *(ravel_pytree(vector)[0] for vector in vectors))


@jax.jit
def _product(function: FiniteSum, like: PyTree, z: jax.Array, x: PyTree, v: jax.Array) -> jax.Array:
    """Compiled apart, so that the other derivatives are left out."""
    return _flat_derivatives(function, like, z, x, v).hvp


@jax.jit
def _hessian(function: FiniteSum, like: PyTree, z: jax.Array, x: PyTree) -> jax.Array:
    return lax.map(partial(_product, function, like, z, x), jnp.eye(len(z)), batch_size=32)


def _norm(vector: np.ndarray) -> float:
    return float(np.linalg.norm(vector))
