"""d3rlpy's dump: `observations_0`, `actions_0`, `observations_1`... for each episode in turn."""

import re
from collections import defaultdict

from ...errors import OnlookerError
from ..log import Log
from .joining import join
from .named import read_named
from .names import meaning
from .source import Source

# The second number counts the parts of a tuple observation.
_NUMBERED = re.compile(r"(\D+)_(\d+)(?:_(\d+))?")


def recognizes(source: Source) -> bool:
    kinds = {match[1] for name in source.names if (match := _NUMBERED.fullmatch(name))}
    roles = {meant.role for kind in kinds if (meant := meaning(kind))}
    # Beside other arrays of steps, obs_0 and obs_1 are the parts of one observation.
    is_whole = len(roles) > 1 or "observations" in kinds
    is_numbered = "actions" in roles or (source.states_alone and is_whole)
    return "actions" not in source.names and "observations" in roles and is_numbered


def read(source: Source) -> Log:
    episodes: dict[int, dict[str, dict[int, str]]] = defaultdict(lambda: defaultdict(dict))
    for match in filter(None, map(_NUMBERED.fullmatch, source.names)):
        episodes[int(match[2])][match[1]][int(match[3] or -1)] = match[0]
    stated = source.arrays("num_episodes").get("num_episodes", len(episodes))
    if stated != len(episodes):
        raise ValueError(f"it holds {len(episodes)} of its {stated} episodes")
    logs = {}
    for number, kinds in sorted(episodes.items()):

        def load(*wanted: str, kinds: dict[str, dict[int, str]] = kinds) -> dict:
            found = source.counted(source.arrays(*(n for k in wanted for n in kinds[k].values())))
            parts = {k: tuple(found[name] for _, name in sorted(kinds[k].items())) for k in wanted}
            return {k: arrays[0] if -1 in kinds[k] else arrays for k, arrays in parts.items()}

        try:
            logs[f"Episode {number}"] = read_named(set(kinds), load, source)
        except OnlookerError as error:
            raise OnlookerError(f"Episode {number}: {error}") from error
    return join(logs, source)
