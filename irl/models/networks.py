"""The built-in network that suits a space of observations."""

from collections.abc import Sequence

from gymnasium import spaces

from ...demos.layout import Layout
from ...demos.spaces import width
from ..accel.network import Network


def network_for(
    space: spaces.Space,
    later_sizes: Sequence[int],
    activation: str,
    extra: int = 0,
    appended: int = 0,
    memory: int = 0,
) -> Network:
    """A network on observations and `appended` numbers, with an encoder if they call for one."""
    if Layout.of(space).is_plain and not memory:
        return Network((width(space) + appended, *later_sizes), activation, extra)
    from .encoders import EncodedNetwork  # which imports torch

    return EncodedNetwork(space, later_sizes, activation, extra, appended, memory)
