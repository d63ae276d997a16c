from pathlib import Path

import numpy as np

from benchmark_utils.bilevel_dataset import downloading
from benchmark_utils.labelled_dataset import LabelledDataset
from benchmark_utils.problems.splits import Samples, Splits

SOURCE = "https://ndownloader.figshare.com/files/5976039"


class Dataset(LabelledDataset):
    """Forest cover types (Blackard, 1998): 581,012 rows, 54 features, 7 classes.

    Split 64 / 16 / 20 % and standardised. The binary model sets class 2 against the rest.
    """

    name = "covtype"
    parameters = {"task": ["regularization"], "model": ["multiclass"]}
    max_calls = 6 * 10**7
    # Rare soil types separate some classes, so z* grows without bound as the strengths vanish.
    task_defaults = LabelledDataset.task_defaults | {"regularization": {"min_strength": 1e-6}}
    prepare_cache_ignore = "all"
    is_fixed = True

    def load(self, rng: np.random.Generator) -> Splits:
        from sklearn.datasets import fetch_covtype, get_data_home  # Slow to import.

        with downloading(SOURCE, Path(get_data_home()) / "covertype"):
            features, classes = fetch_covtype(return_X_y=True)
        # The features are whole numbers from -173 to 7,173, and the classes count from 1.
        samples = Samples(features.astype(np.int16), classes - 1)
        train, validation, test = samples.split_in_three(rng)
        return Splits(train, validation, test, standardise=True, positive_class=1)
