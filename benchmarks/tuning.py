"""How long `bilevel-bench tune` takes, and how often it finds the best setting."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from benchmarks.commands import OURS, Checkout, run, timed_command
from benchmarks.in_process import ROOT

SOLVERS = ("SOBA", "SABA", "AmIGO")
# The iterations, step sizes and outer ratios of each dataset.
GRIDS = {
    "simulated": (8192, [0.01, 0.03, 0.1, 0.3, 1.0], [0.01, 0.1, 1.0, 10.0, 100.0]),
    "ijcnn1": (65536, [0.0625, 0.125, 0.25, 0.5, 1.0], [0.1, 0.3, 1.0, 3.0, 10.0]),
    "mnist[ratio=0.5]": (512, [0.001, 0.003, 0.01, 0.03, 0.1], [1e-6, 1e-5, 1e-4, 1e-3, 1e-2]),
}
# The search's constants were chosen on other solvers and seeds.
OTHER_SOLVERS = ("SRBA", "SPABA", "NSBO", "BSA", "MRBO", "SUSTAIN", "S-TFBO")
SHORT_BUDGETS = {"quadratics": 2e6, "ijcnn1": 6e7, "covtype": 6e6, "datacleaning0_9": 5e5}


def tuned(config: Path, *options: Any) -> tuple[float, pd.DataFrame]:
    """Wall seconds, and the record."""
    with tempfile.TemporaryDirectory() as scratch:
        best = Path(scratch, "best.yml")
        seconds = timed_command("tune", config, *options, "--no-cache", "--output", best)
        return seconds, pd.read_csv(best.with_suffix(".csv"), dtype={"values": str})


def wall_times(peer: Checkout | None) -> pd.DataFrame:
    """Wall seconds for 5 x 5 settings and 3 seeds of SOBA, SABA and AmIGO, one evaluation a run."""
    rows, summary = {}, []
    for dataset, (iterations, steps, ratios) in GRIDS.items():
        grid = {"step_size": steps, "outer_ratio": ratios, "batch_size": 64}
        grid |= {"eval_freq": iterations, "random_state": [1, 2, 3]}
        config = {"dataset": dataset, "solver": [{name: grid} for name in SOLVERS], "max-runs": 1}
        with tempfile.TemporaryDirectory() as scratch:
            ours = Path(scratch, "ours.yml")
            ours.write_text(yaml.safe_dump(config | {"objective": "*[max_time=None]"}), "utf-8")
            seconds, record = tuned(ours)
            exhaustive = run(OURS, "--config", ours)
            row = {
                "tune": seconds,
                "tune -j 1": tuned(ours, "-j", 1)[0],
                "tune --exhaustive": tuned(ours, "--exhaustive")[0],
                "benchopt run": exhaustive.seconds,
            }
        summary += [f"{dataset}, {line}" for line in _agreement(record, exhaustive.results)]
        if peer is not None and dataset != "simulated":
            row["peer"], row["peer's runs without an error"] = _peers_grid(peer, config)
            row["peer / tune"] = row["peer"] / seconds
        rows[dataset] = row
        print(dataset, row, file=sys.stderr, flush=True)
    table = pd.DataFrame(rows).T
    table.attrs["summary"] = "\n".join(summary)
    return table


def _peers_grid(peer: Checkout, config: dict[str, Any]) -> tuple[float, int]:
    """Wall seconds, and how many runs have results: one that diverges ends in an error."""
    dataset, solvers = config["dataset"], config["solver"]
    # On mnist, its memory grows with each run and passes 24 GB within one command.
    parts = [[solver] for solver in solvers] if "mnist" in dataset else [solvers]
    commands = []
    with tempfile.TemporaryDirectory() as scratch:
        for part in parts:
            (file := Path(scratch, "grid.yml")).write_text(
                yaml.safe_dump(config | {"solver": part})
            )
            commands.append(run(peer, "--config", file, "-d", dataset, may_fail=True))
    n_runs = sum(command.results.solver_name.nunique() for command in commands)
    return sum(command.seconds for command in commands), n_runs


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


def search_quality() -> pd.DataFrame:
    """`tune` against `tune --exhaustive`, on shipped grids at a tenth of their budget."""
    rows, misses = {}, []
    chosen = [word for name in OTHER_SOLVERS for word in ("-s", name)]
    for task, calls in SHORT_BUDGETS.items():
        config = yaml.safe_load((ROOT / "config" / f"{task}.yml").read_bytes())
        config |= {"objective": f"*[max_calls={calls:.0f},max_time=None]", "n-repetitions": 3}
        with tempfile.TemporaryDirectory() as scratch:
            (file := Path(scratch, "grid.yml")).write_text(yaml.safe_dump(config | {"seed": 12}))
            (_, quick), (_, full) = tuned(file, *chosen), tuned(file, *chosen, "--exhaustive")
        choice, winner = (r.query("status == 'best'").set_index("solver") for r in (quick, full))
        scores = choice.reset_index().merge(full, on=["solver", "setting"]).set_index("solver")
        worst_seed = winner["values"].str.split(expand=True).astype(float).max(axis=1)
        is_same = choice.setting == winner.setting
        is_close = is_same | (scores.score_y <= worst_seed)
        rows[task] = {
            "solvers": len(winner),
            "the winner": is_same.sum(),
            "or within its seeds": is_close.sum(),
            "% of runs finished": 100 * _n_finished(quick) / _n_finished(full),
        }
        misses += [
            f"{task}, {name}: {scores.score_y[name]:.6g} against {winner['values'][name]}"
            for name in winner.index[~is_close]
        ]
    table = pd.DataFrame(rows).T
    table.attrs["summary"] = "\n".join(misses)
    return table


def _n_finished(record: pd.DataFrame) -> int:
    return int(record.query("budget_fraction == 1")["values"].str.split().str.len().sum())
