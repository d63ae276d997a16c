"""Regenerate results/ from config/*_best_params.yml. Run it on an idle machine with the data."""

import os
import platform
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import click
import pandas as pd

from benchmark_utils.reporting.aggregate import compare
from benchmark_utils.reporting.runs import runs_in

ROOT = Path(__file__).parents[1]
SUFFIX = "_best_params.yml"
TASKS = sorted(file.name.removesuffix(SUFFIX) for file in ROOT.glob(f"config/*{SUFFIX}"))
# These can hold paths and host names. They are emptied, because `benchopt plot` needs them.
PRIVATE_COLUMNS = ["platform-release", "platform-version", "version-numpy-libs"]


@click.command(help=__doc__)
@click.argument("tasks", nargs=-1, type=click.Choice(TASKS))
def main(tasks: tuple[str, ...]) -> None:
    for task in tasks or TASKS:
        with tempfile.TemporaryDirectory() as scratch:
            raw = Path(scratch, "raw.parquet")
            command = [
                "benchopt",
                "run",
                ".",
                "--config",
                f"config/{task}{SUFFIX}",
                "--output",
                str(raw),
            ]
            subprocess.run(
                [sys.executable, "-m", *command, "--no-cache", "--no-plot"],
                cwd=ROOT,
                env=os.environ | {"BENCHOPT_RAISE_ON_ERROR": "1"},
                check=True,
            )
            results = publishable(pd.read_parquet(raw))
        results.to_parquet(ROOT / "results" / f"{task}.parquet", compression="zstd")


def publishable(results: pd.DataFrame) -> pd.DataFrame:
    """With the final iterates of one run only: the first of the best solver."""
    [comparison] = compare(list(runs_in(results)))
    _, kept_row = comparison.ranking[0].runs[0].last_row
    versions = {f"version-{name}": version(name) for name in ("benchopt", "bilevel-bench", "optax")}
    return results.assign(
        **dict.fromkeys(PRIVATE_COLUMNS, ""),
        final_results=results.final_results.where(results.index == kept_row, None),
        **versions | {"version-python": platform.python_version()},
    )


if __name__ == "__main__":
    main()
