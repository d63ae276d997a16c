"""`bilevel-bench`: what benchopt's own commands lack."""

import ast
import os
import shlex
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

import click

from bilevel_bench.importing import open_benchmark, own_modules
from bilevel_bench.working_copy import BUNDLED, benchmark_around, copy_benchmark

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
COLOURS = {"ok": "green", "skipped": "yellow", "FAILED": "red"}


SEARCH_OPTIONS = (
    click.option(
        "--vary",
        multiple=True,
        metavar="NAME[=VALUES]",
        help="Also search this parameter in every solver that has it, such as batch_size or "
        "'batch_size=[16,64,256]'. May be repeated.",
    ),
    click.option(
        "--effort",
        type=click.IntRange(4, 10_000),
        default=32,
        show_default=True,
        help="The full runs that the search of a solver's space may spend.",
    ),
    click.option(
        "--final-seeds",
        type=click.IntRange(1),
        default=5,
        show_default=True,
        help="The seeds of the winners' final runs.",
    ),
    click.option("--n-jobs", "-j", type=int, help="Jobs at a time. Default: one per core or GPU."),
    click.option(
        "--parallel-config", type=FILE, help="Run on Dask or SLURM, as with benchopt run."
    ),
    click.option("--no-cache", is_flag=True, help="Neither reuse nor keep finished jobs."),
)


def _search_options(command: Callable[..., None]) -> Callable[..., None]:
    return reduce(lambda inner, option: option(inner), reversed(SEARCH_OPTIONS), command)


@click.group()
@click.version_option(package_name="bilevel-bench")
def main() -> None:
    """Tools for the bilevel optimization benchmark. Start with `compare`."""


@main.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path) -> None:
    """Put a working copy of the benchmark in FOLDER. No file is overwritten."""
    try:
        with own_modules():
            written, kept = copy_benchmark(folder)
    except OSError as error:
        raise click.ClickException(f"cannot write the benchmark to {folder}: {error}") from error
    click.echo(f"Wrote {len(written)} files in {folder}.")
    if kept:
        click.echo("These files differ from the installed ones and were left as they are:")
        click.echo("\n".join(f"  {file}" for file in kept))
        click.echo("To upgrade, run init on a new folder and copy your own files into it.")
    click.echo(
        f"Next: cd {shlex.quote(str(folder))} && benchopt run . --config config/quickstart.yml"
    )


@main.command()
@click.argument("file", type=FILE)
def check(file: Path) -> None:
    """Say whether the solver or dataset in FILE is right. Exits with 1 if not."""
    kind, failed = _component_kind(file), False
    with _opened_benchmark(file):
        from benchmark_utils.bridge import internals
        from benchmark_utils.checks.dataset import dataset_checks
        from benchmark_utils.checks.solver import solver_checks
        from benchmark_utils.checks.verdicts import describe, verdicts

        component = internals.load_class(file, kind)
        if error := internals.import_error(component):
            raise click.ClickException(f"{file} cannot be imported. {describe(error, file)}")
        click.echo(f"{kind} {component.name}")
        checks = solver_checks(component) if kind == "Solver" else dataset_checks(component)
        for title, outcome, reason in verdicts(checks, file):
            click.echo(f"  {click.style(outcome.ljust(6), fg=COLOURS[outcome])} {title}")
            if reason:
                click.echo(textwrap.indent(reason, " " * 9))
            failed |= outcome == "FAILED"
    raise SystemExit(int(failed))


@main.command()
@click.option(
    "--dataset",
    "-d",
    "datasets",
    multiple=True,
    required=True,
    help="A name or a file, with any parameters in brackets. May be repeated.",
)
@click.option(
    "--solver",
    "-s",
    "solvers",
    multiple=True,
    help="A name or a file, with any fixed values or a grid in brackets. May be repeated. "
    "Default: all.",
)
@click.option("--max-calls", metavar="N", help="Oracle calls per run. Default: the dataset's.")
@click.option("--max-time", metavar="SECONDS", help="The solver's time per run.")
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="comparison",
    show_default=True,
    help="A new folder, or that of an earlier comparison.",
)
@click.option("--dtype", type=click.Choice(["float32", "float64"]), default="float32")
@click.option("--no-adam", is_flag=True, help="Leave out the rows with Adam on x.")
@click.option("--seed", type=int, default=0, help="The tuning's seed. The final runs get the next.")
@_search_options
def compare(**options: Any) -> None:
    """Tune the solvers, run the winners on new seeds, and report.

    Exits with 1 if a solver or a dataset failed; the others are still reported.
    """
    with _opened_benchmark() as benchmark:
        from benchmark_utils.comparing.command import CompareOptions, compare_all

        with _resumable():
            succeeded = compare_all(benchmark, CompareOptions(**options))
    raise SystemExit(int(not succeeded))


@main.command()
@click.argument("config", type=FILE)
@click.option("--output", type=NEW_FILE, help="Default: CONFIG's name with _best_params.")
@click.option(
    "--solver",
    "-s",
    "solvers",
    multiple=True,
    help="Tune this instead of the config's solvers: a name from it, or a grid such as "
    "'Mine[step_size=[0.01,0.1,1]]'. May be repeated.",
)
@click.option("--exhaustive", is_flag=True, help="Give every setting its whole budget and seeds.")
@click.option(
    "--extend",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Add up to N values to each axis that a winner ends.",
)
@_search_options
@click.option("--overwrite", is_flag=True, help="Replace the output and its record.")
def tune(config: Path, **options: Any) -> None:
    """Find each solver's best setting in the grid of CONFIG, and write them as a config.

    A solver that is named without a grid is tuned in its own search space.
    Exits with 1 if a solver failed; the others are still written.
    """
    # The next step is `benchopt run .`, which must find the solvers that were tuned.
    folder, here = benchmark_around(config), Path.cwd().resolve()
    if folder == BUNDLED or ((here / "objective.py").exists() and benchmark_around() != here):
        raise click.ClickException(
            "run this in a working copy of this release. `bilevel-bench init` makes a new one, "
            "into which you can copy your own files."
        )
    with _opened_benchmark(config) as benchmark:
        from benchmark_utils.tuning.command import TuneOptions, tune_config

        with _resumable():
            succeeded = tune_config(benchmark, TuneOptions(config, **options))
    raise SystemExit(int(not succeeded))


@main.command()
@click.argument("results", nargs=-1, required=True, type=FILE)
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="report",
    show_default=True,
    help="A new folder, or that of an earlier report.",
)
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    help="Draw this instead of value and the test errors. May be repeated.",
)
@click.option("--solver", "-s", "solvers", multiple=True, help="Show only these. May be repeated.")
@click.option("--target", type=float, help="The value whose cost the table gives.")
def report(results: tuple[Path, ...], **options: Any) -> None:
    """Turn result files and tuning records into figures, tables and an index.html."""
    with _opened_benchmark():
        from benchmark_utils.reporting.command import ReportOptions, write_report

        click.echo(f"Wrote {write_report(results, ReportOptions(**options))}")


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        click.echo("\nInterrupted. The same command resumes.", err=True)
        sys.stdout.flush()
        os._exit(130)  # Compiled code cannot be interrupted, and Python would wait for it.


@contextmanager
def _opened_benchmark(file: Path | None = None) -> Iterator[Any]:
    """Makes `benchmark_utils` importable, and shows its InputErrors without a traceback."""
    open_benchmark(file)
    with own_modules():
        from benchmark_utils.bridge.internals import running_benchmark
        from benchmark_utils.parameters import InputError

        try:
            with running_benchmark() as benchmark:
                yield benchmark
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from error


def _component_kind(file: Path) -> str:
    try:
        module = ast.parse(file.read_bytes(), str(file))
    except (SyntaxError, ValueError) as error:
        raise click.ClickException(f"{file} is not valid Python: {error}") from error
    for node in module.body:
        if isinstance(node, ast.ClassDef) and node.name in ("Solver", "Dataset"):
            return node.name
    raise click.ClickException(f"{file} defines no class named Solver or Dataset.")
