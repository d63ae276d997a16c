"""Data cleaning: sigmoid(x_i) weights training sample i, whose label may be wrong."""

from dataclasses import replace

import jax
import numpy as np

from benchmark_utils.problems import classification
from benchmark_utils.problems.classification import Batch, Model, Scores
from benchmark_utils.problems.problem import Problem, PyTree, with_constants
from benchmark_utils.problems.splits import Splits
from benchmark_utils.problems.task import Metrics, Task


def weighted_losses(scores: Scores, z: PyTree, x: jax.Array, batch: Batch) -> jax.Array:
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
    return Task(
        Problem(inner, functions["validation"], z, x, outer_bounds=(-5.0, 5.0)),
        strongly_convex=model.scores is classification.linear_scores,
        averages=classification.error_rates(functions),
        metrics=with_constants(detection, is_right),
        saved={"rows": splits.train.rows, "is_right": is_right},
    )
