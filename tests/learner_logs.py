"""Logs of scripted learners, which cost no training."""

from dataclasses import replace

import numpy as np
from gymnasium import spaces

from onlooker import Demos
from onlooker.irl.runtime import Runtime


def climbing(width=3, stages=8, steps=500):
    """The two actions set the first two observations, of which the learner seeks the first.

    The other observations are noise.
    """
    rng, stage = np.random.default_rng(0), np.repeat(range(stages), steps)
    actions = rng.normal(stage[:, None] * [0.2, 0], 0.5 * 0.95 ** stage[:, None])
    obs = rng.standard_normal((len(stage) + 1, width), np.float32)
    obs[1:, :2] = actions + 0.1 * obs[1:, :2]
    return Demos.from_arrays(
        obs[:-1],
        actions,
        next_observations=obs[1:],
        stage=stage,
        episode=np.arange(len(stage)) // 50,
        action_space=spaces.Box(-np.inf, np.inf, (2,)),
    )


def with_features(demos):
    """The first two observations, and a constant."""
    values = np.column_stack([demos.next_observations[:, :2], np.ones(demos.steps, np.float32)])
    return replace(demos, features=values, feature_names=("height", "side", "one"))


def in_units(demos, obs=1, actions=1, features=1):
    factors = {"observations": obs, "next_observations": obs, "actions": actions}
    factors |= {} if demos.features is None else {"features": features}
    return replace(demos, **{n: getattr(demos, n) * np.float32(f) for n, f in factors.items()})


def walk(*episodes, stage=None):
    """On cells 0 to 6 from cell 2. Action 1 steps right, to a goal; action 0 left, to a pit."""
    cells = [2 + np.cumsum([0, *(2 * np.array(actions) - 1)]) for actions in episodes]
    ended = [bool(each[-1] in (0, 6)) for each in cells]
    return Demos.from_arrays(
        cells,
        [np.array(actions) for actions in episodes],
        terminated=ended,
        truncated=[not each for each in ended],
        stage=stage,
        observation_space=spaces.Discrete(7),
        action_space=spaces.Discrete(2),
    )


def corridor(rightwards=(0.5, 0.6, 0.7, 0.8, 0.9), episodes=80):
    """A learner on `walk`, with these probabilities of a step to the right."""
    rng = np.random.default_rng(0)

    def episode(probability):
        actions = (rng.random(40) < probability).astype(int)
        ends = np.isin(2 + np.cumsum(2 * actions - 1), (0, 6))
        return actions[: ends.argmax() + 1] if ends.any() else actions

    stage = np.repeat(range(len(rightwards)), episodes).tolist()
    return walk(*(episode(rightwards[k]) for k in stage), stage=stage)


def fit(method, demos):
    return method.fit(demos, Runtime())


def rewards_of(recovery, demos):
    return recovery.reward.values(demos.transitions(), demos.actions, demos.features)
