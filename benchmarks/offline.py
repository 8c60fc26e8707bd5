"""Batch RL beside cloning, at the default 30,000 gradient steps.

    python benchmarks/offline.py [PATTERN]

Each seed has data of its own. No method is given the task: it serves only for the score.
"""

import json
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from agents import half_trained_steps, kept_policy, learner_log, played, score
from tools import RESULTS, RUNS, run_cells

import onlooker

SEEDS = 11, 12, 13  # 1 to 3 and 101 served for tuning
# With klac's fixed weights. On tuning seeds Hopper fell at 0.025, and 0.25 held HalfCheetah back.
WALKERS = {"Hopper-v5": (0.08, 0.25), "HalfCheetah-v5": (0.025, 0.08), "Walker2d-v5": (0.08, 0.25)}
LEARNERS = {"Pendulum-v1": 163_840, "Reacher-v5": 163_840, "HalfCheetah-v5": 327_680}
PAPER = {"net_arch": [100, 100], "n_critics": 4, "batch_size": 64, "tau": 0.005}


def experts_log(task: str, seed: int) -> Path:
    return played(task, kept_policy(task, "expert"), 100, seed, stochastic=True)


def without_simulator(log: Path, seed: int) -> tuple[onlooker.Demos, Path]:
    """The bare steps of a learner, and the reward that natgrad finds in them."""
    demos, out = onlooker.load_demos(log), RUNS / "offline" / f"reward-{log.name}"
    bare = replace(demos, rewards=None, features=None, feature_names=(), feature_map=None)
    bare = replace(bare, task=None, env_kwargs=None)
    onlooker.recover(bare, out, method="natgrad", seed=seed, threads=1, resume=True)
    return bare, out


def measure(key, task, make, seed, method, steps=30_000, recover=False, **settings):
    demos, reward = without_simulator(make(seed), seed) if recover else (make(seed), None)
    out, settings = RUNS / "offline" / key, {"estimator": "none", **settings}
    shared = {"steps": steps, "seed": seed, "threads": 1, "resume": True, "settings": settings}
    result = onlooker.offline(demos, out, method=method, reward=reward, **shared)
    kept = {key: result[key] for key in ("data_return", "kl_weight", "kl")}
    return {"score": score(task, out, seed), **kept}


def rows():
    """Each log's name, task and maker, with a contender's name, seeds and arguments."""
    for task, weights in WALKERS.items():
        log = f"half-trained {task}", task, partial(half_trained_steps, task)
        for method in ("bc", "td3-bc", "bopah"):
            yield *log, method, SEEDS, {"method": method}
        for weight in weights:
            yield *log, f"klac at {weight}", SEEDS, {"method": "klac", "kl_weight": weight}
        for method in ("iql", "bopah-single"):
            yield *log, method, SEEDS[:1], {"method": method}
        if task == "HalfCheetah-v5":
            as_published = {"method": "bopah", "steps": 200_000, "model_steps": 0, **PAPER}
            yield *log, "bopah as published", SEEDS[:1], as_published
        for method in ("bc", "td3-bc"):
            log = f"expert {task}", task, partial(experts_log, task)
            yield *log, method, SEEDS, {"method": method}
    for task, steps in LEARNERS.items():
        log = f"learner {task}", task, partial(learner_log, task, steps)
        yield *log, "bc of the last stage", SEEDS, {"method": "bc", "last_stages": 1}
        yield *log, "td3-bc on natgrad's reward", SEEDS, {"method": "td3-bc", "recover": True}


def show() -> None:
    table = defaultdict(list)
    for key, row in sorted(json.loads((RESULTS / "offline.json").read_text()).items()):
        table[key.rpartition(", seed")[0]].append(row)
    for name, found in table.items():
        scores = [row["score"] for row in found]
        spread = f" ± {np.std(scores, ddof=1):.1f}" if len(scores) > 1 else ""
        weights = [row["kl_weight"] for row in found if row["kl_weight"]]
        print(f"{name}: {np.mean(scores):.1f}{spread}", scores, weights or "")


if __name__ == "__main__":
    cells = {}
    for log, task, make, name, seeds, arguments in rows():
        for seed in seeds:
            key = f"{log}, {name}, seed {seed}"
            cells[key] = partial(measure, key, task, make, seed, **arguments)
    run_cells("offline", cells)
    show()
