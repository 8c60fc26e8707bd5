"""Gymnasium's MuJoCo tasks as array expressions over `mujoco.batch`, one file a family.

The model and every constant come from the Gymnasium environment, so changed arguments are
honoured. Ant is absent: a batch does not compute the contact forces in its observation.
"""

import gymnasium as gym

from ..layers import is_bare
from .base import BatchedEnvs
from .locomotion import Locomotion
from .reacher import Reacher

_FAMILIES = {
    "gymnasium.envs.mujoco.reacher_v5": Reacher,
    "gymnasium.envs.mujoco.hopper_v5": Locomotion,
    "gymnasium.envs.mujoco.walker2d_v5": Locomotion,
    "gymnasium.envs.mujoco.half_cheetah_v5": Locomotion,
    "gymnasium.envs.mujoco.swimmer_v5": Locomotion,
}
# The arguments that a batch reads, and those that only change pictures.
_HONOURED = {
    "ctrl_cost_weight",
    "exclude_current_positions_from_observation",
    "forward_reward_weight",
    "frame_skip",
    "healthy_angle_range",
    "healthy_reward",
    "healthy_state_range",
    "healthy_z_range",
    "reset_noise_scale",
    "reward_control_weight",
    "reward_dist_weight",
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
