"""Building a library's model for one of our tasks, from scratch or from `init`."""

import copy
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecNormalize

from ...demos.spaces import width
from ...errors import OnlookerError, import_named
from ..envs.task import Task
from ..interop.sb3_live import acts_alike, policy_arguments, snapshot
from ..interop.sb3_mlp import ACTIVATION_CLASSES, is_mlp, write_mlp
from ..models.normalizer import Normalizer
from ..models.policy import Policy
from ..models.sb3_blueprint import Blueprint, is_jax, restore_jax
from ..models.sb3_inputs import Inputs, is_image, parts_of, real
from ..models.sb3_policy import SB3Policy, library_actions
from ..runtime import Runtime
from .outside import SB3
from .outside_loop import Relay, RelayedEnvs

_LEAST_CNN_SIDE = 36  # of a picture that the library's convolutions fit
_FROZEN = 1e30  # a count of samples that no further ones can move


class Model:
    """The library's model, and the environments that it believes it steps."""

    def __init__(
        self, settings: SB3, task: Task, runtime: Runtime, like: Policy | None = None
    ) -> None:
        """With the layers and the normaliser of `like`, unless the settings say otherwise."""
        self.task, self.relay = task, Relay()
        arguments = copy.deepcopy(settings.arguments)  # the library adds to its tables
        _check(settings, arguments, runtime)
        normalizer = None
        if like and is_mlp(like):
            activation = import_named(ACTIVATION_CLASSES[like.network.activation])
            layers = {"net_arch": list(like.network.sizes[1:-1]), "activation_fn": activation}
            arguments["policy_kwargs"] = layers | (arguments.get("policy_kwargs") or {})
            normalizer = like.normalizer
        elif isinstance(like, SB3Policy):
            normalizer = like.inputs.normalizer
        space = _observation_space(settings, task.observation_space, flat=normalizer is not None)
        inputs, actions = Inputs.of(space).transposed(), library_actions(task.action_space)
        self.envs = RelayedEnvs(settings.n_envs, inputs, actions, self.relay)
        if isinstance(std := arguments.get("action_noise"), float):
            ones = np.ones(actions.shape or ())
            arguments["action_noise"] = NormalActionNoise(0 * ones, std * ones)
        accepted = inspect.signature(settings.algorithm).parameters
        if "device" in accepted or any(each.kind is each.VAR_KEYWORD for each in accepted.values()):
            arguments["device"] = runtime.device
        policy = settings.policy or _usual_policy(settings.algorithm, inputs.space)
        if policy == "MultiInputPolicy" and not isinstance(space, spaces.Dict):
            policy = "MlpPolicy"
        with _refusals(settings, task):
            envs = _normalized(self.envs, settings, normalizer)
            self.model = settings.algorithm(policy, envs, seed=runtime.seed % 2**32, **arguments)
        self.model.set_logger(Logger(None, []))
        is_gaussian = isinstance(actions, spaces.Box) and not self.model.policy.squash_output
        if is_gaussian and isinstance(self.model, OnPolicyAlgorithm):
            self.model.action_space = real(actions)  # we keep actions as sampled, and clip them

    def policy(self) -> Policy:
        return snapshot(self.model.policy, policy_arguments(self.model), *self._surroundings())

    def check_storable(self) -> None:
        direct = SB3Policy(*self._surroundings()[1:], self._inputs(), None, self.model.policy)
        stored = self.policy()
        if isinstance(stored, SB3Policy) and is_jax(self.model):
            del stored.module  # so that it is built as from a file
        if not acts_alike(stored, direct):
            raise OnlookerError(
                f"A {type(self.model.policy).__name__} cannot be stored: rebuilt from its class, "
                "policy_kwargs and state_dict, it acts otherwise. Register every tensor as a "
                "parameter or buffer."
            )

    def take_weights(self, init: Policy) -> bool:
        """Whether the model now acts as `init` does. If not, it must be built anew."""
        module, own = self.model.policy, self.policy()
        blueprint = Blueprint.of(module, policy_arguments(self.model))
        if is_mlp(init) and type(init) is type(own) and init.network.sizes == own.network.sizes:
            try:
                write_mlp(init, module, blueprint)
            except RuntimeError:  # such as for QR-DQN, whose outputs are quantiles
                return False
        elif isinstance(init, SB3Policy) and init.blueprint:
            weights = init.blueprint.weights
            if _shapes(weights) != _shapes(blueprint.weights):
                return False
            if is_jax(module):
                restore_jax(module, weights)
            else:
                module.load_state_dict({name: torch.tensor(each) for name, each in weights.items()})
        else:
            return False
        if hasattr(self.model, "weights"):  # ARS searches around a vector of its own
            self.model.weights = torch.nn.utils.parameters_to_vector(module.parameters()).detach()
        return acts_alike(self.policy(), init)

    def _inputs(self) -> Inputs:
        normalizer = self.model.get_vec_normalize_env()
        return self.envs.inputs.normalized(vars(normalizer)) if normalizer else self.envs.inputs

    def _surroundings(self) -> tuple[Inputs, spaces.Space, spaces.Space]:
        return self._inputs(), self.task.observation_space, self.task.action_space


def _check(settings: SB3, arguments: dict[str, Any], runtime: Runtime) -> None:
    name = settings.listed_as
    if is_jax(settings.algorithm) and runtime.device != "cpu":
        raise OnlookerError(f"{name} runs where JAX chooses. Drop --device, and set JAX_PLATFORMS.")
    if issubclass(arguments.get("replay_buffer_class") or object, HerReplayBuffer):
        raise OnlookerError(
            "HerReplayBuffer asks the task for its true reward, which a learner is never given "
            "here. Train it in your own script, with onlooker.RecordingCallback."
        )
    if not (arguments.get("replay_buffer_kwargs") or {}).get("handle_timeout_termination", True):
        raise OnlookerError("A time limit is never a termination. Drop handle_timeout_termination.")
    is_episodic = "episode" in str(arguments.get("train_freq"))
    if settings.n_envs > 1 and (is_episodic or arguments.get("n_eval_episodes", 1) > 1):
        raise OnlookerError(f"{name} counts whole episodes with these settings. Set n_envs=1.")


@contextmanager
def _refusals(settings: SB3, task: Task) -> Iterator[None]:
    try:
        yield
    except OnlookerError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise OnlookerError(
            f"{settings.listed_as} cannot be built for {task.name}: {cause}. Change its settings, "
            "or choose another learner."
        ) from error


def _observation_space(settings: SB3, space: spaces.Space, flat: bool) -> spaces.Space:
    """The task's own where the algorithm takes that, and else its flat rows."""

    def is_taken(leaf: spaces.Space) -> bool:
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
            return not np.any(leaf.start) and len(leaf.shape or ()) < 2
        return isinstance(leaf, spaces.Box | spaces.MultiBinary)

    if not isinstance(space, spaces.Box):
        aliases = settings.algorithm.policy_aliases
        chosen = settings.policy or next((each for each in aliases if "MultiInput" in each), "")
        by_key = isinstance(chosen, type) or chosen.startswith("MultiInput")
        flat |= is_jax(settings.algorithm) or (isinstance(space, spaces.Dict) and not by_key)
        flat |= settings.norm_obs and not isinstance(space, spaces.Dict)
    elif not is_image(space):
        return space
    if flat or not all(map(is_taken, parts_of(space).values())):
        return spaces.Box(-np.inf, np.inf, (width(space),))
    return space


def _usual_policy(algorithm: Any, space: spaces.Space) -> str:
    fits_cnn = is_image(space) and min((space.shape or ())[1:]) >= _LEAST_CNN_SIDE
    kind = "MultiInput" if isinstance(space, spaces.Dict) else "Cnn" if fits_cnn else "Mlp"
    aliases = list(algorithm.policy_aliases)
    return next((each for each in aliases if each.startswith(kind)), aliases[0])


def _normalized(envs: RelayedEnvs, settings: SB3, given: Normalizer | None) -> Any:
    """Statistics that come with an `init` stay as they are, since its weights rest on them."""
    if not (settings.norm_obs or settings.norm_reward or given):
        return envs
    parts = parts_of(envs.observation_space)
    keys = [k for k, leaf in parts.items() if isinstance(leaf, spaces.Box) and not is_image(leaf)]
    if settings.norm_obs and not keys:
        raise OnlookerError("norm_obs needs observations that are no images or choices. Drop it.")
    normalized = VecNormalize(
        envs,
        norm_obs=settings.norm_obs or given is not None,
        norm_reward=settings.norm_reward,
        gamma=getattr(settings, "gamma", 0.99),
        norm_obs_keys=keys if settings.norm_obs and None not in parts else None,
    )
    if given:
        shape = envs.observation_space.shape
        normalized.clip_obs, normalized.epsilon = given.limit, 1e-30
        moments = {"mean": given.mean.reshape(shape), "var": given.scale.reshape(shape) ** -2.0}
        vars(normalized.obs_rms).update(moments, count=_FROZEN)
    return normalized


def _shapes(weights: Any) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in weights.items()}
