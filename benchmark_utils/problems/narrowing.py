"""Refuse the numbers that a run in float32 would silently change."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from benchmark_utils.parameters import InputError


def require_32_bits(arrays: Iterable[tuple[str, Any]]) -> None:
    """JAX wraps integers around, and turns large floats into infinities."""
    for name, leaf in arrays:
        array = np.asarray(leaf)
        if array.dtype.itemsize < 8 or array.dtype.kind not in "iuf" or not array.size:
            continue
        is_float = array.dtype.kind == "f"
        limits: Any = np.finfo("f4") if is_float else np.iinfo(f"{array.dtype.kind}4")
        for extreme in (array.min(), array.max()):
            if np.isfinite(extreme) and not float(limits.min) <= extreme <= float(limits.max):
                advice = "Scale it" if is_float else "Convert it to floats"
                raise InputError(
                    f"{name} holds {extreme}, which does not fit in the 32 bits of a run in "
                    f"float32. {advice}, or run with dtype=float64."
                )
