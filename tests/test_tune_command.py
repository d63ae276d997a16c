import json
import os
import signal
import time
from types import SimpleNamespace

import pandas as pd
import pytest
import yaml
from click.testing import CliRunner
from conftest import Workspace
from helpers import QUADRATIC, ROOT, in_full, posix_only

from benchmark_utils.engine import own_loop, stepper
from bilevel_bench.cli import main

DATASET = "simulated[n_samples_inner=301,n_samples_outer=75,dim_inner=7,dim_outer=3]"
MANY = list(range(1, 999))
GRID = f"""
objective: Bilevel Optimization[max_calls=3e5,max_time=None,dtype=float64]
dataset: {DATASET}
solver:
  - SOBA: {{step_size: [1e-2, 0.1, 1, 30], outer_ratio: [0.1, 1, 10], random_state: [1, 2, 3]}}
  - AmIGO[step_size=[0.003,0.01,0.03,0.1,0.3],random_state=[1,2,3]]
seed: 7
"""


def tuned(workspace, *arguments, env=()):
    code, text = workspace.bilevel_bench("tune", "grid.yml", *arguments, env=env)
    assert code == 0, text
    return outputs_in(workspace.folder)


def outputs_in(folder, stem="grid_best_params"):
    return (folder / f"{stem}.yml").read_text("utf-8"), pd.read_csv(folder / f"{stem}.csv")


@pytest.fixture
def gridded(workspace):
    (workspace.folder / "grid.yml").write_text(GRID)
    return workspace


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("plain"))
    (workspace.folder / "grid.yml").write_text(GRID)
    return tuned(workspace)


def assert_same(found, expected):
    assert found[0] == expected[0]
    pd.testing.assert_frame_equal(found[1], expected[1], check_exact=True)


@pytest.mark.full
def test_it_agrees_with_benchopts_exhaustive_run(gridded, plain):
    config, record = tuned(gridded, "--exhaustive")
    _, results = gridded.run("--config", "grid.yml")
    finals = results.dropna(subset="stop_reason").assign(
        solver=lambda rows: rows.solver_name.str.split("[").str[0]
    )
    medians = finals.groupby(
        ["solver", "p_solver_step_size", "p_solver_outer_ratio"]
    ).objective_value.median()
    assert len(record) == len(medians) == 17
    for row in record.itertuples():
        setting = json.loads(row.setting)
        expected = medians[row.solver, setting["step_size"], setting["outer_ratio"]]
        assert row.score == pytest.approx(expected, rel=1e-6)
        assert (row.status == "best") == (expected == medians[row.solver].min())
    assert yaml.safe_load(config) == yaml.safe_load(plain[0])
    assert (plain[1].status == "dropped").any()

    _, final = gridded.run("--config", "grid_best_params.yml")
    assert set(final.solver_name) < set(results.solver_name)
    assert (set(final.base_seed), set(final.idx_rep)) == ({8}, set(range(5)))


@pytest.mark.parametrize("how", [in_full("kill"), pytest.param("ctrl-c", marks=posix_only)])
def test_an_interrupted_tuning_resumes(gridded, plain, how):
    # A shell ignores SIGINT in background jobs, and children inherit that.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = gridded.command("bilevel_bench", "tune", "grid.yml")
    signal.signal(signal.SIGINT, previous)
    cache = gridded.folder / "__cache__" / "tuning"
    while len(list(cache.glob("*"))) < 5:
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.002)
    process.kill() if how == "kill" else process.send_signal(signal.SIGINT)
    text = process.communicate()[0]
    assert ("same command resumes" in text) == (how == "ctrl-c")
    assert not list(gridded.folder.glob("grid_best*"))
    kept = {file: file.stat().st_mtime_ns for file in cache.glob("*")}
    assert_same(tuned(gridded), plain)
    assert kept == {file: file.stat().st_mtime_ns for file in kept}


@pytest.mark.full
def test_several_devices_give_the_same_answer(gridded, plain):
    assert_same(tuned(gridded, env={"JAX_NUM_CPU_DEVICES": "3"}), plain)


@pytest.mark.full
def test_dask(gridded, plain):
    assert_same(tuned(gridded, "--parallel-config", "config/parallel/dask.yml"), plain)
    arguments = "--config", "grid_best_params.yml", "-r", 2, "--no-cache"
    _, spread = gridded.run(*arguments, "--parallel-config", "config/parallel/dask.yml")
    assert spread.parallel.all()
    assert len(spread.dropna(subset="stop_reason")) == 4


@pytest.mark.full
@posix_only
def test_slurm(gridded, tmp_path):
    """submitit's real SLURM path, with a scheduler that runs each script at once."""
    environment = {"PATH": f"{ROOT / 'tests' / 'fake_slurm'}{os.pathsep}{os.environ['PATH']}"}
    slurm = "--parallel-config", "config/parallel/slurm.yml"
    one = "-s", "SOBA[step_size=[0.1,1]]", "--no-cache", "--overwrite"
    assert_same(tuned(gridded, *one, *slurm, env=environment), tuned(gridded, *one))
    _, results = gridded.run("--config", "grid_best_params.yml", "-r", 2, *slurm, env=environment)
    assert set(results.idx_rep) == {0, 1}
    scripts = [file.read_text("utf-8") for file in (gridded.folder / "benchopt_run").glob("*.sh")]
    assert len(scripts) > 2
    assert all("#SBATCH --time=01:00:00" in script for script in scripts)


@pytest.mark.full
def test_users_solvers_and_failures(workspace):
    folder = workspace.folder
    template = (folder / "solvers" / "template_stochastic_solver.py").read_text("utf-8")
    (folder / "mine.py").write_text(template.replace("Stochastic template", "Mine"))
    broken = template.replace("Stochastic template", "Broken").replace("hp.step_size", "1 / 0")
    (folder / "solvers" / "broken.py").write_text(broken)
    (folder / "solvers" / "absent.py").write_text(
        "import absent\nclass Solver:\n    name = 'Absent'\n"
    )
    (folder / "datasets" / "template_dataset.py").rename(folder / "datasets" / "mine.py")
    (folder / "grid.yml").write_text(
        """
        objective: Bilevel Optimization[max_calls=1e5,max_time=None]
        dataset: template
        solver:
          - Broken
          - Absent
          - SABA[step_size=[1e9,1e10]]
          - mine.py[step_size=[1e-4,1e-3]]
          - solvers/template_solver.py[step_size=[1e-7,0.1]]
          - HOAG[tol=0.001]
        """
    )
    code, text = workspace.bilevel_bench("tune", "grid.yml")
    assert code == 1
    assert "grid.yml: solver Broken failed: ZeroDivisionError" in text
    assert "at broken.py, line" in text
    assert "grid.yml: solver Absent failed: it cannot be imported. ModuleNotFoundError" in text
    assert "grid.yml: solver SABA failed: every setting of its grid diverged" in text
    assert "On the edge of the grid: step_size=0.001" in text
    assert yaml.safe_load(outputs_in(folder)[0])["solver"] == [
        "mine.py[step_size=0.001,outer_ratio=1.0]",
        "solvers/template_solver.py[step_size=0.1]",
        "HOAG",
    ]
    _, results = workspace.run("--config", "grid_best_params.yml", "-r", 1)
    assert results.solver_name.nunique() == 3


@pytest.mark.full
def test_each_problem_gets_its_own_file_and_evaluations_are_a_budget(workspace):
    (workspace.folder / "grid.yml").write_text(
        "dataset: simulated[dim_inner=3,dim_outer=[2,3]]\n"
        "objective: Bilevel Optimization[max_time=None]\n"
        "solver: SOBA[step_size=[0.01,0.3],eval_freq=50]\nmax-runs: 4\n"
    )
    assert workspace.bilevel_bench("tune", "grid.yml")[0] == 0
    for size in (2, 3):
        config, record = outputs_in(
            workspace.folder, f"grid_best_params_simulated_dim_inner_3_dim_outer_{size}"
        )
        assert set(record.iterations) == {200}
        assert yaml.safe_load(config)["max-runs"] == 4


def test_a_time_budget_becomes_the_same_iterations_for_every_setting(tmp_path, monkeypatch):
    """On a clock that an iteration moves by 1 ms, and a reading by 1 ns, whatever the machine."""
    now, move = [0.0], stepper.Stepper._move

    def tick(seconds=1e-9):
        now[0] += seconds
        return now[0]

    def timed_move(self, memory, counts, iterations):
        tick(1e-3 * (iterations - self.position.iterations))
        move(self, memory, counts, iterations)

    monkeypatch.setattr(stepper.Stepper, "_move", timed_move)
    monkeypatch.setattr(stepper, "time", SimpleNamespace(perf_counter=tick))
    # A solver with its own loop reads the clock twice per iteration, and once is on its clock.
    monkeypatch.setattr(
        own_loop, "time", SimpleNamespace(perf_counter=lambda: tick(0.1), time=tick)
    )
    plain = ROOT / "solvers" / "template_solver.py"
    solvers = ["SOBA[step_size=[1e-4,1e-3]]", "HOAG[tol=0.001]", f"{plain}[step_size=[1e-7,0.1]]"]
    grid = {
        "objective": "*[max_time=0.9995,dtype=float64]",
        "dataset": QUADRATIC,
        "solver": solvers,
    }
    (tmp_path / "grid.yml").write_text(yaml.safe_dump(grid), "utf-8")
    assert tune_here(tmp_path / "grid.yml", "-j", 1).exit_code == 0
    config, record = outputs_in(tmp_path)
    winners = [{"SOBA": {"step_size": 1e-3, "outer_ratio": 1.0}}, "HOAG", f"{plain}[step_size=0.1]"]
    assert yaml.safe_load(config)["solver"] == winners
    assert record.iterations.tolist() == [999, 999, 999, 8, 8]


def tune_here(file, *arguments):
    result = CliRunner().invoke(main, ["tune", str(file), "--no-cache", *map(str, arguments)])
    assert isinstance(result.exception, SystemExit | None), result.exception
    return result


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dataset: simulated\nsolver: Nope", "solver 'Nope': Patterns ['Nope'] did not match"),
        ("dataset: nope\nsolver: SOBA", "dataset 'nope': Patterns"),
        (
            "dataset: simulated\nsolver: SOBA[step=1]",
            "solver 'SOBA[step=1]': Unknown parameter 'step'",
        ),
        ("dataset: simulated\nsolver: SOBA[step_size=[1,-1]]", "step_size=-1 is not allowed"),
        ("dataset: simulated\nsolver: SOBA[step_size=[]]", "step_size has no value"),
        ("dataset: simulated\nsolver: SOBA[step_size=[1,2]", "missing bracket"),
        ("dataset: simulated\nsolver:\n - SOBA:", "solver {'SOBA': None}: write Name"),
        ("dataset: simulated\nsolver:\n - SOBA: {'step_size,outer_ratio': [1]}", "joint key"),
        ("dataset: simulated\nsolver: []", "`solver` is missing or empty"),
        ("dataset: simulated\nsolver:", "`solver` is missing or empty"),
        ("solver: SOBA", "`dataset` is missing or empty"),
        ("solver: [SOBA", "is not valid YAML"),
        ("", "is not a config"),
        ("dataset: simulated\nsolver: SOBA\nsolvers: 3", "solvers: Invalid config file option"),
        ("dataset: simulated\nsolver: SOBA\nn-repetitions: 0", "n_repetitions: 0 must be"),
        ("dataset: simulated\nsolver: SOBA\nobjective: '*[max_time=None]'", "state max_time"),
        ("dataset: simulated[mu_inner=5]\nsolver: SOBA", "dataset simulated: "),
        (
            f"dataset: simulated\nsolver: SOBA[step_size={MANY},outer_ratio={MANY}]",
            "996,004 settings",
        ),
    ],
    ids=range(18),
)
def test_bad_input_is_named(tmp_path, text, message):
    (file := tmp_path / "bad.yml").write_text(text)
    result = tune_here(file)
    assert result.exit_code == 1
    assert message in result.output
    assert "bad.yml" in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["bad.yml"]


@pytest.mark.parametrize("existing", ["grid_best_params.yml", "grid_best_params.csv"])
def test_no_file_is_overwritten_unasked(tmp_path, existing):
    (grid := tmp_path / "grid.yml").write_text(GRID)
    (tmp_path / existing).write_text("mine")
    assert f"{existing} exists" in tune_here(grid).output
    assert "is the grid itself" in tune_here(grid, "--output", grid, "--overwrite").output
    assert ((tmp_path / existing).read_text("utf-8"), grid.read_text("utf-8")) == ("mine", GRID)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_grid_saved_on_windows_and_one_solver_of_it(tmp_path, plain, encoding):
    (grid := tmp_path / "grid.yml").write_text(GRID, encoding, newline="\r\n")
    assert tune_here(grid, "-s", "amigo").exit_code == 0
    chosen = yaml.safe_load(outputs_in(tmp_path)[0])["solver"]
    assert chosen == yaml.safe_load(plain[0])["solver"][1:]
