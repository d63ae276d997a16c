"""Which backend compiles the loop.

A backend is a function `compile_loop(traced, arguments) -> CompiledLoop`. `plain` uses only what
JAX promises. `cpu` is faster, but leans on parts of JAX and XLA that any release may change.
"""

import subprocess
import sys
import warnings
from functools import cache
from pathlib import Path

import jax

from benchmark_utils import devices
from benchmark_utils.engine.backends import plain
from benchmark_utils.engine.backends.plain import CompiledLoop
from benchmark_utils.problems.problem import PyTree

NEWEST_TESTED_JAX = (0, 12, 2)
SELF_TEST = "from benchmark_utils.engine.backends.self_test import main; main()"


def compile_loop(traced: jax.stages.Traced, arguments: PyTree) -> CompiledLoop:
    if devices.on_accelerator():
        return plain.compile_loop(traced, arguments)
    try:
        if jax.__version_info__[:3] > NEWEST_TESTED_JAX and (failure := _self_test_failure()):
            raise RuntimeError(failure)
        from benchmark_utils.engine.backends import cpu

        return cpu.compile_loop(traced, arguments)
    except Exception as error:  # A feature that is gone or changed may raise anything.
        compiled = plain.compile_loop(traced, arguments)
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        warnings.warn(
            f"The faster CPU backends do not work with JAX {jax.__version__} ({cause}). The plain "
            "backend runs instead, with the same iterates.",
            stacklevel=1,
        )
        return compiled


@cache
def _self_test_failure() -> str | None:
    """In another process, because XLA aborts on some of what it does not understand."""
    folder = Path(__file__).parents[3]
    test = subprocess.run([sys.executable, "-c", SELF_TEST], cwd=folder, capture_output=True)
    return f"their self-test exited with {test.returncode}" if test.returncode else None
