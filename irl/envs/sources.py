"""What may stand for a task, reduced to a way of making single or vector environments."""

import inspect
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym
import mujoco
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from ...errors import OnlookerError, import_named
from . import atari
from .layers import layers
from .names import importable_name
from .pool import PREFIX, is_pool, make_pool
from .snapshot import Snapshot

_KINDS = (
    "a Gymnasium id such as Reacher-v5, module:EnvId, module:function, an environment, a function "
    "that makes one, or a vector environment"
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    given: Any  # what `Task.source` shows
    name: str | None  # None: it is named after what it makes
    function: Callable[..., Any]  # takes env_kwargs, after (n, seed) if `sized`
    sized: bool = False
    outer: "Source | None" = None  # the function that returned this one's Task

    @property
    def is_id(self) -> bool:
        return getattr(self.function, "func", None) is _make_registered

    @property
    def is_object(self) -> bool:
        return isinstance(self.function, Snapshot)

    @property
    def is_pool(self) -> bool:
        return getattr(self.function, "func", None) is make_pool

    @property
    def is_atari(self) -> bool:
        return getattr(self.function, "func", None) is atari.make_atari

    def make(self, arguments: dict[str, Any], count: int = 1, seed: int = 0) -> Any:
        """A new environment or vector environment. Only a sized source heeds `count` and `seed`."""
        arguments = dict(arguments)
        # An object, and a factory without that argument, are told afterwards how to render.
        told_later = "render_mode" in arguments and not self._takes("render_mode")
        mode = arguments.pop("render_mode") if told_later else None
        subject = f"the task {self.name!r}" if self.name else "the task"
        try:
            with quietly():
                made = self.function(*(count, seed)[: 2 * self.sized], **arguments)
        except OnlookerError:
            raise
        except Exception as error:
            cause = " ".join(str(error).split()).rstrip(".") or repr(error)
            raise OnlookerError(f"Cannot make {subject}: {cause}. {self._remedy()}") from error
        if isinstance(made, VectorEnv if self.sized else gym.Env | VectorEnv):
            if mode or (self.is_object and made.render_mode == "human"):
                made = _with_render_mode(made, mode)
        elif self.sized or not hasattr(made, "_source"):  # the latter is a Task
            wanted = "gymnasium.vector.VectorEnv" if self.sized else "gymnasium.Env"
            raise OnlookerError(
                f"The factory of {subject} returned {type(made).__name__}, which is no "
                f"environment. Return a {wanted}."
            )
        return made

    def __getstate__(self) -> dict[str, Any]:
        # The user's object may hold what cannot travel. Its snapshot can.
        travels = isinstance(self.given, str) or not self.is_object
        return vars(self) | ({} if travels else {"given": None})

    def _takes(self, argument: str) -> bool:
        if self.is_id or self.is_pool or self.is_atari:
            return True
        return argument in inspect.signature(self.function).parameters

    def _remedy(self) -> str:
        if str(self.name).startswith("ALE/"):
            return f"For the usual preprocessing, name it {atari.PREFIX}{str(self.name)[4:]}."
        if self.is_id:
            return "Give a Gymnasium id such as Reacher-v5, or module:EnvId for your own."
        if self.is_pool or self.is_atari:
            return "Check its name and env_kwargs."
        leading = "the number of environments, a seed and " if self.sized else ""
        return f"Fix its factory, which is called with {leading}env_kwargs."


def resolve(given: Any) -> Source:
    """Tasks aside, which `Task` takes apart itself."""
    if isinstance(given, str):
        if given.startswith(PREFIX):
            return Source(given, given, partial(make_pool, given.removeprefix(PREFIX)), sized=True)
        if given.startswith(atari.PREFIX):
            return Source(given, given, partial(atari.make_atari, given.removeprefix(atari.PREFIX)))
        return Source(given, given, partial(_make_registered, given))
    if isinstance(given, gym.Env | VectorEnv):
        refuse_pool(given)
        return Source(given, None, Snapshot(given))
    if isinstance(given, EnvSpec):
        return Source(given, None, partial(gym.make, given))
    if callable(given):
        return Source(given, importable_name(given), given)
    raise OnlookerError(f"A task is {_KINDS}, not {type(given).__name__}.")


def named_object(text: str) -> Any:
    """What module:name stands for, or None where `text` is a Gymnasium id."""
    module, _, name = text.partition(":")
    if not name.isidentifier() or text.startswith((PREFIX, atari.PREFIX)):
        return None
    try:
        found = import_named(text)
    except OnlookerError as error:
        is_listed = any(spec.name == name for spec in gym.registry.values())
        if is_listed and isinstance(error.__cause__, AttributeError):
            return None
        raise
    # An id without its version is often the name of its class too.
    entry_points = [spec.entry_point for spec in gym.registry.values() if spec.name == name]
    if any(entry is found or entry == f"{module}:{name}" for entry in entry_points):
        return None
    if found is None or isinstance(found, str):
        raise OnlookerError(f"{text} is {found!r}. Name an environment, or what makes one.")
    return found


def refuse_pool(envs: Any) -> None:
    if is_pool(layers(envs)[-1]):
        raise OnlookerError(
            "An EnvPool's size and seed are fixed when it is made. Name the task as envpool:ID, "
            "or pass a factory: Task.vector(lambda n, seed: envpool.make_gymnasium(ID, num_envs=n, "
            "seed=seed))."
        )


def check_distinct(envs: list[Any]) -> None:
    if len({id(layers(env)[-1]) for env in envs}) < len(envs):
        raise OnlookerError(
            "The task's factory returned the same environment twice. Make a new one in each "
            "call, or pass the environment itself, which is then copied."
        )


def _with_render_mode(env: Any, mode: str | None) -> Any:
    *wrappers, base = layers(env)
    if isinstance(base, AsyncVectorEnv) and mode:  # its environments are out of reach
        base.close()
        base = SyncVectorEnv(base.env_fns, autoreset_mode=base.autoreset_mode)
        if wrappers:
            wrappers[-1].env = base
    for inner in base.envs if isinstance(base, SyncVectorEnv) else []:
        inner.unwrapped.render_mode = mode
    setattr(base, "_render_mode" if is_pool(base) else "render_mode", mode)
    return env if wrappers else base


def _make_registered(task_id: str, /, **arguments: Any) -> gym.Env:
    return gym.make(task_id, **{"disable_env_checker": True, **arguments})


@contextmanager
def quietly() -> Iterator[None]:
    # Compiling some stock models prints a notice and leaves a log file in the working folder.
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(log.debug)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*is out of date")
            yield
    finally:
        mujoco.set_mju_user_warning(handler)
