"""The parts of a Stable-Baselines3 zip.

Its `data` repeats most pickled objects as plain text, and its weights are tensors that torch reads
without running code. So the libraries' own policies need no unpickling, but for a Dict space.
"""

import base64
import io
import json
import pickle
import pickletools
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ...demos.origin import Origin
from ...demos.spaces import space_to_json
from ...errors import OnlookerError
from ..models.sb3_blueprint import TRAINING_ONLY

ORIGIN = "onlooker_origin.json"  # in our exports; the library ignores it
_MOST_BYTES = 2**30
_PICKLED = ":serialized:"


class Archive:
    def __init__(self, path: Path, trust_pickle: bool) -> None:
        import torch

        self.path, self.trust_pickle = path, trust_pickle
        with zipfile.ZipFile(path) as archive:
            held = {each.filename: each.file_size for each in archive.infolist()}
            # What is left of a zip that is cut off may end with one of the zips inside it.
            if min((each.header_offset for each in archive.infolist()), default=0):
                raise ValueError("its list of files is missing")
            if "data" not in held or not {"policy.pth", "pytorch_variables.pth"} & set(held):
                older = "parameter_list" in held
                raise OnlookerError(
                    f"{path} is {'of Stable Baselines 2, and ' if older else ''}no model of "
                    "Stable-Baselines3. Give the zip that such a model's `save` wrote."
                )
            if max(held.get(name, 0) for name in ("data", "policy.pth", ORIGIN)) > _MOST_BYTES:
                raise OnlookerError(
                    f"{path} has over 1 GB of weights. Load it with its library, and pass the "
                    "model itself."
                )
            self.data: dict[str, Any] = json.loads(archive.read("data"))
            self.origin = Origin(**json.loads(archive.read(ORIGIN))) if ORIGIN in held else None
            # SBX pickles its weights, with the whole policy.
            content = archive.read("policy.pth") if "policy.pth" in held else None
        try:
            tensors = torch.load(io.BytesIO(content), "cpu", weights_only=True) if content else {}
        except pickle.UnpicklingError as error:
            raise ValueError("policy.pth holds more than tensors") from error
        except RuntimeError as error:
            raise ValueError(str(error).partition("\n")[0]) from error
        # A compiled policy has its weights under one more name.
        self.weights = {k.replace("_orig_mod.", ""): t.numpy() for k, t in tensors.items()}
        if not all(np.isfinite(each).all() for each in self.weights.values()):
            raise ValueError("its weights hold NaN or infinity")

    @property
    def policy_class(self) -> str:
        """module:Class. A class that was pickled whole, as a script's is, shows only its module."""
        stored = self.data["policy_class"]
        steps = pickletools.genops(base64.b64decode(stored[_PICKLED]))
        words = [each for _, each, _ in steps if isinstance(each, str)]
        return ":".join(words) if len(words) == 2 else f"{stored['__module__']}:its own class"

    @property
    def arguments(self) -> dict[str, Any]:
        """`policy_kwargs`, as a blueprint has them. Any other object remains its text."""
        arguments: dict[str, Any] = {"use_sde": True} if self.data.get("use_sde") else {}
        for name, value in self.data.get("policy_kwargs", {}).items():
            if not name.startswith(":") and name not in TRAINING_ONLY:
                found = re.fullmatch(r"<class '([\w.<>]+)\.(\w+)'>", str(value))
                arguments[name] = {"class": ":".join(found.groups())} if found else value
        return arguments

    def unpickled(self, name: str, what: str) -> Any:
        stored = self.data[name]
        if _PICKLED not in stored:
            return stored
        content = base64.b64decode(stored[_PICKLED])
        return unpickle(content, f"{what} in {self.path}", self.trust_pickle)

    def space(self, name: str) -> spaces.Space:
        stored = self.data[name]
        kind = re.findall(r"\w+", stored[":type:"])[-1]
        if kind == "Discrete":
            return spaces.Discrete(int(stored["n"]), start=int(stored.get("start", 0)))
        if kind == "MultiDiscrete" and "..." not in stored["nvec"]:
            return spaces.MultiDiscrete([int(n) for n in re.findall(r"\d+", stored["nvec"])])
        if kind == "MultiBinary":
            return spaces.MultiBinary(stored["n"])
        if kind == "Box" and (box := _box(stored, name == "action_space")):
            return box
        space = self.unpickled(name, f"The {kind} space")
        space_to_json(space)
        return space


def _box(stored: Mapping[str, Any], needs_bounds: bool) -> spaces.Box | None:
    shape, bounds = tuple(stored.get("_shape") or stored["shape"]), []
    is_bytes = stored["dtype"] == "uint8"
    for side, unknown in (("low", -np.inf), ("high", np.inf)):
        numbers = np.array(re.sub(r"[\[\]]|\.\.\.", " ", stored[side]).split(), float)
        if "..." not in stored[side]:
            bounds.append(numbers.reshape(shape))
        elif needs_bounds:  # NumPy abbreviates long arrays
            return None
        else:  # a picture is known by its bounds
            shown = numbers.min() if side == "low" else numbers.max()
            bounds.append(np.full(shape, shown if is_bytes else unknown))
    kind: Any = np.uint8 if is_bytes else np.float32
    with np.errstate(over="ignore"):
        return spaces.Box(bounds[0].astype(kind), bounds[1].astype(kind), dtype=kind)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if not module.startswith("gym."):
            return super().find_class(module, name)
        # Older files name Gymnasium's predecessor, whose random generators nothing here uses.
        if module.startswith("gym.spaces"):
            return getattr(spaces, name)
        return lambda *_: np.random.default_rng()


def unpickle(content: bytes, subject: str, trust_pickle: bool) -> Any:
    if not trust_pickle:
        raise OnlookerError(
            f"{subject} is a pickle, which can run code. If you trust it, pass --trust-pickle."
        )
    try:
        return _Unpickler(io.BytesIO(content)).load()
    except ImportError as error:
        raise OnlookerError(
            f"{subject} needs the module {error.name}. Install it, or put it on PYTHONPATH."
        ) from error
    except Exception as error:
        raise OnlookerError(
            f"{subject} cannot be unpickled ({error!r}). Save it again with current packages."
        ) from error
