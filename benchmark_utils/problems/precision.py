"""Precision belongs to a run: it holds in one thread, for the length of a `with` block."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from weakref import WeakValueDictionary

import jax
import numpy as np


@contextmanager
def precision(dtype: str) -> Iterator[None]:
    # Without "highest", float32 products on a GPU would be TF32.
    with jax.enable_x64(dtype == "float64"), jax.default_matmul_precision("highest"):
        yield


def _keep_constants_current() -> None:
    """Mend JAX's table of the NumPy arrays that functions close over (JAX 0.10 to 0.12).

    It converts an array once, and reuses the result in the other precision and after an edit in
    place. A loss with such an array could not run in float32 and have a float64 h.
    """
    from jax._src import dtypes, literals

    example = np.zeros(1)
    with precision("float32"):
        single = dtypes.canonicalize_value(example)
    with precision("float64"):
        if dtypes.canonicalize_value(example) is not single:
            return
    table: WeakValueDictionary[tuple[int, np.dtype], np.ndarray] = WeakValueDictionary()

    def convert(array: np.ndarray) -> np.ndarray:
        # JAX embeds a constant once for each distinct object, so an equal one is reused.
        values = np.asarray(array, jax.dtypes.canonicalize_dtype(array.dtype))
        kept = table.get((id(array), values.dtype))
        if kept is None or not np.array_equal(kept, values):
            kept = table[id(array), values.dtype] = literals.TypedNdArray(values)
        return kept

    dtypes.register_canonicalize_value_handler(np.ndarray, convert)


with suppress(ImportError, AttributeError):  # A JAX without these parts has no such table.
    _keep_constants_current()
