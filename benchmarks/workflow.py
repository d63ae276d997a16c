"""Measurements of `bilevel-bench tune` and `bilevel-bench report`."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from benchopt.results import read_results, save_results

from benchmarks.commands import OURS, Checkout, run
from benchmarks.in_process import ROOT

SOLVERS = ("SOBA", "SABA", "AmIGO")
# The iterations, step sizes and outer ratios of each dataset.
GRIDS = {
    "simulated": (8192, [0.01, 0.03, 0.1, 0.3, 1.0], [0.01, 0.1, 1.0, 10.0, 100.0]),
    "ijcnn1": (65536, [0.0625, 0.125, 0.25, 0.5, 1.0], [0.1, 0.3, 1.0, 3.0, 10.0]),
    "mnist[ratio=0.5]": (512, [0.001, 0.003, 0.01, 0.03, 0.1], [1e-6, 1e-5, 1e-4, 1e-3, 1e-2]),
}
N_REPORTED_RUNS = 5000


def timed_command(*arguments: Any) -> float:
    began = time.perf_counter()
    command = [sys.executable, "-m", "bilevel_bench", *map(str, arguments)]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    return time.perf_counter() - began


def tuning(peer: Checkout | None) -> pd.DataFrame:
    """Wall seconds for 5 x 5 settings and 3 seeds of SOBA, SABA and AmIGO, one evaluation a run."""
    rows, summary = {}, []
    for dataset, (iterations, steps, ratios) in GRIDS.items():
        grid = {"step_size": steps, "outer_ratio": ratios, "batch_size": 64}
        grid |= {"eval_freq": iterations, "random_state": [1, 2, 3]}
        config = {"dataset": dataset, "solver": [{name: grid} for name in SOLVERS], "max-runs": 1}
        with tempfile.TemporaryDirectory() as scratch:
            ours, theirs, best = (Path(scratch, name) for name in ("a.yml", "b.yml", "best.yml"))
            ours.write_text(yaml.safe_dump(config | {"objective": "*[max_time=None]"}))
            theirs.write_text(yaml.safe_dump(config))
            row = {"tune": timed_command("tune", ours, "--no-cache", "--output", best)}
            exhaustive = run(OURS, "--config", ours)
            row["benchopt run"] = exhaustive.seconds
            record = pd.read_csv(best.with_suffix(".csv"))
            summary += [f"{dataset}, {line}" for line in _agreement(record, exhaustive.results)]
            if peer is not None and dataset != "simulated":
                row["peer"] = run(peer, "--config", theirs, "-d", dataset).seconds
                row["peer / tune"] = row["peer"] / row["tune"]
        rows[dataset] = row
        print(dataset, row, file=sys.stderr, flush=True)
    table = pd.DataFrame(rows).T
    table.attrs["summary"] = "\n".join(summary)
    return table


def _agreement(record: pd.DataFrame, results: pd.DataFrame) -> list[str]:
    """The tuner's choice beside the lowest median of benchopt's exhaustive run."""
    finals = results.dropna(subset="stop_reason")
    lines = []
    for choice in record.query("status == 'best'").itertuples():
        own = finals[finals.solver_name.str.startswith(f"{choice.solver}[")]
        values = own.groupby(["p_solver_step_size", "p_solver_outer_ratio"]).objective_value
        setting, medians = json.loads(str(choice.setting)), values.median()
        chosen, seeds = (
            (setting["step_size"], setting["outer_ratio"]),
            values.get_group(medians.idxmin()),
        )
        verdict = "the exhaustive winner" if chosen == medians.idxmin() else "another setting"
        lines.append(
            f"{choice.solver}: {verdict}, at {medians[chosen]:.6g}; "
            f"the winner's seeds span {seeds.min():.6g} to {seeds.max():.6g}"
        )
    return lines


def report() -> pd.DataFrame:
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
