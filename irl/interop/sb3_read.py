"""The policy in a zip of Stable-Baselines3, sb3-contrib or SBX, or in an RL Zoo folder."""

import logging
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ...demos.files import reading
from ...demos.formats.source import refuse_pointer
from ...demos.spaces import width
from ...errors import OnlookerError
from ..models.normalizer import Normalizer
from ..models.policy import Policy
from ..models.sb3_blueprint import Blueprint, is_library_name
from ..models.sb3_inputs import Inputs, is_image, parts_of, with_parts
from ..models.sb3_policy import SB3Policy, library_actions
from ..settings import qualified_name
from .sb3_folder import ZooRun, find_normalizer, guess_normalizer, zoo_zips
from .sb3_live import module_policy, warn_of_masks
from .sb3_mlp import as_mlp
from .sb3_zip import Archive, unpickle

# The layers with which our own exports shift and scale observations.
_SHIFT, _SCALE = "features_extractor.shift.bias", "features_extractor.scale.weight"
_OUR_EXTRACTOR = "functools.partial(<built-in function getattr>, namespace(extractor=Sequential("

log = logging.getLogger(__name__)


def is_sb3_zip(path: Path) -> bool:
    """Whether `read_sb3` is the reader for this file or folder."""
    if not path.is_file():
        return path.is_dir() and bool(zoo_zips(path))
    names = []
    with suppress(OnlookerError), reading(path), zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if {"policy.pth", "pytorch_variables.pth"} & set(names):
        return True
    # One that is cut off has only its suffix to show.
    return path.suffix == ".zip" and not any(name.endswith(".npy") for name in names)


def read_sb3(path: Path, trust_pickle: bool) -> Policy:
    if path.is_dir():
        found = zoo_zips(path)
        if len(found) != 1:
            names = ", ".join(each.name for each in found[:5])
            raise OnlookerError(f"{path} holds no final model. Name one of its zips: {names}.")
        path = found[0]
    run = ZooRun.of(path)
    with reading(path):
        refuse_pointer(path, str(path))
        run.check_wrappers(path)
        archive = Archive(path, trust_pickle)
        policy = _policy(archive, run)
        warn_of_masks(archive.policy_class)
    policy.origin = archive.origin or run.origin
    return policy


def _policy(archive: Archive, run: ZooRun) -> Policy:
    given, actions = archive.space("observation_space"), archive.space("action_space")
    if any(getattr(leaf, "start", np.zeros(1)).any() for leaf in parts_of(given).values()):
        raise OnlookerError(
            f"{archive.path} has Discrete observations that do not start at 0, which its library "
            "misreads. Train it on a task that counts them from 0."
        )
    blueprint = Blueprint(archive.policy_class, archive.arguments, archive.weights)
    if str(blueprint.arguments.get("features_extractor_class")).startswith(_OUR_EXTRACTOR):
        space = given
        blueprint, inputs = _without_our_extractor(blueprint, given)
    else:
        space, inputs = _inputs(archive, run, given)
    if own := _own_part(blueprint):
        if not archive.trust_pickle:
            raise OnlookerError(
                f"{archive.path} has {own}. Reading that needs its pickles, which can run code. "
                "If you trust them, pass --trust-pickle."
            )
        return module_policy(*_unpickled_module(archive, inputs, actions), inputs, space, actions)
    if mlp := as_mlp(blueprint, inputs, space, actions):
        return mlp
    policy = SB3Policy(space, actions, inputs, blueprint)
    _ = policy.module  # arguments that this version of the library lacks show now
    return policy


def _own_part(blueprint: Blueprint) -> str | None:
    """What the zip's text does not tell in full."""
    if blueprint.policy_class.startswith("sbx."):
        return "the weights of an SBX policy"
    if not is_library_name(blueprint.policy_class):
        return f"a policy class of its own, from the module {blueprint.policy_class.split(':')[0]}"
    for name, value in blueprint.arguments.items():
        is_class = isinstance(value, dict) and "class" in value
        if isinstance(value, str) or (is_class and not is_library_name(value["class"])):
            return f"its own {name}, {value['class'] if is_class else value[:80]}"
    return None


def _unpickled_module(
    archive: Archive, inputs: Inputs, actions: spaces.Space
) -> tuple[Any, dict[str, Any]]:
    """The library's policy module, and its arguments."""
    arguments = archive.unpickled("policy_kwargs", "policy_kwargs")
    arguments |= {"use_sde": True} if archive.data.get("use_sde") else {}
    if "policy" in archive.data:
        return archive.unpickled("policy", "The policy"), arguments
    cls = archive.unpickled("policy_class", "The policy's class")
    name = qualified_name(cls)
    whole = Blueprint(name, arguments, archive.weights, {name: cls})
    return whole.build(inputs.space, library_actions(actions)), arguments


def _without_our_extractor(blueprint: Blueprint, space: spaces.Space) -> tuple[Blueprint, Inputs]:
    shift, scale = (blueprint.weights[name].ravel().astype(float) for name in (_SHIFT, _SCALE))
    normalizer = Normalizer(-shift, scale**-2, limit=1, epsilon=0)
    arguments = {k: v for k, v in blueprint.arguments.items() if k != "features_extractor_class"}
    weights = {k: v for k, v in blueprint.weights.items() if "features_extractor" not in k}
    plain = replace(blueprint, arguments=arguments, weights=weights)
    return plain, replace(Inputs.of(space), normalizer=normalizer)


def _inputs(archive: Archive, run: ZooRun, given: spaces.Space) -> tuple[spaces.Space, Inputs]:
    """The task's observation space, which the Zoo first standardises and then stacks."""
    first = {key: is_image(leaf) for key, leaf in parts_of(given).items()}

    def newest(key: Any, leaf: Any) -> spaces.Box:
        # The library repeats each bound once for each frame.
        at = np.s_[:: run.frames] if first[key] else np.s_[..., :: run.frames]
        return spaces.Box(leaf.low[at], leaf.high[at], dtype=leaf.dtype)

    space = with_parts(given, newest) if run.frames > 1 else given
    inputs = Inputs.of(space)
    if found := _normalizer_file(archive, run):
        refuse_pointer(found, str(found))
        stored = unpickle(found.read_bytes(), f"The normaliser {found}", archive.trust_pickle)
        with reading(found):
            # Its attribute lookup recurses without the environment that it wrapped.
            state = vars(stored)
            theirs = state["observation_space"]
            if state["norm_obs"] and width(theirs) != width(space):
                raise OnlookerError(
                    f"{found} is for {width(theirs)} observations, but {archive.path} has "
                    f"{width(space)}. Put the policy's own normaliser there. If it saw stacked "
                    "frames, load it with its environment and pass the model itself."
                )
            inputs = inputs.normalized(state)
        log.info("Using the normaliser %s.", found)
    return space, inputs.stacked(run.frames, first, given) if run.frames > 1 else inputs


def _normalizer_file(archive: Archive, run: ZooRun) -> Path | None:
    path, data = archive.path, archive.data
    if run.normalizes is False:
        return None
    if found := find_normalizer(path, run):
        return found
    # Only under VecNormalize does an algorithm without replay keep the original observation.
    is_known = "buffer_size" not in data and bool(data.get("num_timesteps"))
    if is_known and data.get("_last_original_obs") is None and not run.normalizes:
        return None
    if found := guess_normalizer(path):
        if not (is_known or run.normalizes):
            log.warning("%s is taken to be the normaliser of %s. If not, move it.", found, path)
        return found
    wanted = path.with_name(f"{path.stem}_vecnormalize.pkl")
    if run.normalizes:
        raise OnlookerError(
            f"{path} was trained under VecNormalize, says its config.yml, but no normaliser lies "
            f"beside it. Restore vecnormalize.pkl, or save it as {wanted}."
        )
    if is_known:
        log.warning(
            "%s was trained under VecNormalize, but no normaliser lies beside it, so it may act "
            "badly. Save that as %s.",
            path,
            wanted,
        )
    return None
