"""Every use of a part of benchopt that it does not document.

They are as in benchopt 1.10, which is why `pyproject.toml` pins it. tests/test_bridge.py checks
each. The functions that change benchopt do so for this benchmark's classes and folder alone.
"""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from html import escape
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

import benchopt.base
import benchopt.benchmark
import benchopt.plotting
import benchopt.runner
import click
import pandas as pd
import yaml
from benchopt import BaseSolver
from benchopt.benchmark import Benchmark
from benchopt.config import DEFAULT_GLOBAL_CONFIG, RAISE_ON_ERROR, get_setting
from benchopt.parallel_backends import check_parallel_config
from benchopt.plotting import generate_html
from benchopt.results.parquet import pack, to_parquet, unpack
from benchopt.utils.dynamic_modules import FailedImport, _load_class_from_module, get_file_hash
from benchopt.utils.parametrized_name_mixin import (
    _extract_options,
    is_file_selector,
    is_matched,
    product_param,
)
from benchopt.utils.run_context import RunContext
from benchopt.utils.sys_info import _get_processor_name, get_sys_info

__all__ = [
    "RAISE_ON_ERROR",
    "check_parallel_config",
    "is_file_selector",
    "is_matched",
    "pack",
    "product_param",
    "to_parquet",
    "unpack",
]

ROOT = Path(__file__).resolve().parents[2]
# benchopt puts these into a component's class.
CLASS_ATTRIBUTES = (
    *("stopping_criterion", "sampling_strategy", "_module_filename", "_benchmark_dir"),
    *("_file_hash", "_import_ctx"),
)


# Opening a benchmark


class ImportedBenchmark(Benchmark):
    """One whose shared code is imported already. benchopt would replace that package by a copy."""

    def set_benchmark_module(self) -> None:
        pass


@contextmanager
def running_benchmark() -> Iterator[Any]:
    """This benchmark, as the one that benchopt takes its settings and data folders from."""
    before = benchopt.benchmark.get_running_benchmark()
    benchmark = ImportedBenchmark(ROOT, seed=0)
    try:
        yield benchmark
    finally:
        benchopt.benchmark._RUNNING_BENCHMARK = before or benchmark


def before_opening(callback: Callable[[Path], None]) -> None:
    """Call this with the folder of any benchmark whose `benchmark_utils` benchopt will import."""
    original = Benchmark.set_benchmark_module

    def set_benchmark_module(benchmark: Any) -> None:
        callback(benchmark.benchmark_dir)
        original(benchmark)

    Benchmark.set_benchmark_module = set_benchmark_module


def in_worker(payload: bytes) -> Callable[[], Any]:
    """A function that opens this benchmark, so that it can then unpickle and call `payload`."""
    folder = str(ROOT)

    def job() -> Any:
        import pickle

        from benchopt.benchmark import Benchmark

        Benchmark(folder)
        return pickle.loads(payload)()

    return job


# Components


def load_class(file: Path, kind: str) -> Any:
    """The class named `kind` in the file. If the import fails, `import_error` tells why."""
    return _load_class_from_module(ROOT, file, kind)


def unload(component: Any) -> None:
    """Make the next `load_class` read the component's file again."""
    sys.modules.pop(component.__module__, None)
    # Python takes bytecode for current if the size and the second of the last edit are the same.
    Path(cache_from_source(str(file_of(component)))).unlink(missing_ok=True)


def import_error(component: Any) -> BaseException | None:
    return component._exc if isinstance(component, FailedImport) else None


def file_of(component: Any) -> Path:
    """An empty path for a class that has no file, as in a notebook."""
    return Path(getattr(component, "_module_filename", ""))


def _is_shared(base: type) -> bool:
    shared = {"benchopt", "benchmark_utils", *sys.stdlib_module_names}
    return base.__module__.partition(".")[0] in shared


def parent_hashes(component: type) -> list[str]:
    """Of the users' files that it inherits from, as they are now."""
    bases = (base for base in component.__mro__[1:] if not _is_shared(base))
    modules = [sys.modules.get(base.__module__) for base in bases]
    files = [Path(getattr(module, "__file__", None) or "") for module in modules]
    return [get_file_hash(file) for file in files if file.is_file()]


def parameters_of(instance: Any) -> dict[str, Any]:
    return dict(instance._parameters)


def split_name(text: str) -> tuple[str, dict[str, Any]]:
    """ "Name[a=1]" as ("Name", {"a": 1}), by the rules of benchopt's command line."""
    name, unnamed, parameters = _extract_options(text)
    if unnamed:
        raise ValueError("each value in brackets needs a name, as in SOBA[step_size=0.1].")
    return name, parameters


def give_seed(instance: Any, seed: int, repetition: int, dataset: str) -> None:
    """Make `get_seed` answer as in this repetition of `benchopt run --seed`."""
    context = RunContext(None, False, str(seed), "", dataset, str(instance), repetition)
    context.attach(None, None, instance)


def inherit_stopping(solver: Any, objective_class: type) -> Any:
    """Give the solver the Objective's strategy and criterion if it has none. Returns its own."""
    solver._inherit_stopping_criterion(objective_class)
    return solver._stopping_criterion


# benchopt's cache


class SharedState:
    """For a component whose `shared` reaches its copies, in workers too."""

    shared: dict[str, Any] = {}

    def _get_state(self) -> dict[str, Any]:
        return self.shared

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.shared = state


class PlannedRun:
    """A run that benchopt is about to start, or to take from its cache."""

    NAMES = ("dataset_name", "objective_name", "solver_name", "base_seed", "idx_rep")

    def __init__(self, arguments: dict[str, Any]) -> None:
        self._arguments = arguments
        self.dataset, self.objective, self.solver, self.max_runs, self.timeout = (
            arguments[name] for name in ("dataset", "objective", "solver", "max_runs", "timeout")
        )
        self.task = self.dataset._data["task"]
        # Then benchopt loads the data again for each run.
        self.data_has_own_seed = self.dataset._used_seed is not None

    def set_limits(self, **limits: Any) -> None:
        vars(self).update(limits)
        self._arguments.update(limits)

    def set_key(self, digest: str) -> None:
        """With the names and the seed, it is all that the cache goes by."""
        names = {name: self._arguments["meta"][name] for name in self.NAMES}
        self._arguments["meta"] = names | {"cache_key": (digest, *names.values())}


def lay_out_runs(lay_out: Callable[[PlannedRun, dict[str, Any]], dict[str, Any]]) -> None:
    """`lay_out(run, parallel_config)` sets each run's key, and gives columns for its rows.

    benchopt's own key is the text of three files: it misses what they import, and no edit of a
    comment survives it.
    """
    parallel_run, cached = benchopt.runner.parallel_run, Benchmark.cache

    def keyed_cache(benchmark: Any, function: Any, force: bool = False, ignore: Any = None) -> Any:
        if _is_ours(benchmark) and function is benchopt.runner.run_one_to_cvg:
            ignore = sorted({*ignore, "benchmark", "dataset", "objective", "solver"})
        return cached(benchmark, function, force, ignore)

    def labelled_run(benchmark: Any, run: Any, planned: Any, config: Any, **options: Any) -> Any:
        if not _is_ours(benchmark):
            yield from parallel_run(benchmark, run, planned, config, **options)
            return
        labels, conditions = {}, dict(config or {})  # benchopt empties the config as it goes.

        def laid_out(arguments: dict[str, Any]) -> dict[str, Any]:
            columns = arguments["meta"] | lay_out(PlannedRun(arguments), conditions)
            labels[arguments["meta"]["cache_key"]] = columns
            return arguments

        for rows, *rest in parallel_run(benchmark, run, map(laid_out, planned), config, **options):
            yield [labels[row.pop("cache_key")] | row for row in rows], *rest

    benchopt.runner.parallel_run, Benchmark.cache = labelled_run, keyed_cache


def _is_ours(benchmark: Any) -> bool:
    return bool(benchmark.benchmark_dir.resolve() == ROOT)


def never_cache_prepare(dataset_class: type) -> None:
    """benchopt would say that the data is ready after its files are gone."""
    original = benchopt.base._cached_prepare

    def cached_prepare(benchmark: Any, dataset: Any, force: bool = False) -> Any:
        if not isinstance(dataset, dataset_class):
            return original(benchmark, dataset, force)

        def prepare(**arguments: Any) -> None:
            benchopt.base.BaseDataset._prepare(**arguments)

        prepare.check_call_in_cache = lambda **_: False  # type: ignore[attr-defined]
        return prepare

    benchopt.base._cached_prepare = cached_prepare


# Changes to benchopt's commands


def before_each_run(objective_class: type, adopt: Callable[[Any, Any], None]) -> None:
    """Call `adopt(objective, solver)` before benchopt calls any of the solver's methods."""
    original = BaseSolver._set_objective

    def set_objective(solver: Any, objective: Any) -> Any:
        if isinstance(objective, objective_class):
            adopt(objective, solver)
        return original(solver, objective)

    BaseSolver._set_objective = set_objective


def survive_broken_solvers(require_whole: Callable[[Any], None]) -> None:
    """benchopt would stop at a solver that cannot be created, and save none of the others."""
    original = benchopt.benchmark._list_parametrized_classes

    def list_instances(*classes: Any, **options: Any) -> Iterator[Any]:
        is_ours = _is_ours(benchopt.benchmark.get_running_benchmark())
        for component, grid in classes:
            instances = original((component, grid), **options)
            if RAISE_ON_ERROR or not (is_ours and issubclass(component, BaseSolver)):
                yield from instances
                continue
            try:
                if import_error(component) is None:
                    require_whole(component)
                yield from instances
            except Exception as error:  # The user's code may raise anything.
                print(
                    f"\n{component.name} is left out. {traceback.format_exception_only(error)[0]}"
                )

    benchopt.benchmark._list_parametrized_classes = list_instances


def store_stock_plots(kinds: list[str]) -> None:
    """benchopt notes config.yml's plots in each result file, for a page built from it alone.

    Such a page, as after `benchopt publish`, lacks this benchmark's plots and would be blank.
    """
    original = benchopt.plotting.update_metadata

    def update_metadata(file: Path, metadata: dict[str, Any]) -> None:
        is_ours = _is_ours(benchopt.benchmark.get_running_benchmark())
        original(file, {"plots": kinds, "plot_configs": {}} if is_ours else metadata)

    benchopt.plotting.update_metadata = update_metadata


def escape_descriptions() -> None:
    """benchopt's page takes solvers' names and docstrings for HTML."""
    original = generate_html.get_metadata

    def get_metadata(*arguments: Any) -> dict[str, Any]:
        metadata: dict[str, Any] = original(*arguments)
        if _is_ours(benchopt.benchmark.get_running_benchmark()):
            pairs = metadata["solvers_description"].items()
            metadata["solvers_description"] = {escape(k): escape(text or "") for k, text in pairs}
        return metadata

    generate_html.get_metadata = get_metadata


def add_to_archive(patterns: list[str]) -> None:
    """`benchopt archive` has a fixed list, which it reads after it has loaded the Objective."""
    if commands := sys.modules.get("benchopt.cli.helpers"):
        commands.ARCHIVE_ELEMENTS[:] = dict.fromkeys([*commands.ARCHIVE_ELEMENTS, *patterns])


# Configs and parallel backends


@contextmanager
def run_options() -> Iterator[tuple[dict[str, Any], Callable[[str, Any], None]]]:
    """The default options of `benchopt run`, and a function that sets one as a config does."""
    from benchopt.cli.main import _get_run_args, run

    with run.make_context("run", []) as context:
        options = {key: value for key, value in context.params.items() if key != "config_file"}
        yield options, lambda key, value: _get_run_args(options, {key: value})


def config_file() -> Path | None:
    """That of the `benchopt run` under way."""
    context = click.get_current_context(silent=True)
    file = context.params.get("config_file") if context else None
    return Path(file) if file else None


def stated_limits() -> set[str]:
    """Which of `max_runs` and `timeout` the user gave to the `benchopt run` under way."""
    limits, context = {"max_runs", "timeout"}, click.get_current_context(silent=True)
    if context is None or "max_runs" not in context.params:
        return limits  # From Python, a default cannot be told from a choice.
    config = yaml.safe_load(file.read_bytes()) if (file := config_file()) else {}
    stated = {str(key).replace("-", "_") for key, value in config.items() if value is not None}
    stated |= {name for name in limits if context.get_parameter_source(name).name != "DEFAULT"}  # type: ignore[union-attr]
    is_configured = get_setting("default_timeout") != DEFAULT_GLOBAL_CONFIG["default_timeout"]
    return limits & (stated | {"timeout"} if is_configured else stated)


def timeout_in_seconds(timeout: Any) -> float:
    try:
        return int(float(timeout))
    except ValueError:
        return float(pd.to_timedelta(timeout).total_seconds())


def is_sequential(parallel_config: dict[str, Any]) -> bool:
    backend, n_jobs = parallel_config.get("backend", "loky"), parallel_config.get("n_jobs")
    return backend == "loky" and n_jobs in (None, 1)


@cache
def system_info() -> dict[str, Any]:
    return dict(get_sys_info())


@cache
def processor() -> str:
    return str(_get_processor_name())


def pattern_parser(benchmark: Any, kind: str) -> Callable[[list[Any]], Any]:
    """From a config's entries to pairs of a class and its grid."""
    suffix = "filters" if kind == "objective" else "patterns"
    parser: Callable[[list[Any]], Any] = getattr(benchmark, f"check_{kind}_{suffix}")
    return parser


def cache_folder(benchmark: Any) -> Path:
    return Path(benchmark.get_cache_location())


def dask_client(config: dict[str, Any]) -> Any:
    from benchopt.parallel_backends.dask_backend import check_dask_config

    return check_dask_config(config)["client"]


def slurm_executor(benchmark: Any, config: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """submitit's executor, and the config with the names that it uses."""
    from benchopt.parallel_backends.slurm_executor import get_slurm_executor, merge_slurm_configs

    config = merge_slurm_configs(config)
    return get_slurm_executor(benchmark, config, timeout=None), config
