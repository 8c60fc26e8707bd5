"""Gymnasium's MuJoCo tasks as array expressions over `mujoco.batch`.

The model and every constant come from the Gymnasium environment, so changed arguments are
honoured. Ant is absent: a batch does not compute the contact forces in its observation.
"""

import copy
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from ...errors import OnlookerError
from .base import Step

_NO_STAGE = mujoco.mjtStage.mjSTAGE_NONE.value
_POSITION_STAGE = mujoco.mjtStage.mjSTAGE_POS.value

Outcome = tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]  # rewards, terminated, info


class BatchedEnvs:
    """What the tasks share: stepping, the time limit and resets."""

    def __init__(
        self, env: Any, count: int, limit: int, seed: np.random.SeedSequence, threads: int
    ) -> None:
        self.count = count
        self.env = env
        self.batch = Batch(lean_model(env.model), count, min(threads, count))
        self.qpos, self.qvel, self.ctrl = map(self.batch.bind, ("qpos", "qvel", "ctrl"))
        self.rng = np.random.default_rng(seed)
        self.never = np.zeros(count, bool)
        self._limit = limit
        self._ages = np.zeros(count, np.int64)

    def reset(self) -> np.ndarray:
        self._restart(np.arange(self.count))
        return self.observe()

    def step(self, actions: np.ndarray) -> Step:
        self.ctrl[:] = actions
        try:
            rewards, terminated, info = self.advance(np.square(actions).sum(axis=1))
        except SimulationError as error:
            raise OnlookerError(f"The simulation failed: {error}") from error
        self._ages += 1
        truncated = self._ages >= self._limit
        reached = restarted = self.observe()
        ended = (terminated | truncated).nonzero()[0]
        if len(ended):
            self._restart(ended)
            restarted = self.observe()
        return Step(reached, rewards, terminated, truncated, info, restarted)

    def close(self) -> None:
        self.env.close()

    def observe(self) -> np.ndarray:
        raise NotImplementedError

    def advance(self, effort: np.ndarray) -> Outcome:
        """Simulate one step of the task; `effort` is ‖a‖²."""
        raise NotImplementedError

    def scatter(self, ids: np.ndarray) -> None:
        """Draw the start states of these simulations."""
        raise NotImplementedError

    def _restart(self, ids: np.ndarray) -> None:
        self._ages[ids] = 0
        self.batch.reset(ids, stage=_NO_STAGE)
        self.scatter(ids)


class Reacher(BatchedEnvs):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._fingertip = self.batch.body("fingertip").xpos
        self._target = self.batch.body("target").xpos

    def observe(self) -> np.ndarray:
        angles, offset = self.qpos[:, :2], self._fingertip[:, :2] - self._target[:, :2]
        parts = np.cos(angles), np.sin(angles), self.qpos[:, 2:], self.qvel[:, :2], offset
        return np.concatenate(parts, axis=1)

    def advance(self, effort: np.ndarray) -> Outcome:
        self.batch.step(nstep=self.env.frame_skip)
        distance = np.sqrt(np.square(self._fingertip - self._target).sum(axis=1))
        near = distance * -self.env._reward_dist_weight
        control = effort * -self.env._reward_control_weight
        return near + control, self.never, {"reward_dist": near, "reward_ctrl": control}

    def scatter(self, ids: np.ndarray) -> None:
        count, model = len(ids), self.env.model
        qpos = self.env.init_qpos + self.rng.uniform(-0.1, 0.1, (count, model.nq))
        qvel = self.env.init_qvel + self.rng.uniform(-0.005, 0.005, (count, model.nv))
        # Uniform on the disc, which Gymnasium reaches by rejection.
        radius = 0.2 * np.sqrt(self.rng.random(count))
        angle = self.rng.uniform(0, 2 * np.pi, count)
        qpos[:, -2], qpos[:, -1], qvel[:, -2:] = radius * np.cos(angle), radius * np.sin(angle), 0
        self.qpos[ids], self.qvel[ids] = qpos, qvel
        self.batch.forward(ids, stage=_POSITION_STAGE)


class Locomotion(BatchedEnvs):
    """Hopper, Walker2d, HalfCheetah and Swimmer, which differ in a few terms."""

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
        noise, model = self.env._reset_noise_scale, self.env.model
        self.qpos[ids] = self.env.init_qpos + self.rng.uniform(-noise, noise, (len(ids), model.nq))
        if self._body == "HalfCheetahEnv":
            push = self.rng.normal(0, noise, (len(ids), model.nv))
        else:
            push = self.rng.uniform(-noise, noise, (len(ids), model.nv))
        self.qvel[ids] = self.env.init_qvel + push

    def _healthy(self) -> np.ndarray:
        healthy = _inside(self.qpos[:, 1], self.env._healthy_z_range)
        healthy &= _inside(self.qpos[:, 2], self.env._healthy_angle_range)
        if self._body == "HopperEnv":
            state = np.concatenate((self.qpos[:, 2:], self.qvel), axis=1)
            healthy &= _inside(state, self.env._healthy_state_range).all(axis=1)
        return healthy


_BATCHED = {
    "gymnasium.envs.mujoco.reacher_v5": Reacher,
    "gymnasium.envs.mujoco.hopper_v5": Locomotion,
    "gymnasium.envs.mujoco.walker2d_v5": Locomotion,
    "gymnasium.envs.mujoco.half_cheetah_v5": Locomotion,
    "gymnasium.envs.mujoco.swimmer_v5": Locomotion,
}


def batched_form(env: gym.Env) -> type[BatchedEnvs] | None:
    """The class that matches `env` exactly: none for a subclass, a wrapper or another model."""
    spec = env.spec
    if spec is None or spec.additional_wrappers or {"xml_file", "render_mode"} & set(spec.kwargs):
        return None
    return _BATCHED.get(type(env.unwrapped).__module__)


def lean_model(model: mujoco.MjModel) -> mujoco.MjModel:
    """A copy without the bookkeeping that one small body does not need. Its steps are the same."""
    lean = copy.copy(model)
    bits = mujoco.mjtDisableBit
    lean.opt.disableflags |= bits.mjDSBL_ISLAND.value | bits.mjDSBL_SENSOR.value
    if not (lean.geom_contype[:, None] & lean.geom_conaffinity).any() and not lean.npair:
        lean.opt.disableflags |= bits.mjDSBL_CONTACT.value
    return lean


def _inside(values: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
    return (bounds[0] < values) & (values < bounds[1])
