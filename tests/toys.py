"""Tiny tasks whose best behaviour is known, named as `toys:Target-v0`, and functions for users."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

TARGET = "toys:Target-v0"
CHOICE = "toys:Choice-v0"
ENDLESS = "toys:Endless-v0"
COUNTER = "toys:Counter-v0"
LAMPS = "toys:Lamps-v0"
DIALS = "toys:Dials-v0"
CLIFF = "toys:Cliff-v0"
SLOPE = "toys:Slope-v0"
STAIRS = "toys:Stairs-v0"

# Every setting that the tests' results depend on, so that a change of defaults leaves them alone.
SMALL_PPO = {
    "n_envs": 4,
    "n_steps": 64,
    "batch_size": 64,
    "n_epochs": 4,
    "learning_rate": 3e-3,
    "decay_learning_rate": False,
    "gamma": 0.5,
    "gae_lambda": 0.9,
    "ent_coef": 0.0,
    "log_std_init": -0.5,
    "net_arch": "16",
}
STAGE = 256
SHORT_NATGRAD = {"wide_terms": 0, "fit_rounds": 2, "folds": 2, "clone_min_updates": 30}
SMALL_CRITICS = {"gamma": 0.5, "net_arch": "32", "n_critics": 2, "learning_rate": 0.01}


class Target(gym.Env):
    """The best action is 0.8 times the observation's first number."""

    def __init__(self, pay=1.0, fault=None):
        self.observation_space = spaces.Box(-1, 1, (2,))
        self.action_space = spaces.Box(-1, 1, (1,))
        self.pay, self.fault = pay, fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.seen, {}

    def step(self, action):
        assert abs(action[0]) <= 1
        reward = -self.pay * float(action[0] - 0.8 * self.seen[0]) ** 2
        self.reset()
        if self.fault == "raises":
            raise RuntimeError("a loose wire")
        if self.fault == "prints":
            print("chatter")
        seen = self.seen * np.nan if self.fault == "observation" else self.seen
        return seen, np.nan if self.fault == "reward" else reward, False, False, {}


class Choice(gym.Env):
    """Repeating the cue pays 1. Its spaces are the awkward ones: a Dict, and counts from -1."""

    def __init__(self):
        self.action_space = spaces.Discrete(3, start=-1)
        self.observation_space = spaces.Dict(
            cue=spaces.Discrete(3, start=-1), noise=spaces.Box(-1, 1, (1,))
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(-1, 2))
        return {"cue": self.cue, "noise": self.np_random.random(1, np.float32)}, {}

    def step(self, action):
        reward = float(action == self.cue)
        return self.reset()[0], reward, False, False, {}


class Counter(gym.Env):
    """Shows its age, pays it, and terminates on a positive action."""

    def __init__(self):
        self.observation_space = spaces.Box(0, np.inf, (1,))
        self.action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.age += 1
        info = {"x_position": 10.0 * self.age, "label": "not a number"}
        return np.full(1, self.age, np.float32), self.age, bool(action[0] > 0), False, info


class Typist(Target):
    def __init__(self):
        super().__init__()
        self.action_space = spaces.Text(2)


gym.register("Target-v0", Target, max_episode_steps=10)
gym.register("Choice-v0", Choice, max_episode_steps=10)
gym.register("Counter-v0", Counter, max_episode_steps=4)
gym.register("Typist-v0", Typist, max_episode_steps=10)
gym.register("Endless-v0", Target)


def first_action(observations, actions, next_observations, terminated, info):
    return actions[:, 0]


def push_features(observations, actions, next_observations, terminated, info):
    return {"push": actions[:, 0]}


def nan_features(observations, actions, next_observations, terminated, info):
    return {"broken": actions[:, 0] * np.nan}


class Lamps(gym.Env):
    """Two lamps, one red or green and one dim or bright. Each choice that names its lamp pays 1.

    The observation is a picture, or a picture of the first beside a number for the second.
    """

    def __init__(self, mixed=False):
        picture = spaces.Box(0, 255, (6, 6, 3), np.uint8)
        both = spaces.Dict(picture=picture, level=spaces.Box(0, 1, (1,)))
        self.observation_space, self.mixed = both if mixed else picture, mixed
        self.action_space = spaces.MultiDiscrete([2, 3], start=[0, 1])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        colour, level = self.lit = self.np_random.integers([0, 1], [2, 4])
        picture = np.zeros((6, 6, 3), np.uint8)
        picture[:3, :, colour] = 255
        if self.mixed:
            return {"picture": picture, "level": np.full(1, level / 3, np.float32)}, {}
        picture[3:, 2 * level - 2 : 2 * level, 2] = 200
        return picture, {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = float((action == self.lit).sum())
        return self.reset()[0], reward, False, False, {}


class Unbounded(Target):
    def __init__(self):
        super().__init__()
        self.action_space = spaces.Box(-np.inf, np.inf, (1,))

    def step(self, action):
        return super().step(action.clip(-1, 1))


class Dials(Target):
    """Each of two choices pays 1 for naming the sign of its number."""

    def __init__(self, count=2):
        super().__init__()
        self.action_space = spaces.MultiDiscrete([count, count])

    def step(self, action):
        reward = float((action == (self.seen > 0)).sum())
        return self.reset()[0], reward, False, False, {}


gym.register("Lamps-v0", Lamps, max_episode_steps=10)
gym.register("Unbounded-v0", Unbounded, max_episode_steps=10)
gym.register("Dials-v0", Dials, max_episode_steps=10)


class Cliff(gym.Env):
    """Action 1 ends the episode. The observation is noise, so only the end tells."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        return self.reset()[0], 1.0, bool(action), False, {}


class Slope(gym.Env):
    """The action is the next height, which is seen and paid. Every method can express that."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, pay=1.0):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return action.copy(), self.pay * float(action[0]), False, False, {}


class Stairs(Slope):
    observation_space = action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return 1, {}

    def step(self, action):
        return int(action), self.pay * float(action - 1), False, False, {}


gym.register("Cliff-v0", Cliff, max_episode_steps=10)
gym.register("Slope-v0", Slope, max_episode_steps=10)
gym.register("Stairs-v0", Stairs, max_episode_steps=10)
