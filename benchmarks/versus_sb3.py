"""Does our PPO learn as well as Stable-Baselines3's at equal steps and settings?

Both are scored in the same way: deterministic actions, Stable-Baselines3's `evaluate_policy`, ten
episodes on plain Gymnasium, every 65,536 steps. Finished runs are kept in runs/versus_sb3.

    python benchmarks/versus_sb3.py [--only ours|sb3]
"""

import argparse
import json
from collections.abc import Iterator

import numpy as np
import torch
from baselines import OURS, UPDATE_STEPS, sb3_ppo
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv, VecNormalize
from tools import RUNS, save_result

from onlooker.irl.envs.task import Task
from onlooker.irl.learners.ppo import PPO
from onlooker.irl.learners.training import Training
from onlooker.irl.runtime import Runtime

CACHE = RUNS / "versus_sb3"
INTERVAL, SHORT, LONG, EPISODES = 65_536, 327_680, 1_048_576, 10
COMPARISONS = [
    *((task, SHORT, (1, 2, 3, 4, 5)) for task in ("Reacher-v5", "Hopper-v5")),
    *((task, LONG, (1, 2, 3)) for task in ("Reacher-v5", "Hopper-v5", "HalfCheetah-v5")),
    # Some seeds learn to run on their back and some on their feet, so three say little.
    ("HalfCheetah-v5", LONG, (1, 2, 3, 4, 5, 6)),
]


def evaluation_envs(task: str) -> VecEnv:
    return make_vec_env(task, EPISODES, seed=10_000)


def sb3_scores(task: str, seed: int, steps: int) -> Iterator[tuple[int, float]]:
    model = sb3_ppo(task, seed)
    while model.num_timesteps < steps:
        model.learn(INTERVAL, reset_num_timesteps=False)
        envs = VecNormalize(evaluation_envs(task), training=False, norm_reward=False)
        envs.obs_rms = model.get_vec_normalize_env().obs_rms
        yield model.num_timesteps, float(evaluate_policy(model, envs, EPISODES)[0])


def our_scores(task: str, seed: int, steps: int) -> Iterator[tuple[int, float]]:
    training = Training(Task(task), PPO(**OURS), Runtime(seed), lambda r: r.true_rewards, steps)
    for _ in training.stages("ours"):
        if training.steps_done % INTERVAL == 0:
            score, _ = evaluate_policy(training.agent.policy, evaluation_envs(task), EPISODES)
            yield training.steps_done, float(score)


def curve(side: str, task: str, seed: int) -> dict[str, float]:
    """Nothing decays, so the start of a long run is also a short run."""
    path = CACHE / f"{side}-{task}-{seed}.json"
    if not path.exists():
        steps = max(n for name, n, seeds in COMPARISONS if name == task and seed in seeds)
        scores = sb3_scores if side == "sb3" else our_scores
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(dict(scores(task, seed, steps))))
    return json.loads(path.read_text())


def compare(task: str, steps: int, seeds: tuple[int, ...]) -> dict:
    marks = range(INTERVAL, steps + 1, INTERVAL)
    curves = {
        side: np.array([[curve(side, task, seed)[str(mark)] for mark in marks] for seed in seeds])
        for side in ("ours", "sb3")
    }
    lower = min(values.mean(axis=0)[-1] for values in curves.values())
    row: dict = {"seeds": seeds, "lower_score": lower}
    for side, values in curves.items():
        row[side] = {
            "scores": values[:, -1].round(2).tolist(),
            "mean": values[:, -1].mean(),
            "std": values[:, -1].std(ddof=1),
            "steps_to_lower_score": marks[int(np.argmax(values.mean(axis=0) >= lower))],
        }
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["ours", "sb3"], help="train one side and stop")
    only = parser.parse_args().only
    torch.set_num_threads(1)
    assert INTERVAL % UPDATE_STEPS == 0
    if only:
        for task, _, seeds in COMPARISONS:
            for seed in seeds:
                curve(only, task, seed)
        return
    for task, steps, seeds in COMPARISONS:
        save_result(
            "versus_sb3", f"{task}, {steps} steps, {len(seeds)} seeds", compare(task, steps, seeds)
        )


if __name__ == "__main__":
    main()
