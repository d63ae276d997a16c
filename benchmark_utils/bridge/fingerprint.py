"""What a result depends on, beyond the files and parameters in benchopt's cache key."""

import hashlib
import os
from importlib.metadata import entry_points, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmark_utils.problems.task import Task

LIBRARIES = ("jax", "jaxlib", "numpy", "scipy", "optax")
# They choose the device and the compiled code. Asking JAX itself would open the GPU.
VARIABLES = ("JAX_PLATFORMS", "JAX_PLATFORM_NAME", "XLA_FLAGS")


def _code_digest() -> str:
    root, digest = Path(__file__).parents[1], hashlib.sha256()
    for file in sorted(root.rglob("[!.]*.py")):
        name = file.relative_to(root).as_posix()
        if not name.startswith("reporting/"):  # Restyling a figure must not cost the runs.
            digest.update(name.encode() + b"\0" + file.read_bytes())
    return digest.hexdigest()


# Taken at import, so that it describes the code that runs.
CODE_DIGEST = _code_digest()
ENVIRONMENT = (
    *(version(library) for library in LIBRARIES),
    *sorted(plugin.name for plugin in entry_points(group="jax_plugins")),
    # Whether Optuna skips is a result that benchopt caches.
    find_spec("optuna") and version("optuna"),
    *(os.environ.get(variable) for variable in VARIABLES),
    os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"),
)


def of(task: Task) -> dict[str, Any]:
    return {"code": CODE_DIGEST, "data": task.digest, "environment": ENVIRONMENT}
