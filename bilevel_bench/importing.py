"""Make the benchmark's `benchmark_utils` importable, without hiding another benchmark's.

benchopt imports every benchmark's shared code under that one name, and leaves the submodules of
the previous one in `sys.modules`. So the modules of the benchmarks that are not in use wait here.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from bilevel_bench.working_copy import benchmark_around

PACKAGE = "benchmark_utils"

_waiting: dict[Path, dict[str, ModuleType]] = {}
_folder: Path | None = None


def open_benchmark(near: Path | None = None) -> Path:
    """Choose the working copy around that file or the current folder, else the installed one."""
    global _folder
    previous, _folder = _folder, benchmark_around(near)
    if _active_folder() in (None, previous):
        _switch_to(_folder)
    if previous is None:
        with own_modules():
            from benchmark_utils.bridge import internals

            internals.before_opening(lambda folder: _switch_to(folder.resolve()))
    return _folder


@contextmanager
def own_modules() -> Iterator[None]:
    """In this block, `benchmark_utils` is this benchmark's."""
    assert _folder is not None
    before = _active_folder()
    _switch_to(_folder)
    try:
        yield
    finally:
        _switch_to(before or _folder)


def _active_folder() -> Path | None:
    locations = getattr(sys.modules.get(PACKAGE), "__path__", ())
    return next((Path(location).resolve().parent for location in locations), None)


def _switch_to(folder: Path) -> None:
    active = _active_folder()
    if active == folder:
        return
    if active is not None:
        names = [name for name in list(sys.modules) if name.partition(".")[0] == PACKAGE]
        _waiting[active] = {name: sys.modules.pop(name) for name in names}
    if folder in _waiting:
        sys.modules.update(_waiting.pop(folder))
    elif folder == _folder:
        spec = spec_from_file_location(PACKAGE, folder / PACKAGE / "__init__.py")
        assert spec is not None
        assert spec.loader is not None
        sys.modules[PACKAGE] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[PACKAGE])
