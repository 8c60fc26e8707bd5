"""TRGPPO beside PPO: on a bandit whose best arm starts unlikely, and in time.

    python benchmarks/trust_region.py bandit|overhead

Run `overhead` on an idle machine. studies/trgppo.toml compares the two on MuJoCo.
"""

import argparse
import tempfile
from collections.abc import Callable

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from scipy.special import softmax
from tools import save_result, seconds

import onlooker
from onlooker.irl.envs.rollout import Runner
from onlooker.irl.envs.task import Task
from onlooker.irl.learners.trgppo import TRGPPO
from onlooker.irl.models.tabular import policy_table, tabular_policy
from onlooker.irl.runtime import Runtime, available_cores, limit_threads

REWARDS, FIRST_PROBABILITIES = np.array([1.0, 0.5, 0.0]), np.array([0.01, 0.79, 0.2])


class Bandit(gym.Env):
    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(len(REWARDS))

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, REWARDS[action], True, False, {}


def bandit() -> dict:
    """The best arm's probability after twelve updates of 256 pulls, over twenty seeds.

    The rate and the epochs are enough for each update to reach its clip range.
    """
    gym.register("Bandit-v0", Bandit, max_episode_steps=1)
    start = tabular_policy(
        Bandit.observation_space, Bandit.action_space, np.log([FIRST_PROBABILITIES])
    )
    settings = {"n_steps": 16, "n_epochs": 100, "learning_rate": 0.005, "critic_warmup": 0}
    settings |= {"decay_learning_rate": False, "net_arch": ()}

    def probability(learner: str, seed: int, updates: int) -> float:
        with tempfile.TemporaryDirectory() as out:
            shared = {"init": start, "seed": seed, "threads": 1, "settings": settings}
            onlooker.train("Bandit-v0", out, learner=learner, steps=256 * updates, **shared)
            return softmax(policy_table(onlooker.load_policy(out))[0])[0]

    return {
        learner: [probability(learner, seed, 12) for seed in range(1, 21)]
        for learner in ("ppo", "trgppo")
    }


def overhead() -> dict:
    """The time of solving the ranges over that of the rest of an update, which is PPO's."""
    return {task: _overhead(Task(task)) for task in ("Reacher-v5", "HalfCheetah-v5", "CartPole-v1")}


def _overhead(task: Task) -> list[float]:
    cores, spent = available_cores(), []
    agent = TRGPPO().start(task, Runtime(1, cores), None)
    solve: Callable = agent._clip_ranges

    def timed(*arguments):
        found = []
        spent.append(seconds(lambda: found.append(solve(*arguments))))
        return found[0]

    agent._clip_ranges = timed
    with limit_threads(1), Runner(task, 16, np.random.SeedSequence(1), cores) as runner:
        totals = [seconds(agent.advance, runner, lambda r: r.true_rewards, 1.0) for _ in range(6)]
    return [part / (total - part) for part, total in zip(spent[1:], totals[1:], strict=True)]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (bandit, overhead)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    chosen = parser.parse_args().part
    save_result("trust_region", chosen, parts[chosen]())
