import gzip
from pathlib import Path

import numpy as np
import pooch

from benchmark_utils.bilevel_dataset import data_folder, downloading
from benchmark_utils.labelled_dataset import LabelledDataset
from benchmark_utils.problems.splits import Samples, Splits

SOURCE = "https://ossci-datasets.s3.amazonaws.com/mnist/"
SHA256 = {
    "train-images-idx3": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    "train-labels-idx1": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    "t10k-images-idx3": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "t10k-labels-idx1": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
}


class Dataset(LabelledDataset):
    """Handwritten digits (LeCun, Cortes and Burges), standardised.

    20,000 training and 5,000 validation images from the training file; 10,000 test images.
    """

    name = "mnist"
    parameters = {"task": ["cleaning"], "model": ["linear"], "ratio": [0.5, 0.7, 0.9]}
    task_defaults = LabelledDataset.task_defaults | {"cleaning": {"ratio": None, "reg": 0.2}}
    prepare_cache_ignore = "all"
    is_fixed = True

    @property
    def max_calls(self) -> int:
        return 5 * 10**5 if self.model == "cnn" else 5 * 10**6

    def load(self, rng: np.random.Generator) -> Splits:
        train, validation = read_samples("train").split([20_000, 5_000], rng)
        return Splits(train, validation, read_samples("t10k"), standardise=True, are_images=True)


def read_samples(prefix: str) -> Samples:
    images = read_idx(f"{prefix}-images-idx3", header_bytes=16)
    labels = read_idx(f"{prefix}-labels-idx1", header_bytes=8)
    return Samples(images.reshape(len(labels), -1), labels.astype(int))


def read_idx(stem: str, header_bytes: int) -> np.ndarray:
    folder, name = data_folder("mnist"), f"{stem}-ubyte.gz"
    with downloading(SOURCE, folder):
        file = pooch.retrieve(SOURCE + name, SHA256[stem], name, folder, progressbar=True)
    return np.frombuffer(gzip.decompress(Path(file).read_bytes()), np.uint8, offset=header_bytes)
