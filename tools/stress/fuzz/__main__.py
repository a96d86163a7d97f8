"""Fuzz a parser with atheris: python -m tools.stress.fuzz TARGET [libFuzzer's flags]."""

import gc
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import FunctionType

from tools.stress.fuzz import TARGETS


def main() -> None:
    import atheris  # Not a development dependency: the tests run the same checks under Hypothesis.

    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        raise SystemExit(f"Name a target: {', '.join(sorted(TARGETS))}.")
    target = TARGETS[sys.argv[1]]
    _add_coverage(atheris.instrument_func)
    with tempfile.TemporaryDirectory() as corpus_directory:
        for index, seed in enumerate(target.create_seeds()):
            Path(corpus_directory, str(index)).write_bytes(seed)
        flags = ["-max_total_time=15", "-timeout=10", "-len_control=0", *sys.argv[2:]]
        atheris.Setup([sys.argv[0], corpus_directory, *flags], target.check_input)
        atheris.Fuzz()


def _add_coverage(instrument_function: Callable[[FunctionType], object]) -> None:
    """Add coverage to edgeface's functions only. Instrumenting the libraries too takes minutes."""
    for function in gc.get_objects():
        if type(function) is FunctionType and (function.__module__ or "").startswith("edgeface."):
            instrument_function(function)


if __name__ == "__main__":
    main()
