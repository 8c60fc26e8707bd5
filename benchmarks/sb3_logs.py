"""Logs of a plain Stable-Baselines3 PPO script, with clipped actions, for studies to read.

    python benchmarks/sb3_logs.py [NAME...] [--seeds 1 2]

Each goes to runs/sb3/NAME-SEED, with the learner's last policy beside it. Finished ones are kept.
"""

import argparse

import gymnasium as gym
import numpy as np
import torch
import unusual_rewards
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from tools import RUNS

from onlooker import RecordingCallback

LOGS = RUNS / "sb3"
STEPS = 327_680
TASKS = {
    "cheetah": "HalfCheetah-v5",
    "cheetah_backwards": "HalfCheetah-v5",
    "reacher_spins": "Reacher-v5",
    "cheetah_holds_speed": "HalfCheetah-v5",
    "hopper_backwards": "Hopper-v5",
}


class Paying(gym.Wrapper):
    """The task with one of the unusual rewards."""

    def __init__(self, env, reward):
        super().__init__(env)
        self._reward = reward

    def step(self, action):
        reached, _, terminated, truncated, info = self.env.step(action)
        flags = np.array([terminated])
        reward = self._reward(None, action[None], reached[None], flags, info)
        return reached, float(reward[0]), terminated, truncated, info


def record(name: str, seed: int) -> None:
    out = LOGS / f"{name}-{seed}"
    if (out / "model.zip").exists():
        return
    reward = getattr(unusual_rewards, name, None)
    wrapper = (lambda env: Paying(env, reward)) if reward else None
    envs = VecNormalize(make_vec_env(TASKS[name], 8, seed=seed, wrapper_class=wrapper))
    model = PPO("MlpPolicy", envs, n_steps=512, batch_size=256, seed=seed, device="cpu")
    model.learn(STEPS, callback=RecordingCallback(out, clipped=True, force=True))
    envs.save(str(out / "vecnormalize.pkl"))
    model.save(out / "model.zip")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for chosen in arguments.names:
        for number in arguments.seeds:
            record(chosen, number)
