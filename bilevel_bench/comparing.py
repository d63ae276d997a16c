"""Tune solvers, run them on new seeds and rank them."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmark_utils.bridge import fingerprint, internals
from benchmark_utils.bridge.components import Reference
from benchmark_utils.comparing import folder
from benchmark_utils.comparing.contest import Contest, Terms, hold
from benchmark_utils.comparing.entrants import entrants
from benchmark_utils.engine.budget import Budget
from benchmark_utils.engine.program import forget_programs
from benchmark_utils.engine.solving import uses_engine
from benchmark_utils.parameters import NONE, InputError, convert, integer
from benchmark_utils.problems.task import Task
from benchmark_utils.reporting.command import ReportOptions, claim_folder, write_report
from benchmark_utils.reporting.names import Name
from benchmark_utils.text import file_stems
from benchmark_utils.tuning.pools import open_pool
from benchmark_utils.tuning.tuner import Effort
from benchmark_utils.tuning.walk import DEFAULT_EFFORT, EFFORT, MIN_SEEDS
from benchmark_utils.tuning.workers import Workers, cache_folder
from bilevel_bench.importing import own_modules
from bilevel_bench.reports import Report
from bilevel_bench.running import conditions_of


class ComparedSolvers(Report):
    """A `Report` of what `compare` ran.

    settings: by row, the winner's parameters, to pass on to `solve`.
    left_out: by row, why it skipped the task or failed.
    record: the tuning record, with one row per setting that was tried.
    """

    def __init__(self, contest: Contest, stored: list[Path]) -> None:
        outcomes = {one.solver.method: one for one in contest.outcomes}
        self.settings = {
            name: one.setting for name, one in outcomes.items() if one.setting is not None
        }
        self.left_out = {name: one.remark for name, one in outcomes.items() if one.setting is None}
        self.record = contest.record.infer_objects()
        if not self.settings:
            raise InputError("\n".join(["no solver has a result.", *map(str, contest.outcomes)]))
        self._contest = contest
        [self._stem] = file_stems([Name.parse(contest.record["dataset_name"][0]).base])
        with tempfile.TemporaryDirectory() as scratch:
            super().__init__(folder.save(contest, Path(scratch), self._stem), stored)

    def save(self, folder: str | Path = "report") -> Path:
        """Write the report, the result file and the tuning record. Returns the page's path."""
        with own_modules():
            return _save(self._contest, Path(folder), self._stem, self._stored)


def _save(contest: Contest, output: Path, stem: str, stored: tuple[Path, ...]) -> Path:
    claim_folder(output)
    return write_report(folder.save(contest, output, stem), ReportOptions(output, stored=stored))


def compare(
    task: Task,
    solvers: Sequence[Reference] | Reference | None = None,
    *,
    max_calls: float | None = None,
    max_time: float | None = None,
    dtype: str = "float32",
    vary: Mapping[str, Any] | None = None,
    adam: bool = True,
    effort: int = DEFAULT_EFFORT,
    final_seeds: int = 5,
    seed: int = 0,
    n_jobs: int | None = None,
    parallel_config: str | Path | None = None,
    cache: bool = True,
    progress: bool = True,
) -> ComparedSolvers:
    """Tune each solver, run its best setting on new seeds, and rank, as `bilevel-bench compare`.

    solvers: names, files or classes, with any fixed values or grid in brackets. By default, all.
    max_calls, max_time: the budget of a run. By default, the task's own.
    vary: further values to search in every solver that has the parameter, by its name.
    adam: give each solver that has `outer_optimizer` a second row, with Adam on x.
    effort: the full runs that each search may spend.
    cache: keep finished jobs, so that a call that was interrupted or repeated resumes.

    >>> task = bb.load_task("breast_cancer")
    >>> comparison = bb.compare(task, ["SOBA"], max_calls=10**5, final_seeds=2, cache=False)
    >>> sorted(comparison.table["solver"])
    ['SOBA', 'SOBA + Adam']
    >>> bb.solve(task, "SOBA", **comparison.settings["SOBA"], max_calls=10**5).value < 0.15
    True
    """
    chosen = [solvers] if isinstance(solvers, str | Path | type) else solvers
    if chosen is not None and not len(chosen):
        raise InputError("solvers is empty; leave it out to compare all of them.")
    work = Effort(MIN_SEEDS, full_runs=convert("effort", effort, EFFORT))
    n_jobs = convert("n_jobs", n_jobs, integer(-1) | NONE)
    with own_modules(), internals.running_benchmark() as benchmark:
        dtype = conditions_of(task, Budget(), dtype, exact=False).dtype
        terms = Terms.checked(max_calls, max_time, dtype, seed, final_seeds, work)
        rows = entrants(list(chosen or ()), dict(vary or {}), adam)
        # In a notebook, a helper that a solver or a loss calls may have changed.
        fingerprint.forget(task, *(row.component for row in rows))
        for row in rows:
            if uses_engine(row.component) and row.settings:
                forget_programs(row.component.method())
        with (
            open_pool(benchmark, parallel_config, n_jobs) as pool,
            Workers(pool, cache_folder(benchmark) if cache else None) as workers,
        ):
            contest = hold(task, None, rows, terms, workers, progress)
        return ComparedSolvers(contest, folder.stored_files(contest) if chosen else [])
