"""Inputs known by their content, so that moving one changes nothing and editing it does."""

import dis
import hashlib
import json
import os
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import asdict, is_dataclass
from functools import partial, wraps
from os import PathLike
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeVar, cast

import gymnasium as gym
import numpy as np

from ..demos.demos import Demos
from ..demos.files import stored_checksum
from ..demos.manifest import present, read_manifest
from ..demos.spaces import space_to_json
from ..errors import import_named
from .envs.task import Task
from .models.policy import Policy
from .models.reward import Reward
from .models.reward_files import REWARD_FILE
from .settings import names, qualified_name
from .user_modules import file_digest, files_of, is_users, running_digest

_NAMED = re.compile(r"(\w+(?:\.\w+)*):(.+)")
# A task's own files, which change as it runs.
_WRITTEN_TO = re.compile(r"(^|_)(log|out|save|cache)")
_MOST_DEPTH = 100

Command = TypeVar("Command", bound=Callable[..., Any])

# By id, the digests that the user's objects had when the running command was given them.
_given: ContextVar[Mapping[int, str] | None] = ContextVar("given", default=None)
# From the digest with which a command left an object to the one with which it came.
_came_as: dict[str, str] = {}


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def demos_record(demos: Demos) -> dict[str, str]:
    """What a manifest keeps of them."""
    both = [space_to_json(space) for space in (demos.observation_space, demos.action_space)]
    described = [both, demos.clipped, demos.feature_names, asdict(demos.origin)]
    return {"demos_checksum": demos.checksum(), "demos_header_checksum": digest(described)}


def reward_digest(reward: Reward, source: object) -> str | None:
    """Of its file if it has one, as format version 1 took it."""
    if isinstance(source, str | PathLike) and (Path(source) / REWARD_FILE).exists():
        stored, code = file_digest(Path(source) / REWARD_FILE), code_of(_network_class(reward))
        return digest([stored, code]) if code else stored
    return model_digest(source if isinstance(source, Reward) else reward, source)


def model_digest(model: Policy | Reward | None, source: object) -> str | None:
    """Of its weights and the user's code in it, or else of the object that was given for it."""
    if model is None:
        return None
    if not _is_storable(model):
        code = _Code(on_disk=False)
        code.add(source)
        return digest([code.state_of(source), code.digests])
    arrays, header = model.contents()
    # Empty entries are left out, as later releases may add them.
    described = {name: value for name, value in header.items() if value}
    weights = {name: _array_digest(array) for name, array in arrays.items()}
    return digest([weights, described, code_of(model)])


def folder_digest(folder: Path) -> str:
    """Of the transitions and weights in one of our folders, from their headers alone."""
    files = present(folder, read_manifest(folder)["files"])
    stored = [file for file in files if file.suffix == ".safetensors"]
    return digest({file.relative_to(folder).as_posix(): stored_checksum(file) for file in stored})


def code_of(*parts: Any, on_disk: bool = False) -> dict[str, str]:
    """Digests of the user's code in these tasks, settings, functions and `module:name`s.

    There is one for each file, and one for each object that its file does not fully describe.
    Files count as this process imported them, unless `on_disk`.
    """
    code = _Code(on_disk)
    for part in parts:
        code.add(part)
    return code.digests


def objects_as_given(command: Command) -> Command:
    """What the user's objects change in themselves while `command` calls them is not an edit.

    A controller may keep an integral, and a reward may count its calls.
    """

    @wraps(command)
    def run(*arguments: Any, **options: Any) -> Any:
        code = _Code(on_disk=False)
        code.add([arguments, options])
        first = {key: _came_as.get(state, state) for key, (_, state) in code.objects.items()}
        token = _given.set(first)
        try:
            return command(*arguments, **options)
        finally:
            _given.reset(token)
            for key, (part, _) in code.objects.items():
                _came_as[digest(code.describe(part))] = first[key]

    return cast(Command, run)


class _Code:
    def __init__(self, on_disk: bool) -> None:
        self.digests: dict[str, str] = {}
        self._on_disk = on_disk
        self._modules: set[str | None] = set()
        self.objects: dict[int, tuple[Any, str]] = {}  # by id, each with its digest
        self._open: list[int] = []
        self._seen: dict[int, tuple[int, Any]] = {}  # kept, so that no id is used twice

    def add(self, part: Any) -> None:
        if isinstance(part, Task):
            self._add_task(part)
        elif isinstance(part, str):
            if named := _NAMED.fullmatch(part):
                self._add_module(named[1])
                if named[1] == "__main__" and hasattr(sys.modules["__main__"], named[2]):
                    self.add(import_named(part))
        elif isinstance(part, Demos | Path | int | float | None):
            return
        elif isinstance(part, Policy | Reward) and _is_storable(part):
            features = getattr(part, "feature_map", None)
            self.add([_network_class(part), features and features.function])
        elif isinstance(part, Mapping | list | tuple):
            for each in part.values() if isinstance(part, Mapping) else part:
                self.add(each)
        elif is_dataclass(part) and not (callable(part) or hasattr(part, "predict")):
            self.add([type(part), *(getattr(part, name) for name in names(part))])
        elif (state := self.state_of(part)) != digest(qualified_name(part)):
            self._note(_label(part), state)

    def state_of(self, part: Any) -> str:
        state = digest(self.describe(part))
        self.objects[id(part)] = part, state
        return (_given.get() or {}).get(id(part), state)

    def describe(self, value: Any) -> Any:
        """As JSON, without addresses. The user's files that it rests on are noted on the way."""
        if isinstance(value, str | int | float | None):
            return value
        if id(value) in self._open or len(self._open) > _MOST_DEPTH:
            return None
        if not self._open:
            self._seen = {}
        if hasattr(value, "__dict__"):  # a function, class or object is described once
            if id(value) in self._seen:
                return self._seen[id(value)][0]
            self._seen[id(value)] = len(self._seen), value
        self._open.append(id(value))
        try:
            return self._describe(value)
        finally:
            self._open.pop()

    def _describe(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return _array_digest(np.asarray(value))
        if isinstance(value, Mapping):
            return [[self.describe(key), self.describe(each)] for key, each in value.items()]
        if isinstance(value, list | tuple):
            return [self.describe(each) for each in value]
        if isinstance(value, set | frozenset):
            return sorted(digest(self.describe(each)) for each in value)
        if isinstance(value, bytes | Path | gym.Space):
            return repr(value)
        if isinstance(value, CodeType):
            return self.describe([value.co_code, value.co_consts, value.co_names])
        if isinstance(value, ModuleType):
            self._add_module(value.__name__)
            return value.__name__
        if isinstance(value, partial):
            return self.describe([value.func, value.args, value.keywords])
        if isinstance(value, MethodType):
            return self.describe([value.__func__, value.__self__])
        if isinstance(value, FunctionType | type):
            return self._definition(value)
        if isinstance(value, Policy | Reward) and _is_storable(value):
            return model_digest(value, None)
        if isinstance(value, gym.Env):  # its state changes as it runs; a task's name has the rest
            inner = [self.describe(value.env)] if isinstance(value, gym.Wrapper) else []
            return [self.describe(type(value)), *inner]
        if hasattr(value, "get_parameters") and hasattr(value, "policy"):  # Stable-Baselines3
            return self.describe(value.policy)
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            with suppress(RuntimeError, TypeError, ValueError):  # it may be lazy or sparse
                return _array_digest(value.detach().cpu().double().numpy())
        if torch and isinstance(value, torch.nn.Module):
            return self.describe([type(value), value.state_dict()])
        if "__wrapped__" in getattr(value, "__dict__", ()):  # as by a cache or a compiler
            return self.describe(value.__wrapped__)
        has_state = is_users(type(value).__module__) or isinstance(value, Policy | Reward)
        has_state |= hasattr(value, "predict")
        return self.describe([type(value), getattr(value, "__dict__", {}) if has_state else {}])

    def _definition(self, value: Any) -> Any:
        """What a file defines at its top level is known by its name and that file."""
        if not is_users(value.__module__):
            if hasattr(value, "__wrapped__"):
                return self.describe(value.__wrapped__)
            held = _closure(value)  # as by a library's schedule
            return self.describe([qualified_name(value), held]) if held else qualified_name(value)
        self._add_module(value.__module__)
        has_file = f"{value.__module__}.py" in self.digests
        if has_file and "<" not in value.__qualname__:
            return qualified_name(value)
        # A script is not known by its file, which the user edits to ask for more steps.
        if isinstance(value, type):
            members = {
                name: getattr(member, "__func__", getattr(member, "fget", member))
                for name, member in vars(value).items()
                if not name.startswith("__") or isinstance(member, FunctionType)
            }
            return self.describe([value.__bases__, members])
        code, scope = value.__code__, value.__globals__
        used = {name: scope[name] for name in _names(code, "GLOBAL") if name in scope}
        used, read = used | _closure(value), _names(code, "ATTR")
        for name, each in used.items():
            if isinstance(each, Namespace | SimpleNamespace):  # of a script's options, those read
                used[name] = {key: option for key, option in vars(each).items() if key in read}
        return self.describe([code, value.__defaults__, value.__kwdefaults__, used])

    def _add_task(self, task: Task) -> None:
        source = task.source  # of a task without rewards, itself
        self.add([source is task or source, task.settings.true_reward, task.settings.env_kwargs])
        spec = gym.registry.get(task.name.rpartition(":")[2])
        if spec is not None:
            before = len(self.digests)
            self.add(spec.entry_point)
            # Of module:EnvId, that module's file holds the registration.
            if len(self.digests) > before and ":" not in task.name:
                self._note(spec.id, digest(self.describe([spec.kwargs, spec.max_episode_steps])))
        for name, value in task.settings.env_kwargs.items():
            is_read = isinstance(value, str | Path) and not _WRITTEN_TO.search(name)
            if is_read and os.path.isfile(value):  # noqa: PTH113 (any text may come here)
                self._note(f"the file of {name}", file_digest(Path(value)))

    def _add_module(self, name: str | None) -> None:
        if name and name not in self._modules:
            self._modules.add(name)
            for module, file in files_of(name).items():
                found = file_digest(file) if self._on_disk else running_digest(module, file)
                self.digests[f"{module}.py"] = found

    def _note(self, label: str, value: str) -> None:
        self.digests[label] = digest([self.digests.get(label), value])


def _is_storable(model: Policy | Reward) -> bool:
    return model.storable if isinstance(model, Policy) else type(model).contents != Reward.contents


def _network_class(model: Any) -> type | None:
    """Of a reward or policy that holds a module of the user's, itself or in a part."""
    if inner := vars(model).get("reward") or vars(model).get("policy"):
        return _network_class(inner)
    return type(model.module) if hasattr(model, "kwargs") and hasattr(model, "module") else None


def _closure(function: Any) -> dict[str, Any]:
    held = {}
    for index, cell in enumerate(getattr(function, "__closure__", None) or ()):
        with suppress(ValueError):  # a name that is not yet assigned
            held[function.__code__.co_freevars[index]] = cell.cell_contents
    return held


def _label(part: Any) -> str:
    return qualified_name(part).replace("__mp_main__:", "__main__:")


def _names(code: CodeType, kind: str) -> list[str]:
    """Those read as a "GLOBAL" or as an "ATTR", since `self.steps` is not a script's `steps`."""
    own = [each.argval for each in dis.get_instructions(code) if each.opname == f"LOAD_{kind}"]
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return [*own, *(name for each in inner for name in _names(each, kind))]


def _array_digest(array: np.ndarray) -> Any:
    if array.dtype.hasobject:
        return list(array.shape)
    return [list(array.shape), hashlib.sha256(array.tobytes()).hexdigest()[:16]]
