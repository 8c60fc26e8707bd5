"""A task for worker processes, in which it can be made to fail."""

import os

import gymnasium as gym
import numpy as np

LEVEL = 0.0  # which shows only late


class Moody(gym.Env):
    """Its episodes differ in length, and only some steps have a number in their info."""

    observation_space = gym.spaces.Box(-9, 9, (2,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, fault=None, home=None):
        self.fault, self.is_away, self.steps = fault, os.getpid() != home, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 2), {}

    def step(self, action):
        self.steps += 1
        if self.fault and self.is_away and self.steps == 100:
            if self.fault == "dies":
                os.kill(os.getpid(), 9)
            raise RuntimeError("a loose wire")
        luck = self.np_random.random()
        info = {"luck": luck} if luck < 0.3 else {}
        return (
            np.array([luck, action[0]]),
            luck + LEVEL * (self.steps > 35),
            luck < 0.1,
            False,
            info,
        )


gym.register("Moody-v0", Moody, max_episode_steps=7, disable_env_checker=True)


def level(obs, actions, next_obs, terminated, info):
    return np.full(len(obs), LEVEL)
