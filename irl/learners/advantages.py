"""Discounted sums along consecutive steps."""

import numpy as np

from ..models.kernels import kernel


@kernel
def discount_backwards(values: np.ndarray, continues: np.ndarray, factor: float) -> np.ndarray:
    """x_t = values_t + factor · continues_t · x_{t+1}, for each column of an (N, k) array."""
    sums = values.copy()
    for row in range(len(values) - 2, -1, -1):
        if continues[row]:
            for column in range(values.shape[1]):
                sums[row, column] += factor * sums[row + 1, column]
    return sums


def generalized_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    continues: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """GAE (Schulman et al., 2016) for (N, k) rewards and values.

    Only termination zeroes the next value. After a time limit, or wherever the next row does not
    continue the episode, the sum stops and the next value stands in for the rest.
    """
    errors = rewards + gamma * np.where(terminated[:, None], 0, next_values) - values
    return discount_backwards(errors, continues, gamma * gae_lambda)


@kernel
def running_returns(
    rewards: np.ndarray, ended: np.ndarray, carried: np.ndarray, gamma: float
) -> np.ndarray:
    """R_t = γ R_{t−1} + r_t along each row of (envs, T) arrays, from and into `carried`."""
    returns = np.empty(rewards.shape)
    for env in range(rewards.shape[0]):
        for step in range(rewards.shape[1]):
            returns[env, step] = gamma * carried[env] + rewards[env, step]
            carried[env] = 0.0 if ended[env, step] else returns[env, step]
    return returns
