"""Kills, breakdowns, damaged files and limits. tests/test_faults.py runs a small version.

    python benchmarks/faults.py [kills|breakdowns|corruption|stored|fuzzing|limits|growth]

A trial raises an AssertionError at the first promise that is broken. Only `growth` is timed.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tools import run_cells

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # which opens the stored samples
from trials import breakdowns, corruption, fuzzing, growth, kills, limits

TRIALS: dict[str, Callable[[Path], dict]] = {
    "kills": partial(kills.kill_all, count=200),
    "breakdowns": breakdowns.break_all,
    "corruption": partial(corruption.corrupt_all, count=300),
    "stored": partial(corruption.corrupt_all, count=40, pattern="*"),
    "fuzzing": partial(fuzzing.fuzz, seconds=600),
    "limits": limits.exceed_all,
    "growth": growth.measure,
}


def in_scratch(trial: Callable[[Path], dict]) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        return trial(Path(folder))


if __name__ == "__main__":
    run_cells("faults", {name: partial(in_scratch, trial) for name, trial in TRIALS.items()})
