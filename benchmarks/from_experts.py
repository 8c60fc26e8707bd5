"""`drex` on a half-trained demonstrator, and `maxent` beside `bc` on the grid.

    python benchmarks/from_experts.py [PATTERN]

Each seed has episodes of its own.
"""

from functools import partial
from pathlib import Path

import numpy as np
from agents import SEEDS, half_trained, played
from tools import RUNS, run_cells

import onlooker
from onlooker.irl.envs.grid import DYNAMICS, GRID, REWARDS
from onlooker.irl.envs.task import Task
from onlooker.irl.models.soft_mdp import SoftMDP
from onlooker.irl.models.tabular import tabular_policy

CHEETAH = "HalfCheetah-v5"


def scored(task: str, policy: Path, rival: Path, seed: int) -> dict:
    result = onlooker.evaluate(task, policy, expert=rival, episodes=50, seed=seed, threads=1)
    return {key: result[key] for key in ("mean_return", "expert_return", "normalized_score")}


def recover(task: str, demos: Path, method: str, seed: int, **options: object) -> Path:
    out = RUNS / "from_experts" / f"{demos.stem}-{method}-{seed}"
    shared = {"task": task, "seed": seed, "threads": 1, "resume": True}
    onlooker.recover(demos, out, method=method, **shared, **options)
    return out


def half_cheetah_from_clone(seed: int) -> dict:
    demonstrator = half_trained(CHEETAH)
    demos, unguided = played(CHEETAH, demonstrator, 5, seed), {"guidance": 0, "check": False}
    reward = recover(CHEETAH, demos, "drex", seed, features="generic", settings=unguided)
    out, shared = reward.with_name(f"{reward.name}-observer"), {"threads": 1, "resume": True}
    onlooker.train(CHEETAH, out, reward=reward, init=reward, steps=1_000_000, seed=seed, **shared)
    return scored(CHEETAH, out, demonstrator, seed)


def grid(seed: int) -> dict:
    """The largest difference in any state's share of the visits, counted in new episodes."""
    task, folder = Task(GRID), RUNS / "from_experts" / f"grid-{seed}"
    best = SoftMDP(DYNAMICS, 0.96, 0.3).plan(REWARDS)
    soft_optimal = tabular_policy(task.observation_space, task.action_space, best)

    def visits(name: str, policy: Path | onlooker.Policy, seed: int) -> np.ndarray:
        shared = {"episodes": 500, "stochastic": True, "threads": 1, "force": True}
        onlooker.record(GRID, folder / name, policy=policy, seed=seed, **shared)
        return onlooker.load_demos(folder / name).observations.mean(axis=0, dtype=float)

    shown = visits("expert", soft_optimal, seed)
    errors = {}
    for method in ("maxent", "bc"):
        out = recover(GRID, folder / "expert", method, seed)
        errors[f"{method}, in thousandths"] = (
            1000 * abs(visits(method, out, seed + 50) - shown).max()
        )
    return errors


MEASURES = {
    f"half-trained {CHEETAH}, from the clone, drex": half_cheetah_from_clone,
    "grid": grid,
}

if __name__ == "__main__":
    cells = {f"{k}, seed {s}": partial(f, s) for k, f in MEASURES.items() for s in SEEDS}
    run_cells("from_experts", cells)
