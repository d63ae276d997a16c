"""Regularization selection: x holds the logarithms of the L2 strengths of a linear model."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from benchmark_utils.parameters import NON_NEGATIVE, NONE
from benchmark_utils.problems.problem import Problem, with_constants
from benchmark_utils.problems.splits import Splits
from benchmark_utils.problems.task import Task
from benchmark_utils.tasks.catalogue import Choices
from benchmark_utils.tasks.models.classification import (
    error_rates,
    has_one_output,
    linear_model,
    mean_losses,
)

PARAMETERS = {"min_strength": None}
RULES = {"min_strength": NON_NEGATIVE | NONE}
DEFAULTS = {"regularization": {"min_strength": 0.0}}
TAKES_REAL_TARGETS = True
# So that h can be computed at any x. Below, float64 cannot find the z* of separable data; above,
# z* is zero and exp would overflow.
LOWEST_X, HIGHEST_X = -25.0, 80.0


def from_splits(
    splits: Splits, choices: Choices, rng: np.random.Generator, min_strength: float
) -> Task:
    binary = has_one_output(splits, choices.model)
    return regularization_task(splits, binary, rng if choices.random_start else None, min_strength)


@jax.custom_jvp
def held_exp(x: jax.Array) -> jax.Array:
    """The derivatives of `jnp.clip` would add a tenth to an iteration on a small problem."""
    return jnp.exp(jnp.minimum(jnp.maximum(x, LOWEST_X), HIGHEST_X))


held_exp.defjvps(lambda tangent, value, x: jnp.where(x < LOWEST_X, 0, value) * tangent)


def penalty(min_strength: float, z: jax.Array, x: jax.Array) -> jax.Array:
    """One strength per feature if z is a vector, and one per class if it is a matrix."""
    strengths = held_exp(x) + min_strength
    return jnp.sum((strengths if z.ndim == 1 else strengths[:, None]) * z**2) / 2


def regularization_task(
    splits: Splits, binary: bool, rng: np.random.Generator | None, min_strength: float = 0.0
) -> Task:
    """The start is z = 0 and x = -2 or, given `rng`, z normal and exp(x) uniform."""
    model, z = linear_model(splits, binary)
    x = np.full(len(z), -2.0)
    if rng is not None:
        z, x = rng.standard_normal(z.shape), np.log(1 - rng.random(x.shape))
    functions = mean_losses(splits, model)
    inner = replace(functions["train"], penalty=with_constants(penalty, min_strength))
    problem = Problem(inner, functions["validation"], z, x, outer_bounds=(-15.0, 5.0))
    if splits.has_real_targets:
        averages = {f"{name}_loss": functions[name] for name in functions if name != "validation"}
    else:
        averages = error_rates(functions)
    return Task(problem, strongly_convex=True, averages=averages)
