"""Small tasks that each ask one thing of a learner: sight, memory, graphs, or a choice of way."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from .grid import MOVES

Outcome = tuple[Any, float, bool, bool, dict[str, Any]]


class NavigationEnv(gym.Env):
    """A red, a green and a blue landmark lie in a room, and `goal` names one of them.

    The picture is centred on the agent, one pixel a cell. Reaching the named landmark gives a
    reward of 1, any other −1, and either ends the episode. Any other step costs 0.05, so only
    success has a positive return.
    """

    ROOM, VIEW, WALL = 5, 9, 64

    def __init__(self) -> None:
        image = spaces.Box(0, 255, (self.VIEW, self.VIEW, 3), np.uint8)
        self.observation_space = spaces.Dict(goal=spaces.Discrete(3), image=image)
        self.action_space = spaces.Discrete(len(MOVES))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        cells = self.np_random.choice(self.ROOM**2, 4, replace=False)
        places = np.stack(np.divmod(cells, self.ROOM), axis=1)
        self._position, self._landmarks = places[0], places[1:]
        self._goal = int(self.np_random.integers(3))
        margin = self.VIEW // 2
        self._canvas = np.full((self.ROOM + 2 * margin,) * 2 + (3,), self.WALL, np.uint8)
        floor = self._canvas[margin:-margin, margin:-margin]
        floor[:] = 0
        floor[*self._landmarks.T, range(3)] = 255
        return self._observation(), {}

    def step(self, action: int) -> Outcome:
        self._position = (self._position + MOVES[action]).clip(0, self.ROOM - 1)
        arrived = (self._position == self._landmarks).all(axis=1)
        reward = 2.0 * arrived[self._goal] - 1 if arrived.any() else -0.05
        return self._observation(), reward, bool(arrived.any()), False, {}

    def _observation(self) -> dict[str, Any]:
        top, left = self._position
        view = self._canvas[top : top + self.VIEW, left : left + self.VIEW]
        return {"goal": self._goal, "image": view.copy()}


class MemoryEnv(gym.Env):
    """The first observation shows a cue of ±1. The sixth and last reward is cue × action.

    The best return is 1, and without a memory it is 0 on average.
    """

    LENGTH = 6

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-1, 1, (2,))  # the cue, and the share of time gone
        self.action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._cue, self._age = float(self.np_random.choice([-1, 1])), 0
        return np.array([self._cue, 0], np.float32), {}

    def step(self, action: np.ndarray) -> Outcome:
        self._age += 1
        ended = self._age == self.LENGTH
        obs = np.array([0, self._age / self.LENGTH], np.float32)
        return obs, ended * self._cue * float(action[0]), ended, False, {}


class GraphEnv(gym.Env):
    """Are the two marked nodes of a random graph linked? Half are. A right answer earns 1."""

    def __init__(self, padded_size: int = 10) -> None:
        self._size = padded_size
        self.observation_space = spaces.Dict(
            adjacency=spaces.Box(0, 1, (padded_size, padded_size)),
            mask=spaces.MultiBinary(padded_size),
            nodes=spaces.Box(0, 1, (padded_size, 3)),  # first mark, second mark, unmarked
        )
        self.action_space = spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        rng = self.np_random
        mask = np.arange(self._size) < rng.integers(4, 9)
        upper = np.triu(rng.random((self._size, self._size)) < 0.5, 1) & mask
        adjacency = (upper | upper.T).astype(np.float32)
        marked = rng.choice(mask.sum(), 2, replace=False)
        kinds = np.full(self._size, 2)
        kinds[marked] = 0, 1
        nodes = np.eye(3, dtype=np.float32)[kinds] * mask[:, None]
        self._linked = adjacency[*marked]
        self._obs = {"adjacency": adjacency, "mask": mask.astype(np.int8), "nodes": nodes}
        return self._obs, {}

    def step(self, action: int) -> Outcome:
        return self._obs, float(action == self._linked), True, False, {}


class DiscEnv(gym.Env):
    """A point must get round a disc, on either side, to the goal behind it.

    The action is its velocity. The goal earns 10 and the disc −10, and both end the episode. Each
    step costs 0.1. `info` has `is_success`.
    """

    RADIUS, GOAL, GOAL_RADIUS, SPEED = 0.4, np.array([0.0, 1.0]), 0.15, 0.1

    def __init__(self) -> None:
        self.observation_space = spaces.Box(-1.5, 1.5, (2,))
        self.action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._position = self.np_random.uniform(-0.05, 0.05, 2) - self.GOAL
        return self._position.astype(np.float32), {}

    def step(self, action: np.ndarray) -> Outcome:
        self._position = (self._position + self.SPEED * action).clip(-1.5, 1.5)
        crashed = bool(np.linalg.norm(self._position) < self.RADIUS)
        arrived = bool(np.linalg.norm(self._position - self.GOAL) < self.GOAL_RADIUS)
        reward, obs = 10.0 * arrived - 10.0 * crashed - 0.1, self._position.astype(np.float32)
        return obs, reward, arrived or crashed, False, {"is_success": arrived}


def discrete_pendulum(**arguments: Any) -> gym.Env:
    """Pendulum with the torques −2, −1, 0, 1 and 2."""
    from gymnasium.envs.classic_control import PendulumEnv

    torques = np.linspace(-2, 2, 5, dtype=np.float32)[:, None]
    choices: Any = spaces.Discrete(len(torques))
    return gym.wrappers.TransformAction(PendulumEnv(**arguments), torques.__getitem__, choices)


gym.register("onlooker/Navigation-v0", f"{__name__}:NavigationEnv", max_episode_steps=20)
gym.register("onlooker/Memory-v0", f"{__name__}:MemoryEnv", max_episode_steps=MemoryEnv.LENGTH)
gym.register("onlooker/Graph-v0", f"{__name__}:GraphEnv", max_episode_steps=1)
gym.register("onlooker/Disc-v0", f"{__name__}:DiscEnv", max_episode_steps=100)
gym.register("onlooker/DiscretePendulum-v0", f"{__name__}:discrete_pendulum", max_episode_steps=200)
