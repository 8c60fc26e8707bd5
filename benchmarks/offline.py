"""Batch RL beside cloning, at the default 30,000 gradient steps.

    python benchmarks/offline.py [PATTERN]

Each seed has data of its own. No method is given the task: it serves only for the score.
"""

from functools import partial
from pathlib import Path

from agents import SEEDS, half_trained_steps, learner_log, score
from tools import RUNS, run_cells

import onlooker

FIXED_WEIGHTS = (0.025, 0.08, 0.25)
PENDULUM, HOPPER, CHEETAH = "Pendulum-v1", "Hopper-v5", "HalfCheetah-v5"
DATA = {
    "Pendulum log": (PENDULUM, partial(learner_log, PENDULUM, 163_840)),
    "half-trained Hopper": (HOPPER, partial(half_trained_steps, HOPPER)),
    "half-trained HalfCheetah": (CHEETAH, partial(half_trained_steps, CHEETAH)),
    "HalfCheetah log": (CHEETAH, partial(learner_log, CHEETAH, 327_680)),
}


def recovered(demos: Path, seed: int) -> Path:
    out = RUNS / "offline" / f"reward-{demos.name}"
    onlooker.recover(demos, out, features="generic", seed=seed, threads=1, resume=True)
    return out


def measure(data: str, seed: int, name: str, method: str, recover: bool, settings: dict) -> dict:
    task, make = DATA[data]
    demos, out = make(seed), RUNS / "offline" / f"{data}-{name}-{seed}"
    reward = recovered(demos, seed) if recover else None
    shared = {"seed": seed, "threads": 1, "resume": True, "settings": settings}
    result = onlooker.offline(demos, out, method=method, reward=reward, **shared)
    kept = {key: result[key] for key in ("data_return", "estimated_return", "kl_weight", "kl")}
    return {"score": score(task, out, seed), **kept}


def contenders(data: str) -> dict[str, tuple[str, bool, dict]]:
    rows = {"bc": ("bc", False, {})}
    if data.startswith("half-trained"):
        rows |= {f"klac at {w}": ("klac", False, {"kl_weight": w}) for w in FIXED_WEIGHTS}
    else:
        rows["bc of the last stage"] = ("bc", False, {"last_stages": 1})
        rows["klac"] = ("klac", False, {})
    if data == "HalfCheetah log":
        return rows | {"klac on the recovered reward": ("klac", True, {})}
    return rows | {"bopah": ("bopah", False, {})}


if __name__ == "__main__":
    cells = {
        f"{data}, {name}, seed {seed}": partial(measure, data, seed, name, *how)
        for data in DATA
        for name, how in contenders(data).items()
        for seed in SEEDS
    }
    run_cells("offline", cells)
