"""Rollouts of a policy that is disturbed ever less, which ranks them with no reward."""

from dataclasses import replace
from functools import reduce

import numpy as np

from ...demos.demos import Demos
from ..envs.actors import random_actor
from ..envs.rollout import Runner, as_demos
from ..models.policy import Policy
from ..runtime import Runtime, limit_threads, progress
from .simulator import Simulator

_LEAST_ENVS, _MOST_ENVS = 5, 50
_LONGEST_HOLD = 100  # mean steps for which one random action is kept


def ranked_by_noise(
    policy: Policy, simulator: Simulator, runtime: Runtime, steps: int, levels: int
) -> Demos:
    """A stage for each level, from random actions alone to none. `steps` are over all of them."""
    stages, episodes = [], 0
    with limit_threads(1), progress("Rolling out with noise", levels) as advance:
        for rank, noise in enumerate(np.linspace(1, 0, levels)):
            noisy = _roll_out(policy, noise, rank, -(-steps // levels), runtime, simulator)
            episode = noisy.episode + episodes
            episodes = int(episode.max()) + 1
            stages.append(replace(noisy, stage=noisy.stage + rank, episode=episode, rewards=None))
            advance(1)
    return reduce(Demos.followed_by, stages)


def _roll_out(
    policy: Policy, noise: float, rank: int, steps: int, runtime: Runtime, simulator: Simulator
) -> Demos:
    task, seed = simulator.task, np.random.SeedSequence([runtime.seed, rank])
    envs = int(np.clip(steps // task.time_limit, _LEAST_ENVS, _MOST_ENVS))
    rng = np.random.default_rng(seed)
    actor, random_policy = policy.actor(), random_actor(task.action_space, rng)
    # Noise that never rests would make any stillness look good, such as a frozen pose.
    renewal = np.geomspace(1, 1 / _LONGEST_HOLD, envs)
    held = random_policy(np.empty(envs), np.ones(envs, bool))
    with Runner(task, envs, seed, runtime.threads, steps=steps) as runner:

        def act(obs: np.ndarray, _: int) -> np.ndarray:
            actions, disturbed = actor(obs, runner.starts), rng.random(envs) < noise
            renewed = rng.random(envs) < renewal
            held[renewed] = random_policy(obs, runner.starts)[renewed]
            actions[disturbed] = held[disturbed]
            return actions

        return as_demos(runner.collect(act, -(-steps // envs)), task, simulator.features)
