"""Find the benchmark's files, and copy them out of an installed package."""

from pathlib import Path

PACKAGE = Path(__file__).parent
BUNDLED = PACKAGE / "benchmark"
CONTENTS = (
    "objective.py",
    "config.yml",
    "test_config.py",
    "benchmark_utils",
    "config",
    "datasets",
    "docs",
    "plots",
    "results",
    "solvers",
)


def installed_benchmark() -> Path:
    """The copy inside the wheel, or the checkout of an editable install."""
    return BUNDLED if BUNDLED.is_dir() else PACKAGE.parent


def benchmark_around(file: Path) -> Path:
    """The benchmark that holds `file`, else the one here, else the installed one."""
    for folder in (*file.resolve().parents, Path.cwd()):
        if (folder / "objective.py").is_file() and (folder / "benchmark_utils").is_dir():
            return folder
    return installed_benchmark()


def copy_benchmark(folder: Path) -> tuple[list[Path], list[Path]]:
    """Returns the files written, and those left alone although they differ."""
    source = installed_benchmark()
    written, kept = [], []
    for entry in CONTENTS:
        for file in sorted([source / entry, *(source / entry).rglob("*")]):
            if not file.is_file() or "__pycache__" in file.parts:
                continue
            target = folder / file.relative_to(source)
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                with target.open("xb") as copy:
                    copy.write(file.read_bytes())
                written.append(target)
            except FileExistsError:
                if not target.is_file() or target.read_bytes() != file.read_bytes():
                    kept.append(target)
    return written, kept
