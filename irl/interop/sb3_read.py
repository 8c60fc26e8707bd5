"""The MLP policy in a Stable-Baselines3 zip, as one of ours.

The zip's `data` repeats most pickled objects as plain text, and its weights are tensors that torch
reads without running code. Only a normaliser and a Dict space need unpickling.
"""

import base64
import io
import json
import logging
import pickle
import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ...demos.files import reading
from ...demos.spaces import space_to_json, width
from ...errors import OnlookerError
from ..accel.network import ACTIVATIONS, Network
from ..models.normalizer import Normalizer
from ..models.policy import Head, HeadedPolicy, Policy

Weights = Mapping[str, np.ndarray]

# By algorithm: the prefixes of the actor's layers, in order, and its default activation.
_ACTORS = {
    "on-policy": (("mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"), "tanh"),
    "sac": (("actor.latent_pi", "actor.mu"), "relu"),
    "td3": (("actor.mu",), "relu"),
    "dqn": (("q_net.q_net",), "relu"),
}
# The layers with which our own exports shift and scale observations.
SHIFT, SCALE = "features_extractor.shift.bias", "features_extractor.scale.weight"
_MOST_BYTES = 2**30

log = logging.getLogger(__name__)


def is_sb3_zip(path: Path) -> bool:
    if not path.is_file():
        return False
    names = []
    with suppress(OnlookerError), reading(path), zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    # One that is cut off has only its suffix to show.
    holds_arrays = any(name.endswith(".npy") for name in names)
    return "policy.pth" in names or (path.suffix == ".zip" and not holds_arrays)


def read_sb3(path: Path, trust_pickle: bool) -> Policy:
    with reading(path):
        data, weights = _contents(path)
        options = data.get("policy_kwargs", {})
        family = _family(path, weights, options)
        prefixes, default = _ACTORS[family]
        layers = [layer for prefix in prefixes for layer in _layers(weights, prefix)]
        activation = re.findall(r"\w+", options.get("activation_fn", default))[-1].lower()
        if activation not in ACTIVATIONS or any(weight.ndim != 2 for weight, _ in layers):
            raise _unsupported(path, f"{activation} layers")
        observation_space = _space(path, data["observation_space"], trust_pickle)
        action_space = _space(path, data["action_space"], trust_pickle)
        if layers[0][0].shape[1] != width(observation_space):
            raise _unsupported(path, "its own features extractor")
        head = _head(family, data, action_space)
        if head and head.spread:
            mean, spread = layers.pop(), _layers(weights, "actor.log_std")[0]
            layers.append((np.vstack([mean[0], spread[0]]), np.append(mean[1], spread[1])))

        log_std = weights.get("log_std", np.zeros(0)) if head is None else np.zeros(0)
        sizes = [width(observation_space), *(len(bias) for _, bias in layers)]
        network = Network(sizes, activation, len(log_std))
        for (weight, bias), (their_weight, their_bias) in zip(network.layers, layers, strict=True):
            weight[:], bias[:] = their_weight.T, their_bias
        network.extra[:] = log_std
        if not np.isfinite(network.parameters).all():
            raise ValueError("its weights hold NaN or infinity")
    if SHIFT in weights:
        shift, scale = (weights[name].ravel().astype(np.float64) for name in (SHIFT, SCALE))
        normalizer = Normalizer(-shift, scale**-2, limit=1, epsilon=0)
    else:
        normalizer = _normalizer(path, data, family, observation_space, trust_pickle)
    if head is None:
        return Policy(observation_space, action_space, network, normalizer)
    return HeadedPolicy(observation_space, action_space, network, normalizer, head)


def _contents(path: Path) -> tuple[dict[str, Any], Weights]:
    import torch

    try:
        with zipfile.ZipFile(path) as archive:
            if (
                max(archive.getinfo(name).file_size for name in ("data", "policy.pth"))
                > _MOST_BYTES
            ):
                raise _unsupported(path, "over 1 GB of weights")
            data = json.loads(archive.read("data"))
            tensors = torch.load(io.BytesIO(archive.read("policy.pth")), "cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ValueError("policy.pth holds more than tensors") from error
    except RuntimeError as error:
        raise ValueError(str(error).partition("\n")[0]) from error
    return data, {name: tensor.numpy() for name, tensor in tensors.items()}


def _family(path: Path, weights: Weights, options: Mapping[str, Any]) -> str:
    has_extractor = "features_extractor_class" in options or any(
        "features_extractor" in name for name in weights
    )
    if has_extractor and SHIFT not in weights:
        raise _unsupported(path, "a CNN or its own features extractor")
    if any("lstm" in name for name in weights):
        raise _unsupported(path, "a recurrent network")
    for family, (prefixes, _) in _ACTORS.items():
        if _layers(weights, prefixes[-1]) and (family != "sac" or _has(weights, "actor.log_std")):
            return family
    raise _unsupported(path, "an unknown kind of policy")


def _has(weights: Weights, prefix: str) -> bool:
    return any(name.startswith(prefix) for name in weights)


def _layers(weights: Weights, prefix: str) -> list[tuple[np.ndarray, np.ndarray]]:
    names = [name for name in weights if name.startswith(f"{prefix}.") and name.endswith("weight")]
    return [(weights[name], weights[name.removesuffix("weight") + "bias"]) for name in names]


def _head(family: str, data: Mapping[str, Any], space: spaces.Space) -> Head | None:
    """None for the Gaussian or categorical policy that we train ourselves."""
    options, explores_by_state = data.get("policy_kwargs", {}), bool(data.get("use_sde"))
    if family == "on-policy" and not explores_by_state:
        return None
    if not isinstance(space, spaces.Box) or (
        family == "on-policy" and not options.get("squash_output")
    ):
        return Head()
    return Head(
        low=tuple(space.low.ravel().tolist()),
        high=tuple(space.high.ravel().tolist()),
        spread=family == "sac" and not explores_by_state,
        mean_limit=options.get("clip_mean", 2.0) if family == "sac" and explores_by_state else 0,
    )


def _space(path: Path, stored: Mapping[str, Any], trust_pickle: bool) -> spaces.Space:
    kind = re.findall(r"\w+", stored[":type:"])[-1]
    if kind == "Discrete":
        return spaces.Discrete(int(stored["n"]), start=int(stored.get("start", 0)))
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete([int(n) for n in re.findall(r"\d+", stored["nvec"])])
    if kind == "MultiBinary":
        return spaces.MultiBinary(stored["_shape"])
    if kind == "Box":
        shape = tuple(stored.get("_shape") or stored["shape"])
        if len(shape) == 3 and stored["dtype"] == "uint8":
            raise _unsupported(path, "image observations")
        if "..." in stored["low"]:  # NumPy abbreviates long arrays
            return spaces.Box(-np.inf, np.inf, shape)
        low, high = (
            np.array(re.sub(r"[\[\]]", " ", stored[side]).split(), float).reshape(shape)
            for side in ("low", "high")
        )
        with np.errstate(over="ignore"):
            return spaces.Box(low.astype(np.float32), high.astype(np.float32))
    if kind != "Dict":
        raise _unsupported(path, f"a {kind} space")
    content = base64.b64decode(stored[":serialized:"])
    space = _unpickle(content, f"The Dict space in {path}", trust_pickle)
    space_to_json(space)
    return space


def _normalizer(
    path: Path, data: Mapping[str, Any], family: str, space: spaces.Space, trust_pickle: bool
) -> Normalizer:
    plain = Normalizer(np.zeros(width(space)), np.ones(width(space)), limit=np.inf, epsilon=0)
    # Only under VecNormalize does an on-policy algorithm keep the original observation.
    kept_original = data.get("_last_original_obs") is not None
    is_known = family == "on-policy" and bool(data.get("num_timesteps"))
    found = _find_normalizer(path, shared=kept_original or not is_known)
    if found is None:
        config = path.with_suffix("") / "config.yml"
        if (is_known and kept_original) or (
            config.is_file() and re.search(rb"normalize\W+(true|norm_)", config.read_bytes(), re.I)
        ):
            log.warning(
                "%s was trained under VecNormalize, but no normaliser lies beside it, so it may "
                "act badly. Save that as %s.",
                path,
                path.with_name(f"{path.stem}_vecnormalize.pkl"),
            )
        return plain
    stored = _unpickle(found.read_bytes(), f"The normaliser {found}", trust_pickle)
    with reading(found):
        # Its attribute lookup recurses without the environment that it wrapped.
        state = vars(stored)
        if not state["norm_obs"]:
            return plain
        moments = state["obs_rms"]
        if isinstance(moments, dict):
            assert isinstance(space, spaces.Dict)
            if set(moments) != set(space):
                raise _unsupported(path, "a normaliser for only some of its observation's keys")
            parts = [moments[key] for key in space]
        else:
            parts = [moments]
        mean = np.concatenate([part.mean.ravel() for part in parts])
        variance = np.concatenate([part.var.ravel() for part in parts])
        if len(mean) != width(space):
            raise OnlookerError(
                f"{found} is for {len(mean)} observations, but {path} has {width(space)}. "
                "Put the policy's own normaliser there."
            )
        log.info("Using the normaliser %s.", found)
        return Normalizer(mean, variance, parts[0].count, state["clip_obs"], state["epsilon"])


def _find_normalizer(path: Path, shared: bool) -> Path | None:
    """Named after the zip or, if `shared`, under a name that any zip in the folder could mean."""
    names = [
        f"{path.stem}_vecnormalize.pkl",
        f"{path.stem}/vecnormalize.pkl",  # RL Zoo
        re.sub(r"_(\d+_steps)\.zip$", r"_vecnormalize_\1.pkl", path.name),  # CheckpointCallback
    ]
    candidates = [path.parent / name for name in names if name != path.name]
    if shared:
        candidates.append(path.with_suffix(".pkl"))
        others = [*path.parent.glob("*[nN]orm*.pkl")]
        if path.name == "best_model.zip":
            others += path.parent.glob("*/vecnormalize.pkl")
        candidates += others if len(others) == 1 else []
    return next((candidate for candidate in candidates if candidate.is_file()), None)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if not module.startswith("gym."):
            return super().find_class(module, name)
        # Older files name Gymnasium's predecessor, whose random generators nothing here uses.
        if module.startswith("gym.spaces"):
            return getattr(spaces, name)
        return lambda *_: np.random.default_rng()


def _unpickle(content: bytes, subject: str, trust_pickle: bool) -> Any:
    if not trust_pickle:
        raise OnlookerError(
            f"{subject} is a pickle, which can run code. If you trust it, pass --trust-pickle."
        )
    try:
        return _Unpickler(io.BytesIO(content)).load()
    except Exception as error:
        raise OnlookerError(
            f"{subject} cannot be unpickled ({error!r}). Save it again with current packages."
        ) from error


def _unsupported(path: Path, what: str) -> OnlookerError:
    return OnlookerError(
        f"{path} has {what}, and only tanh or ReLU MLP policies are read. Record it with "
        "onlooker.RecordingWrapper, and clone that with `onlooker recover --method bc`."
    )
