"""Learners, experts and demos that several benchmarks share. Each is made once, under runs/.

python benchmarks/agents.py [TASK]...     trains and scores the experts
"""

import csv
import shutil
import sys
from itertools import count
from pathlib import Path

import numpy as np
from tools import RUNS, save_result

import onlooker

SEEDS = (1, 2, 3)
POLICY = "policy.safetensors"
# Hopper's seed 3 ends at 2,049, far below the documented score.
EXPERT_SEEDS = {"Hopper-v5": 2, "HalfCheetah-v5": 3, "Walker2d-v5": 3}


def learner_log(task: str, steps: int, seed: int) -> Path:
    out = RUNS / "logs" / f"{task}-{steps}-{seed}"
    onlooker.record(task, out, steps=steps, seed=seed, threads=1, resume=True)
    return out


def played(task: str, policy: Path, episodes: int, seed: int, stochastic: bool = False) -> Path:
    name = (policy.parent if policy.name == POLICY else policy).name
    out = RUNS / "played" / f"{task}-{name}-{episodes}-{seed}{'-sampled' * stochastic}"
    shared = {"episodes": episodes, "stochastic": stochastic, "seed": seed}
    onlooker.record(task, out, policy=policy, threads=1, resume=True, **shared)
    return out


def expert(task: str) -> Path:
    return learner_log(task, 3_000_000, EXPERT_SEEDS[task])


def kept_policy(task: str, name: str) -> Path:
    """The "expert", or "half+N": N stages after its first that returns half as much as its last.

    These are kept in policies/, since a long training ends elsewhere on another processor.
    """
    if not (kept := Path(__file__).parent / "policies" / task / name / POLICY).exists():
        rows = csv.DictReader((expert(task) / "log.csv").read_text().splitlines())
        returns = np.array([float(row["true_return"] or "nan") for row in rows])
        half = np.argmax(returns >= returns[-1] / 2)
        stage = len(returns) - 1 if name == "expert" else half + int(name.removeprefix("half"))
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(expert(task) / "stages" / f"{stage:06d}" / POLICY, kept)
    return kept


def half_trained(task: str) -> Path:
    return kept_policy(task, "half+0")


def half_trained_steps(task: str, seed: int, steps: int = 300_000) -> Path:
    """Exactly `steps` of that policy's sampled actions."""
    out = RUNS / "played" / f"{task}-half-{steps}-{seed}"
    if not (out / "stages").exists():
        shared = {"stochastic": True, "seed": seed, "threads": 1}
        length = onlooker.evaluate(task, half_trained(task), **shared)["mean_length"]
        for margin in count(1.2, 0.5):
            ample = played(task, half_trained(task), round(margin * steps / length), seed, True)
            if (demos := onlooker.load_demos(ample).select(slice(steps))).steps == steps:
                break
        onlooker.import_demos(demos, out, force=True)
    return out


def score(task: str, policy: Path | onlooker.Policy, seed: int, episodes: int = 50) -> float:
    return onlooker.evaluate(task, policy, episodes=episodes, seed=seed, threads=1)["mean_return"]


if __name__ == "__main__":
    for name in sys.argv[1:] or EXPERT_SEEDS:
        save_result("experts", name, score(name, expert(name), seed=0))
