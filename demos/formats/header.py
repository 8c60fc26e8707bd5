"""What our exports add to a format that has no place for it, so that reading back loses nothing."""

from typing import Any

from ..demos import Demos
from ..files import FORMAT_VERSION, versioned
from ..log import Log
from ..spaces import space_from_json, space_to_json

_PLAIN = ("task", "learner", "feature_map", "clipped")
_ORIGIN = ("env_kwargs", "time_limit", "true_reward")  # which format version 1 lacks


def header_of(demos: Demos) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        **{name: getattr(demos, name) for name in (*_PLAIN, *_ORIGIN, "feature_names", "notes")},
        "observation_space": space_to_json(demos.observation_space),
        "action_space": space_to_json(demos.action_space),
        "has_rewards": demos.rewards is not None,
    }


def apply_header(header: dict[str, Any], log: Log) -> None:
    header = versioned(header, "It")
    for name in _PLAIN:
        setattr(log, name, header[name])
    for name in _ORIGIN:
        setattr(log, name, header.get(name, getattr(log, name)))
    log.exact = log.only_steps = True
    log.observation_space = space_from_json(header["observation_space"])
    log.action_space = space_from_json(header["action_space"])
    log.notes = list(header["notes"])
    if not header["has_rewards"]:
        log.rewards = None
