"""What a reward may look at."""

from collections.abc import Callable

from ..errors import import_named, unknown
from . import locomotion, rbf, tabular
from .base import FeatureMap, Transitions

__all__ = ["FEATURE_MAPS", "GENERIC", "TASK_FEATURES", "FeatureMap", "Transitions", "feature_map"]

# Generic features are fitted to the demos when a reward is recovered, so they are never recorded.
GENERIC = "generic"

FEATURE_MAPS = {
    entry.name: entry
    for entry in (
        FeatureMap(
            "rbf",
            rbf.reacher,
            "25 RBFs over Reacher's offset to the target; action norm",
            assumes={"xml_file": "reacher.xml"},
        ),
        FeatureMap(
            "walking",
            locomotion.walking,
            "forward velocity, alive, action norm",
            needs_info=True,
            assumes={"terminate_when_unhealthy": True},
        ),
        FeatureMap(
            "gliding",
            locomotion.gliding,
            "forward velocity, action norm",
            needs_info=True,
            assumes={},
        ),
        FeatureMap(
            "ant",
            locomotion.ant,
            "those of walking, and Ant's contact cost",
            needs_info=True,
            assumes={
                "terminate_when_unhealthy": True,
                "include_cfrc_ext_in_observation": True,
                "xml_file": "ant.xml",
            },
        ),
        FeatureMap("tabular", tabular.states, "one for each state of Discrete observations"),
    )
}

TASK_FEATURES = {
    "Reacher-v5": "rbf",
    "Hopper-v5": "walking",
    "Walker2d-v5": "walking",
    "HalfCheetah-v5": "gliding",
    "Swimmer-v5": "gliding",
    "Ant-v5": "ant",
    "onlooker/Grid-v0": "tabular",
}


def feature_map(features: str | Callable | FeatureMap) -> FeatureMap:
    """The map that the user named, as a built-in, `module:function` or the function itself."""
    if isinstance(features, FeatureMap):
        return features
    if callable(features):
        named = features if hasattr(features, "__name__") else type(features)
        return FeatureMap(f"{named.__module__}:{named.__name__}", features)
    if ":" in features:
        return FeatureMap(features, import_named(features))
    if features not in FEATURE_MAPS:
        raise unknown("features", features, [*FEATURE_MAPS, GENERIC])
    return FEATURE_MAPS[features]
