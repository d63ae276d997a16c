"""Read the result files of benchopt/benchmark_bilevel, whose columns mean other things."""

import numpy as np

from benchmark_utils.reporting.names import Name

# Its `value` is a squared gradient norm where h is known, and else an error rate at the solver's z.
VALUE_FUNCTIONS = ("value_func", "func")
ERROR_RATES = {"train_accuracy": "train_error", "test_accuracy": "test_error"}
NO_METRIC = "none"


def is_from_peer(columns: dict[str, np.ndarray]) -> bool:
    """Every run of this benchmark says whether it diverged."""
    return np.isnan(columns.get("diverged", np.nan)).all().item()


def translated(columns: dict[str, np.ndarray], solver: Name) -> tuple[dict[str, np.ndarray], str]:
    """Its columns under the names that they have here, and the metric that is now in `value`."""
    columns = {ERROR_RATES.get(name, name): column for name, column in columns.items()}
    own = columns.pop("value")
    # Its `stop_val` counts evaluations.
    steps, spacing = columns.pop("iterations", None), solver.parameters.get("eval_freq", "")
    if steps is not None and spacing.isdigit():
        columns["iterations"] = steps * int(spacing)
    known = (columns[n] for n in VALUE_FUNCTIONS if n in columns and not np.isnan(columns[n]).all())
    if (values := next(known, None)) is None:
        unknown = {"value": np.full(len(own), np.nan), "original_value": own}
        return columns | unknown, NO_METRIC
    is_lost = ~np.isfinite(values)
    exact = {"value_func": values, "grad_norm_sq": own, "diverged": is_lost.astype(float)}
    return columns | exact | {"value": np.where(is_lost, np.inf, values)}, "value_func"
