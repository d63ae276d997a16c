import numpy as np

from benchmark_utils.labelled_dataset import LabelledDataset
from benchmark_utils.libsvm_data import fetch
from benchmark_utils.problems.splits import Samples, Splits


class Dataset(LabelledDataset):
    """IJCNN 2001 competition (Prokhorov), as distributed by LIBSVM: 22 features, unscaled.

    Its 49,990 training rows make the inner problem and its 91,701 test rows the outer one.
    """

    name = "ijcnn1"
    parameters = {"task": ["regularization"], "model": ["binary"]}
    max_calls = 6 * 10**8
    prepare_cache_ignore = "all"
    is_fixed = True
    random_start = True

    def load(self, rng: np.random.Generator) -> Splits:
        train, validation = (
            Samples(features, (targets > 0).astype(int)).shuffled(rng)
            for _, features, targets in map(fetch, ("ijcnn1", "ijcnn1_test"))
        )
        return Splits(train, validation)
