"""Run the short benchmarks again, and say which figures in results/ have moved.

    python benchmarks/rerun.py [PATTERN]

It works in a temporary folder, so it reuses nothing and changes no result. Run it on an idle
machine. The exit status is 1 if a figure has moved. One seed gives the same score on one kind of
processor. On another, rounding differs and grows over a training, so expect some to move.
"""

import csv
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path

from tools import ONLOOKER, RESULTS

HERE = Path(__file__).parent
RELATIVE, ABSOLUTE = 0.1, 0.05  # a figure has moved if it differs by more than both
SCRIPTS = {
    "learners": ["recurrent-ppo"],
    "offline": ["learner Reacher-v5, bc.*seed 13"],
    "pixels": ["Catch, natgrad, seed 1"],
    "speed": ["Reacher-v5"],
    "trust_region": ["bandit"],
}
STUDIES = {"main": "Reacher-v5"}  # of which this task runs, with the first seed
_OF_THE_MACHINE = re.compile("steps_per_second|shares_of_our_time")

Figures = dict[str, float]


def numbers(value: object, place: str = "") -> Iterator[tuple[str, float]]:
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from numbers(part, f"{place}/{key}")
    elif isinstance(value, int | float) and not _OF_THE_MACHINE.search(place):
        yield place, value


def figures_in(file: Path) -> Figures:
    """Of a study, those of single seeds."""
    if file.suffix == ".json":
        return dict(numbers(json.loads(file.read_text()), file.stem))
    return {
        "{group}/{agent}/seed {seed}/{metric}".format(**row): float(row["value"])
        for row in csv.DictReader(file.read_text("utf-8").splitlines())
        if row["seed"] and row["metric"] in ("mean_return", "gap_closed", "segment_correlation")
    }


def moved(stored: Figures, now: Figures) -> list[str]:
    return [
        f"{name}: {stored.get(name, math.nan):.4g} is now {value:.4g}"
        for name, value in now.items()
        if not math.isclose(stored.get(name, math.nan), value, rel_tol=RELATIVE, abs_tol=ABSOLUTE)
    ]


def run_script(name: str, scratch: Path) -> tuple[Figures, Figures]:
    command = [sys.executable, HERE / f"{name}.py", *SCRIPTS[name]]
    variables = os.environ | {"BENCHMARK_RUNS": str(scratch), "BENCHMARK_RESULTS": str(scratch)}
    subprocess.run(command, env=variables, check=True, stdout=subprocess.DEVNULL)
    return figures_in(RESULTS / f"{name}.json"), figures_in(scratch / f"{name}.json")


def run_study(name: str, scratch: Path) -> tuple[Figures, Figures]:
    text = (HERE / "studies" / f"{name}.toml").read_text()
    whole = tomllib.loads(text)
    task = re.search(rf'{{ task = "{STUDIES[name]}".*?}}|"{STUDIES[name]}"', text)[0]
    text = re.sub(r"(?m)^tasks = .*", f"tasks = [{task}]", text)
    text = re.sub(r"(?m)^seeds = .*", f"seeds = {whole['seeds'][:1]}", text)
    (file := scratch / f"{name}.toml").write_text(text)
    command = [ONLOOKER, "study", file, "--out", scratch / name, "--no-progress"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return figures_in(RESULTS / f"{name}.csv"), figures_in(scratch / name / "results.csv")


def main(pattern: str) -> int:
    runners = dict.fromkeys(SCRIPTS, run_script) | dict.fromkeys(STUDIES, run_study)
    if not (chosen := list(filter(re.compile(pattern).search, runners))):
        raise SystemExit(f"The pattern matches none of {', '.join(runners)}.")
    count = 0
    for name in chosen:
        with tempfile.TemporaryDirectory() as scratch:
            stored, now = runners[name](name, Path(scratch))
        count += len(lines := moved(stored, now))
        print(f"{name}: {len(lines)} of {len(now)} figures moved", *lines, sep="\n  ", flush=True)
    return int(count > 0)


if __name__ == "__main__":
    sys.exit(main("".join(sys.argv[1:2])))
