"""Where jobs run: on this machine's devices, on Dask, or on SLURM through submitit."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import joblib
import yaml
from benchopt.parallel_backends import DISTRIBUTED_BACKENDS, check_parallel_config

from benchmark_utils.checks.report import describe
from benchmark_utils.parameters import InputError

Job = partial[Any]
# A SLURM job waits in a queue, loads the data and compiles, so it gets this many full runs.
SLURM_BUNDLE_COST = 16
SLURM_JOBS = 256


class Failure(NamedTuple):
    """An error as text, because a solver's own exceptions may not survive the trip."""

    message: str


class Backend(NamedTuple):
    """Each slot runs a list of jobs at a time and returns their results."""

    slots: list[Callable[[list[Job]], list[Any]]]
    shares_cores: bool
    bundle_cost: float = 0


def run_jobs(jobs: list[Job], device: Any = None) -> list[Any]:
    results = []
    with jax.default_device(device or jax.local_devices()[0]):
        for job in jobs:
            try:
                results.append(job())
            except Exception as error:  # Whatever a solver raises, the others go on.
                results.append(Failure(describe(error, _file_at_work(job))))
    return results


def _file_at_work(job: Job) -> Path:
    """A job's arguments begin with its case and, if it has one, its solver."""
    case, *others = job.args
    return Path((others[0] if others else case.dataset)._module_filename)


@contextmanager
def open_backend(benchmark: Any, parallel_config: Any, n_jobs: int | None) -> Iterator[Backend]:
    """The arguments mean what they do to `benchopt run`."""
    try:
        config = dict(check_parallel_config(parallel_config, n_jobs))
        if (name := config.pop("backend")) not in DISTRIBUTED_BACKENDS:
            raise ValueError(f"backend must be one of {', '.join(DISTRIBUTED_BACKENDS)}.")
    except (OSError, yaml.YAMLError, AssertionError, TypeError, ValueError) as error:
        raise InputError(f"the parallel config {parallel_config} is unusable: {error}") from error
    try:
        with {"loky": _local, "dask": _dask, "submitit": _slurm}[name](
            benchmark, config
        ) as backend:
            yield backend
    except ImportError as error:
        raise InputError(str(error)) from error


@contextmanager
def _local(_: Any, config: dict[str, Any]) -> Iterator[Backend]:
    """Threads, not processes: they share the data and the compiled code."""
    devices = jax.local_devices()
    default = joblib.cpu_count() if jax.default_backend() == "cpu" else 1
    count = joblib.effective_n_jobs(config.get("n_jobs") or max(default, len(devices)))
    slots = [partial(run_jobs, device=devices[slot % len(devices)]) for slot in range(count)]
    yield Backend(list(slots), shares_cores=True)


@contextmanager
def _dask(benchmark: Any, config: dict[str, Any]) -> Iterator[Backend]:
    from benchopt.parallel_backends.dask_backend import check_dask_config

    with check_dask_config(config)["client"] as client:
        client.wait_for_workers(1)

        def slot(jobs: list[Job]) -> list[Any]:
            return list(client.submit(_shipped(benchmark, jobs), pure=False).result())

        is_local = type(client.cluster).__name__ == "LocalCluster"
        yield Backend([slot] * sum(client.nthreads().values()), shares_cores=is_local)


@contextmanager
def _slurm(benchmark: Any, config: dict[str, Any]) -> Iterator[Backend]:
    from benchopt.parallel_backends.slurm_executor import get_slurm_executor, merge_slurm_configs

    n_jobs = config.pop("n_jobs", None)
    config = merge_slurm_configs(config)
    executor = get_slurm_executor(benchmark, config, timeout=None)
    pending: set[Any] = set()

    def slot(jobs: list[Job]) -> list[Any]:
        submitted = executor.submit(_shipped(benchmark, jobs))
        pending.add(submitted)
        results = list(submitted.results()[0])
        pending.discard(submitted)
        return results

    # Without SLURM, submitit runs its jobs on this machine.
    is_local = executor.cluster != "slurm"
    default = joblib.cpu_count() if is_local else config.get("slurm_array_parallelism", SLURM_JOBS)
    try:
        yield Backend([slot] * (n_jobs or default), is_local, SLURM_BUNDLE_COST)
    finally:
        for submitted in list(pending):
            submitted.cancel(check=False)


def _shipped(benchmark: Any, jobs: list[Job]) -> Callable[[], Any]:
    """A worker must open the benchmark before it can import what the jobs refer to."""
    folder, payload = str(benchmark.benchmark_dir), pickle.dumps(partial(run_jobs, jobs))

    def tuning_job() -> Any:
        from benchopt.benchmark import Benchmark

        Benchmark(folder)
        return pickle.loads(payload)()

    return tuning_job
