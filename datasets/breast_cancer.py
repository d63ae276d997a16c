import numpy as np

from benchmark_utils.labelled_dataset import LabelledDataset
from benchmark_utils.problems.splits import Samples, Splits


class Dataset(LabelledDataset):
    """Wisconsin diagnostic data (Wolberg, Street and Mangasarian), bundled with scikit-learn.

    569 rows and 30 features, split 50 / 30 / 20 % and standardised.
    """

    name = "breast_cancer"
    parameters = {"task": ["regularization"], "model": ["binary"]}
    max_calls = 2 * 10**6

    def load(self, rng: np.random.Generator) -> Splits:
        from sklearn.datasets import load_breast_cancer  # Slow to import.

        samples = Samples(*load_breast_cancer(return_X_y=True))
        train, validation, test = samples.split_by([0.5, 0.3], rng)
        return Splits(train, validation, test, standardise=True)
