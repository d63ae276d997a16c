"""`bilevel-bench compare`: from datasets and solvers to a folder with their report."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmark_utils.bridge import components
from benchmark_utils.comparing import folder
from benchmark_utils.comparing.contest import Contest, Terms, hold
from benchmark_utils.comparing.entrants import entrants
from benchmark_utils.parameters import InputError
from benchmark_utils.reporting.command import ReportOptions, claim_folder, write_report
from benchmark_utils.text import file_stems
from benchmark_utils.tuning import outputs
from benchmark_utils.tuning.choices import names_in, parsed_axes, settings_of
from benchmark_utils.tuning.config import Selection
from benchmark_utils.tuning.pools import open_pool
from benchmark_utils.tuning.tuner import Effort, announce
from benchmark_utils.tuning.walk import DEFAULT_EFFORT, MIN_SEEDS
from benchmark_utils.tuning.workers import Workers, cache_folder


class CompareOptions(NamedTuple):
    datasets: tuple[str, ...]
    output: Path
    solvers: tuple[str, ...] = ()
    max_calls: str | None = None
    max_time: str | None = None
    dtype: str = "float32"
    vary: tuple[str, ...] = ()
    no_adam: bool = False
    effort: int = DEFAULT_EFFORT
    final_seeds: int = 5
    seed: int = 0
    n_jobs: int | None = None
    parallel_config: Path | None = None
    no_cache: bool = False

    @property
    def command(self) -> str:
        """The part that decides the result."""
        words = ["bilevel-bench", "compare"]
        for flag, given in (("-d", self.datasets), ("-s", self.solvers), ("--vary", self.vary)):
            words += [word for one in given for word in (flag, one)]
        for name in ("max_calls", "max_time", "dtype", "effort", "final_seeds", "seed"):
            if getattr(self, name) != self._field_defaults[name]:
                words += [f"--{name.replace('_', '-')}", str(getattr(self, name))]
        return shlex.join(words + ["--no-adam"] * self.no_adam)


def compare_all(benchmark: Any, options: CompareOptions) -> bool:
    """False if a solver or a dataset failed."""
    effort = Effort(MIN_SEEDS, full_runs=options.effort)
    terms = Terms.checked(
        options.max_calls,
        options.max_time,
        options.dtype,
        options.seed,
        options.final_seeds,
        effort,
    )
    datasets = [one for text in dict.fromkeys(options.datasets) for one in _datasets(text)]
    solvers = entrants(options.solvers, parsed_axes(options.vary), not options.no_adam)
    instances = [one.component.get_instance(**one.settings[0]) for one in datasets]
    stems = file_stems(getattr(one, "brief_name", one.__str__)() for one in instances)
    failures, files, stored = [], [], []
    with open_pool(benchmark, options.parallel_config, options.n_jobs) as pool:
        claim_folder(options.output)
        workers = Workers(pool, None if options.no_cache else cache_folder(benchmark))
        for dataset, instance, stem in zip(datasets, instances, stems, strict=True):
            try:
                task = components.task_of(instance, terms.seed)
                print(f"Comparing on {instance}, with {terms.budget_text(task)}.", flush=True)
                contest = hold(task, instance, solvers, terms, workers, True, announce)
            except InputError as error:
                failures.append(f"dataset {instance.name}: {error}")
                continue
            failures += [f"solver {one}" for one in contest.outcomes if one.failed]
            remarks = [f"Written by: {options.command}", f"Budget: {terms.budget_text(task)}"]
            config = _config(
                contest, dataset, terms, remarks, folder.files_of(options.output, stem)
            )
            files += folder.save(contest, options.output, stem, config)
            stored += folder.stored_files(contest) if options.solvers else []
    if files:
        print(f"Wrote {write_report(files, ReportOptions(options.output, stored=tuple(stored)))}")
    for failure in failures:
        print(f"Error: {failure}")
    return not failures and any(file.suffix == ".parquet" for file in files)


def _datasets(text: str) -> Iterator[Selection]:
    """One for each setting in the brackets. The other parameters take their first default."""
    name, given = components.split_reference(text)
    component = components.load_class(name, "Dataset")
    components.require_known(component, names_in(given))
    settings = settings_of(component, given)
    file = str(name) if str(name).endswith(".py") else None
    return (Selection(component, file, [setting]) for setting in settings)


def _config(
    contest: Contest, dataset: Selection, terms: Terms, remarks: list[str], files: tuple[Path, ...]
) -> str:
    _, record, config = files
    objective = Selection(type(contest.objective), None, [contest.objective.checked()])
    remarks = [*remarks, *outputs.method_remarks(terms.seed, terms.effort.n_repetitions, record)]
    options = {"n_repetitions": terms.n_seeds, "output": config.stem}
    return outputs.best_params(
        {}, terms.seed, (dataset, objective), contest.outcomes, remarks, [], **options
    )
