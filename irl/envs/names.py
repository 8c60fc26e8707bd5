"""Names for tasks that were not given as text: the same in every process, and without addresses."""

import dis
import hashlib
import inspect
import sys
from enum import Enum
from functools import partial
from numbers import Number
from types import CodeType, FunctionType, MethodType
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np

from .layers import is_bare, own_layers
from .limits import declared_limit

_PICTURES_ONLY = ("render_mode",)


def importable_name(factory: Any) -> str | None:
    """module:name, if that finds this very function or class outside the running script."""
    module, name = getattr(factory, "__module__", ""), getattr(factory, "__qualname__", "")
    found = getattr(sys.modules.get(module), name, None)
    return f"{module}:{name}" if found is factory and module != "__main__" else None


def name_of(envs: list[gym.Env], maker: Any, env_kwargs: dict[str, Any]) -> str:
    """The id, if `envs` are what that id makes. Otherwise their layers, and a digest.

    They are copies of our own, and may be reset. What differs between them, as when a factory
    draws its arguments at random, is left out.
    """
    env, recipes = envs[0], {digest(recipe(each)) for each in envs}
    spec, agree = env.unwrapped.spec, len(recipes) == 1
    if agree and is_bare(env) and spec and _is_as_registered(env, env_kwargs):
        return spec.id
    return f"{label(env)}#{digest(recipes if agree else None, maker)}"


def label(env: Any, inner: str | None = None) -> str:
    """As in ClipReward(Hopper-v5). `inner` is what a vector environment runs."""
    *wrappers, base = own_layers(env)
    own = type(base).__name__
    text = f"{own}({inner})" if inner else getattr(base.spec, "id", own)
    for wrapper in reversed(wrappers):
        text = f"{type(wrapper).__name__}({text})"
    return text


def recipe(env: Any) -> list[Any]:
    """How each layer was made. The state of an episode is left out."""
    parts: list[Any] = []
    for layer in own_layers(env):
        parameters = inspect.signature(type(layer).__init__).parameters
        kept = {
            key.lstrip("_"): value
            for key, value in vars(layer).items()
            if key.lstrip("_") in parameters or key == "_saved_kwargs"
        }
        parts.append((type(layer), _without(kept, "env", "env_fns", "num_envs")))
    if isinstance(env, gym.vector.VectorEnv):
        return parts
    base = env.unwrapped
    arguments = _without(base.spec.kwargs) if base.spec else None
    return [*parts, arguments, declared_limit(env), _constants(base)]


def digest(*parts: Any) -> str:
    return hashlib.sha256(_text(parts, ()).encode()).hexdigest()[:8]


def _is_as_registered(env: Any, env_kwargs: dict[str, Any]) -> bool:
    made, listed = env.unwrapped.spec, gym.registry.get(env.unwrapped.spec.id)
    if listed is None or declared_limit(env) != listed.max_episode_steps:
        return False
    if digest(_without(made.kwargs)) != digest(_without(listed.kwargs | env_kwargs)):
        return False
    with gym.make(listed, disable_env_checker=True, **_without(env_kwargs)) as fresh:
        expected = digest(recipe(fresh))
    return digest(recipe(env)) == expected


def _constants(base: Any) -> dict[str, Any]:
    """What a user may have edited since: methods, a MuJoCo model, a stock task's numbers."""
    kinds: Any = FunctionType | MethodType | mujoco.MjModel
    # Only Gymnasium's own tasks are known to be in one state after a seeded reset.
    if type(base).__module__.startswith("gymnasium.") and base.render_mode != "human":
        base.reset(seed=0)
        kinds |= Number | str
    return _without({k: v for k, v in vars(base).items() if isinstance(v, kinds)}, "fullpath")


def _without(values: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {k: v for k, v in values.items() if k not in keys + _PICTURES_ONLY}


def _text(value: Any, enclosing: tuple[int, ...]) -> str:
    if value is None or isinstance(value, Number | str | bytes | Enum | gym.Space):
        return repr(value)
    if isinstance(value, np.ndarray):
        return _text(value.tolist(), enclosing) if value.dtype == object else _hashed(value)
    if isinstance(value, mujoco.MjModel):
        mujoco.mj_saveModel(value, None, buffer := np.zeros(mujoco.mj_sizeModel(value), np.uint8))
        return _hashed(buffer)
    if isinstance(value, type):
        return value.__qualname__
    parts = [] if id(value) in enclosing else _parts(value)
    texts = [_text(part, (*enclosing, id(value))) for part in parts]
    unordered = isinstance(value, dict | set | frozenset)
    return f"{type(value).__name__}({','.join(sorted(texts) if unordered else texts)})"


def _hashed(array: np.ndarray) -> str:
    return f"{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"


def _parts(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__]
    if isinstance(value, CodeType):
        return [value.co_code, *value.co_names, *value.co_consts]
    if isinstance(value, FunctionType) and not importable_name(value):
        scope = inspect.getclosurevars(value)
        # Among the globals, `scope` also has those that only share an attribute's name.
        loads = {op.argval for op in dis.get_instructions(value) if op.opname == "LOAD_GLOBAL"}
        used = {name: each for name, each in scope.globals.items() if name in loads}
        # Lists and dicts around a function change as it runs, which must not change its name.
        fixed = [
            each
            for _, each in sorted({**used, **scope.nonlocals}.items())
            if not isinstance(each, list | dict | set)
        ]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, *fixed]
    return [getattr(value, "__name__", None)]
