"""Precision belongs to a run: it holds in one thread, for the length of a `with` block."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import jax
import numpy as np


@contextmanager
def precision(dtype: str) -> Iterator[None]:
    # Without "highest", float32 products on a GPU would be TF32.
    with jax.enable_x64(dtype == "float64"), jax.default_matmul_precision("highest"):
        yield


def _keep_constants_apart() -> None:
    """Mend a fault of JAX 0.10 to 0.12, by giving each precision its own table of constants.

    JAX converts a NumPy array that a function closes over once, and reuses the result in the
    other precision. A loss with such an array could not run in float32 and have a float64 h.
    """
    from jax._src import dtypes, literals
    from jaxlib.weakref_lru_cache import weak_key_weak_value_cache

    example = np.zeros(1)
    with precision("float32"):
        single = dtypes.canonicalize_value(example)
    with precision("float64"):
        if dtypes.canonicalize_value(example) is not single:
            return

    def convert(array: np.ndarray) -> np.ndarray:
        return literals.TypedNdArray(np.asarray(array, jax.dtypes.canonicalize_dtype(array.dtype)))

    tables = {is_double: weak_key_weak_value_cache(convert) for is_double in (False, True)}
    dtypes.register_canonicalize_value_handler(
        np.ndarray, lambda array: tables[jax.enable_x64.value](array)
    )


with suppress(ImportError, AttributeError):  # A JAX without these parts has no such table.
    _keep_constants_apart()
