"""Losses and error rates of a classifier or a regression, shared by the tasks.

Scores have the samples last: shape (samples,) for one output, else (classes, samples).
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmark_utils.problems.problem import FiniteSum, PyTree, with_constants
from benchmark_utils.problems.splits import Splits
from benchmark_utils.tasks.models.features import Reader, Scaler, store

Scores = Callable[[PyTree, PyTree, jax.Array], jax.Array]
LabelledBatch = tuple[jax.Array, jax.Array]

SPARSE_BLOCK_SIZE = 2048


class Model(NamedTuple):
    """`scores(reader, z, x, features)`, and the layout of features that is fastest for it."""

    scores: Callable[[Reader, PyTree, PyTree, jax.Array], jax.Array]
    samples_last: bool
    scale_per_feature: bool = True
    block_size: int | None = None


def linear_scores(reader: Reader, z: jax.Array, _: PyTree, features: jax.Array) -> jax.Array:
    return reader.product(z, features)


def has_one_output(splits: Splits, model: str) -> bool:
    """The model "linear" is logistic for two classes, and softmax regression for more."""
    return splits.has_real_targets or (model != "multiclass" and splits.n_classes == 2)


def linear_model(splits: Splits, binary: bool) -> tuple[Model, np.ndarray]:
    """The model, and its weights at zero."""
    shape = (splits.n_features,) if binary else (splits.n_classes, splits.n_features)
    return Model(linear_scores, samples_last=binary), np.zeros(shape)


@jax.custom_jvp
def softplus(t: jax.Array) -> jax.Array:
    """As `jax.nn.softplus`, whose derivative costs a logarithm and two exponentials."""
    return jnp.logaddexp(t, 0)


softplus.defjvps(lambda tangent, _, t: jax.nn.sigmoid(t) * tangent)


def losses(scores: Scores, z: PyTree, x: PyTree, batch: LabelledBatch) -> jax.Array:
    features, labels = batch
    logits = scores(z, x, features)
    if logits.ndim == 1:
        return softplus((1 - 2 * labels).astype(logits.dtype) * logits)
    logits -= lax.stop_gradient(logits.max(0, keepdims=True))
    is_label = jnp.arange(len(logits), dtype=labels.dtype)[:, None] == labels[None]
    return jnp.log(jnp.exp(logits).sum(0)) - jnp.where(is_label, logits, 0).sum(0)


def mistakes(scores: Scores, z: PyTree, x: PyTree, batch: LabelledBatch) -> jax.Array:
    features, labels = batch
    logits = scores(z, x, features)
    predictions = logits > 0 if logits.ndim == 1 else logits.argmax(0)
    return (predictions.astype(labels.dtype) != labels).astype(logits.dtype)


def squared_errors(scores: Scores, z: PyTree, x: PyTree, batch: LabelledBatch) -> jax.Array:
    features, targets = batch
    return (scores(z, x, features) - targets) ** 2 / 2


def mean_losses(splits: Splits, model: Model) -> dict[str, FiniteSum]:
    """The mean loss on each split."""
    loss, dtype = (squared_errors, float) if splits.has_real_targets else (losses, np.int32)
    train = splits.train.features
    scaler = Scaler.fit(train, model.scale_per_feature) if splits.standardise else None
    block_size = model.block_size if isinstance(train, np.ndarray) else SPARSE_BLOCK_SIZE
    functions = {}
    for name, part in splits.parts.items():
        reader, features = store(part.features, scaler, model.samples_last)
        functions[name] = FiniteSum(
            with_constants(loss, with_constants(model.scores, reader)),
            (features, part.labels.astype(dtype)),
            batched=True,
            sample_axis=reader.sample_axis,
            block_size=block_size,
        )
    return functions


def with_loss(function: FiniteSum, loss: Callable[..., jax.Array]) -> FiniteSum:
    """One of `mean_losses` with another function in place of `losses`."""
    return replace(function, loss=with_constants(loss, *function.loss.args))  # type: ignore[attr-defined]


def error_rates(functions: dict[str, FiniteSum]) -> dict[str, FiniteSum]:
    return {f"{name}_error": with_loss(function, mistakes) for name, function in functions.items()}


def ridge(reg: float, z: PyTree, _: PyTree) -> jax.Array:
    return reg * jnp.asarray(sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(z)))
