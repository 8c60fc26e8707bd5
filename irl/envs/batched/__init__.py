"""Gymnasium's MuJoCo tasks as array expressions over `mujoco.batch`, one file a family.

The model and every constant come from the Gymnasium environment, so changed arguments are
honoured.
"""

import gymnasium as gym

from ..layers import is_bare
from .base import BatchedEnvs
from .legged import Ant, Humanoid
from .locomotion import Locomotion
from .pendulums import InvertedDoublePendulum, InvertedPendulum
from .pusher import Pusher
from .reacher import Reacher

_FAMILIES = {
    "gymnasium.envs.mujoco.reacher_v5": Reacher,
    "gymnasium.envs.mujoco.hopper_v5": Locomotion,
    "gymnasium.envs.mujoco.walker2d_v5": Locomotion,
    "gymnasium.envs.mujoco.half_cheetah_v5": Locomotion,
    "gymnasium.envs.mujoco.swimmer_v5": Locomotion,
    "gymnasium.envs.mujoco.ant_v5": Ant,
    "gymnasium.envs.mujoco.humanoid_v5": Humanoid,
    "gymnasium.envs.mujoco.pusher_v5": Pusher,
    "gymnasium.envs.mujoco.inverted_pendulum_v5": InvertedPendulum,
    "gymnasium.envs.mujoco.inverted_double_pendulum_v5": InvertedDoublePendulum,
}
# The arguments that a batch reads, and those that only change pictures.
_HONOURED = {
    "contact_cost_range",
    "contact_cost_weight",
    "contact_force_range",
    "ctrl_cost_weight",
    "exclude_current_positions_from_observation",
    "forward_reward_weight",
    "frame_skip",
    "healthy_angle_range",
    "healthy_reward",
    "healthy_state_range",
    "healthy_z_range",
    "include_cfrc_ext_in_observation",
    "include_cinert_in_observation",
    "include_cvel_in_observation",
    "include_qfrc_actuator_in_observation",
    "main_body",
    "reset_noise_scale",
    "reward_control_weight",
    "reward_dist_weight",
    "reward_near_weight",
    "terminate_when_unhealthy",
} | {"camera_id", "camera_name", "default_camera_config", "height", "width"}


def batched_form(env: gym.Env) -> type[BatchedEnvs] | None:
    """The class that matches `env` exactly: none for a subclass, a wrapper or another model."""
    base = env.unwrapped
    if base.spec is None or not is_bare(env) or base.render_mode:
        return None
    patched = any(callable(value) for value in vars(base).values())
    if patched or set(base.spec.kwargs) - _HONOURED - {"render_mode"}:
        return None
    return _FAMILIES.get(type(base).__module__)
