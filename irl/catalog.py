"""The names that the commands accept."""

from ..demos.load import FORMATS
from ..features import FEATURE_MAPS, GENERIC
from .learners import LEARNERS
from .methods import METHODS
from .offline import OFFLINE_METHODS


def list_names() -> dict[str, dict[str, str]]:
    """The learners, methods, features and formats, each with a line about it."""
    return {
        "learners": {name: entry.description for name, entry in LEARNERS.items()},
        "methods": {name: entry.description for name, entry in METHODS.items()},
        "offline_methods": {name: entry.description for name, entry in OFFLINE_METHODS.items()},
        "features": {
            **{name: entry.description for name, entry in FEATURE_MAPS.items()},
            GENERIC: "for any task, from observations and actions alone",
        },
        "formats": dict(FORMATS),
    }
