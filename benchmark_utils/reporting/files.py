"""Read result files and tuning records."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow
import pyarrow.parquet

from benchmark_utils.bridge.internals import unpack
from benchmark_utils.parameters import InputError
from benchmark_utils.ranking import method_name
from benchmark_utils.reporting.aggregate import Score
from benchmark_utils.reporting.names import Name, ProblemKey
from benchmark_utils.reporting.pooling import pools
from benchmark_utils.reporting.runs import DIGESTS, REQUIRED, RecordedRun, is_needed, runs_in
from benchmark_utils.text import from_csv_cell
from benchmark_utils.tuning.outputs import RECORD_FORMAT

RECORD_COLUMNS = ("format", "dataset_name", "objective_name", "solver", "setting", "status")


def read_all(
    files: Iterable[Path], stored: Iterable[Path] = ()
) -> tuple[list[RecordedRun], list[Score]]:
    """Of the `stored` files, only the other solvers' runs that join a table of `files`."""
    contents = [read(file) for file in dict.fromkeys(files)]
    runs = [run for some, _ in contents for run in some]
    joining = [run for file in dict.fromkeys(stored) for run in _joining(read(file)[0], runs)]
    return runs + joining, [score for _, scores in contents for score in scores]


def _joining(stored: list[RecordedRun], runs: list[RecordedRun]) -> Iterator[RecordedRun]:
    own = {run.last_row for run in runs}
    for pool in pools(stored + runs).values():
        members = [run for some in pool for run in some]
        if solvers := {run.solver for run in members if run.last_row in own}:
            rows = {run.last_row for run in members if run.solver not in solvers}
            yield from (run for run in stored if run.last_row in rows)


def read(file: Path) -> tuple[list[RecordedRun], list[Score]]:
    """The runs of a result file, or the scores of a tuning record."""
    try:
        frame = _read_table(file)
        if "dataset_name" not in frame:  # As benchopt once called it.
            frame = frame.rename(columns={"data_name": "dataset_name"})
        is_record = "setting" in frame and "format" in frame
        missing = [
            name for name in (RECORD_COLUMNS if is_record else REQUIRED) if name not in frame
        ]
        if missing:
            raise ValueError(f"it has no column {missing[0]!r}")
        if frame.empty:
            raise ValueError("it has no rows")
        if is_record:
            return [], _scores(frame)
        numbers = {name: pd.to_numeric(frame[name]) for name in REQUIRED[3:]}
        return list(runs_in(frame.assign(**numbers), file)), []
    except (ValueError, pyarrow.ArrowException) as error:
        raise InputError(f"{file} is neither a result file nor a tuning record: {error}") from error


def _read_table(file: Path) -> pd.DataFrame:
    if file.suffix.lower() == ".csv":
        texts = dict.fromkeys(DIGESTS, str)  # A digest may look like a number.
        return pd.read_csv(
            file, encoding="utf-8-sig", keep_default_na=False, na_values=[""], dtype=texts
        )
    if file.suffix.lower() != ".parquet":
        raise ValueError("its name must end in .parquet or .csv")
    # The final iterates of a large grid would fill the memory.
    columns = list(filter(is_needed, pyarrow.parquet.read_schema(file).names))
    return pd.read_parquet(file, columns=columns)


def _scores(record: pd.DataFrame) -> list[Score]:
    if (version := pd.to_numeric(record["format"]).max()) > RECORD_FORMAT:
        raise ValueError(f"its format {version} needs a later release of bilevel-bench")
    return [_score(row) for row in record.to_dict("records") if row["status"] != "not run"]


def _score(row: dict[Any, Any]) -> Score:
    dataset, objective, solver = (from_csv_cell(str(row[name])) for name in RECORD_COLUMNS[1:4])
    parameters = {name: str(value) for name, value in json.loads(str(row["setting"])).items()}
    metric, data, code = (
        row[name] if isinstance(row.get(name), str) else ""
        for name in ("ranked_by", "data_digest", "solver_digest")
    )
    problem = ProblemKey(dataset, str(Name.parse(objective).without("exact")), metric, data)
    setting, status = Name(method_name(solver, parameters), parameters), row["status"]
    if status in ("skipped", "failed"):
        absence = f"{status}: {from_csv_cell(str(row.get('reason')))}"
        return Score(problem, setting, math.nan, False, False, False, code, absence)
    value = math.inf if status == "no value" else float(row.get("score", ""))
    return Score(
        problem, setting, value, status != "dropped", status == "best", status == "no value", code
    )


def final_results(run: RecordedRun) -> dict[str, Any]:
    """The iterates that a run saved, if its file still holds them."""
    file, row = run.last_row
    if file is None or file.suffix.lower() != ".parquet":
        return {}
    with pyarrow.parquet.ParquetFile(file) as parquet:
        if "final_results" not in parquet.schema_arrow.names:
            return {}
        for batch in parquet.iter_batches(1024, columns=["final_results"]):
            if row < len(batch):
                return dict(unpack(batch[0][row].as_py()) or {})
            row -= len(batch)
    return {}
