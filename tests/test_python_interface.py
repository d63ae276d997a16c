"""`import bilevel_bench as bb`, as a researcher uses it."""

import doctest
import re
import signal
import subprocess
import sys
import threading

import jax
import jax.numpy as jnp
import matplotlib
import nbformat
import numpy as np
import pandas as pd
import pytest
from helpers import QUADRATIC, ROOT, SMALL, benchopt_run, iterates, posix_only, task, text_of
from nbclient import NotebookClient

import bilevel_bench as bb
from benchmark_utils.engine import progress, stepper
from bilevel_bench import arrays, comparing, reports, running, tuning

matplotlib.use("agg")
SMALL_TASK = task("simulated", **SMALL)


@pytest.mark.parametrize(
    "module",
    [bb, running, arrays, tuning, pytest.param(comparing, marks=pytest.mark.full), reports],
    ids=lambda m: m.__name__,
)
def test_the_examples_in_the_docstrings(module):
    failed, attempted = doctest.testmod(module, extraglobs={"bb": bb}, optionflags=doctest.ELLIPSIS)
    assert (failed, attempted > 0) == (0, True)


def test_the_examples_in_the_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks, names = re.findall(r"```python\n(.*?)```", text_of("docs/python.md"), re.DOTALL), {}
    assert len(blocks[0].splitlines()) == 5
    for block in blocks:
        exec(block, names)
    assert (tmp_path / "report" / "index.html").exists()


@pytest.mark.full
def test_the_example_notebook_runs_in_any_folder(tmp_path):
    notebook = nbformat.reads(text_of("examples/develop_a_solver.ipynb"), 4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert not [output for output in outputs if "Warning" in output.get("text", "")]


PRIOR = np.linspace(0.1, 1, 3) / 3


def closing_over_an_array():
    def loss(z, x, row):
        return jnp.sum(jnp.exp(x) * (z - PRIOR) ** 2 + PRIOR * (z - row) ** 2)

    level = bb.FiniteSum(loss, np.arange(12.0).reshape(4, 3) / 7)
    return bb.Task(bb.Problem(level, level, np.zeros(3), np.zeros(3)), strongly_convex=True)


@pytest.mark.parametrize("x64", [False, True])
def test_precisions_alternate_and_leave_jax_as_it_was(x64):
    jax.config.update("jax_enable_x64", x64)
    settings, mine = dict(jax.config.values), closing_over_an_array()
    runs = {dtype: bb.start(mine, "SOBA", dtype=dtype) for dtype in ("float32", "float64")}
    for _ in range(2):
        for dtype, run in runs.items():
            assert run.step().state.z.dtype == run.x.dtype == dtype
            assert np.isfinite(run.metrics()["value"])
            for name in ("SOBA", "solvers/template_solver.py"):
                assert bb.solve(SMALL_TASK, name, max_iterations=2, dtype=dtype).x.dtype == dtype
                rows = benchopt_run(
                    "-s",
                    ROOT / name if "/" in name else name,
                    "-d",
                    QUADRATIC,
                    "-n",
                    1,
                    "-o",
                    f"*[dtype={dtype}]",
                )
                assert rows.final_results.iloc[-1]["outer_var"].dtype == dtype
            assert dict(jax.config.values) == settings
            assert (jnp.ones(3) * PRIOR).dtype == ("float64" if x64 else "float32")
    first = bb.start(mine, "SOBA", step_size=0.1, dtype="float64").step().z
    assert first == pytest.approx(0.2 * PRIOR * (1 + mine.problem.inner.data.mean(0)), rel=1e-14)


@pytest.mark.full
def test_a_task_and_a_class_that_have_run_go_to_another_process(tmp_path):
    script = """
import bilevel_bench as bb
from joblib import Parallel, delayed
class Mine(bb.load_solver("SOBA")):
    parameters = {"step_size": [0.2]}
arguments, options = (bb.load_task("simulated"), Mine), {"max_iterations": 3, "dtype": "float64"}
expected = bb.solve(*arguments, **options)
[found] = Parallel(2)([delayed(bb.solve)(*arguments, **options)])
print(found.curve.value.equals(expected.curve.value))
"""
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "True\n", result.stderr


def test_a_result_and_a_state_stay_valid():
    run = bb.start(SMALL_TASK, "SABA", max_iterations=50)
    state, x = run.step(3).state, run.x
    expected, run.x[:] = x.copy(), 0
    result = run.finish()
    assert (state.point.x == expected).all()
    assert (x == expected).all()
    assert (iterates(result) == iterates(bb.solve(SMALL_TASK, "SABA", max_iterations=50))).all()
    assert result.curve.iterations.iloc[[0, -1]].tolist() == [3, 50]


@pytest.fixture
def ctrl_c_after(monkeypatch):
    """Ctrl-C at the worst time: the loop has given its memory away, and nothing is noted."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)

    def arm(n_chunks):
        move, chunks = stepper.Stepper._move, []

        def interrupted_move(*arguments):
            chunks.append(threading.current_thread())
            if len(chunks) == n_chunks:
                signal.raise_signal(signal.SIGINT)
            move(*arguments)

        monkeypatch.setattr(stepper.Stepper, "_move", interrupted_move)
        return chunks

    yield arm
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize(
    "go_on", [lambda run: run.step(10**6), lambda run: run.finish()], ids=["step", "finish"]
)
def test_ctrl_c_leaves_the_run_usable(go_on, eager, ctrl_c_after):
    run, straight = (bb.start(SMALL_TASK, "SOBA", max_iterations=20, eager=eager) for _ in range(2))
    ctrl_c_after(3)
    with pytest.raises(KeyboardInterrupt):
        go_on(run)
    assert 0 < run.iterations < 20
    assert np.isfinite(run.metrics()["value"])
    assert (iterates(run.finish()) == iterates(straight.step(20))).all()
    assert run.oracle_calls == straight.oracle_calls


@posix_only
def test_ctrl_c_stops_the_jobs_of_a_tuning(monkeypatch):
    previous, move, main = (
        signal.signal(signal.SIGINT, signal.default_int_handler),
        stepper.Stepper._move,
        threading.get_ident(),
    )
    workers = set()

    def interrupting_move(self, memory, counts, iterations):
        if iterations > 100 and not workers:
            workers.add(threading.current_thread())
            signal.pthread_kill(main, signal.SIGINT)
        move(self, memory, counts, iterations)

    monkeypatch.setattr(stepper.Stepper, "_move", interrupting_move)
    with pytest.raises(KeyboardInterrupt):
        bb.tune(SMALL_TASK, "SOBA", step_size=[0.1, 0.2], max_calls=10**15)
    signal.signal(signal.SIGINT, previous)
    assert [thread.is_alive() for thread in workers] == [False]


def test_long_work_shows_a_bar_unless_told_not_to(monkeypatch, capsys):
    bb.solve(SMALL_TASK, "SOBA", max_calls=1000)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "DELAY", 0)
    bb.solve(SMALL_TASK, "SOBA", max_calls=1000, progress=False)
    assert capsys.readouterr().err == ""
    bb.solve(SMALL_TASK, "SOBA", max_calls=1000)
    assert re.search(r"SOBA +\d+% ", capsys.readouterr().err)


def test_a_tuning_scores_its_settings_as_solve_does():
    grid, options = (
        {"step_size": np.array([0.01, 0.3, 300]), "batch_size": 16},
        {"max_calls": 2e4, "seed": 4},
    )
    best = bb.tune(SMALL_TASK, "SOBA", grid, **options)
    scores = [
        np.median(
            [
                bb.solve(
                    SMALL_TASK, "SOBA", step_size=step, batch_size=16, repetition=r, **options
                ).value
                for r in range(3)
            ]
        )
        for step in grid["step_size"]
    ]
    assert best.record.score.tolist() == scores
    assert (best.setting, best.value) == ({"step_size": 0.3, "batch_size": 16}, min(scores))


def test_results_are_read_as_the_report_reads_them(tmp_path):
    files = ROOT / "tests" / "stored" / "results_1.parquet", "results/quadratics.parquet"
    report = bb.read_results(*files)
    raw = pd.read_parquet(ROOT / files[1]).dropna(subset="stop_reason")
    medians = raw.groupby(raw.solver_name.str.split("[").str[0]).objective_value.median()
    table = report.table.query("problem == 'simulated'").set_index("solver")
    assert table.value.drop("F2BA").to_dict() == pytest.approx(
        medians.drop("F2BA").to_dict(), abs=0
    )
    assert "scored at the last point recorded within it: F2BA" in repr(report)
    last = report.curves.query("problem == 'simulated'").groupby(["solver", "run"]).value.last()
    assert last.groupby("solver").median().to_dict() == pytest.approx(medians.to_dict(), abs=0)
    assert "says nothing of h(x): BOME" in repr(report)
    with pytest.raises(bb.InputError, match="choose a problem: 'digits' or 'simulated'"):
        report.plot()
    axes = report.plot("test_error", "time", "digits")
    assert {text.get_text() for text in axes.get_legend().texts} == {"SABA (cut)", "BOME (cut)"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bb.load_task("digit"), "no dataset 'digit'. Did you mean digits"),
        (lambda: bb.load_task("zzz"), "The known ones are: .*covtype, digits"),
        (lambda: bb.load_task("digits", raito=0.3), "named 'raito'. Did you mean ratio"),
        (lambda: bb.load_task("digits", ratio=3), "ratio=3 is not allowed"),
        (lambda: bb.load_task("libsvm", path="nowhere.txt"), "nowhere.txt cannot be read"),
        (lambda: bb.solve(SMALL_TASK, "SABBA"), "no solver 'SABBA'. Did you mean SABA"),
        (lambda: bb.solve(SMALL_TASK, "mine.py"), "there is no file mine.py"),
        (lambda: bb.solve(SMALL_TASK, 3), "a name, a path or a subclass"),
        (
            lambda: bb.solve(SMALL_TASK, type("Half", (bb.StochasticJaxSolver,), {})),
            "Half must define init and step",
        ),
        (lambda: bb.solve(SMALL_TASK, "SABA", stepsize=1), "Did you mean step_size"),
        (lambda: bb.solve(SMALL_TASK, "SABA", max_call=1), "Did you mean max_calls"),
        (lambda: bb.solve(SMALL_TASK, "SABA", step_size=[1, 2]), r"step_size=\[1, 2\] is not"),
        (lambda: bb.solve(SMALL_TASK, "SABA", max_calls=0), "max_calls=0 is not allowed"),
        (lambda: bb.solve(SMALL_TASK, "SABA", dtype=np.float16), "dtype='float16' is not allowed"),
        (lambda: bb.solve(SMALL_TASK, "SABA", seed=-1), "seed=-1 is not allowed"),
        (lambda: bb.solve("digits", "SABA"), "must be a Task, not str"),
        (lambda: bb.start(SMALL_TASK, "Optuna"), "owns its loop"),
        (lambda: bb.start(SMALL_TASK, "SOBA").step(-1), "count=-1 is not allowed"),
        (lambda: bb.start(SMALL_TASK, "SOBA").finish(), "has no budget"),
        (lambda: bb.tune(SMALL_TASK, "SOBA", effort=1), "effort=1 is not allowed"),
        (lambda: bb.tune(SMALL_TASK, "SOBA", stepsize=[1]), "Did you mean step_size"),
        (lambda: bb.tune(SMALL_TASK, "SOBA", step_size=[]), "step_size has no value"),
        (
            lambda: bb.tune(SMALL_TASK, "SOBA", step_size=[1e9], max_calls=1e4),
            "every setting of its grid diverged",
        ),
        (lambda: bb.read_results("nowhere.parquet"), "there is no file nowhere.parquet"),
        (lambda: bb.read_results("config/ijcnn1_best_params.csv"), "hold no run"),
        (lambda: bb.read_results("results/ijcnn1.parquet").plot("valeu"), "Did you mean value"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(call, message):
    with pytest.raises(bb.InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("z", "x", "message"),
    [
        ({"w": np.zeros(3), "order": np.arange(3)}, 0.0, r"inner_var0\['order'\] holds int64"),
        ({"w": np.zeros(3), "act": np.tanh}, 0.0, r"inner_var0\['act'\] has the type ufunc"),
        (np.array(1j), 0.0, "inner_var0 holds complex128"),
        (0.0, [0.0, (True,)], r"outer_var0\[1\]\[0\] has the type bool"),
        (0.0, {"key": "text"}, r"outer_var0\['key'\] has the type str"),
        (0.0, None, "outer_var0 holds no array"),
    ],
)
def test_a_leaf_that_is_not_a_float_is_named(z, x, message):
    level = bb.FiniteSum(lambda z, x, row: row, np.zeros(3))
    with pytest.raises(bb.InputError, match=message):
        bb.Task(bb.Problem(level, level, z, x))
