"""Data cleaning: sigmoid(x_i) weights training sample i, whose label may be wrong."""

from dataclasses import replace

import jax
import numpy as np

from benchmark_utils.parameters import NONE, POSITIVE, PROBABILITY, InputError, integer
from benchmark_utils.problems.problem import Problem, PyTree, with_constants
from benchmark_utils.problems.recipe import Recipe
from benchmark_utils.problems.splits import Splits
from benchmark_utils.problems.task import Metrics, Task
from benchmark_utils.tasks.catalogue import Choices
from benchmark_utils.tasks.models import classification, networks
from benchmark_utils.tasks.models.classification import LabelledBatch, Model, Scores

PARAMETERS = {"ratio": 0.5, "reg": None, "width": None}
RULES = {"ratio": PROBABILITY, "reg": POSITIVE | NONE, "width": integer(1) | NONE}
DEFAULTS = {
    "cleaning": {"ratio": None, "reg": 1e-3},
    "cnn cleaning": {"ratio": None, "reg": 1e-3, "width": 8},
}


def from_splits(
    splits: Splits,
    choices: Choices,
    rng: np.random.Generator,
    ratio: float,
    reg: float,
    width: int = 0,
) -> Task:
    if choices.model != "cnn":
        is_binary = classification.has_one_output(splits, choices.model)
        model, z = classification.linear_model(splits, is_binary)
    elif splits.are_images:
        # The weights get a generator of their own, so that all models see the same wrong labels.
        model, z = networks.cnn_model(splits, width, rng.spawn(1)[0])
    else:
        raise InputError("model='cnn' is not allowed; it needs images, as in mnist or digits.")
    return cleaning_task(splits, model, z, ratio, reg, rng)


def weighted_losses(scores: Scores, z: PyTree, x: jax.Array, batch: LabelledBatch) -> jax.Array:
    return jax.nn.sigmoid(x) * classification.losses(scores, z, None, batch)


def detection(is_right: np.ndarray, _: PyTree, x: np.ndarray) -> Metrics:
    from sklearn.metrics import roc_auc_score  # Slow to import.

    if is_right.all() or not is_right.any():
        return {"detection_auc": np.nan}
    return {"detection_auc": roc_auc_score(is_right, x)}


def cleaning_task(
    splits: Splits, model: Model, z: PyTree, ratio: float, reg: float, rng: np.random.Generator
) -> Task:
    """With probability `ratio` a label is redrawn among all classes, its own included."""
    truth = splits.train.labels
    is_redrawn = rng.random(len(truth)) < ratio
    labels = np.where(is_redrawn, rng.integers(splits.n_classes, size=len(truth)), truth)
    functions = classification.mean_losses(splits, model)
    train = functions["train"]
    functions["train"] = replace(train, data=(train.data[0], labels.astype(np.int32)))
    inner = replace(
        classification.with_loss(functions["train"], weighted_losses),
        penalty=with_constants(classification.ridge, reg),
        per_sample_x=True,
    )
    x, is_right = np.full(len(truth), -2.0), labels == truth
    is_convex = model.scores is classification.linear_scores
    return Task(
        Problem(inner, functions["validation"], z, x, outer_bounds=(-5.0, 5.0)),
        strongly_convex=is_convex,
        averages=classification.error_rates(functions),
        metrics=with_constants(detection, is_right),
        saved={"rows": splits.train.rows, "is_right": is_right},
        recipe=None if is_convex else Recipe(),
    )
