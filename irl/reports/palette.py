"""A colour and a dash pattern for each agent, the same in every plot and table of a report."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from .tables import Group


class Pen(NamedTuple):
    colour: str
    dashes: tuple[float, ...]  # lengths on and off, in line widths; none for a solid line
    width: float


Pens = dict[tuple[str, str], Pen]  # by role and name

# The hues are Okabe and Ito's, which colour-blind readers can tell apart. Dashes repeat the role.
_COLOURS = {
    "learner": ("#222222",),
    "expert": ("#222222",),
    "observer": ("#0072b2", "#d55e00", "#cc79a7", "#e69f00", "#56b4e9"),
    "offline": ("#56b4e9", "#e69f00", "#cc79a7", "#d55e00", "#0072b2"),
    "oracle": ("#009e73",),
    "control": ("#6b6b6b", "#a0a0a0"),
}
_DASHES: dict[str, tuple[tuple[float, ...], ...]] = {
    "learner": ((), (6, 1)),
    "expert": ((), (6, 1)),
    "observer": ((), (5, 1, 1, 1), (1, 1)),
    "offline": ((4, 1, 1, 1, 1, 1), (2, 1)),
    "oracle": ((3, 1.2), (1.5, 1.2), (6, 1.2)),
    "control": ((1, 2), (7, 3), (6, 2, 1, 2), (3, 3), (6, 2, 1, 2, 1, 2)),
}


def assign_pens(groups: Sequence[Group]) -> Pens:
    pens: Pens = {}
    used: Counter[str] = Counter()
    for group in groups:
        for agent in group["agents"]:
            role = agent["role"]
            if (role, agent["name"]) not in pens:
                pens[role, agent["name"]] = _pen(role, used[role])
                used[role] += 1
    return pens


def _pen(role: str, index: int) -> Pen:
    colours, dashes = _COLOURS[role], _DASHES[role]
    # Greys alone are too alike, so every control changes the pattern too.
    pattern = index if role == "control" else index // len(colours)
    width = 1.3 if role == "control" else 2.0
    return Pen(colours[index % len(colours)], dashes[pattern % len(dashes)], width)
