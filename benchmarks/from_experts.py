"""The methods that learn from a finished expert, beside `bc`, with their default settings.

    python benchmarks/from_experts.py [PATTERN]

Each seed has episodes of its own. The Pendulum cells need stable-baselines' expert_pendulum.npz,
at the path in the variable EXPERT_PENDULUM.
"""

import os
from functools import partial
from pathlib import Path

import numpy as np
from agents import EXPERT_SEEDS, SEEDS, expert, half_trained, played
from tools import RUNS, run_cells

import onlooker
from onlooker.irl.envs.grid import DYNAMICS, GRID, REWARDS
from onlooker.irl.envs.task import Task
from onlooker.irl.models.soft_mdp import SoftMDP
from onlooker.irl.models.tabular import tabular_policy

PENDULUM, HOPPER, CHEETAH = "Pendulum-v1", "Hopper-v5", "HalfCheetah-v5"


def scored(task: str, policy: Path, rival: Path, seed: int) -> dict:
    result = onlooker.evaluate(task, policy, expert=rival, episodes=50, seed=seed, threads=1)
    return {key: result[key] for key in ("mean_return", "expert_return", "normalized_score")}


def recover(task: str, demos: Path, method: str, seed: int, **options: object) -> Path:
    out = RUNS / "from_experts" / f"{demos.stem}-{method}-{seed}"
    shared = {"task": task, "seed": seed, "threads": 1, "resume": True}
    onlooker.recover(demos, out, method=method, **shared, **options)
    return out


def imitate(task: str, episodes: int, method: str, seed: int) -> dict:
    asked = {"expert": expert(task)} if method == "dagger" else {}
    out = recover(task, played(task, expert(task), episodes, seed), method, seed, **asked)
    return scored(task, out, expert(task), seed)


def retrain(task: str, demos: Path, rival: Path, method: str, steps: int, seed: int) -> dict:
    """A new agent, from scratch, on the frozen reward. `bc` has none, and stands for itself."""
    if method == "bc":
        return scored(task, recover(task, demos, method, seed), rival, seed)
    reward = recover(task, demos, method, seed, features="generic")
    fresh = reward.with_name(f"{reward.name}-fresh")
    onlooker.train(task, fresh, reward=reward, steps=steps, seed=seed, threads=1, resume=True)
    correlation = onlooker.inspect(reward)["segment_correlation"]
    return {**scored(task, fresh, rival, seed), "segment_correlation": correlation}


def pendulum(method: str, seed: int) -> dict:
    demos = Path(os.environ["EXPERT_PENDULUM"])
    return retrain(PENDULUM, demos, demos, method, 1_000_000, seed)


def cheetah(method: str, seed: int) -> dict:
    demos = played(CHEETAH, expert(CHEETAH), 5, seed)
    return retrain(CHEETAH, demos, expert(CHEETAH), method, 3_000_000, seed)


def half_cheetah(method: str, seed: int) -> dict:
    demonstrator = half_trained(CHEETAH)
    demos = played(CHEETAH, demonstrator, 5, seed)
    return retrain(CHEETAH, demos, demonstrator, method, 1_000_000, seed)


def half_cheetah_from_clone(seed: int) -> dict:
    demonstrator = half_trained(CHEETAH)
    reward = recover(
        CHEETAH, played(CHEETAH, demonstrator, 5, seed), "drex", seed, features="generic"
    )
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
    **{
        f"{task}, 5 episodes, {method}": partial(imitate, task, 5, method)
        for task in EXPERT_SEEDS
        for method in ("bc", "gail", "dagger")
    },
    **{f"{HOPPER}, 1 episode, {m}": partial(imitate, HOPPER, 1, m) for m in ("bc", "gail")},
    **{f"{PENDULUM}, fresh, {m}": partial(pendulum, m) for m in ("bc", "airl", "maxent")},
    f"{CHEETAH}, fresh, airl": partial(cheetah, "airl"),
    **{f"half-trained {CHEETAH}, fresh, {m}": partial(half_cheetah, m) for m in ("bc", "drex")},
    f"half-trained {CHEETAH}, from the clone, drex": half_cheetah_from_clone,
    "grid": grid,
}

if __name__ == "__main__":
    cells = {f"{k}, seed {s}": partial(f, s) for k, f in MEASURES.items() for s in SEEDS}
    run_cells("from_experts", cells)
