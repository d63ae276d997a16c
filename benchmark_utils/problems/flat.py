"""A finite sum at one x, as a function of a flat z in NumPy."""

from typing import NamedTuple

import jax
import numpy as np
from jax.flatten_util import ravel_pytree

from benchmark_utils.problems.derivatives import on_all
from benchmark_utils.problems.problem import FiniteSum, PyTree


class Slope(NamedTuple):
    value: float
    gradient: np.ndarray


class Flat:
    """`like` has the structure of z. `passes` counts the passes over the samples."""

    def __init__(self, function: FiniteSum, like: PyTree, x: PyTree) -> None:
        self.function, self.like, self.x = function, like, x
        self.passes = 0.0

    def slope(self, z: np.ndarray) -> Slope:
        self.passes += 1
        value, gradient = _slope(self.function, self.like, z, self.x)
        return Slope(float(value), np.asarray(gradient))

    def product(self, z: np.ndarray, v: np.ndarray) -> np.ndarray:
        """The Hessian in z times v."""
        self.passes += 1.5
        return np.array(product(self.function, self.like, z, self.x, v))

    def along_x(self, z: np.ndarray, v: np.ndarray | None = None) -> np.ndarray:
        """The gradient in x of the function or, given v, of its slope along v."""
        self.passes += 1
        return np.asarray(_along_x(self.function, self.like, z, self.x, v))


# Compiled apart, so that each leaves the other derivatives out.


@jax.jit
def _slope(function: FiniteSum, like: PyTree, z: jax.Array, x: PyTree) -> tuple[jax.Array, ...]:
    found = on_all(function, ravel_pytree(like)[1](z), x, order=1)
    return found.value, ravel_pytree(found.grad_z)[0]


@jax.jit
def product(function: FiniteSum, like: PyTree, z: jax.Array, x: PyTree, v: jax.Array) -> jax.Array:
    unflatten = ravel_pytree(like)[1]
    return ravel_pytree(on_all(function, unflatten(z), x, unflatten(v), order=2).hvp)[0]


@jax.jit
def _along_x(
    function: FiniteSum, like: PyTree, z: jax.Array, x: PyTree, v: jax.Array | None
) -> jax.Array:
    unflatten = ravel_pytree(like)[1]
    if v is None:
        return ravel_pytree(on_all(function, unflatten(z), x, order=1).grad_x)[0]
    return ravel_pytree(on_all(function, unflatten(z), x, unflatten(v), order=2).cross)[0]
