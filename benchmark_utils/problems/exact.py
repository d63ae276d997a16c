"""The value function and its gradient in float64, for a strongly convex inner problem.

Preconditioned L-BFGS finds z*(x), from that of the nearest x so far. It never sees a solver's
z. Conjugate gradients solve the one linear system that the gradient needs.
"""

import math
from collections import deque
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import jax
import numpy as np

from benchmark_utils.problems.curvature import NotConvexError, RowNorms, SampledHessian
from benchmark_utils.problems.derivatives import reads_x
from benchmark_utils.problems.flat import Flat, Slope
from benchmark_utils.problems.precision import precision
from benchmark_utils.problems.problem import Problem, PyTree, flatten, n_entries

# Bounds on the error of h, relative if h is below 1. A solve that rounding keeps from its
# tolerance still counts if it is within STANDARD.
FINE, STANDARD, ROUGH = 1e-12, 1e-6, 1e-3
# The steps may not have met the flattest direction of g.
MARGIN = 4
MAX_PASSES, MAX_STALLED_STEPS, MEMORY = 3000, 30, 30
# A dense preconditioner is made at once if it costs less than this, in passes or in products.
QUICK_PASSES, QUICK_PRODUCTS = 30, 1e9
# Either kind is made again after as many passes as it costs, or else this many.
ROW_NORMS_PASSES = 200
# A dense one is also made again once an entry of x that the losses read has moved this far.
MAX_DRIFT = 2.0
# The earlier solutions that are kept to start from: at most so many, with so many entries in all.
MAX_KEPT, MAX_KEPT_ENTRIES = 256, 2**21


class InexactError(ArithmeticError):
    """h could not be computed. The message is the cause."""


class Minimum(NamedTuple):
    """h, and z* as a flat vector."""

    value: float
    z: np.ndarray


class Solution(NamedTuple):
    """h, and flat vectors: its gradient, z*, and the v that solves H v = -grad_z f."""

    value: float
    gradient: np.ndarray
    z: np.ndarray
    v: np.ndarray


class ValueFunction:
    """`passes` counts its work, in passes over the samples of g."""

    def __init__(self, problem: Problem) -> None:
        # Numbers in float64 take twice the room in the cache.
        inner, outer = (level.with_smaller_blocks() for level in (problem.inner, problem.outer))
        self._problem, self.passes = replace(problem, inner=inner, outer=outer), 0.0
        with precision("float64"):
            losses = replace(inner, penalty=None)
            self._losses_read_x = reads_x(losses, problem.inner_var0, problem.outer_var0)
        dimension = n_entries(problem.inner_var0)
        self._dense_cost = SampledHessian.cost(problem.inner, dimension)
        self._lifetime = self._dense_cost if self._dense_cost < math.inf else ROW_NORMS_PASSES
        self._starts_dense = self._dense_cost <= max(
            QUICK_PASSES, QUICK_PRODUCTS / (problem.inner.n_samples * dimension)
        )
        n_kept = min(MAX_KEPT, 1 + MAX_KEPT_ENTRIES // (dimension + n_entries(problem.outer_var0)))
        self._solved: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=n_kept)
        self._forget()

    def _forget(self) -> None:
        self._solved.clear()
        self._curvature: SampledHessian | RowNorms | None = None
        self._rng, self._first = np.random.default_rng(0), 0.0

    def minimum(self, x: PyTree, tolerance: float = STANDARD) -> Minimum:
        problem = self._problem
        with precision("float64"), np.errstate(all="ignore"):
            x = jax.device_put(x)
            self._g, self._f = (
                Flat(level, problem.inner_var0, x) for level in (problem.inner, problem.outer)
            )
            try:
                if self._curvature is not None:
                    with suppress(InexactError, NotConvexError):
                        return self._minimise(tolerance)
                    self._forget()  # A bad warm start must not decide the outcome.
                return self._minimise(tolerance)
            except (InexactError, NotConvexError) as error:
                self._forget()
                raise InexactError(str(error) or "g is not convex in z at this x") from None
            finally:
                share = problem.outer.n_samples / problem.inner.n_samples
                self.passes += self._g.passes + share * self._f.passes

    def solve(self, x: PyTree, tolerance: float = FINE) -> Solution:
        return self.completed(self.minimum(x, tolerance), tolerance)

    def completed(self, latest: Minimum, tolerance: float) -> Solution:
        """The latest minimum with its gradient."""
        value, z = latest
        with precision("float64"), np.errstate(all="ignore"):
            v = self._solve_linear(z, -self._f.slope(z).gradient, 10 * tolerance)
            return Solution(value, self._f.along_x(z) + self._g.along_x(z, v), z, v)

    def _minimise(self, tolerance: float) -> Minimum:
        g, x, start = self._g, flatten(self._g.x), (None, flatten(self._problem.inner_var0))
        _, z = min(self._solved, key=lambda solved: abs(solved[0] - x).sum(), default=start)
        here, limit = g.slope(z), g.passes + MAX_PASSES
        if not (np.isfinite(here.value) and np.isfinite(here.gradient).all()):
            raise InexactError("g or its gradient is not finite at this x")
        self._first = self._first or abs(here.value)
        search = _Search(self._adapted(z))
        renewed, outer, least, n_stalled = g.passes, self._f.slope(z), math.inf, 0
        for n_steps in count():
            step = search.direction(here.gradient)
            error = search.error(here.gradient, outer.gradient)
            patience = 5 if error < STANDARD / 10 else max(MAX_STALLED_STEPS, n_steps // 3)
            is_stuck = n_stalled > patience or g.passes > limit
            if is_stuck or error <= tolerance * _scale(outer, z):
                before, outer = self._f.slope(z), self._f.slope(z + step)
                if not np.isfinite(outer.value):
                    raise InexactError("f is not finite at the minimiser of g")
                error = search.error(here.gradient, outer.gradient)
                error = max(error, abs(outer.value - before.value))
                allowed = max(STANDARD, tolerance) * max(1, abs(outer.value))
                if error <= (allowed if is_stuck else tolerance * _scale(outer, z)):
                    self._solved.appendleft((x, z + step))
                    return Minimum(outer.value, z + step)
                if is_stuck:
                    break
            if g.passes - renewed > self._lifetime:
                search, outer = _Search(self._renewed(z)), self._f.slope(z)
                renewed = g.passes
                continue
            # A loss near zero is a difference of larger numbers, and has their rounding.
            rounding = 1e-13 * abs(here.value) + 1e-15 * self._first
            if (found := _line_search(g, z, here, step, rounding)) is None:
                # Only a new preconditioner can still help.
                n_stalled, renewed = n_stalled + patience // 2 + 1, -1e9
                continue
            move, there = found
            search.learn(move, there.gradient - here.gradient)
            has_fallen = there.value < here.value - rounding
            n_stalled = 0 if has_fallen or error < 0.9 * least else n_stalled + 1
            z, here, least = z + move, there, least if n_stalled else min(least, error)
        raise InexactError(_WORN_OUT if g.passes > limit else _NO_PROGRESS)

    def _adapted(self, z: np.ndarray) -> SampledHessian | RowNorms:
        if self._curvature is None and not self._starts_dense:
            self._curvature = RowNorms(self._g, z, self._rng)
        elif self._curvature is None or self._is_outdated(self._curvature):
            return self._renewed(z)
        else:
            self._curvature.follow(self._g, z)
        return self._curvature

    def _is_outdated(self, curvature: SampledHessian | RowNorms) -> bool:
        """A preconditioner that is far too steep would hide the gradient that is left."""
        if not (self._losses_read_x and isinstance(curvature, SampledHessian)):
            return False
        return bool(abs(flatten(self._g.x) - curvature.x).max() > MAX_DRIFT)

    def _renewed(self, z: np.ndarray) -> SampledHessian | RowNorms:
        if self._dense_cost == math.inf:
            self._curvature = RowNorms(self._g, z, self._rng)
            return self._curvature
        before = self._curvature if isinstance(self._curvature, SampledHessian) else None
        self._curvature = SampledHessian(self._g, z, self._rng, before)
        return self._curvature

    def _solve_linear(self, z: np.ndarray, target: np.ndarray, tolerance: float) -> np.ndarray:
        from scipy.sparse.linalg import LinearOperator, cg  # Slow to import.

        def attempt(guess: np.ndarray, n_steps: float) -> tuple[np.ndarray, int]:
            assert self._curvature is not None
            hessian, inverse = (
                LinearOperator((len(z), len(z)), function, dtype=float)
                for function in (lambda v: self._g.product(z, v), self._curvature.solve)
            )
            return cg(hessian, target, guess, rtol=tolerance, maxiter=int(n_steps), M=inverse)

        v, failed = attempt(np.zeros_like(z), min(max(self._dense_cost, 30), MAX_PASSES))
        if failed and self._dense_cost < math.inf:
            with suppress(NotConvexError):
                self._renewed(z)
                v, failed = attempt(np.nan_to_num(v), MAX_PASSES / 10)
        if failed:
            raise InexactError("the linear system of the hypergradient could not be solved")
        return v


_WORN_OUT = (
    f"g was not minimised in {MAX_PASSES} passes over its samples: it is too badly conditioned "
    "at this x, or not smooth and strongly convex in z"
)
_NO_PROGRESS = (
    "the minimisation of g made no more progress: it is not smooth and strongly convex in z, or "
    "too badly conditioned at this x"
)


class _Search:
    """L-BFGS's memory, on top of a preconditioner M."""

    def __init__(self, curvature: SampledHessian | RowNorms) -> None:
        self._curvature = curvature
        self._pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=MEMORY)
        # The least curvature of g that a step has met, as a share of M's.
        self._flattest = 1.0

    def learn(self, move: np.ndarray, change: np.ndarray) -> None:
        if (product := move @ change) > 0:
            self._pairs.append((move, change, product))
            self._flattest = min(self._flattest, product / self._curvature.size(move))

    def direction(self, gradient: np.ndarray) -> np.ndarray:
        vector, weights = -gradient, []
        for move, change, product in reversed(self._pairs):
            weights.append(move @ vector / product)
            vector = vector - weights[-1] * change
        vector = self._curvature.solve(vector)
        if self._pairs:
            _, change, product = self._pairs[-1]
            vector *= product / (change @ self._curvature.solve(change))
        for (move, change, product), weight in zip(self._pairs, reversed(weights), strict=True):
            vector = vector + (weight - change @ vector / product) * move
        return vector

    def error(self, of_g: np.ndarray, of_f: np.ndarray) -> float:
        """To first order, h - f is -grad f' H^-1 grad g. This bounds it by Cauchy-Schwarz."""
        squares = [abs(one @ self._curvature.solve(one)) for one in (of_g, of_f)]
        return MARGIN * math.sqrt(squares[0]) * math.sqrt(squares[1]) / self._flattest


def _scale(outer: Slope, z: np.ndarray) -> float:
    return min(1, max(abs(outer.value), abs(outer.gradient @ z)))


def _line_search(
    g: Flat, z: np.ndarray, here: Slope, step: np.ndarray, rounding: float
) -> tuple[np.ndarray, Slope] | None:
    """A move along `step` and what it leads to. Near z*, only slopes rise above rounding."""
    descent, length = here.gradient @ step, 1.0
    for _ in range(40):
        there = g.slope(z + length * step)
        rise, slope = there.value - here.value, there.gradient @ step
        if np.isfinite(slope) and (
            slope <= -0.8 * descent if abs(rise) <= rounding else rise <= 1e-4 * length * descent
        ):
            return length * step, there
        secant = descent / (descent - slope) if slope > descent else 0
        length *= min(max(secant, 0.1), 0.5)
    return None
