"""LIBSVM data, by name or from a user's files."""

import re
from typing import Any, NamedTuple

import numpy as np

from benchmark_utils.bilevel_dataset import downloading
from benchmark_utils.libsvm_file import read_file
from benchmark_utils.parameters import InputError, unknown_name
from benchmark_utils.problems.splits import Samples

# Above this share of non-zeros, dense products are faster and take about as much memory.
DENSE_ABOVE = 0.25
# A file that should use index 0 this often, going by the other file, hardly lacks it by chance.
SUSPICIOUS_ABSENCE = 10
# libsvmdata 0.5 gives these sets their number of rows as their number of features.
TRUE_WIDTHS = {"usps": 256, "usps_test": 256}


class LibsvmData(NamedTuple):
    source: str
    features: Any
    targets: np.ndarray


def fetch(name: str) -> LibsvmData:
    from libsvmdata.core import ALL_DATASETS

    if name not in ALL_DATASETS:
        raise unknown_name("libsvmdata set", name, ALL_DATASETS)
    dataset = _mended(ALL_DATASETS[name])
    if dataset.task_name not in ("binary", "multiclass"):
        raise InputError(f"{name} is a {dataset.task_name} set; one class per sample is needed.")
    is_cached = any(dataset.dataset_dir.glob(f"{dataset.dataset_name}_y.np[yz]"))
    with downloading(dataset.dataset_url, dataset.dataset_dir):
        features, targets = dataset.get_X_y(verbose=not is_cached)
    width = TRUE_WIDTHS.get(name)
    return LibsvmData(name, features[:, :width] if width else features, targets)


def _mended(dataset: Any) -> Any:
    """libsvmdata 0.5 downloads w1a for w3a to w6a. What it has cached under their names is that."""
    name = dataset.dataset_name
    file = name.replace("_test", ".t")
    if not re.fullmatch(r"w\da(_test)?", name) or dataset.dataset_file == file:
        return dataset
    return type(dataset)(f"{name}-mended", file, dataset.task_name, dataset.n_features)


def read(paths: list[str], zero_based: bool | None) -> list[LibsvmData]:
    """Tables with the same columns, whether the files count features from 0 or from 1."""
    tables = [LibsvmData(path, *read_file(path)) for path in paths]
    uses_of_zero = [np.count_nonzero(table.features.indices == 0) for table in tables]
    widths = [table.features.shape[1] for table in tables]
    if not zero_based and any(uses_of_zero) and not all(uses_of_zero):
        has, lacks = np.argmax(uses_of_zero), np.argmin(uses_of_zero)
        expected = uses_of_zero[has] * len(tables[lacks].targets) / len(tables[has].targets)
        if expected >= SUSPICIOUS_ABSENCE or widths[lacks] == widths[has] + 1:
            raise InputError(
                f"{paths[has]} seems to count features from 0 and {paths[lacks]} from 1. Save "
                "both in the same way or, if both count from 0, pass zero_based=True."
            )
    shift = 0 if zero_based or any(uses_of_zero) else 1
    for table in tables:
        table.features.indices -= shift
        table.features.resize(len(table.targets), max(widths) - shift)
    return tables


def as_samples(tables: list[LibsvmData]) -> list[Samples]:
    """Classes are numbered from 0 in the order of the first table's labels."""
    from scipy import sparse

    for table in tables:
        _check_numbers(table)
    source, _, targets = tables[0]
    classes = np.unique(targets)
    if len(classes) == 1:
        raise InputError(f"{source} has a single class, {classes[0]:g}; at least two are needed.")
    if len(classes) > max(10, len(targets) // 2):
        raise InputError(
            f"{source} has {len(classes)} labels in {len(targets)} rows: these look like "
            "real-valued targets, and classes are needed."
        )
    for table in tables[1:]:
        if unknown := np.setdiff1d(table.targets, classes).tolist():
            raise InputError(f"{table.source} has the label {unknown[0]:g}, which {source} lacks.")
    rows = [sparse.csr_array(table.features) for table in tables]
    is_dense = rows[0].count_nonzero() > DENSE_ABOVE * np.prod(rows[0].shape)
    return [
        Samples(
            features.toarray() if is_dense else features, np.searchsorted(classes, table.targets)
        )
        for features, table in zip(rows, tables, strict=True)
    ]


def _check_numbers(table: LibsvmData) -> None:
    source, features, targets = table
    entries = features if isinstance(features, np.ndarray) else features.data
    if not np.isfinite(targets).all():
        row = np.argmin(np.isfinite(targets)) + 1
        raise InputError(f"{source} has a NaN or infinite label in data row {row}.")
    if not np.isfinite(entries).all():
        row = np.argmin(np.isfinite(np.asarray(features.sum(1)).ravel())) + 1
        raise InputError(f"{source} has a NaN or infinite feature in data row {row}.")
    if (is_real := targets != np.round(targets)).any():
        raise InputError(
            f"{source} has real-valued targets, such as {targets[is_real][0]:g}, not classes."
        )
