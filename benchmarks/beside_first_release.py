"""The wall time of whole commands, over their time in release 0.1.0.

    python benchmarks/beside_first_release.py FOLDER [PATTERN]

FOLDER holds the package of that release, as FOLDER/onlooker. The two take turns, each command in a
new process with two threads and its default settings. The median ratio of the turns counts.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from tools import RUNS, save_result, seconds

INPUTS = RUNS / "beside_first_release"
LOG, EXPERT, CHEETAH = INPUTS / "log", INPUTS / "expert", "HalfCheetah-v5"
# With the number of turns.
COMMANDS = {
    "ppo, Reacher-v5": (5, "train Reacher-v5"),
    "ppo, CartPole-v1": (5, "train CartPole-v1"),
    "bc": (5, f"recover {LOG} --method bc"),
    "natgrad": (5, f"recover {LOG} --features generic"),
    "gail": (3, f"recover {EXPERT} --method gail --task {CHEETAH}"),
    "demo": (3, "run Reacher-v5 --features generic"),
}
# For the same work, since that release has no check and no wide terms.
ONLY_NOW = {"demo": " --set check=false --set wide_terms=0"}
MAIN = "from onlooker.cli import main; main()"


def run(line: str, earlier: Path | None, out: Path | None = None) -> None:
    variables = os.environ | ({"PYTHONPATH": str(earlier)} if earlier else {})
    with tempfile.TemporaryDirectory() as scratch:
        words = [*line.split(), "--threads", "2", "--out", str(out or scratch)]
        command = [sys.executable, "-P", "-c", MAIN, *words]
        subprocess.run(command, env=variables, check=True, capture_output=True)


def compare(earlier: Path, pattern: str) -> None:
    run(f"record {CHEETAH} --resume", earlier, LOG)
    run(f"record {CHEETAH} --policy {LOG} --episodes 5 --resume", earlier, EXPERT)
    for name in filter(re.compile(pattern).search, COMMANDS):
        turns, line = COMMANDS[name]
        lines = {earlier: line, None: line + ONLY_NOW.get(name, "")}
        brief = {"train": " --steps 1", "run": " --steps 32768"}.get(line.split()[0], "")
        for release, own in lines.items():  # which compiles
            run(own + (" --steps 1" if name == "gail" else brief), release)
        times = np.array([[seconds(run, x, r) for r, x in lines.items()] for _ in range(turns)])
        (before, now), ratios = np.median(times, axis=0), times[:, 1] / times[:, 0]
        result = {"earlier_seconds": before, "present_seconds": now, "ratio": np.median(ratios)}
        save_result("beside_first_release", name, result | {"ratios": ratios.tolist()})


if __name__ == "__main__":
    if len(sys.argv) < 2 or not Path(sys.argv[1], "onlooker").is_dir():
        raise SystemExit(__doc__)
    compare(Path(sys.argv[1]).resolve(), "".join(sys.argv[2:3]))
