"""Copies of an environment object, which is itself neither stepped, changed nor closed.

`copy.deepcopy` would not do. It rebuilds MuJoCo's tasks from their constructor's arguments, losing
an edited mass, and it leaves a wrapper's lambda looking at the original environment.
"""

import io
import pickle
from typing import Any

import cloudpickle
from gymnasium.utils import EzPickle
from gymnasium.vector import AsyncVectorEnv

from ...errors import OnlookerError

_ASYNC_ARGUMENTS = (
    "env_fns",
    "shared_memory",
    "copy",
    "context",
    "daemon",
    "worker",
    "observation_mode",
    "autoreset_mode",
    "max_concurrency",
)


class Snapshot:
    """An environment as it was. Each call makes a copy."""

    def __init__(self, env: Any) -> None:
        try:
            pickler = _Pickler(file := io.BytesIO())
            pickler.dump(env)
        except Exception as error:
            raise _cannot_copy(error) from error
        self._bytes, self._classes = file.getvalue(), pickler.classes

    def __call__(self) -> Any:
        try:
            return _Unpickler(io.BytesIO(self._bytes), self._classes).load()
        except Exception as error:
            raise _cannot_copy(error) from error


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.classes: list[type] = []

    def persistent_id(self, value: Any) -> int | None:
        # Loading a script's class by value would overwrite the methods of the original.
        if not isinstance(value, type):
            return None
        if value not in self.classes:
            self.classes.append(value)
        return self.classes.index(value)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, AsyncVectorEnv):  # its environments live in other processes
            return type(value), tuple(getattr(value, name) for name in _ASYNC_ARGUMENTS)
        if type(value).__name__ == "MujocoRenderer":  # a copy opens its own viewer
            state = vars(value) | {"viewer": None, "_viewers": {}}
            return object.__new__, (type(value),), state
        if isinstance(value, EzPickle) and type(value).__getstate__ is EzPickle.__getstate__:
            state = {k: v for k, v in vars(value).items() if callable(v) or _can_pickle(v, value)}
            if len(state) == len(vars(value)):
                return object.__new__, (type(value),), state, None, None, _set_attributes
            # The constructor makes what cannot be copied, such as a Box2D world.
            arguments = type(value), value._ezpickle_args, value._ezpickle_kwargs
            return _construct, arguments, state, None, None, _set_attributes
        return super().reducer_override(value)


class _Trial(_Pickler):
    """Pickles one attribute, without following it back to its owner."""

    def __init__(self, owner: Any) -> None:
        super().__init__(io.BytesIO())
        self._owner = owner

    def persistent_id(self, value: Any) -> int | None:
        return -1 if value is self._owner else super().persistent_id(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, classes: list[type]) -> None:
        super().__init__(file)
        self._classes = classes

    def persistent_load(self, index: int) -> type:
        return self._classes[index]


def _can_pickle(value: Any, owner: Any) -> bool:
    try:
        _Trial(owner).dump(value)
    except Exception:
        return False
    return True


def _construct(cls: type, args: tuple, kwargs: dict[str, Any]) -> Any:
    return cls(*args, **kwargs)


def _set_attributes(target: Any, state: dict[str, Any]) -> None:
    vars(target).update(state)


def _cannot_copy(error: Exception) -> OnlookerError:
    return OnlookerError(
        f"This environment cannot be copied ({error}), and a task needs several. Pass a factory "
        "in its place: a function that makes a new environment each time it is called."
    )
