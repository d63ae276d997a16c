"""`bilevel-bench`: what benchopt's own commands lack."""

import ast
import os
import shlex
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from bilevel_bench.importing import open_benchmark, own_modules
from bilevel_bench.working_copy import BUNDLED, benchmark_around, copy_benchmark

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
COLOURS = {"ok": "green", "skipped": "yellow", "FAILED": "red"}


@click.group()
@click.version_option(package_name="bilevel-bench")
def main() -> None:
    """Tools for the bilevel optimization benchmark. Run it with `benchopt run`."""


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
@click.option(
    "--final-seeds",
    type=click.IntRange(1),
    default=5,
    show_default=True,
    help="n-repetitions in the output.",
)
@click.option("--n-jobs", "-j", type=int, help="Jobs at a time. Default: one per core or GPU.")
@click.option("--parallel-config", type=FILE, help="Run on Dask or SLURM, as with benchopt run.")
@click.option("--no-cache", is_flag=True, help="Neither reuse nor keep finished jobs.")
@click.option("--overwrite", is_flag=True, help="Replace the output and its record.")
def tune(config: Path, **options: Any) -> None:
    """Find each solver's best setting in the grid of CONFIG, and write them as a config.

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

        try:
            succeeded = tune_config(benchmark, TuneOptions(config, **options))
        except KeyboardInterrupt:
            click.echo("\nInterrupted. The same command resumes.", err=True)
            sys.stdout.flush()
            os._exit(130)  # Compiled code cannot be interrupted, and Python would wait for it.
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
