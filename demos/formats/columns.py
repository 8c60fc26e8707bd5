"""Which of a table's columns mean what."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np

from ...errors import OnlookerError, unknown
from ..log import Log, every, is_nan
from . import names as usual
from .source import Unnamed

FEATURE = "feature_"
VECTORS = ("observations", "actions", "next_observations")
_SHORT = {"observations": "obs", "actions": "action", "next_observations": "next_obs"}
_BY_PART = 9  # the rank of names like obs_speed, below all others
_INDEX = re.compile(r"|index|row|#|unnamed: \d+|__index_level_\d+__")

Layout = dict[str, list[int]]  # a role: the positions of its columns, in order


class Meaning(NamedTuple):
    role: str
    number: int | None  # within a vector
    rank: int = 0
    is_terse: bool = False


def find_layout(names: Sequence[str], mapping: Mapping[str, Any], states_alone: bool) -> Layout:
    """`mapping` gives, for one of our names, a name, a pattern or a position, or a list of them."""
    found: dict[str, dict[int, int]] = defaultdict(dict)
    mapped = set()
    for ours, theirs in mapping.items():
        if (meant := meaning(ours)) is None or meant.rank == _BY_PART:
            choices = ("episode", "stage", "reward", "terminated", "truncated", "done")
            raise unknown("name in columns", ours, [*_SHORT.values(), *choices, f"{FEATURE}NAME"])
        wanted = theirs if isinstance(theirs, list | tuple) else [theirs]
        positions = [position for entry in wanted for position in _positions(entry, names)]
        found[meant.role].update(enumerate(positions, meant.number or 0))
        mapped.add(meant[:2])
    taken = {position for numbers in found.values() for position in numbers.values()}
    for position, meant in _best_meanings(names, taken).items():
        role, numbers = meant.role, found[meant.role]
        if {meant[:2], (role, None)} & mapped:
            continue
        number = len(numbers) if meant.rank == _BY_PART else meant.number or 0
        if number in numbers and role not in usual.HINTS:
            raise OnlookerError(
                f"The columns {names[numbers[number]]!r} and {names[position]!r} mean the same. "
                "Remove or rename one."
            )
        numbers.setdefault(number, position)
    for role, numbers in found.items():
        gaps = [n for n in range(1, min(len(numbers) + 1, max(numbers))) if n not in numbers]
        if gaps:
            name = _SHORT.get(role, role)
            raise OnlookerError(f"The column {name}_{gaps[0]} is missing. Add it, or renumber.")
        if role not in VECTORS and len(numbers) != 1:
            raise OnlookerError(f"{role} is mapped to {len(numbers)} columns. Name one.")
    observed = [meaning(names[position]) for position in found["observations"].values()]
    # Without actions beside it, a lone "state" or "s" may mean anything.
    is_vague = len(observed) == 1 and observed[0] and observed[0].rank > 1 and not mapping
    if not observed or ((is_vague or not states_alone) and not found.get("actions")):
        raise _no_header(names)
    return {
        role: [numbers[n] for n in sorted(numbers)] for role, numbers in found.items() if numbers
    }


def meaning(name: str) -> Meaning | None:
    """What a column holds, however its name is cased or spaced."""
    if feature := re.fullmatch(r"(feature)[_ -](.+)", name.strip(), re.IGNORECASE | re.DOTALL):
        return Meaning(FEATURE + (feature[2] if feature[1].islower() else feature[2].lower()), None)
    # Spreadsheets often put a unit behind the name.
    name = re.sub(r"\s*(\(\D[^)]*\)|\[\D[^]]*\])$", "", name.strip())
    numbered = re.fullmatch(r"(\D+)(\d{1,9})\W*", name)
    meant = usual.meaning(numbered[1] if numbered else name)
    if meant and (meant.role in VECTORS or (not numbered and meant.role != "lengths")):
        return Meaning(meant.role, int(numbered[2]) if numbered else None, *meant[1:])
    for cut in reversed(list(re.finditer(r"[\s_./]", name[:40]))):
        meant = usual.meaning(name[: cut.start()])
        if meant and meant.role in VECTORS and meant.rank < 3 and not meant.is_terse:
            return Meaning(meant.role, None, _BY_PART)
    return None


def _best_meanings(names: Sequence[str], taken: set[int]) -> dict[int, Meaning]:
    """By position, for the columns with the most usual names for their roles."""
    known = {
        i: meant for i, name in enumerate(names) if i not in taken and (meant := meaning(name))
    }
    observed = [meant for meant in known.values() if meant.role == "observations"]
    if not observed or not all(meant.is_terse for meant in observed):
        known = {position: meant for position, meant in known.items() if not meant.is_terse}
    best: dict[str, int] = {}
    for meant in known.values():
        best[meant.role] = min(meant.rank, best.get(meant.role, meant.rank))
    return {position: meant for position, meant in known.items() if meant.rank == best[meant.role]}


def _no_header(names: Sequence[str]) -> OnlookerError:
    if [name.strip() for name in names[:3]] == ["r", "l", "t"]:
        return OnlookerError(
            "This is a Stable-Baselines3 monitor.csv, with one row an episode and no observations "
            "or actions. Record steps with onlooker.RecordingCallback."
        )
    return Unnamed(
        f"No header names both obs_0… and action_0…; it has {', '.join(names[:8])[:80]!r}. "
        """Rename the columns, or map them: --set 'columns={"obs": ["x", "y"], "action": "u"}'."""
    )


def to_log(names: Sequence[str], layout: Layout, columns: Mapping[int, Any]) -> Log:
    """A step whose next observation is NaN throughout has none."""
    fields: dict[str, Any] = {"features": {}}
    for role, positions in layout.items():
        parts = [columns[position] for position in positions]
        if role.startswith(FEATURE):
            fields["features"][role.removeprefix(FEATURE)] = parts[0]
        elif len(parts) > 1:
            fields[role] = np.hstack([part.reshape(len(part), -1) for part in parts])
        else:
            fields[role] = parts[0]
    first = {role: names[positions[0]].strip() for role, positions in layout.items()}
    log, unused = usual.to_log(fields, first)
    log.observation_names = _observation_names([names[i].strip() for i in layout["observations"]])
    if log.next_observations is not None and len(log.actions) and log.has_next is None:
        log.has_next = ~every(is_nan, log.next_observations) if log.actions.ndim < 3 else None
    for role in VECTORS:
        if role in layout and (meant := meaning(first[role])) and meant.rank == _BY_PART:
            listed = ", ".join(names[position].strip() for position in layout[role])
            log.notes.append(
                f"The {role} are {listed}, in this order. --set columns=… chooses others."
            )
    read = {position for role in layout if role not in unused for position in layout[role]}
    unread = [
        name.strip()
        for position, name in enumerate(names)
        if position not in read and not _INDEX.fullmatch(name.strip().casefold())
    ]
    if unread:
        log.notes.append(f"These columns were not read: {', '.join(unread)}.")
    return log


def _observation_names(header: list[str]) -> tuple[str, ...]:
    """obs_speed is called speed. Empty if the header only numbers them, or repeats a name."""
    meant = [meaning(name) for name in header]
    if any(name.isdigit() for name in header) or any(x and x.rank != _BY_PART for x in meant):
        return ()
    if len({*header, ""}) <= len(header):
        return ()
    short = [re.split(r"[\s_./]+", name, maxsplit=1)[-1] for name in header]
    return tuple(short if all(meant) and len({*short, ""}) > len(short) else header)


def _positions(entry: object, names: Sequence[str]) -> list[int]:
    if isinstance(entry, int) and 0 <= entry < len(names):
        return [entry]
    wanted, plain = str(entry).strip().casefold(), [name.strip().casefold() for name in names]
    if wanted in plain:
        return [plain.index(wanted)]
    if matches := [i for i, name in enumerate(plain) if fnmatchcase(name, wanted)]:
        return matches
    raise unknown("column", entry, names)
