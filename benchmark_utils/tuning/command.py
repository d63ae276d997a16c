"""`bilevel-bench tune`: from a config to the files of its best settings."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from benchmark_utils.bridge import components, internals
from benchmark_utils.engine.budget import Budget
from benchmark_utils.parameters import InputError
from benchmark_utils.saving import write_whole
from benchmark_utils.text import as_csv, file_stems
from benchmark_utils.tuning import earlier, outputs
from benchmark_utils.tuning.choices import parsed_axes, searched, widened
from benchmark_utils.tuning.config import Config, Selection, problems, read_config, solvers
from benchmark_utils.tuning.jobs import Case
from benchmark_utils.tuning.pools import open_pool
from benchmark_utils.tuning.tuner import (
    Effort,
    Outcome,
    Progress,
    announce,
    expected_work,
    problem_columns,
    tune,
)
from benchmark_utils.tuning.walk import DEFAULT_EFFORT
from benchmark_utils.tuning.workers import Workers, cache_folder

# A dataset and an objective, each with one setting.
Target = tuple[Selection, Selection]


class TuneOptions(NamedTuple):
    config: Path
    output: Path | None = None
    solvers: tuple[str, ...] = ()
    exhaustive: bool = False
    extend: int = 0
    vary: tuple[str, ...] = ()
    effort: int = DEFAULT_EFFORT
    final_seeds: int = 5
    n_jobs: int | None = None
    parallel_config: Path | None = None
    no_cache: bool = False
    overwrite: bool = False

    @property
    def command(self) -> str:
        """The part that decides the result, without this machine's folders."""
        config = (
            Path(*self.config.parts[-2:])
            if self.config.parent.name == "config"
            else self.config.name
        )
        words = ["bilevel-bench", "tune", str(config)]
        words += [word for solver in self.solvers for word in ("-s", solver)]
        words += [word for axis in self.vary for word in ("--vary", axis)]
        words += ["--exhaustive"] * self.exhaustive
        for name in ("extend", "effort", "final_seeds"):
            if getattr(self, name) != self._field_defaults[name]:
                words += [f"--{name.replace('_', '-')}", str(getattr(self, name))]
        return shlex.join(words)


def tune_config(benchmark: Any, options: TuneOptions) -> bool:
    """False if a solver or a problem failed."""
    config = read_config(options.config)
    grids, targets = solvers(config, benchmark, options.solvers), problems(config, benchmark)
    grids = widened(searched(grids), parsed_axes(options.vary))
    for _, objective in targets:
        _require_budget(config, objective)
    files = _output_files(options, targets)
    effort = Effort(config.n_repetitions, options.exhaustive, options.extend, options.effort)
    is_cached = not (options.no_cache or config.options["no_cache"])
    cache = cache_folder(benchmark) if is_cached else None
    parallel_config = options.parallel_config or config.options["parallel_config"]
    failures = []
    with open_pool(benchmark, parallel_config, options.n_jobs or config.options["n_jobs"]) as pool:
        workers = Workers(pool, cache)
        for target, file in zip(targets, files, strict=True):
            dataset, objective = (one.component.get_instance(**one.settings[0]) for one in target)
            try:
                task = components.task_of(dataset, config.seed)
                limits = _limits(config, objective)
                case = Case.kept(task, objective.dtype, limits, config.seed, dataset)
                case = replace(case, states_budget=objective.states_budget)
                kept = earlier.Kept()
                if options.solvers:
                    kept = earlier.kept(file, benchmark, config, target, grids)
                print(f"Tuning on {dataset}, with {_budget(config, target[1])}.", flush=True)
                with Progress("Tuning", expected_work(grids, effort), is_shown=True) as progress:
                    outcomes = tune(case, grids, effort, workers, progress, announce)
                failures += [f"solver {one}" for one in outcomes if one.failed]
                problem = problem_columns(case, str(objective), workers)
                rows = outputs.record(problem, outcomes, effort)
                _write(options, config, target, outcomes, rows, kept, file)
            except InputError as error:
                failures.append(f"dataset {dataset.name}: {error}")
    for failure in failures:
        print(f"Error: {config.file}: {failure}")
    return not failures


def _require_budget(config: Config, objective: Selection) -> None:
    [setting] = objective.settings
    if not (setting["max_time"] or setting["max_calls"] or "max_runs" in config.stated):
        raise InputError(f"{config.file}: objective: state max_time, max_calls or max-runs.")


def _limits(config: Config, objective: Any) -> Budget:
    """As `benchopt run` will have them, but for a timeout that only guards a stated budget."""
    budget: Budget = objective.budget
    if config.stated.get("timeout") and not objective.states_budget:
        with config.blaming("timeout"):
            seconds = internals.timeout_in_seconds(config.stated["timeout"])
        budget = budget._replace(max_time=min(budget.max_time, seconds))
    if config.stated.get("max_runs"):
        budget = budget._replace(max_evaluations=config.options["max_runs"])
    return budget


def _budget(config: Config, objective: Selection) -> str:
    instance = objective.component.get_instance(**objective.settings[0])
    limits = {name: getattr(instance, name) for name in ("max_time", "max_calls")}
    limits["max-runs"] = config.stated.get("max_runs")
    return ", ".join(f"{name}={limit}" for name, limit in limits.items() if limit)


def _output_files(options: TuneOptions, targets: list[Target]) -> list[Path]:
    """One per problem, as a config cannot give each dataset its own settings."""
    output = options.output or options.config.with_name(f"{options.config.stem}_best_params.yml")
    if output.suffix not in (".yml", ".yaml"):
        raise InputError(f"--output {output} must end in .yml.")
    files = [output]
    if len(targets) > 1:
        shown = 2 if len({str(objective.settings) for _, objective in targets}) > 1 else 1
        names = (str([outputs.entry(one, one.settings[0]) for one in t[:shown]]) for t in targets)
        files = [output.with_stem(f"{output.stem}_{stem}") for stem in file_stems(names)]
    for file in files + [one.with_suffix(".csv") for one in files]:
        if file.exists() and file.samefile(options.config):
            raise InputError(f"--output {file} is the grid itself.")
        if file.exists() and not options.overwrite:
            raise InputError(f"{file} exists. Pass another --output, or --overwrite.")
    output.parent.mkdir(parents=True, exist_ok=True)
    return files


def _write(
    options: TuneOptions,
    config: Config,
    target: Target,
    outcomes: list[Outcome],
    rows: pd.DataFrame,
    kept: earlier.Kept,
    file: Path,
) -> None:
    winners = [one for one in outcomes if one.winner is not None]
    if not winners:
        raise InputError(f"no solver has a best setting, so {file} was not written.")
    record = file.with_suffix(".csv")
    remarks = [
        f"Written by: {options.command}",
        f"Budget: {_budget(config, target[1])}",
        *outputs.method_remarks(config.seed, config.n_repetitions, record),
        *kept.remarks,
    ]
    remarks = list(dict.fromkeys(remarks))
    added = {"n_repetitions": options.final_seeds, "output": file_stems([file.stem])[0]}
    texts = {
        file: outputs.best_params(
            config.stated, config.seed, target, outcomes, remarks, kept.entries, **added
        ),
        record: as_csv(pd.concat([rows.iloc[:0], kept.rows, rows])),
    }
    if not options.overwrite and (taken := [path for path in texts if path.exists()]):
        raise InputError(f"{taken[0]} was made during the tuning. Pass another --output.")
    write_whole(texts)
    if any("edge of the grid" in one.remark for one in winners):
        print(f"To look past an edge, add --extend {options.extend + 2} --overwrite.")
    print(f"Wrote {file} and {record}.\nNext: benchopt run . --config {shlex.quote(str(file))}")
