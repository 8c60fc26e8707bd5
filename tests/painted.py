"""A task whose frames show its state, so that a test can read an episode back from a video."""

import os
from pathlib import Path

import gymnasium as gym
import numpy as np


class Painted(gym.Env):
    """Red is the position, which actions move until it passes 190. Green depends on the seed."""

    metadata = {"render_modes": ["rgb_array", "human"], "render_fps": 50}  # noqa: RUF012
    observation_space = gym.spaces.Box(0, 255, (1,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, render_mode=None, fault=None, window=None):
        self.render_mode, self.fault, self.window = render_mode, fault, window

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.green = 0.0, self.np_random.integers(256)
        return np.array([self.position], np.float32), {}

    def step(self, action):
        print("Environments may print.")
        if self.fault == "step":
            raise RuntimeError("the wheel\ncame off")
        self.position += 50 * float(action[0])
        if self.render_mode == "human":
            with Path(self.window).open("a") as window:
                print(self.position, file=window)
        return np.array([self.position], np.float32), 0.0, self.position > 190, False, {}

    def render(self):
        if self.fault == "crash":
            os.kill(os.getpid(), 9)  # as sudden as a graphics driver's abort, without a core dump
        if self.fault == "pygame":
            raise gym.error.DependencyNotInstalled("pygame is not installed")
        # Odd sides, which an mp4 cannot have.
        return np.full((41, 251, 3), (self.position, self.green, 0), np.uint8)


class Blind(Painted):
    metadata = {"render_modes": []}  # noqa: RUF012


gym.register("Painted-v0", Painted, max_episode_steps=8)
gym.register("Blind-v0", Blind, max_episode_steps=8)
