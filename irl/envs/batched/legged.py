"""Ant-v5 and Humanoid-v5: bodies that run in three dimensions, and feel their contacts."""

from typing import Any

import mujoco
import numpy as np

from .base import BatchedEnvs, Outcome, inside


class ContactForces:
    """`cfrc_ext`, which a step of a batch leaves out.

    A force sensor would have it computed, but at the first Runge-Kutta stage, and Gymnasium takes
    it from the last. So each simulation's own data is copied out, and the forces are found there.
    """

    def __init__(self, envs: BatchedEnvs) -> None:
        self._batch, self._data = envs.batch, mujoco.MjData(envs.batch.model)
        self._found, self._contacts = self._data.cfrc_ext, envs.batch.bind("ncon")
        self.values = np.zeros((envs.count, *self._found.shape))

    def update(self) -> None:
        self.values[:] = 0
        for index in np.flatnonzero(self._contacts).tolist():
            mujoco.mj_rnePostConstraint(self._batch.model, self._batch.get_data(index, self._data))
            self.values[index] = self._found


class Ant(BatchedEnvs):
    persistent = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._contacts = ContactForces(self)
        self._forces = self._contacts.values.reshape(self.count, -1)  # clipped in place
        self._torso = self.batch.body(self.env._main_body).xpos[:, :2]
        self._shown = self.qpos[:, 2 * self.env._exclude_current_positions_from_observation :]

    def observe(self) -> np.ndarray:
        parts = [self._shown, self.qvel]
        if self.env._include_cfrc_ext_in_observation:
            parts.append(self._forces[:, 6:])
        return np.concatenate(parts, axis=1)

    def advance(self, effort: np.ndarray) -> Outcome:
        env, before = self.env, self._torso.copy()
        self.batch.step(nstep=env.frame_skip)
        self._contacts.update()
        np.clip(self._forces, *env._contact_force_range, out=self._forces)
        (low, high), height = env._healthy_z_range, self.qpos[:, 2]
        healthy = (low <= height) & (height <= high) & np.isfinite(self.qvel).all(axis=1)
        contact = env._contact_cost_weight * np.einsum("ij,ij->i", self._forces, self._forces)
        return _outcome(self, self._torso - before, healthy, effort, contact)

    def scatter(self, ids: np.ndarray) -> None:
        self.shake(ids, normal_velocities=True)
        self._forces[ids] = np.clip(0, *self.env._contact_force_range)
        self.batch.forward(ids)


class Humanoid(BatchedEnvs):
    persistent = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        env, bind = self.env, self.batch.bind
        self._contacts, self._centres = ContactForces(self), bind("xipos")
        optional = {
            "cinert": bind("cinert")[:, 1:],
            "cvel": bind("cvel")[:, 1:],
            "qfrc_actuator": bind("qfrc_actuator")[:, 6:],
            "cfrc_ext": self._contacts.values[:, 1:],
        }
        self._parts = [
            self.qpos[:, 2 * env._exclude_current_positions_from_observation :],
            self.qvel,
            *(x for name, x in optional.items() if getattr(env, f"_include_{name}_in_observation")),
        ]

    def observe(self) -> np.ndarray:
        return np.concatenate([part.reshape(self.count, -1) for part in self._parts], axis=1)

    def advance(self, effort: np.ndarray) -> Outcome:
        env, before = self.env, self._centre_of_mass()
        self.batch.step(nstep=env.frame_skip)
        self._contacts.update()
        contact = env._contact_cost_weight * np.square(self._contacts.values).sum(axis=(1, 2))
        return _outcome(
            self,
            self._centre_of_mass() - before,
            inside(self.qpos[:, 2], env._healthy_z_range),
            np.square(self.ctrl).sum(axis=1),  # in double precision, unlike `effort`
            contact.clip(*env._contact_cost_range),
        )

    def scatter(self, ids: np.ndarray) -> None:
        self.shake(ids)
        self._contacts.values[ids] = 0
        self.batch.forward(ids)

    def _centre_of_mass(self) -> np.ndarray:
        masses = self.env.model.body_mass
        return masses @ self._centres[:, :, :2] / masses.sum()


def _outcome(
    envs: BatchedEnvs,
    moved: np.ndarray,
    healthy: np.ndarray,
    effort: np.ndarray,
    contact_cost: np.ndarray,
) -> Outcome:
    env, (x, y) = envs.env, envs.qpos[:, :2].T.copy()
    velocity = moved / env.dt
    terms = {
        "reward_forward": env._forward_reward_weight * velocity[:, 0],
        "reward_survive": env._healthy_reward * healthy,
        "reward_ctrl": -env._ctrl_cost_weight * effort,
        "reward_contact": -contact_cost,
    }
    forward, survive, control, contact = terms.values()
    info = {
        "x_position": x,
        "y_position": y,
        "distance_from_origin": np.hypot(x, y),
        "x_velocity": velocity[:, 0],
        "y_velocity": velocity[:, 1],
    }
    terminated = ~healthy if env._terminate_when_unhealthy else envs.never
    return forward + survive + control + contact, terminated, info | terms
