"""Inputs known by their content, so that moving one changes nothing and editing it does."""

import hashlib
import inspect
import json
import re
import sys
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from ..demos.demos import Demos
from ..demos.files import stored_checksum
from ..demos.manifest import present, read_manifest
from ..demos.spaces import space_to_json
from .envs.task import Task
from .models.policy import Policy
from .models.reward import Reward
from .models.reward_files import REWARD_FILE
from .settings import names, qualified_name
from .user_modules import file_digest, files_of, is_users, running_digest

_NAMED = re.compile(r"([\w.]+):.+")
_WRITTEN_TO = re.compile(r"log|out|save|cache")  # a task's own files, which change as it runs
_MOST_DEPTH = 12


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
        return file_digest(Path(source) / REWARD_FILE)
    return model_digest(source if isinstance(source, Reward) else reward, source)


def model_digest(model: Policy | Reward | None, source: object) -> str | None:
    """Of its weights, or else of the object that the user gave for it."""
    if model is None:
        return None
    if not _is_storable(model):
        code = _Code(on_disk=False)
        code.add(source)
        return digest([code.describe(source), code.digests])
    arrays, header = model.contents()
    # Empty entries are left out, as later releases may add them.
    described = {name: value for name, value in header.items() if value}
    return digest([{name: _array_digest(array) for name, array in arrays.items()}, described])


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


class _Code:
    def __init__(self, on_disk: bool) -> None:
        self.digests: dict[str, str] = {}
        self._on_disk = on_disk
        self._modules: set[str | None] = set()
        self._open: list[int] = []

    def add(self, part: Any) -> None:
        if isinstance(part, Task):
            self._add_task(part)
        elif isinstance(part, str):
            if named := _NAMED.fullmatch(part):
                self._add_module(named[1])
        elif isinstance(part, Mapping | list | tuple):
            for each in part.values() if isinstance(part, Mapping) else part:
                self.add(each)
        elif is_dataclass(part) and not isinstance(part, type):
            self.add([type(part), *(getattr(part, name) for name in names(part))])
        elif isinstance(part, Policy | Reward | Path | int | float | None):
            return
        elif (described := self.describe(part)) != qualified_name(part):
            self._note(_label(part), digest(described))

    def describe(self, value: Any) -> Any:
        """As JSON, without addresses. The user's files that it rests on are noted on the way."""
        if isinstance(value, str | int | float | None):
            return value
        if id(value) in self._open or len(self._open) > _MOST_DEPTH:
            return None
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
            return _array_digest(value.detach().cpu().double().numpy())
        if torch and isinstance(value, torch.nn.Module):
            return self.describe([type(value), value.state_dict()])
        has_state = is_users(type(value).__module__) or isinstance(value, Policy | Reward)
        has_state |= hasattr(value, "predict")
        return self.describe([type(value), getattr(value, "__dict__", {}) if has_state else {}])

    def _definition(self, value: Any) -> Any:
        """What a file defines at its top level is known by its name and that file."""
        if not is_users(value.__module__):
            wrapped = getattr(value, "__wrapped__", None)
            return qualified_name(value) if wrapped is None else self.describe(wrapped)
        self._add_module(value.__module__)
        has_file = f"{value.__module__}.py" in self.digests
        if has_file and "<" not in value.__qualname__:
            return qualified_name(value)
        # A script is not known by its file, which the user edits to ask for more steps.
        if isinstance(value, type):
            members = {
                name: getattr(member, "__func__", getattr(member, "fget", member))
                for name, member in vars(value).items()
                if not name.startswith("_") or isinstance(member, FunctionType)
            }
            return self.describe([value.__bases__, members])
        code = value.__code__
        used = {name: value.__globals__[name] for name in _names(code) if name in value.__globals__}
        free = inspect.getclosurevars(value).nonlocals
        return self.describe([code, value.__defaults__, value.__kwdefaults__, free, used])

    def _add_task(self, task: Task) -> None:
        self.add([task.source, task.settings.true_reward, task.settings.env_kwargs])
        spec = gym.registry.get(task.name.rpartition(":")[2])
        if spec is not None:
            before = len(self.digests)
            self.add(spec.entry_point)
            if len(self.digests) > before:
                self._note(spec.id, digest(self.describe([spec.kwargs, spec.max_episode_steps])))
        for name, value in task.settings.env_kwargs.items():
            is_read = isinstance(value, str | Path) and not _WRITTEN_TO.search(name)
            if is_read and len(str(value)) < 1000 and Path(value).is_file():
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


def _label(part: Any) -> str:
    return qualified_name(part).replace("__mp_main__:", "__main__:")


def _names(code: CodeType) -> list[str]:
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return [*code.co_names, *(name for each in inner for name in _names(each))]


def _array_digest(array: np.ndarray) -> Any:
    if array.dtype.hasobject:
        return list(array.shape)
    return [list(array.shape), hashlib.sha256(array.tobytes()).hexdigest()[:16]]
