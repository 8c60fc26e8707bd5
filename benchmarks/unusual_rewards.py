"""Rewards that no task pays, for studies of recovery with generic features.

The first four are for choosing the methods' settings. The last four must never be used for that.
"""

import numpy as np


def _effort(actions):
    return np.square(actions).sum(axis=1)


def cheetah_backwards(observations, actions, next_observations, terminated, info):
    return -info["x_velocity"] - 0.1 * _effort(actions)


def hopper_holds_speed(observations, actions, next_observations, terminated, info):
    return 1.5 * ~terminated - np.abs(info["x_velocity"] - 0.5)


def reacher_spins(observations, actions, next_observations, terminated, info):
    shoulder_speed = next_observations[:, 6]
    return 0.05 * shoulder_speed - _effort(actions)


def cheetah_runs_with_still_thigh(observations, actions, next_observations, terminated, info):
    back_thigh_speed = next_observations[:, 11]
    return info["x_velocity"] - 0.2 * np.abs(back_thigh_speed)


def cheetah_holds_speed(observations, actions, next_observations, terminated, info):
    return -np.abs(info["x_velocity"] - 1.0) - 0.05 * _effort(actions)


def walker_crouches(observations, actions, next_observations, terminated, info):
    height = next_observations[:, 0]
    return 2.0 * ~terminated - 5.0 * np.abs(height - 1.0)


def hopper_backwards(observations, actions, next_observations, terminated, info):
    return 1.0 * ~terminated - info["x_velocity"]


def swimmer_swims_with_still_joint(observations, actions, next_observations, terminated, info):
    rear_joint_speed = next_observations[:, 7]
    return info["x_velocity"] - 0.3 * np.abs(rear_joint_speed)
