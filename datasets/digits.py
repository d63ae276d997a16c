import numpy as np

from benchmark_utils.labelled_dataset import LabelledDataset
from benchmark_utils.problems.splits import Samples, Splits


class Dataset(LabelledDataset):
    """1,797 digits of 8 x 8 pixels (Alpaydin and Kaynak), bundled with scikit-learn.

    Split 60 / 20 / 20 % and standardised.
    """

    name = "digits"
    parameters = {"task": ["cleaning"], "model": ["linear"]}

    @property
    def max_calls(self) -> int:
        return 5 * 10**5 if self.model == "cnn" else 5 * 10**6

    def load(self, rng: np.random.Generator) -> Splits:
        from sklearn.datasets import load_digits  # Slow to import.

        train, validation, test = Samples(*load_digits(return_X_y=True)).split_by([0.6, 0.2], rng)
        return Splits(train, validation, test, standardise=True, are_images=True)
