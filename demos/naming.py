"""The names that an observation's columns have where nobody gives any."""

from collections.abc import Mapping
from typing import Any

from gymnasium import spaces

from ..features.names import names_in_task
from .spaces import leaves, width


def usual_names(
    space: spaces.Space, task: str | None, env_kwargs: Mapping[str, Any] | None
) -> tuple[str, ...]:
    """From a Dict's keys, or else from the task. Empty if neither tells."""
    if isinstance(space, spaces.Dict):
        sizes = {".".join(map(str, keys)): width(part) for keys, part in leaves(space).items()}
        return tuple(
            f"{key}[{i}]" if size > 1 else key for key, size in sizes.items() for i in range(size)
        )
    names = names_in_task(task, env_kwargs)
    return tuple(names) if len(names) == width(space) else ()
