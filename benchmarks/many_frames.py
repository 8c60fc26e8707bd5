"""A quick task with Atari's observations, in which no frame repeats, and its expert."""

import gymnasium as gym
import numpy as np

SIDE, BALL, LENGTH = 84, 6, 1000


class Sides(gym.Env):
    """Name the side on which the ball appears. The top row is noise."""

    observation_space = gym.spaces.Box(0, 255, (SIDE, SIDE), np.uint8)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.frame(), {}

    def step(self, action):
        reward = float(action == self.side)
        return self.frame(), reward, False, False, {}

    def frame(self):
        picture, noise = np.zeros((SIDE, SIDE), np.uint8), self.np_random.bytes(SIDE)
        self.side, row, column = noise[0] % 2, 1 + noise[1] % 72, noise[2] % 36
        picture[0] = np.frombuffer(noise, np.uint8) // 8
        column += self.side * SIDE // 2
        picture[row : row + BALL, column : column + BALL] = 255
        return picture


def make():
    return gym.wrappers.TimeLimit(gym.wrappers.FrameStackObservation(Sides(), 4), LENGTH)


def expert(frames):
    return int(frames[-1, 1:, SIDE // 2 :].any())
