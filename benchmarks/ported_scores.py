"""Scores on more seeds, beside release 0.1.0's, of the learners whose final policy is unsteady.

    python benchmarks/ported_scores.py FOLDER [PATTERN]

FOLDER holds the package of that release, as FOLDER/onlooker. Either release trains as in
learners.py, and the present one scores both.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from beside_first_release import MAIN
from learners import STAGE, returns, scored
from tools import RUNS, save_result

TASK, STAGES, LEARNERS, SEEDS = "CartPole-v1", 9, ("pg", "double-dqn"), range(1, 9)


def earlier_score(earlier: Path, learner: str, seed: int) -> float:
    out = RUNS / "ported_scores" / f"{learner}-{seed}"
    line = f"train {TASK} --learner {learner} --steps {STAGES * STAGE} --seed {seed} --threads 1"
    command = [sys.executable, "-P", "-c", MAIN, *line.split(), "--resume", "--out", str(out)]
    variables = os.environ | {"PYTHONPATH": str(earlier)}
    subprocess.run(command, env=variables, check=True, capture_output=True)
    return scored(TASK, out, seed).mean()


if __name__ == "__main__":
    if len(sys.argv) < 2 or not Path(sys.argv[1], "onlooker").is_dir():
        raise SystemExit(__doc__)
    for learner in filter(re.compile("".join(sys.argv[2:3])).search, LEARNERS):
        row = {
            "earlier": [earlier_score(Path(sys.argv[1]).resolve(), learner, s) for s in SEEDS],
            "present": [returns(TASK, learner, STAGES, {}, seed).mean() for seed in SEEDS],
        }
        save_result("ported_scores", f"{TASK}, {learner}", row)
