"""Hopper-v5, Walker2d-v5, HalfCheetah-v5 and Swimmer-v5, which differ in a few terms."""

from typing import Any

import numpy as np

from .base import BatchedEnvs, Outcome, inside


class Locomotion(BatchedEnvs):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._body = type(self.env).__name__
        self._can_fall = self._body in ("HopperEnv", "Walker2dEnv")
        self._planar = self._body == "SwimmerEnv"
        hidden = self.env._exclude_current_positions_from_observation * (1 + self._planar)
        self._shown = self.qpos[:, hidden:]

    def observe(self) -> np.ndarray:
        velocity = np.minimum(np.maximum(self.qvel, -10), 10) if self._can_fall else self.qvel
        return np.concatenate((self._shown, velocity), axis=1)

    def advance(self, effort: np.ndarray) -> Outcome:
        env = self.env
        before = self.qpos[:, :2].copy()
        self.batch.step(nstep=env.frame_skip)
        after = self.qpos[:, :2].copy()
        velocity = (after - before) / env.dt
        rewards = env._forward_reward_weight * velocity[:, 0]
        control = -env._ctrl_cost_weight * effort
        info = {
            "x_position": after[:, 0],
            "x_velocity": velocity[:, 0],
            "reward_forward": rewards,
            "reward_ctrl": control,
        }
        terminated = self.never
        if self._planar:
            info["y_position"], info["y_velocity"] = after[:, 1], velocity[:, 1]
            info["distance_from_origin"] = np.hypot(*after.T)
        if self._can_fall:
            healthy = self._healthy()
            info["z_distance_from_origin"] = after[:, 1] - env.init_qpos[1]
            info["reward_survive"] = healthy * env._healthy_reward
            rewards = rewards + info["reward_survive"]
            terminated = ~healthy if env._terminate_when_unhealthy else self.never
        return rewards + control, terminated, info

    def scatter(self, ids: np.ndarray) -> None:
        self.shake(ids, normal_velocities=self._body == "HalfCheetahEnv")

    def _healthy(self) -> np.ndarray:
        healthy = inside(self.qpos[:, 1], self.env._healthy_z_range)
        healthy &= inside(self.qpos[:, 2], self.env._healthy_angle_range)
        if self._body == "HopperEnv":
            state = np.concatenate((self.qpos[:, 2:], self.qvel), axis=1)
            healthy &= inside(state, self.env._healthy_state_range).all(axis=1)
        return healthy
