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


def walks(episodes=60, lengths=None):
    """Each step earns the position, which the action moves. A step beyond −3 ends the episode."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(episodes):
        x, length = 0.0, 10 if lengths is None else lengths[episode]
        for time in range(length):
            action = np.clip(rng.normal(0, 0.5), -1, 1)
            rows.append((x, action, x := x + action, x < -3, time == length - 1, episode))
            if x < -3:
                break
    obs, actions, next_obs, terminated, last, episode = map(np.array, zip(*rows, strict=True))
    return Demos.from_arrays(
        obs[:, None],
        actions[:, None],
        next_observations=next_obs[:, None],
        rewards=next_obs,
        terminated=terminated,
        truncated=last & ~terminated,
        episode=episode,
        action_space=spaces.Box(-1, 1, (1,)),
    )
