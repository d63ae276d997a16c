"""Where jobs run: on this machine's devices, on Dask, or on SLURM through submitit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import joblib
import yaml

from benchmark_utils import devices
from benchmark_utils.bridge import fingerprint, internals
from benchmark_utils.checks.verdicts import describe
from benchmark_utils.parameters import InputError

Call = partial[Any]
# A SLURM job waits in a queue, loads the data and compiles, so it gets this many full runs.
SLURM_BUNDLE_COST = 16
SLURM_JOBS = 256


class Failure(NamedTuple):
    """An error as text, because a solver's own exceptions may not survive the trip."""

    message: str


class Pool(NamedTuple):
    """Each slot runs a list of jobs at a time and returns their results.

    `timing` tells the pools apart on which a job would take another time.
    """

    slots: list[Callable[[list[Call]], list[Any]]]
    shares_cores: bool
    bundle_cost: float = 0
    timing: str = ""


def run_jobs(jobs: list[Call], device: Any = None) -> list[Any]:
    results = []
    with jax.default_device(device or jax.local_devices()[0]):
        for job in jobs:
            try:
                results.append(job())
            except Exception as error:  # Whatever a solver raises, the others go on.
                results.append(Failure(describe(error, _file_at_work(job))))
    return results


def _file_at_work(job: Call) -> Path:
    """A job's arguments begin with its case and, if it has one, its solver."""
    case, *others = job.args
    return internals.file_of(others[0] if others else case.dataset)


@contextmanager
def open_pool(benchmark: Any, parallel_config: Any, n_jobs: int | None) -> Iterator[Pool]:
    """The arguments mean what they do to `benchopt run`."""
    openers = {"loky": _local, "dask": _dask, "submitit": _slurm}
    try:
        config = dict(internals.check_parallel_config(parallel_config, n_jobs))
        if (name := config.pop("backend")) not in openers:
            raise ValueError(f"backend must be one of {', '.join(openers)}.")
    except (OSError, yaml.YAMLError, AssertionError, TypeError, ValueError) as error:
        raise InputError(f"the parallel config {parallel_config} is unusable: {error}") from error
    # Here, a job that reads the clock runs alone, however many others there are.
    timing = fingerprint.of_timing({} if name == "loky" else config | {"backend": name})
    try:
        with openers[name](benchmark, config) as pool:
            yield pool._replace(timing=timing)
    except ImportError as error:
        raise InputError(str(error)) from error


@contextmanager
def _local(_: Any, config: dict[str, Any]) -> Iterator[Pool]:
    """Threads, not processes: they share the data and the compiled code."""
    local = jax.local_devices(backend=devices.current_device().platform)
    default = 1 if devices.on_accelerator() else joblib.cpu_count()
    count = joblib.effective_n_jobs(config.get("n_jobs") or max(default, len(local)))
    slots = [partial(run_jobs, device=local[slot % len(local)]) for slot in range(count)]
    yield Pool(list(slots), shares_cores=True)


@contextmanager
def _dask(_: Any, config: dict[str, Any]) -> Iterator[Pool]:
    with internals.dask_client(config) as client:
        client.wait_for_workers(1)

        def slot(jobs: list[Call]) -> list[Any]:
            return list(client.submit(_shipped(jobs), pure=False).result())

        is_local = type(client.cluster).__name__ == "LocalCluster"
        yield Pool([slot] * sum(client.nthreads().values()), shares_cores=is_local)


@contextmanager
def _slurm(benchmark: Any, config: dict[str, Any]) -> Iterator[Pool]:
    n_jobs = config.pop("n_jobs", None)
    executor, config = internals.slurm_executor(benchmark, config)
    pending: set[Any] = set()

    def slot(jobs: list[Call]) -> list[Any]:
        submitted = executor.submit(_shipped(jobs))
        pending.add(submitted)
        results = list(submitted.results()[0])
        pending.discard(submitted)
        return results

    # Without SLURM, submitit runs its jobs on this machine.
    is_local = executor.cluster != "slurm"
    default = joblib.cpu_count() if is_local else config.get("slurm_array_parallelism", SLURM_JOBS)
    try:
        yield Pool([slot] * (n_jobs or default), is_local, SLURM_BUNDLE_COST)
    finally:
        for submitted in list(pending):
            submitted.cancel(check=False)


def _shipped(jobs: list[Call]) -> Callable[[], Any]:
    import cloudpickle  # It comes with both backends, and can send what a notebook defines.

    return internals.in_worker(cloudpickle.dumps(partial(run_jobs, jobs)))
