"""Representation learning: x is a feature network, and z a linear head on its features."""

from dataclasses import replace

import jax
import numpy as np

from benchmark_utils.parameters import NONE, POSITIVE, integer
from benchmark_utils.problems.problem import Problem, PyTree, with_constants
from benchmark_utils.problems.splits import Splits
from benchmark_utils.problems.task import Task
from benchmark_utils.tasks.catalogue import Choices
from benchmark_utils.tasks.models import classification, networks
from benchmark_utils.tasks.models.features import Reader

PARAMETERS = {"reg": None, "width": None}
RULES = {"reg": POSITIVE | NONE, "width": integer(1) | NONE}
DEFAULTS = {"representation": {"reg": 1e-3, "width": 64}}


def dense_scores(reader: Reader, z: jax.Array, x: PyTree, batch: jax.Array) -> jax.Array:
    return z @ networks.dense_features(x, reader, batch)


def from_splits(
    splits: Splits, _: Choices, rng: np.random.Generator, reg: float, width: int
) -> Task:
    model = classification.Model(dense_scores, samples_last=False, scale_per_feature=False)
    functions = classification.mean_losses(splits, model)
    inner = replace(functions["train"], penalty=with_constants(classification.ridge, reg))
    z = networks.random_layer(width, splits.n_classes, rng)["weights"]
    x = networks.random_layer(splits.n_features, width, rng)
    return Task(
        Problem(inner, functions["validation"], z, x),
        strongly_convex=True,
        averages=classification.error_rates(functions),
    )
