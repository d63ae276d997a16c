import numpy as np

from benchmark_utils import libsvm_data
from benchmark_utils.labelled_dataset import LabelledDataset
from benchmark_utils.parameters import NONE, TEXT, InputError, one_of
from benchmark_utils.problems.splits import MIN_ROWS, Splits

SOURCES = ("name", "path", "validation_path")


class Dataset(LabelledDataset):
    """Any classification set of libsvmdata, or your own LIBSVM files; unscaled.

    One source is split 64 / 16 / 20 %. With validation_path there is no test set.
    """

    name = "libsvm"
    parameters = {"name": [None], "path": [None], "validation_path": [None], "zero_based": [None]}
    rules = dict.fromkeys(SOURCES, NONE | TEXT) | {"zero_based": one_of(None, True)}

    def prepare(self) -> None:
        if any(self.checked()[source] for source in SOURCES):
            super().prepare()

    def load(self, rng: np.random.Generator) -> Splits:
        # As an attribute, the parameter `name` is hidden by the dataset's own.
        name, path, validation_path = (self.checked()[source] for source in SOURCES)
        if (name is None) == (path is None) or (name and validation_path):
            raise InputError(
                "give either a name, as in libsvm[name=rcv1.binary], or files, as in "
                "libsvm[path=train.txt] or libsvm[path=train.txt,validation_path=held_out.txt]."
            )
        paths = [file for file in (path, validation_path) if file is not None]
        tables = libsvm_data.read(paths, self.zero_based) if paths else [libsvm_data.fetch(name)]
        train, *validation = libsvm_data.as_samples(tables)
        if validation:
            return Splits(train.shuffled(rng), validation[0].shuffled(rng))
        if len(train.labels) < MIN_ROWS:
            raise InputError(f"{path} has too few rows to split; at least {MIN_ROWS} are needed.")
        train, held_out, test = train.split_in_three(rng)
        return Splits(train, held_out, test)
