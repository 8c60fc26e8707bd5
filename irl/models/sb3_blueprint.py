"""A policy module of Stable-Baselines3, sb3-contrib or SBX as a class, JSON and arrays.

Only the libraries' own classes are imported on a file's word. The user names any other again.
"""

import inspect
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np
from gymnasium import spaces

from ...errors import OnlookerError
from ..settings import qualified_name
from .user_networks import seeded, user_code

_LIBRARY_MODULES = {
    "jax.nn",
    "torch.nn.modules.activation",
    "torch.nn.modules.linear",
    "stable_baselines3.common.torch_layers",
    "sbx.common.jax_layers",
    *(f"stable_baselines3.{each}.policies" for each in ("common", "dqn", "sac", "td3")),
    *(f"sb3_contrib.{each}.policies" for each in ("ars", "crossq", "qrdqn", "tqc")),
    *(f"sb3_contrib.common.{each}.policies" for each in ("maskable", "recurrent")),
    *(f"sbx.{each}.policies" for each in ("common", "crossq", "dqn", "ppo", "sac", "td3", "tqc")),
}
# Arguments that do not change how a policy acts.
TRAINING_ONLY = ("optimizer_class", "optimizer_kwargs", "device")


@dataclass(frozen=True, eq=False)
class Blueprint:
    policy_class: str  # module:Class
    arguments: dict[str, Any]  # JSON, in which a class is {"class": "module:Class"}
    weights: Mapping[str, np.ndarray]
    own: dict[str, Any] = field(default_factory=dict)  # the user's classes, by those names

    @classmethod
    def of(cls, module: Any, arguments: Mapping[str, Any]) -> "Blueprint":
        """Of a module that was built with these `policy_kwargs`."""
        own: dict[str, Any] = {}

        def plain(value: Any, key: str) -> Any:
            if isinstance(value, Mapping):
                return {name: plain(each, name) for name, each in value.items()}
            if isinstance(value, list | tuple):
                return [plain(each, key) for each in value]
            if value is None or isinstance(value, str | int | float | np.generic):
                return value.item() if isinstance(value, np.generic) else value
            name = _name(value)
            if not is_library_name(name):
                if not isinstance(value, type):
                    raise OnlookerError(
                        f"A policy with {key}={value!r} cannot be stored without pickle. In "
                        "policy_kwargs, use only classes, numbers, text, lists and dicts."
                    )
                own[name] = value
            return {"class": name}

        kept = {key: value for key, value in arguments.items() if key not in TRAINING_ONLY}
        return cls(plain(type(module), "")["class"], plain(kept, ""), _weights(module), own)

    def names(self) -> list[str]:
        """Of all the classes that it needs."""
        return [self.policy_class, *_class_names(self.arguments)]

    def build(self, observation_space: spaces.Space, action_space: spaces.Space) -> Any:
        """The module, on the CPU."""
        import torch

        cls, arguments = self._find(self.policy_class), self._objects(self.arguments)
        takes_no_rate = any(base.__name__ == "ARSPolicy" for base in cls.__mro__)
        rate = [] if takes_no_rate else [lambda _: 0.0]
        with seeded(0), user_code(f"Building {self.policy_class}"):
            module = cls(observation_space, action_space, *rate, **arguments)
            if is_jax(module):
                key = import_module("jax").random.PRNGKey(0)
                module.build(*[key, *rate, 1.0][: len(inspect.signature(module.build).parameters)])
                restore_jax(module, self.weights)
            else:
                module.load_state_dict({k: torch.tensor(a) for k, a in self.weights.items()})
        return module

    def _objects(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._objects(each) for each in value]
        if not isinstance(value, dict):
            return value
        if list(value) == ["class"]:
            return self._find(value["class"])
        return {key: self._objects(each) for key, each in value.items()}

    def _find(self, name: str) -> Any:
        if not is_library_name(name):
            return self.own[name]
        module, attribute = name.split(":")
        try:
            found = getattr(import_module(module), attribute)
            if _name(found) != name or not (isinstance(found, type) or module == "jax.nn"):
                raise AttributeError(f"{attribute} is no class of {module}")
        except (ImportError, AttributeError) as error:
            raise OnlookerError(
                f"This policy needs {name}, which cannot be imported ({error}). Install the "
                "library that trained it; SBX's package is sbx-rl."
            ) from error
        return found


def is_library_name(name: str) -> bool:
    return name.partition(":")[0] in _LIBRARY_MODULES


def is_jax(thing: Any) -> bool:
    """Whether this is an algorithm or a policy of SBX, or the class of one."""
    cls = thing if isinstance(thing, type) else type(thing)
    return any(base.__module__.startswith("sbx.") for base in cls.__mro__)


def jax_arrays(holder: Any) -> dict[str, np.ndarray]:
    """The leaves of the train states and keys among the attributes of an SBX model or policy."""
    tree = import_module("jax").tree_util
    found = tree.tree_leaves_with_path(_jax_trees(holder))
    return {tree.keystr(path): np.asarray(leaf) for path, leaf in found}


def restore_jax(holder: Any, arrays: Mapping[str, np.ndarray]) -> None:
    """What `arrays` lacks, such as an optimiser's state, stays as it is."""
    jax = import_module("jax")

    def stored(path: Any, leaf: Any) -> Any:
        array = arrays.get(jax.tree_util.keystr(path))
        return leaf if array is None else jax.numpy.asarray(array).reshape(np.shape(leaf))

    vars(holder).update(jax.tree_util.tree_map_with_path(stored, _jax_trees(holder)))


def _jax_trees(holder: Any) -> dict[str, Any]:
    kinds = import_module("flax.training.train_state").TrainState, import_module("jax").Array
    return {name: value for name, value in vars(holder).items() if isinstance(value, kinds)}


def _weights(module: Any) -> dict[str, np.ndarray]:
    if is_jax(module):
        return {key: array for key, array in jax_arrays(module).items() if "opt_state" not in key}
    return {key: each.detach().cpu().numpy().copy() for key, each in module.state_dict().items()}


def _name(value: Any) -> str:
    # JAX's activations are objects that are defined in its private modules.
    if (short := getattr(value, "__name__", "")) and value is getattr(
        sys.modules.get("jax.nn"), short, None
    ):
        return f"jax.nn:{short}"
    return qualified_name(value).replace("__mp_main__:", "__main__:")


def _class_names(value: Any) -> Iterator[str]:
    if isinstance(value, dict) and list(value) == ["class"]:
        yield value["class"]
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _class_names(each)
