"""A model of Stable-Baselines3, sb3-contrib or SBX in this process, as a policy."""

import copy
import logging
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from gymnasium import spaces

from ...demos.spaces import clip_actions, space_to_json
from ...errors import OnlookerError
from ..models.policy import Policy
from ..models.sb3_blueprint import Blueprint, is_jax
from ..models.sb3_inputs import Inputs, parts_of
from ..models.sb3_policy import SB3Policy
from ..models.user_networks import same_outputs
from .probes import probe_rows
from .sb3_mlp import as_mlp

_LIBRARIES = ("stable_baselines3.", "sb3_contrib.", "sbx.")
# VecEnv wrappers that leave every step as it is.
TRANSPARENT_WRAPPERS = ("VecCheckNan", "VecMonitor", "VecVideoRecorder")

log = logging.getLogger(__name__)


def is_sb3_model(thing: Any) -> bool:
    library = sys.modules.get("stable_baselines3.common.base_class")
    return library is not None and isinstance(thing, library.BaseAlgorithm)


def policy_of(model: Any) -> Policy:
    """What `model.predict` does now, on the observations beneath its VecEnv's wrappers.

    It is a copy that can be stored where one acts the same. Otherwise it acts through the model.
    """
    space, inputs = inputs_of(model)
    space_to_json(space)
    warn_of_masks(type(model.policy).__name__)
    is_stock = type(model).predict.__module__.startswith(_LIBRARIES)
    if not is_stock or "predict" in vars(model):
        return SB3Policy(space, model.action_space, inputs, None, model)
    return module_policy(model.policy, policy_arguments(model), inputs, space, model.action_space)


def module_policy(
    module: Any,
    arguments: Mapping[str, Any],
    inputs: Inputs,
    observation_space: spaces.Space,
    action_space: spaces.Space,
) -> Policy:
    """The `snapshot` of a library's policy module if that acts the same, and else the module."""
    direct = SB3Policy(observation_space, action_space, inputs, None, module)
    with suppress(OnlookerError, LookupError, ValueError):
        stored = snapshot(module, arguments, inputs, observation_space, action_space)
        if acts_alike(stored, direct):
            return stored
    return direct


def snapshot(
    module: Any,
    arguments: Mapping[str, Any],
    inputs: Inputs,
    observation_space: spaces.Space,
    action_space: spaces.Space,
) -> Policy:
    """The module as it is now: one of our MLPs where that also samples alike."""
    blueprint = Blueprint.of(module, arguments)
    if not arguments.get("use_sde") and (
        mlp := as_mlp(blueprint, inputs, observation_space, action_space)
    ):
        return mlp
    # JAX's weights never change in place, and building anew would compile anew.
    twin = copy.copy(module) if is_jax(module) else None
    return SB3Policy(observation_space, action_space, inputs, blueprint, twin)


def policy_arguments(model: Any) -> dict[str, Any]:
    return {**model.policy_kwargs, **({"use_sde": True} if model.use_sde else {})}


def acts_alike(one: Policy, other: Policy) -> bool:
    rows = probe_rows(one.observation_space, 16)
    return same_outputs(*(clip_actions(one.action_space, p.act(rows)) for p in (one, other)))


def inputs_of(model: Any) -> tuple[spaces.Space, Inputs]:
    """The observation space beneath the wrappers that we can mirror, and their effect."""
    if model.get_env() is None:
        if model._last_original_obs is not None and hasattr(model, "rollout_buffer"):
            log.warning(
                "This model was trained under VecNormalize and has no environment now, so it may "
                "act badly. Load it with env=VecNormalize.load(...), or give the path of its zip."
            )
        return model.observation_space, Inputs.of(model.observation_space)
    from stable_baselines3.common import vec_env

    kinds = vec_env.VecNormalize, vec_env.VecFrameStack, vec_env.VecTransposeImage
    chain: list[Any] = []
    envs = model.get_env()
    while isinstance(envs, vec_env.VecEnvWrapper):
        name = type(envs).__name__
        if isinstance(envs, kinds) and not any(isinstance(each, type(envs)) for each in chain):
            chain.append(envs)
        elif name not in (*TRANSPARENT_WRAPPERS, "VecRewardWrapper"):
            if envs.observation_space == envs.venv.observation_space and _passes_on(envs):
                envs = envs.venv
                continue
            log.warning(
                "This model acts through a %s, which is not applied here. It needs a task whose "
                "observations and actions are those above that wrapper.",
                name,
            )
            break
        envs = envs.venv
    inputs = Inputs.of(envs.observation_space)
    for wrapper in reversed(chain):
        if isinstance(wrapper, vec_env.VecNormalize):
            inputs = inputs.normalized(vars(wrapper))
        elif isinstance(wrapper, vec_env.VecFrameStack):
            stack = wrapper.stacked_obs
            stacks = getattr(stack, "sub_stacked_observations", None) or {None: stack}
            first = {key: stacks[key].channels_first for key in parts_of(inputs.space)}
            inputs = inputs.stacked(stack.n_stack, first, wrapper.observation_space)
        elif not wrapper.skip:
            inputs = inputs.transposed()
    return envs.observation_space, inputs


def warn_of_masks(policy_class: str) -> None:
    if "Maskable" in policy_class:
        log.warning(
            "MaskablePPO's policy gets no action masks here, so it may choose actions that a "
            "mask would rule out."
        )


def _passes_on(wrapper: Any) -> bool:
    """A wrapper of the user's own may change anything, but must not hide a normaliser beneath."""
    from stable_baselines3.common.vec_env import unwrap_vec_normalize

    if unwrap_vec_normalize(wrapper) is None:
        return False
    log.warning("This model's %s is taken to leave observations alone.", type(wrapper).__name__)
    return True
