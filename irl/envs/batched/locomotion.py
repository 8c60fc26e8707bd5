"""Hopper-v5, Walker2d-v5, HalfCheetah-v5 and Swimmer-v5, which differ in a few terms."""

from typing import Any

import numpy as np

from ...accel.kernels import kernel
from .base import BatchedEnvs, Outcome

_INFO = ("x_position", "x_velocity", "reward_forward", "reward_ctrl")
_OF_FALLERS = ("z_distance_from_origin", "reward_survive")


class Locomotion(BatchedEnvs):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        env, self._body = self.env, type(self.env).__name__
        self._can_fall = self._body in ("HopperEnv", "Walker2dEnv")
        self._planar = self._body == "SwimmerEnv"
        hidden = env._exclude_current_positions_from_observation * (1 + self._planar)
        self._shown, self._places = self.qpos[:, hidden:], self.qpos[:, :2]
        self._top_speed = 10.0 if self._can_fall else np.inf
        self._names = _INFO + _OF_FALLERS * self._can_fall
        self._ends = self._can_fall and env._terminate_when_unhealthy
        alive = env._healthy_reward if self._can_fall else 0
        self._constants = np.array([env.dt, env.init_qpos[1], env._forward_reward_weight, alive])
        self._healthy = np.tile([-np.inf, np.inf], (3, 1))  # height, angle, and all but the place
        if self._can_fall:
            self._healthy[:2] = env._healthy_z_range, env._healthy_angle_range
        if self._body == "HopperEnv":
            self._healthy[2] = env._healthy_state_range

    def observe(self) -> np.ndarray:
        return _observe(self._shown, self.qvel, self._top_speed)

    def advance(self, effort: np.ndarray) -> Outcome:
        before = self._places.copy()
        self.batch.step(nstep=self.env.frame_skip)
        control = -self.env._ctrl_cost_weight * effort  # in the actions' precision, as Gymnasium's
        rewards, fallen, table = _outcome(
            before, self.qpos, self.qvel, control, self._constants, self._healthy
        )
        info = dict(zip(self._names, table, strict=False))
        if self._planar:
            x, y = self._places.T.copy()
            info["y_position"], info["y_velocity"] = y, (y - before[:, 1]) / self._constants[0]
            info["distance_from_origin"] = np.hypot(x, y)
        return rewards, fallen if self._ends else self.never, info

    def scatter(self, ids: np.ndarray) -> None:
        self.shake(ids, normal_velocities=self._body == "HalfCheetahEnv")


@kernel
def _observe(positions: np.ndarray, velocities: np.ndarray, top_speed: float) -> np.ndarray:
    count, shown = positions.shape
    obs = np.empty((count, shown + velocities.shape[1]))
    for i in range(count):
        for j in range(shown):
            obs[i, j] = positions[i, j]
        for j, speed in enumerate(velocities[i]):
            obs[i, shown + j] = min(max(speed, -top_speed), top_speed)
    return obs


@kernel
def _outcome(
    before: np.ndarray,
    qpos: np.ndarray,
    qvel: np.ndarray,
    control: np.ndarray,
    constants: np.ndarray,
    healthy: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rewards, which bodies have fallen, and a row for each of `_INFO` and `_OF_FALLERS`."""
    dt, first_height, forward_weight, alive = constants
    count, (low, high) = len(qpos), healthy[2]
    rewards, fallen, table = np.empty(count), np.empty(count, np.bool_), np.empty((6, count))
    for i in range(count):
        x, z, angle = qpos[i, 0], qpos[i, 1], qpos[i, 2]
        stands = healthy[0, 0] < z < healthy[0, 1] and healthy[1, 0] < angle < healthy[1, 1]
        for value in qpos[i, 2:]:
            stands &= low < value < high
        for value in qvel[i]:
            stands &= low < value < high
        speed = (x - before[i, 0]) / dt
        forward, survive = forward_weight * speed, alive * stands
        terms = x, speed, forward, np.float64(control[i]), z - first_height, survive
        for row, term in enumerate(terms):
            table[row, i] = term
        rewards[i], fallen[i] = forward + survive + control[i], not stands
    return rewards, fallen, table
