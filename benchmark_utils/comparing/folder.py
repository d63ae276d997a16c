"""The files of a comparison, and the stored results that go with them."""

import io
from itertools import count
from pathlib import Path

import pandas as pd

from benchmark_utils.bridge import internals
from benchmark_utils.comparing.contest import Contest
from benchmark_utils.saving import write_whole
from benchmark_utils.text import as_csv

# Runs that agree on these are the same runs.
IDENTITY = ["dataset_name", "objective_name", "solver_name", "base_seed", "idx_rep"]
IDENTITY += ["data_digest", "program_digest"]


def files_of(folder: Path, stem: str) -> tuple[Path, Path, Path]:
    """The result file, the tuning record and the config of the winners."""
    results, record, config = ".parquet", "_best_params.csv", "_best_params.yml"
    return folder / (stem + results), folder / (stem + record), folder / (stem + config)


def save(contest: Contest, folder: Path, stem: str, config: str | None = None) -> list[Path]:
    """Returns the files to report. Earlier results that these do not repeat are moved aside."""
    files = results, record, best = files_of(folder, stem)
    contents: dict[Path, str | bytes] = {record: as_csv(contest.record)}
    if not contest.results.empty:
        internals.to_parquet(contest.results, table := io.BytesIO())
        contents |= {results: table.getvalue()} | ({best: config} if config else {})
    if results.exists() and not _runs(pd.read_parquet(results)) <= _runs(contest.results):
        aside = next(one for n in count(1) if not (one := folder / "earlier" / str(n)).exists())
        aside.mkdir(parents=True)
        for file in filter(Path.exists, files):
            file.rename(aside / file.name)
        print(f"The earlier results in {folder} were moved to {aside}.")
    write_whole(contents)
    return [file for file in (results, record) if file in contents]


def _runs(results: pd.DataFrame) -> set[tuple[str, ...]]:
    return set(map(tuple, results.reindex(columns=IDENTITY).astype(str).to_numpy()))


def stored_files(contest: Contest) -> list[Path]:
    """The reference results on this dataset. A report takes those that are on the same terms."""
    name = contest.record["dataset_name"].iloc[0]
    return [
        file
        for file in sorted(internals.ROOT.glob("results/*.parquet"))
        if (pd.read_parquet(file, columns=["dataset_name"])["dataset_name"] == name).any()
    ]
