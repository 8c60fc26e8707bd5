"""A log from named arrays: those of an npz file, an HDF5 file or group, or a folder of .npy."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ...errors import OnlookerError, unknown
from ..log import OBSERVED, Log, each, length
from .names import HINTS, meaning, to_log
from .source import Pickled, Source, Unnamed, choose_keys, dict_space

# A role's array, or by key the arrays of a dict observation.
Roles = dict[str, str | dict[str, str]]

_IGNORED = ("infos", "metadata")
_STATISTICS = {"mean", "std", "var", "count", "dim"}
_POSITION, _SIZE = ("pos", "ptr"), ("size", "crt_size")


def find_roles(names: Collection[str], source: Source) -> Roles:
    """Empty unless there are observations, and actions too if their names leave a doubt."""
    roles = _mapped(names, source)
    free = sorted(set(names) - {name for name in roles.values() if isinstance(name, str)})
    known = sorted((m.rank, name, m) for name in free if (m := meaning(name)))
    is_terse = all(m.is_terse for *_, m in known if m.role == "observations")
    for _, name, meant in known:
        if meant.role not in roles and (is_terse or not meant.is_terse):
            roles[meant.role] = name
    for role in OBSERVED:
        if role not in roles and (parts := _parts(free, role)):
            roles[role] = parts
    # Dreamer and others keep the parts of the observation beside the action.
    keys = source.settings.observation_keys or source.task_keys
    if keys and set(keys) <= set(names):
        source.used.add("observation_keys")
        roles["observations"] = {key: key for key in keys}
    observed = roles.get("observations")
    if not observed or "actions" in roles:
        return roles if observed else {}
    is_vague = len(observed) == 1 if isinstance(observed, str) else _STATISTICS & observed.keys()
    return roles if source.states_alone and (source.settings.columns or not is_vague) else {}


def read_named(names: Collection[str], load: Callable[..., dict[str, Any]], source: Source) -> Log:
    """`load(*names)` gives those arrays."""
    roles = find_roles(names, source)
    if not roles:
        raise lacking(names)
    wanted = {role: list(n.values()) if isinstance(n, dict) else [n] for role, n in roles.items()}
    arrays = load(*(name for role in roles if role not in HINTS for name in wanted[role]))
    for role in set(roles) & set(HINTS):
        try:
            arrays |= load(*wanted[role])
        except Pickled:  # and so no hint
            del roles[role]
    fields = {role: each(arrays.get, name) for role, name in roles.items()}
    notes: list[str] = []
    space = _choose_parts(fields, source, notes)
    counters: dict[str, Any] = {}
    with suppress(Pickled):
        counters = load(*(name for name in (*_POSITION, *_SIZE, "full") if name in names))
    wrapped = _unroll_buffer(fields, counters, notes)
    log, unused = to_log(fields, {role: n for role, n in roles.items() if isinstance(n, str)})
    log.observation_space, log.wrapped = space, wrapped
    read = {name for role in roles if role not in unused for name in wanted[role]}
    if unread := sorted(set(names) - read - {*_IGNORED, *counters}):
        notes.append(f"These arrays were not read: {', '.join(unread)}.")
    log.notes += notes
    return log


def lacking(names: Iterable[str]) -> OnlookerError:
    names = sorted(names)
    found = {meant.role for name in names if (meant := meaning(name))}
    missing = " or ".join(role for role in ("observations", "actions") if role not in found)
    return Unnamed(
        f"It holds {', '.join(names[:12])}, which fit no known format: none is a name for "
        f"""{missing}. Rename them, or map them: --set 'columns={{"obs": "x", "action": "y"}}'."""
    )


def _mapped(names: Collection[str], source: Source) -> Roles:
    roles: Roles = {}
    for ours, theirs in source.setting("columns").items():
        if (meant := meaning(ours)) is None:
            raise unknown("name in columns", ours, ["obs", "action", "next_obs", "reward", "done"])
        listed = list(theirs) if isinstance(theirs, list | tuple) else [theirs]
        for name in listed:
            if name not in names:
                raise unknown("array", name, names)
        if len(listed) != 1 and meant.role not in OBSERVED:
            raise OnlookerError(f"{ours} is mapped to {len(listed)} arrays. Name one.")
        roles[meant.role] = listed[0] if len(listed) == 1 else {name: name for name in listed}
    return roles


def _parts(names: Iterable[str], role: str) -> dict[str, str]:
    """The arrays named like obs/speed or next_obs_speed, by key."""
    parts = {}
    for name in names:
        for cut in re.finditer(r"[/._]", name):
            meant, key = meaning(name[: cut.start()]), name[cut.end() :]
            if meant and meant.role == role and not meant.is_terse and not meaning(name):
                parts[key] = name
    return {} if any(key.partition("_")[0].isdecimal() for key in parts) else parts


def _choose_parts(fields: dict[str, Any], source: Source, notes: list[str]) -> Any:
    """Keep the parts of a dict observation that the user chose, and give their space."""
    observations = fields["observations"]
    if not isinstance(observations, Mapping):
        return None
    if source.settings.observation_keys:
        keys = choose_keys(observations, [], source, notes)
    elif source.settings.columns:
        keys = list(observations)
    else:
        return None
    for role in OBSERVED:
        if isinstance(parts := fields.get(role), Mapping):
            given = keys if set(keys) <= set(parts) else list(parts)
            fields[role] = {key: parts[name] for key, name in zip(keys, given, strict=True)}
    return dict_space(fields["observations"])


def _unroll_buffer(fields: dict[str, Any], counters: dict[str, Any], notes: list[str]) -> bool:
    """Keep the written rows of a replay buffer, oldest first. True if it has wrapped around."""
    numbers = {n: v for n, v in counters.items() if np.asarray(v).dtype.kind in "biuf"}
    values = {name: int(array.item()) for name, array in numbers.items() if array.size == 1}
    position = next((values[name] for name in _POSITION if name in values), None)
    capacity = length(fields.get("actions", fields["observations"]))
    if position is None or not 0 <= position <= capacity:
        return False
    size = next((values[name] for name in _SIZE if name in values), None)
    if "full" in values:
        size = capacity if values["full"] else position
    if size not in (position, capacity) or length(fields["observations"]) != capacity:
        return False
    rows = np.roll(np.arange(size), -position)
    for role, arrays in fields.items():
        if length(arrays) == capacity:
            fields[role] = each(lambda array: array[rows], arrays)
    if size < capacity:
        notes.append(f"Only the first {size} rows of this replay buffer are filled, and were read.")
    return size == capacity and 0 < position < capacity
