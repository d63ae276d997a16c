"""What a reader must know before trusting a table."""

from collections.abc import Iterator

from benchmark_utils.reporting import curves
from benchmark_utils.reporting.aggregate import Comparison
from benchmark_utils.reporting.peer import NO_METRIC
from benchmark_utils.reporting.pooling import grouped
from benchmark_utils.reporting.runs import RecordedRun


def notes_on(comparison: Comparison) -> list[str]:
    if comparison.ranked_by == NO_METRIC:
        return [
            "Not ranked: this file of benchmark_bilevel has no value function. Its `value` is "
            "measured at each solver's own z; draw it with --metric original_value."
        ]

    def listed(solvers: list[str]) -> str:
        names = dict.fromkeys(solvers)
        return "all solvers" if len(names) == len(comparison.settings) > 2 else ", ".join(names)

    by_solver = (f"{text}: {listed(names)}." for text, names in _remarks(comparison) if names)
    return [*by_solver, *absences(comparison), *_on_the_table(comparison)]


def absences(comparison: Comparison) -> list[str]:
    """The solvers that a tuning left without a result."""
    reasons = {one.setting.base: one.absence for one in comparison.tuning if one.absence}
    return [f"{name} {why}" for name, why in reasons.items() if name not in comparison.settings]


def _remarks(comparison: Comparison) -> Iterator[tuple[str, list[str]]]:
    """Each with the solvers that it is about."""
    entries = comparison.entries()
    runs = [run for entry in entries for run in entry.runs]
    for cause, cut in grouped(
        (r for r in comparison.pool.cut if r.cut_by), lambda r: r.cut_by
    ).items():
        by_solver = grouped(cut, lambda run: run.solver)
        yield (
            f"Runs that did not get the budget, because of {cause}, are not ranked",
            [solver + _extent(some) for solver, some in by_solver.items()],
        )
    for cause, failed in grouped(runs, lambda run: run.value_failure).items():
        if cause is not None:
            remark = f"A final value could not be computed, and counts as the worst ({cause})"
            yield remark, [run.solver for run in failed]
    yield from {
        "The code changed between runs, and only those of the newest code are shown": [
            run.solver for run in comparison.pool.outdated
        ],
        "Not ranked, because their z is itself fitted to the validation loss, which then says "
        "nothing of h(x)": [entry.solver for entry in comparison.unranked],
        "Ran past the budget, so scored at the last point recorded within it": [
            run.solver for run in runs if run.is_trimmed
        ],
        "Not one iteration fits in the budget, so scored at the start": [
            run.solver
            for run in runs
            if run.last("iterations") == 0 and run.progress == 0
            if run.details.get("stop_reason") in ("max_calls", "max_time") and not run.is_trimmed
        ],
        "Not tuned, so it may do far better at another setting": [
            entry.solver for entry in entries if comparison.is_tuned(entry) is False
        ],
        "One seed only, so no spread": [entry.solver for entry in entries if len(entry.runs) == 1],
        "Diverged at every setting": [
            entry.solver
            for entry in entries
            if entry.value == curves.worst("value")
            if not (entry.has_no_value or entry.is_cut)
        ],
        "No count of oracle calls, so absent from that axis": [
            run.solver for run in runs if not curves.has(run, "oracle_calls")
        ],
    }.items()
    endings = grouped(runs, lambda run: run.details.get("stop_reason"))
    if "max_calls" in endings:
        timed = [run.solver for run in endings.get("max_time", []) if not run.cut_by]
        yield "Reached max_time before max_calls", timed


def _extent(cut: list[RecordedRun]) -> str:
    part = max(run.progress for run in cut)
    return f" (at {100 * part:.2g} %)" if 0 < part < 0.995 else ""


def _on_the_table(comparison: Comparison) -> Iterator[str]:
    if comparison.ranked_by == "validation_loss":
        yield (
            "The value is the validation loss at each solver's own z, not h(x). To judge x alone, "
            "run this release on a task that is strongly_convex or has a recipe."
        )
    if any(run.details.get("is_from_peer") for run in comparison.runs):
        yield (
            "These runs of benchmark_bilevel are ranked by their value function where each ended. "
            "Their files record no common budget."
        )
    if len(comparison.machines) > 1:
        yield "Times come from several machines, and each has its own figure and column."
    if comparison.apart:
        yield (
            "Runs with another budget, precision, metric, version of the data or, for a budget in "
            f"seconds, machine are reported apart: {'; '.join(comparison.apart)}."
        )
