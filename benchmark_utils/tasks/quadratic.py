"""The quadratic problem, whose solution is a closed form.

At each level, sample i has the loss
    1/2 z'(mu I + u u')z + 1/2 x'(mu I + w w')x + x'(p q')z + a'z + b'x.
The factors are whitened, so that the means have the stated spectra at every size.
"""

from typing import NamedTuple

import jax
import numpy as np

from benchmark_utils.parameters import InputError
from benchmark_utils.problems.problem import FiniteSum, Problem, PyTree, with_constants
from benchmark_utils.problems.task import Metrics, Task


class Factors(NamedTuple):
    u: np.ndarray
    w: np.ndarray
    p: np.ndarray
    q: np.ndarray
    a: np.ndarray
    b: np.ndarray


class Spectra(NamedTuple):
    """Largest eigenvalues of a level's mean matrices in z and in x, and the cross norm."""

    in_z: float
    in_x: float
    cross: float


class Means(NamedTuple):
    zz: np.ndarray
    xx: np.ndarray
    xz: np.ndarray
    z: np.ndarray
    x: np.ndarray


class ClosedForm(NamedTuple):
    """z*(x) = slope x + intercept, and h(x) = minimum + 1/2 (x - best)' hessian (x - best)."""

    slope: np.ndarray
    intercept: np.ndarray
    hessian: np.ndarray
    best: np.ndarray
    minimum: float


def quadratic_task(
    n_samples: tuple[int, int],
    dims: tuple[int, int],
    mu: float,
    spectra: tuple[Spectra, Spectra],
    rng: np.random.Generator,
) -> Task:
    """Each pair is (inner, outer)."""
    inner, outer = (
        draw_factors(n, dims, mu, spectrum, rng)
        for n, spectrum in zip(n_samples, spectra, strict=True)
    )
    problem = Problem(
        FiniteSum(with_constants(loss, mu), inner),
        FiniteSum(with_constants(loss, mu), outer),
        inner_var0=np.zeros(dims[0]),
        outer_var0=np.full(dims[1], -2.0),
        outer_bounds=(-5.0, 5.0),
    )
    solution = solve(means(inner, mu), means(outer, mu))
    return Task(
        problem, strongly_convex=True, metrics=with_constants(metrics, solution), closed_form=True
    )


def loss(mu: float, z: jax.Array, x: jax.Array, sample: PyTree) -> jax.Array:
    u, w, p, q, a, b = sample
    squares = mu * (z @ z + x @ x) + (u @ z) ** 2 + (w @ x) ** 2
    return squares / 2 + (p @ x) * (q @ z) + a @ z + b @ x


def draw_factors(
    n: int, dims: tuple[int, int], mu: float, spectra: Spectra, rng: np.random.Generator
) -> Factors:
    def orthonormal(rows: int, columns: int) -> np.ndarray:
        return np.linalg.qr(rng.standard_normal((rows, columns)))[0]

    def white(rank: int) -> np.ndarray:
        return np.sqrt(n) * orthonormal(n, rank)

    def curvature(dim: int, largest: float) -> np.ndarray:
        rank = min(n, dim)
        excess = np.linspace(largest - mu, 0, dim)[:rank]
        return white(rank) * np.sqrt(excess) @ orthonormal(dim, rank).T

    dim_z, dim_x = dims
    u, w = curvature(dim_z, spectra.in_z), curvature(dim_x, spectra.in_x)
    rank = min(n, *dims)
    shared = white(rank) * np.sqrt(np.linspace(spectra.cross, 0, rank, endpoint=False))
    p, q = (shared @ orthonormal(dim, rank).T for dim in (dim_x, dim_z))
    return Factors(u, w, p, q, rng.standard_normal((n, dim_z)), rng.standard_normal((n, dim_x)))


def means(factors: Factors, mu: float) -> Means:
    u, w, p, q, a, b = factors
    zz, xx = (mu * np.eye(f.shape[1]) + f.T @ f / len(f) for f in (u, w))
    return Means(zz, xx, p.T @ q / len(p), a.mean(0), b.mean(0))


def solve(g: Means, f: Means) -> ClosedForm:
    slope, intercept = -np.linalg.solve(g.zz, g.xz.T), -np.linalg.solve(g.zz, g.z)
    hessian = f.xx + f.xz @ slope + slope.T @ f.xz.T + slope.T @ f.zz @ slope
    smallest, *_, largest = np.linalg.eigvalsh(hessian).repeat(2)
    if smallest <= 1e-12 * largest:
        raise InputError(
            f"the value function has no minimum: its Hessian has the eigenvalue {smallest:.3g}. "
            "Lower L_cross_inner or L_cross_outer, or raise mu_inner."
        )
    gradient_at_zero = f.x + f.xz @ intercept + slope.T @ (f.zz @ intercept + f.z)
    value_at_zero = intercept @ (f.zz @ intercept / 2 + f.z)
    best = -np.linalg.solve(hessian, gradient_at_zero)
    return ClosedForm(slope, intercept, hessian, best, value_at_zero + gradient_at_zero @ best / 2)


def metrics(solution: ClosedForm, z: np.ndarray, x: np.ndarray) -> Metrics:
    # Expanding around the minimiser keeps a tiny suboptimality accurate.
    gradient = solution.hessian @ (x - solution.best)
    suboptimality = gradient @ (x - solution.best) / 2
    gap = z - (solution.slope @ x + solution.intercept)
    return {
        "suboptimality": suboptimality,
        "value_func": solution.minimum + suboptimality,
        "grad_norm_sq": gradient @ gradient,
        "inner_distance": gap @ gap,
    }
