# ruff: noqa: E501
"""`bilevel-bench check` passes the templates, and names the fault in a broken copy."""

import pytest
from click.testing import CliRunner
from helpers import ROOT, in_full

from benchmark_utils.checks import verdicts
from bilevel_bench.cli import main

STOCHASTIC = "solvers/template_stochastic_solver.py"
PLAIN = "solvers/template_solver.py"
DATASET = "datasets/template_dataset.py"


def check(file):
    result = CliRunner().invoke(main, ["check", str(file)], catch_exceptions=False)
    return result.exit_code, result.output


@pytest.mark.parametrize(("template", "n_checks"), [(STOCHASTIC, 8), (PLAIN, 6), (DATASET, 8)])
def test_the_templates_pass(template, n_checks):
    code, output = check(ROOT / template)
    assert (code, output.count("  ok ")) == (0, n_checks), output


@pytest.mark.parametrize(
    ("template", "right", "wrong", "message"),
    [
        (STOCHASTIC, "tree.add(f.grad_x(), g.cross(v))", "tree.sub(f.grad_x(), g.cross(v))", "FAILED converges"),
        (STOCHASTIC, "tree.add(f.grad_x(), g.cross(v))", "tree.sub(g.cross(v), f.grad_x())", "FAILED converges"),
        (STOCHASTIC, "tree.add(f.grad_x(), g.cross(v))", "g.cross(v)", "FAILED converges"),
        (STOCHASTIC, "tree.add(f.grad_x(), g.cross(v))", "f.grad_x()", "FAILED converges"),
        (STOCHASTIC, "tree.add(f.grad_x(), g.cross(v))", "f.grad_x() + g.cross(v)", "FAILED gives the same iterates on pytrees"),
        (STOCHASTIC, "(v, -hp.step_size,", "(v, -hp.step_size * __import__('random').uniform(0.5, 1),", "drawn once, at compilation"),
        (STOCHASTIC, "outer_step(x, hypergradient, hp", "(lambda x, d, rate: tree.add_scaled(x, -rate, d))(x, hypergradient, hp", "never calls outer_step"),
        (STOCHASTIC, "outer_step(x, hypergradient, hp.step_size / hp.outer_ratio)", "[outer_step(x, x, 1.0), tree.add_scaled(x, -hp.step_size, hypergradient)][1]", "FAILED follows Adam"),
        in_full(STOCHASTIC, "g.cross(v))", "tree.scale(1 + inner.function.per_sample_x, g.cross(v)))", "FAILED gives the same iterates on a per-sample x"),
        (DATASET, "features @ truth + rng.standard_normal(self.n_samples)", "rng.integers(10**10, size=self.n_samples)", "problem.inner.data[1] holds"),
        (STOCHASTIC, "hp.outer_ratio", "self.outer_ratio", "read hp.outer_ratio"),
        (STOCHASTIC, "g.hvp(v)", "g.hessian(v)", "at broken.py, line"),
        (PLAIN, "rules = ", "stopping_criterion = __import__('benchopt').stopping_criterion.NoCriterion(); rules = ", "remove the solver's stopping_criterion"),
        (PLAIN, "# This is off the clock, so compile here.", "return", "where that counts as its time"),
        (PLAIN, '"outer_var": self.x', '"outer_var": jax.tree.map(lambda x: __import__("numpy").float32(x), self.x)', "asked for float64"),
        (DATASET, "- target) ** 2 / 2", "- target)[None] ** 2 / 2", "one scalar per sample"),
        (DATASET, "jnp.exp(x)", "jnp.exp(x + jax.lax.stop_gradient(x))", "by finite differences"),
        (DATASET, "jnp.exp(x)", "1.0", "does not depend on x"),
        (DATASET, "jnp.exp(x)", "-9 * jnp.exp(x)", "set strongly_convex=False"),
        (DATASET, "features = rng.", "features = np.random.", "two loads give different data"),
        (
            DATASET,
            "outer=FiniteSum(squared_error, draw())",
            "outer=FiniteSum(lambda z, x, b: squared_error(z, x, (b[0] - b[0].mean(0), b[1])), draw(), batched=True)",
            "must not depend on its batch",
        ),
        (DATASET, "import jax\n", "import jacks\n", "No module named 'jacks'"),
        (DATASET, "class Dataset(", "class Data(", "no class named Solver or Dataset"),
        (DATASET, "class Dataset(", "class Dataset((", "not valid Python"),
    ],
)  # fmt: skip
def test_a_fault_is_named(template, right, wrong, message, tmp_path, monkeypatch):
    def until_named(*arguments):  # The later checks would only cost their compilation.
        for verdict in every_verdict(*arguments):
            yield verdict
            if verdict.reason and message in f"{verdict.outcome} {verdict.title} {verdict.reason}":
                return

    every_verdict = verdicts.verdicts
    monkeypatch.setattr(verdicts, "verdicts", until_named)
    source = (ROOT / template).read_text("utf-8")
    assert right in source
    (tmp_path / "broken.py").write_text(source.replace(right, wrong))
    code, output = check(tmp_path / "broken.py")
    assert code == 1
    assert message in output, output
