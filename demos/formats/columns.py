"""Which of a table's columns mean what."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from ...errors import OnlookerError, unknown
from ..log import Log

FEATURE = "feature_"
VECTORS = {"obs": "observations", "action": "actions", "next_obs": "next_observations"}
SINGLES = {
    "episode": "episode",
    "stage": "stage",
    "reward": "rewards",
    "terminated": "terminated",
    "truncated": "truncated",
    "done": "done",
}
_ALIASES = {
    **dict.fromkeys(("observation", "observations"), "obs"),
    **dict.fromkeys(("next_observation", "next_observations"), "next_obs"),
    **dict.fromkeys(("episodes", "episode_id", "episode_index"), "episode"),
    **dict.fromkeys(("terminal", "terminals"), "terminated"),
    **dict.fromkeys(("timeout", "timeouts"), "truncated"),
    **{f"{name}s": name for name in ("action", "stage", "reward", "done")},
}
_OURS = {
    name.replace("_", ""): _ALIASES.get(name, name) for name in (*VECTORS, *SINGLES, *_ALIASES)
}
_INDEX = re.compile(r"|index|row|#|unnamed: \d+|__index_level_\d+__")

Layout = dict[str, list[int]]  # our name: the positions of its columns, in order


def find_layout(names: Sequence[str], mapping: Mapping[str, Any]) -> Layout:
    """`mapping` gives, for one of our names, a name, a pattern or a position, or a list of them."""
    found: dict[str, dict[int, int]] = defaultdict(dict)
    for ours, theirs in mapping.items():
        if (meant := meaning(ours)) is None:
            raise unknown("name in columns", ours, [*VECTORS, *SINGLES, f"{FEATURE}NAME"])
        wanted = theirs if isinstance(theirs, list | tuple) else [theirs]
        positions = [position for entry in wanted for position in _positions(entry, names)]
        found[meant[0]].update(enumerate(positions, meant[1] or 0))
    taken = {position for numbers in found.values() for position in numbers.values()}
    mapped = {name for name in map(meaning, mapping) if name}
    for position, name in enumerate(names):
        meant = meaning(name)
        if meant is None or position in taken or {meant, (meant[0], None)} & mapped:
            continue
        role, number = meant[0], meant[1] or 0
        if number in found[role]:
            raise OnlookerError(
                f"The columns {names[found[role][number]]!r} and {name!r} mean the same. "
                "Remove or rename one."
            )
        found[role][number] = position
    for role, numbers in found.items():
        gaps = [n for n in range(1, len(numbers) + 1) if n not in numbers and n < max(numbers)]
        if gaps:
            raise OnlookerError(f"The column {role}_{gaps[0]} is missing. Add it, or renumber.")
        if role not in VECTORS and len(numbers) != 1:
            raise OnlookerError(f"{role} is mapped to {len(numbers)} columns. Name one.")
    if not (found.get("obs") and found.get("action")):
        raise _no_header(names)
    return {role: [numbers[n] for n in sorted(numbers)] for role, numbers in found.items()}


def meaning(name: str) -> tuple[str, int | None] | None:
    """Our name for a column and its number within a vector, however it is cased or spaced."""
    if feature := re.fullmatch(r"(feature)[_ -](.+)", name.strip(), re.IGNORECASE | re.DOTALL):
        return FEATURE + (feature[2] if feature[1].islower() else feature[2].lower()), None
    word = re.fullmatch(r"([a-z]+)(\d*)", re.sub(r"[\s_.\[\]-]", "", name.casefold()))
    role = _OURS.get(word[1]) if word else None
    if word is None or role is None or (word[2] and role not in VECTORS):
        return None
    return role, int(word[2]) if word[2] else None


def _no_header(names: Sequence[str]) -> OnlookerError:
    if [name.strip() for name in names[:3]] == ["r", "l", "t"]:
        return OnlookerError(
            "This is a Stable-Baselines3 monitor.csv, with one row an episode and no observations "
            "or actions. Record steps with onlooker.RecordingCallback."
        )
    return OnlookerError(
        f"No header names both obs_0… and action_0…; it has {', '.join(names[:8])[:80]!r}. "
        """Rename the columns, or map them: --set 'columns={"obs": ["x", "y"], "action": "u"}'."""
    )


def to_log(names: Sequence[str], layout: Layout, columns: Mapping[int, np.ndarray]) -> Log:
    """A step whose next observation is NaN throughout has none."""
    fields: dict[str, Any] = {"features": {}}
    for role, positions in layout.items():
        if role in VECTORS:
            parts = [columns[position] for position in positions]
            fields[VECTORS[role]] = parts[0] if len(parts) == 1 else np.column_stack(parts)
        elif role in SINGLES:
            fields[SINGLES[role]] = columns[positions[0]]
        else:
            fields["features"][role.removeprefix(FEATURE)] = columns[positions[0]]
    log = Log(**fields)
    if log.next_observations is not None and len(log.actions):
        log.has_next = ~np.isnan(log.next_observations.reshape(len(log.actions), -1)).all(axis=1)
    unread = [
        name.strip()
        for position, name in enumerate(names)
        if position not in columns and not _INDEX.fullmatch(name.strip().casefold())
    ]
    if unread:
        log.notes.append(f"These columns were not read: {', '.join(unread)}.")
    return log


def _positions(entry: object, names: Sequence[str]) -> list[int]:
    if isinstance(entry, int) and 0 <= entry < len(names):
        return [entry]
    wanted, plain = str(entry).strip().casefold(), [name.strip().casefold() for name in names]
    if wanted in plain:
        return [plain.index(wanted)]
    if matches := [i for i, name in enumerate(plain) if fnmatchcase(name, wanted)]:
        return matches
    raise unknown("column", entry, names)
