"""`benchopt run` for any bilevel benchmark, waiting for JAX whenever the clock stops.

It imports nothing from this project, so that another environment's Python can run it.
"""

import sys
from collections.abc import Callable
from runpy import run_module
from typing import Any

import jax
from benchopt import BaseSolver


def wait_in_callbacks(solver_class: Any) -> None:
    original = solver_class.run

    def run(solver: Any, callback: Callable[[], bool]) -> None:
        def after_waiting() -> bool:
            jax.block_until_ready(solver.get_result())
            return callback()

        original(solver, after_waiting if callable(callback) else callback)

    if "run" in vars(solver_class):
        solver_class.run = run


def main() -> None:
    BaseSolver.__init_subclass__ = classmethod(wait_in_callbacks)
    sys.argv.insert(1, "run")
    run_module("benchopt", run_name="__main__")


if __name__ == "__main__":
    main()
