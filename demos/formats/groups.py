"""An HDF5 file with one group an episode, under any names."""

from typing import Any

from ...errors import OnlookerError
from ..log import Log
from .joining import join, natural
from .named import find_roles, read_named
from .source import Source, read_datasets


def recognizes(source: Source) -> bool:
    if source.hdf5 is None or _holds_steps(source.hdf5, source):
        return False
    return bool(_episodes(source))


def read(source: Source) -> Log:
    groups = _episodes(source)
    logs = {}
    for name, group in groups.items():
        try:
            logs[name] = read_named(
                set(group),
                lambda *names, group=group: source.counted(
                    read_datasets({n: group[n] for n in names}, source.settings)
                ),
                source,
            )
        except OnlookerError as error:
            raise OnlookerError(f"{name}: {error}") from error
    joined = join(logs, source)
    read = {group.name.split("/")[1] for group in groups.values()}
    if unread := sorted(source.names - read):
        joined.notes.append(f"These groups and arrays were not read: {', '.join(unread[:8])}.")
    return joined


def _episodes(source: Source) -> dict[str, Any]:
    """The groups at the top, or else those within one of them."""
    for parent in (source.hdf5, *_groups(source.hdf5).values()):
        groups = _groups(parent)
        if any(_holds_steps(group, source) for group in groups.values()):
            # One that is numbered and lacks something is a damaged episode, to be named later.
            return {
                name: group
                for name, group in groups.items()
                if any(map(str.isdigit, name)) or _holds_steps(group, source)
            }
    return {}


def _groups(parent: Any) -> dict[str, Any]:
    return {n: parent[n] for n in sorted(parent, key=natural) if hasattr(parent[n], "keys")}


def _holds_steps(group: Any, source: Source) -> bool:
    try:
        return bool(find_roles(set(group), source))
    except OnlookerError:  # it lacks an array that the user mapped
        return False
