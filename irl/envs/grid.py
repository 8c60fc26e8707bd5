"""The 5 × 5 grid of Jacq et al. (2019), small enough that everything about it can be computed.

A step's reward is that of the cell that it starts in. Walls clamp, and every action in the centre
or in the goal leads back to the start. State 5 · row + column is the cell (row, column).
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

GRID = "onlooker/Grid-v0"
SHAPE = (5, 5)
START = 0
MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])  # up, down, left, right


def _tables() -> tuple[np.ndarray, np.ndarray]:
    cells = np.moveaxis(np.indices(SHAPE), 0, -1)
    rows, columns = np.moveaxis(cells[:, :, None] + MOVES, -1, 0)
    successors = np.ravel_multi_index((rows, columns), SHAPE, mode="clip")
    successors[2, 2] = successors[4, 4] = START
    rewards = np.full(successors.shape, -1.0)
    rewards[0, 4], rewards[4, 0], rewards[4, 4] = -12, 0, 10
    return successors.reshape(-1, len(MOVES)), rewards.reshape(-1, len(MOVES))


SUCCESSORS, REWARDS = _tables()  # each (states, actions)
DYNAMICS = np.eye(len(SUCCESSORS))[SUCCESSORS]  # P(s'|s, a)


class GridEnv(gym.Env):
    def __init__(self) -> None:
        self.observation_space = spaces.Discrete(len(SUCCESSORS))
        self.action_space = spaces.Discrete(len(MOVES))
        self._state = START
        # As Gymnasium's tabular tasks list them: (probability, next state, reward, terminated).
        self.P = [
            [[(1.0, state, reward, False)] for state, reward in zip(*rows, strict=True)]
            for rows in zip(SUCCESSORS.tolist(), REWARDS.tolist(), strict=True)
        ]
        self.initial_state_distrib = np.eye(len(SUCCESSORS))[START]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = START
        return self._state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        reward = float(REWARDS[self._state, action])
        self._state = int(SUCCESSORS[self._state, action])
        return self._state, reward, False, False, {}


gym.register(GRID, f"{__name__}:GridEnv", max_episode_steps=1000)
