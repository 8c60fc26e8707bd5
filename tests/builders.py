"""Policies and demos simple enough to work by hand."""

import numpy as np
from gymnasium import spaces

from onlooker import Demos, Policy


def fixed_policy(outputs, std=None):
    """The same Gaussian in every state or, without `std`, the same logits."""
    count = len(outputs)
    actions = spaces.Discrete(count, start=5) if std is None else spaces.Box(-1, 1, (count,))
    policy = Policy.create(spaces.Box(-1, 1, (2,)), actions, np.random.default_rng(0), ())
    policy.network.parameters[:] = [*np.zeros(2 * count), *outputs, *np.log(std or [])]
    return policy


def demos_of(actions, **changes):
    count = len(actions)
    seen = np.zeros((count, 2), np.float32)
    fields = {
        "observations": seen,
        "actions": np.asarray(actions, np.float32).reshape(count, 1),
        "next_observations": seen,
        "has_next": np.ones(count, bool),
        "terminated": np.zeros(count, bool),
        "truncated": np.zeros(count, bool),
        "episode": np.arange(count) // 10,
        "stage": np.zeros(count, int),
        "observation_space": spaces.Box(-1, 1, (2,)),
        "action_space": spaces.Box(-1, 1, (1,)),
    }
    return Demos(**fields | changes)
