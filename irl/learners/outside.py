"""Any algorithm of Stable-Baselines3, sb3-contrib or SBX as a learner: its settings."""

import inspect
import json
import math
import sys
from contextlib import suppress
from dataclasses import FrozenInstanceError, field, fields, make_dataclass
from functools import cache
from typing import Annotated, Any, get_args

import numpy as np
from annotated_types import Ge, Gt, Le

from ...errors import OnlookerError, import_named, unknown
from ..envs.task import Task
from ..models.policy import Policy
from ..runtime import Runtime
from ..settings import (
    Count,
    NonNegative,
    Positive,
    Share,
    configure,
    convert,
    names,
    qualified_name,
    settings_class,
)
from . import base

_NOT_SETTINGS = {
    "env": "The task supplies it.",
    "seed": "Use --seed.",
    "device": "Use --device.",
    "verbose": "Its metrics go to log.csv.",
    "tensorboard_log": "Its metrics go to log.csv.",
    "stats_window_size": "Its metrics go to log.csv.",
    "optimize_memory_usage": "It would turn time limits into terminations.",
}


class InitRefused(OnlookerError):
    """The algorithm can neither take over the weights of `init` nor let it act first."""


@settings_class
class _Own:
    """The adapter's settings, beside the algorithm's."""

    n_envs: Count = 1
    stage_steps: Count | None = None  # by default 16,384, rounded up to whole updates
    norm_obs: bool = False  # these two are VecNormalize's
    norm_reward: bool = False


@settings_class
class _Bounds:
    """Of the numbers that many algorithms take, and few check. The defaults are not used."""

    learning_rate: NonNegative = 0
    gamma: Share = 0
    gae_lambda: Share = 0
    tau: Share = 0
    exploration_fraction: Annotated[float, Gt(0), Le(1)] = 1
    exploration_initial_eps: Share = 0
    exploration_final_eps: Share = 0
    n_steps: Count = 1
    n_epochs: Count = 1
    n_delta: Count = 1
    n_top: Count = 1
    n_eval_episodes: Count = 1
    batch_size: Count = 1
    buffer_size: Count = 1
    train_freq: Count = 1
    policy_delay: Count = 1
    target_update_interval: Count = 1
    learning_starts: Annotated[int, Ge(0)] = 0
    gradient_steps: Annotated[int, Ge(-1)] = 1
    clip_range: Positive = 1
    delta_std: Positive = 1
    max_grad_norm: Positive = 1
    target_kl: Positive = 1
    ent_coef: NonNegative = 0
    vf_coef: NonNegative = 0
    action_noise: NonNegative = 0


class SB3:
    """An algorithm of Stable-Baselines3, sb3-contrib or SBX, or a subclass of one, as a learner.

        SB3(sb3_contrib.TQC, "MlpPolicy", n_envs=4, learning_rate=3e-4)

    The settings are the algorithm's own keywords, with its own defaults, and `n_envs`,
    `stage_steps`, `norm_obs` and `norm_reward`. Without a `policy`, the observations choose one.
    Each algorithm gets a dataclass of its own, so that its settings are set like any learner's.
    """

    algorithm: Any
    policy: Any
    n_envs: int
    stage_steps: int | None
    norm_obs: bool
    norm_reward: bool

    def __new__(cls, algorithm: Any, policy: Any = None, **settings: Any) -> "SB3":
        own = _settings_type(import_named(algorithm) if isinstance(algorithm, str) else algorithm)
        if cls not in (SB3, own):
            raise OnlookerError("The algorithm is no setting. Name it as the learner.")
        return super().__new__(own)

    def __init__(self, algorithm: Any, policy: Any = None, **settings: Any) -> None:
        algorithm = type(self).algorithm
        parameters = _parameters(algorithm)
        for name, value in settings.items():
            if name in _NOT_SETTINGS and value:
                raise OnlookerError(f"{name} is no setting of a learner. {_NOT_SETTINGS[name]}")
            if name not in (*names(self), *_NOT_SETTINGS):
                raise unknown(f"setting of {algorithm.__name__}", name, names(self))
        own = configure({k: v for k, v in settings.items() if k in names(_Own)}, _Own)[0]
        vars(self).update(vars(own), policy=_policy(algorithm, policy))
        for name, parameter in parameters.items():
            vars(self)[name] = _value(parameter, settings.get(name, parameter.default))
        if self.steps_per_stage % self.update_steps:
            raise OnlookerError(
                f"stage_steps={self.stage_steps} is not a whole number of updates. "
                f"Choose a multiple of {self.update_steps}."
            )

    def __getattr__(self, name: str) -> Any:
        """Tells type checkers of the algorithm's own settings."""
        raise AttributeError(name)

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f"cannot assign to field {name!r}")

    def __reduce__(self) -> tuple:
        return _rebuilt, ({name: getattr(self, name) for name in names(self)},)

    def __repr__(self) -> str:
        usual = {each.name: each.default for each in fields(self)}  # type: ignore[arg-type]
        changed = [f", {k}={v!r}" for k, v in vars(self).items() if v != usual[k]]
        return f"SB3({self.listed_as}{''.join(changed)})"

    @property
    def listed_as(self) -> str:
        """As the user would name it."""
        package, name = self.algorithm.__module__.partition(".")[0], self.algorithm.__name__
        is_exported = getattr(sys.modules.get(package), name, None) is self.algorithm
        return f"{package}:{name}" if is_exported else qualified_name(self.algorithm)

    @property
    def arguments(self) -> dict[str, Any]:
        """For the algorithm's constructor: those that are not at their defaults."""
        usual = {name: each.default for name, each in _parameters(self.algorithm).items()}
        return {name: vars(self)[name] for name in usual if vars(self)[name] != usual[name]}

    @property
    def update_steps(self) -> int:
        # For an algorithm with replay, `n_steps` is the length of its returns.
        period = getattr(self, "train_freq", None) or getattr(self, "n_steps", 1)
        if isinstance(period, tuple):
            period = period[0] if period[1] == "step" else 1
        return self.n_envs * period

    @property
    def steps_per_stage(self) -> int:
        updates = math.ceil(base.STAGE_STEPS / self.update_steps)
        return self.stage_steps or updates * self.update_steps

    def starts_from_clone(self, task: Task) -> bool:
        from .outside_agent import model_from_init

        clone = Policy.create(task.observation_space, task.action_space, np.random.default_rng(0))
        return model_from_init(self, task, Runtime(), clone) is not None

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> base.Agent:
        from .outside_agent import OutsideAgent

        return OutsideAgent(self, task, runtime, init)


def is_algorithm(thing: Any) -> bool:
    """Whether this is a class of Stable-Baselines3's kind, found without importing that."""
    library = sys.modules.get("stable_baselines3.common.base_class")
    return bool(library and isinstance(thing, type) and issubclass(thing, library.BaseAlgorithm))


def _rebuilt(settings: dict[str, Any]) -> SB3:
    return SB3(**settings)


def _settings_type(algorithm: Any) -> Any:
    if not is_algorithm(algorithm):
        raise OnlookerError(
            f"{algorithm!r} is no algorithm of Stable-Baselines3, sb3-contrib or SBX. Give its "
            "class, such as sb3_contrib.TQC, and not a model that is already built."
        )
    return _dataclass(algorithm)


@cache
def _dataclass(algorithm: type) -> type:
    defaults = {"algorithm": algorithm, "policy": None, **vars(_Own())}
    defaults |= {name: each.default for name, each in _parameters(algorithm).items()}
    declared = [
        # A dataclass takes no mutable default, and `__init__` sets every value anyway.
        (name, Any, field(default=None if isinstance(value, dict | list) else value))
        for name, value in defaults.items()
    ]
    return make_dataclass("SB3", declared, bases=(SB3,), init=False, repr=False, kw_only=True)


@cache
def _parameters(algorithm: type) -> dict[str, inspect.Parameter]:
    """The keywords of its constructor, with its parent's if it passes on **kwargs."""
    found: dict[str, inspect.Parameter] = {}
    for cls in algorithm.__mro__:
        if "__init__" in vars(cls):
            own = inspect.signature(vars(cls)["__init__"]).parameters.values()
            found = {each.name: each for each in own if each.default is not each.empty} | found
            if not any(each.kind is each.VAR_KEYWORD for each in own):
                break
    hidden = {"policy", *_NOT_SETTINGS, *names(_Own)}
    return {k: each for k, each in found.items() if k not in hidden and not k.startswith("_")}


def _policy(algorithm: Any, policy: Any) -> Any:
    if isinstance(policy, str) and ":" in policy:
        policy = import_named(policy)
    if not (policy is None or isinstance(policy, type) or policy in algorithm.policy_aliases):
        raise unknown(f"policy of {algorithm.__name__}", policy, algorithm.policy_aliases)
    return policy


def _value(parameter: inspect.Parameter, value: Any) -> Any:
    """Checked as far as the annotation allows. Text is read as the user would type it."""
    name, default, kind = parameter.name, parameter.default, parameter.annotation
    if value is default:
        return value
    kinds = {*(get_args(kind) or [kind]), type(default)}
    is_free = kind is parameter.empty or isinstance(kind, str) or Any in kinds
    if isinstance(value, str) and kinds != {str}:
        value = _from_text(value)
    subject = f"The setting {name}"
    if name.endswith("_kwargs") and value is not None:
        return _with_classes(convert(subject, value, dict[str, Any]))
    if name == "train_freq" and isinstance(value, list | tuple):
        if len(value) != 2 or value[1] not in ("step", "episode"):
            raise OnlookerError(f'{subject} must be a count or a pair such as [1, "episode"].')
        return configure({name: value[0]}, _Bounds)[0].train_freq, value[1]
    if kinds <= {bool, type(None), parameter.empty} and isinstance(default, bool):
        return convert(subject, value, bool)
    is_plain = value is None or isinstance(value, str | int | float | list | dict)
    if not is_plain or (value is None and type(None) in kinds):
        return value  # such as a schedule
    if isinstance(value, str) and str in kinds:
        return value
    if name in names(_Bounds):
        return getattr(configure({name: value}, _Bounds)[0], name)
    if numeric := [each for each in (float, int) if each in kinds]:
        # Without an annotation, a whole default does not rule out a fraction.
        return convert(subject, value, float if is_free and type(value) is float else numeric[0])
    if isinstance(value, str) and not is_free:
        raise OnlookerError(f"{subject} cannot be {value!r}. Name an object as module:name.")
    return value


def _from_text(text: str) -> Any:
    if text.lower() in ("none", "true", "false"):
        return {"none": None, "true": True, "false": False}[text.lower()]
    with suppress(ValueError):
        return json.loads(text)
    with suppress(ValueError):
        return float(text)
    return import_named(text) if ":" in text and "{" not in text else text


def _with_classes(table: dict[str, Any]) -> dict[str, Any]:
    """With the text module:Class, under a key such as activation_fn, as that class."""

    def read(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return _with_classes(value)
        is_named = isinstance(value, str) and key.endswith(("_class", "_fn"))
        return import_named(value) if is_named else value

    return {key: read(key, value) for key, value in table.items()}
