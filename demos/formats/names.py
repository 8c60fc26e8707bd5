"""The names under which people keep the parts of a log, in arrays and tables alike."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..log import Log, length

# Where a file has several names for one thing, the one before a bar wins over those behind it.
_NAMES = {
    "observations": "obs observation|ob observationstate|state|image pixel frame|s o",
    "actions": "action|act ac acs control|a u",
    "next_observations": "nextobs nextobservation|nextob obsnext observationnext newobs "
    "newobservation obs2 obstp1 observationstp1|nextstate statenext newstate|s2 o2 ns sp snext "
    "nexts sprime",
    "rewards": "reward|rew nextreward|r",
    "terminated": "terminated terminal|termination terminate term isterminal isterminated",
    "truncated": "truncated timeout|truncation trunc istruncated timedout timelimittruncated",
    "done": "done|isdone islast nextdone episodeterminal endofepisode|d",
    "episode": "episode episodeid episodeindex|episodeidx episodenumber episodenum episodeno ep "
    "epid epidx epsid traj trajid trajidx trajindex trajectory trajectoryid trajectoryindex demo "
    "demoid rollout rolloutid",
    "stage": "stage",
    "has_next": "hasnext",
    # These are used only where their values fit their meaning.
    "starts": "episodestart isfirst first newepisode",
    "step": "frameindex stepindex stepidx stepid episodestep|step timestep|t",
    "stream": "envid envindex envidx|env worker workerid",
    "valid": "valid isvalid validmask filled",
    "padded": "ispad ispadding padded",
    "mask": "mask paddingmask attentionmask",
    "continues": "notdone nonterminal|discount",
    "lengths": "length len episodelength episodelen eplen eplength trajlength trajlen seqlen "
    "trajectorylength",
    "ends": "episodeend",
}
HINTS = ("starts", "step", "stream", "valid", "padded", "mask", "continues", "lengths", "ends")
# Which mean something only beside others of their kind: r may as well be a radius.
_TERSE = {"s", "o", "a", "u", "r", "d", "s2", "o2", "ns", "sp"}


class Meaning(NamedTuple):
    role: str
    rank: int
    is_terse: bool


_MEANINGS = {
    word + plural: Meaning(role, rank, word in _TERSE)
    for plural in ("es", "s", "")
    for role, ranks in _NAMES.items()
    for rank, words in enumerate(ranks.split("|"))
    for word in words.split()
    if len(word) > 2 or not plural
}


def meaning(name: str) -> Meaning | None:
    """However the name is cased or spaced."""
    word = re.sub(r"[\W_]", "", name.casefold())
    return _MEANINGS.get(word) or _MEANINGS.get(re.sub(r"^(expert|all)|buf(fer)?$", "", word))


def to_log(fields: Mapping[str, Any], names: Mapping[str, str]) -> tuple[Log, list[str]]:
    """From {role: arrays}, with the roles that it left out. `names` are the file's, by role."""
    log = Log(**{role: values for role, values in fields.items() if role not in HINTS})
    log.marks_resets = "starts" in fields or "continues" in fields
    unused = [role for role in HINTS if role in fields and not _hint(log, role, fields[role])]
    other = [
        f"{name} as {role}"
        for role, name in names.items()
        if role not in HINTS and (known := meaning(name)) and known.rank
    ]
    if other:
        log.notes.append(f"These names were read: {', '.join(other)}.")
    return log, unused


def _hint(log: Log, role: str, values: Any) -> bool:
    """Enter it in the log, if it is what its name suggests."""
    if not isinstance(values, np.ndarray) or not isinstance(log.actions, np.ndarray):
        return False
    steps = length(log.actions)
    is_per_step = values.ndim > 0 and len(values) == steps
    is_per_step &= values.size == steps or values.squeeze().shape == log.actions.shape[:2]
    if role == "stream":
        log.stream = values if is_per_step else None
        return is_per_step
    if values.dtype.kind not in "biuf" or not values.size or not np.isfinite(values).all():
        return False
    is_flag = is_per_step and np.isin(values, (0, 1)).all()
    if role in ("starts", "ends") and not is_flag:
        edges = np.unique([0, *values.ravel(), steps])
        if values.ndim != 1 or edges[0] < 0 or edges[-1] > steps:
            return False
        log.lengths = np.diff(edges)
    elif role == "ends":
        log.done = values if log.done is None else log.done
    elif role == "lengths":
        log.lengths = values if values.ndim and values.size == len(values) else None
        return log.lengths is not None
    elif role == "continues":
        if not is_per_step or log.terminated is not None:
            return False
        log.terminated = values == 0
    elif role == "padded" and is_flag:
        log.valid = values == 0
    elif is_flag or (role == "step" and is_per_step):
        setattr(log, role, values)
    else:
        return False
    return True
