"""LIBSVM data, by name or from a user's files."""

import bz2
import difflib
import gzip
import io
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmark_utils.bilevel_dataset import downloading
from benchmark_utils.devices import require_memory
from benchmark_utils.parameters import InputError
from benchmark_utils.problems.splits import Samples

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open}
# Above this share of non-zeros, dense products are faster and take about as much memory.
DENSE_ABOVE = 0.25
# Peak memory, from reading a file to running on it, per byte of its text.
BYTES_PER_CHARACTER = 8
# A file that should use index 0 this often, going by the other file, hardly lacks it by chance.
SUSPICIOUS_ABSENCE = 10


class LibsvmData(NamedTuple):
    source: str
    features: Any
    targets: np.ndarray


def fetch(name: str) -> LibsvmData:
    from libsvmdata import fetch_dataset
    from libsvmdata.core import ALL_DATASETS

    if name not in ALL_DATASETS:
        close = difflib.get_close_matches(name, ALL_DATASETS, cutoff=0.4) or sorted(ALL_DATASETS)
        raise InputError(f"name={name!r} is not a libsvmdata set; try {', '.join(close)}.")
    dataset = ALL_DATASETS[name]
    if dataset.task_name not in ("binary", "multiclass"):
        raise InputError(f"{name} is a {dataset.task_name} set; one class per sample is needed.")
    is_cached = any(dataset.dataset_dir.glob(f"{name}_y.np[yz]"))
    with downloading(dataset.dataset_url, dataset.dataset_dir):
        return LibsvmData(name, *fetch_dataset(name, verbose=not is_cached))


def read(paths: list[str], zero_based: bool | None) -> list[LibsvmData]:
    """Tables with the same columns, whether the files count features from 0 or from 1."""
    tables = [_read(path) for path in paths]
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


def _read(path: str) -> LibsvmData:
    from sklearn.datasets import load_svmlight_file  # Slow to import.

    file = Path(path).expanduser()
    try:
        require_memory(BYTES_PER_CHARACTER * file.stat().st_size, "it", "Use fewer rows.")
        opener = OPENERS.get(file.suffix.lower(), open)
        with opener(file, "rt", encoding="utf-8-sig", errors="replace") as text:
            features, targets = load_svmlight_file(
                io.BytesIO(text.read().encode()), zero_based=True
            )
    except (OSError, EOFError, ValueError, OverflowError, zlib.error) as error:
        raise InputError(f"{path} cannot be read as a LIBSVM file: {str(error)[:200]}") from error
    if features.nnz == 0:
        raise InputError(f"{path} is empty: it has no row of the form `label index:value ...`.")
    return LibsvmData(path, features, targets)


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
