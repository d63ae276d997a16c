"""How long `bilevel-bench report` takes."""

import tempfile
from pathlib import Path

import pandas as pd
from benchopt.results import read_results, save_results

from benchmarks.commands import timed_command
from benchmarks.in_process import ROOT

N_REPORTED_RUNS = 5000


def wall_times() -> pd.DataFrame:
    """Wall seconds of `report`, on reference runs and on copies of them relabelled as a grid."""
    rows = {}
    for name in ("ijcnn1", "datacleaning0_5"):
        file = ROOT / "results" / f"{name}.parquet"
        runs = read_results(file)
        n_runs = runs.groupby(["solver_name", "idx_rep"]).ngroups
        copies = [
            runs.assign(
                solver_name=runs.solver_name.str.replace("[", f"[a={copy % 8},b={copy // 8},"),
                objective_value=runs.objective_value * (1 + copy / 1000),
            )
            for copy in range(-(-N_REPORTED_RUNS // n_runs))
        ]
        with tempfile.TemporaryDirectory() as scratch:
            grid = save_results(pd.concat(copies, ignore_index=True), Path(scratch, "grid.parquet"))
            for count, source in ((n_runs, file), (n_runs * len(copies), grid)):
                seconds = timed_command("report", source, "--output", Path(scratch, "report"))
                rows[f"{name}, {count:,} runs"] = {"seconds": seconds}
    return pd.DataFrame(rows).T
