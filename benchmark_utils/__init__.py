"""The shared code of bilevel-bench. benchopt runs this file anew for each run: keep it bare."""

__version__ = "0.4.0"
