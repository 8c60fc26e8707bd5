"""Timing, peak memory and result files, for the benchmark scripts."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

RUNS = Path(os.environ.get("BENCHMARK_RUNS", Path(__file__).parent.parent / "runs"))
RESULTS = Path(os.environ.get("BENCHMARK_RESULTS", Path(__file__).parent / "results"))
ONLOOKER = str(Path(sys.executable).with_name("onlooker"))


def seconds(function: Callable, *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def command_cost(*command: object) -> dict[str, float]:
    """The wall time and the peak memory of the largest process."""
    start = time.perf_counter()
    process = subprocess.Popen([str(word) for word in command], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {"seconds": time.perf_counter() - start, "peak_megabytes": megabytes}


def save_result(name: str, key: str, value: Any) -> None:
    """Put `value` under `key` in results/NAME.json, keeping the other keys."""
    path = RESULTS / f"{name}.json"
    rounded = json.loads(json.dumps(value), parse_float=lambda text: round(float(text), 3))
    RUNS.mkdir(exist_ok=True)
    with FileLock(RUNS / ".results.lock"):
        held = json.loads(path.read_text()) if path.exists() else {}
        aside = RUNS / f"{path.name}.partial"  # so that no reader meets half a file
        aside.write_text(json.dumps({**held, key: rounded}, indent=1) + "\n")
        aside.replace(path)
    print(key, json.dumps(rounded), flush=True)


def run_cells(name: str, cells: Mapping[str, Callable[[], Any]]) -> None:
    """Fill in what results/NAME.json lacks. A pattern on the command line chooses cells."""
    path, pattern = RESULTS / f"{name}.json", "".join(sys.argv[1:2])
    for key, measure in cells.items():
        done = path.exists() and key in json.loads(path.read_text())
        if re.search(pattern, key) and not done:
            save_result(name, key, measure())


def run_rival(name: str, *arguments: object) -> dict[str, Any]:
    """What rivals/run_NAME.py prints, in the virtual environment runs/NAME."""
    script = Path(__file__).parent / "rivals" / f"run_{name}.py"
    command = [RUNS / name / "bin" / "python", script, *map(str, arguments)]
    printed = subprocess.run(command, cwd=RUNS, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(printed.splitlines()[-1])
