"""Small networks with smooth activations. Activations have the samples on the last axis."""

from math import isqrt
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmark_utils.problems.problem import PyTree
from benchmark_utils.problems.splits import Splits
from benchmark_utils.tasks.models.classification import Model
from benchmark_utils.tasks.models.features import Reader

Layer = dict[str, jax.Array]
KERNEL, STRIDE = 4, 2
# Samples per block in a full pass, so that the activations stay in the cache.
CNN_BLOCK_SIZE = 128


def random_layer(n_inputs: int, n_outputs: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    weights = rng.standard_normal((n_outputs, n_inputs)) / np.sqrt(n_inputs)
    return {"weights": weights, "bias": np.zeros(n_outputs)}


def affine(layer: Layer, inputs: jax.Array) -> jax.Array:
    return layer["weights"] @ inputs + layer["bias"][:, None]


def dense_features(layer: Layer, reader: Reader, batch: jax.Array) -> jax.Array:
    return jnp.tanh(reader.product(layer["weights"], batch) + layer["bias"][:, None])


def cnn_model(splits: Splits, width: int, rng: np.random.Generator) -> tuple[Model, PyTree]:
    """Convolutions of `width` and 2 `width` channels and a linear head, with random weights."""
    n_features = 2 * width * splits.n_features // STRIDE**4
    weights = {
        "conv1": random_layer(KERNEL**2, width, rng),
        "conv2": random_layer(KERNEL**2 * width, 2 * width, rng),
        "head": random_layer(n_features, splits.n_classes, rng),
    }
    model = Model(cnn_scores, samples_last=True, scale_per_feature=False, block_size=CNN_BLOCK_SIZE)
    return model, weights


def cnn_scores(reader: Any, z: dict[str, Layer], _: PyTree, batch: jax.Array) -> jax.Array:
    n_pixels, n = batch.shape
    images = reader.values(batch).reshape(1, isqrt(n_pixels), isqrt(n_pixels), n)
    for name in ("conv1", "conv2"):
        images = jax.nn.silu(convolve(z[name], images))
    return affine(z["head"], images.reshape(-1, n))


def convolve(layer: Layer, images: jax.Array) -> jax.Array:
    """A 4 x 4 convolution of stride 2 and padding 1, on (channels, rows, columns, samples).

    It is one matrix product on shifted copies of the images, because the second
    derivatives of XLA's own convolution are very slow on a CPU.
    """
    channels, side, _, n = images.shape
    half = side // STRIDE
    padded = jnp.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)])
    cells = padded.reshape(channels, half + 1, STRIDE, half + 1, STRIDE, n)
    cells = cells.transpose(2, 4, 0, 1, 3, 5)
    shifts = [cells[..., i : i + half, j : j + half, :] for i in (0, 1) for j in (0, 1)]
    patches = jnp.stack(shifts).reshape(KERNEL**2 * channels, -1)
    return affine(layer, patches).reshape(-1, half, half, n)
