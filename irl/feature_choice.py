"""Which features a command records, hands to a method, or computes in a simulator."""

import logging
from collections.abc import Callable
from dataclasses import replace

from ..demos.demos import Demos
from ..demos.origin import Origin
from ..demos.states import check_unread, with_any_actions
from ..errors import OnlookerError
from ..features import FEATURE_MAPS, GENERIC, TASK_FEATURES, FeatureMap, feature_map
from .envs.rollout import sample_steps
from .envs.task import Task
from .models.reward import Reward

Features = str | Callable | None

log = logging.getLogger(__name__)


def recorded_features(task: Task, features: Features) -> FeatureMap | None:
    """The map to record with, tried on a few steps. By default it is the task's own, if any."""
    chosen = TASK_FEATURES.get(task.name) if features is None else features
    if features is None and chosen == "tabular" and task.settings.add_timestep:
        return None  # a state with its time is not Discrete
    if chosen is None or chosen == GENERIC:
        return None
    found = feature_map(chosen)
    found(sample_steps(task).transitions)
    _warn_of_gaps(found, task.origin)
    return found


def with_features(demos: Demos, features: Features) -> Demos:
    """`demos` with the features asked for; with none, methods use generic ones."""
    if features is None:
        return demos
    if features == GENERIC:
        return replace(demos, features=None, feature_names=(), feature_map=None)
    chosen = feature_map(features)
    if chosen.name == demos.feature_map:
        return demos
    if chosen.needs_info:
        raise OnlookerError(
            f"The features {chosen.name!r} need the task's info, which demos do not keep. "
            "Record with them, or use --features generic."
        )
    check_unread(lambda steps: chosen(steps.transitions())[1], demos, f"The map {chosen.name}")
    names, values = chosen(with_any_actions(demos).transitions())
    return replace(demos, features=values, feature_names=names, feature_map=chosen.name)


def with_features_of(reward: Reward, demos: Demos, name: str | None) -> Demos:
    """`demos` with just the features that `reward` reads, taken from them where they can be."""
    names, values = reward.feature_names, demos.features
    if names and values is not None and set(names) <= set(demos.feature_names):
        values = values[:, [demos.feature_names.index(each) for each in names]]
    elif reward.feature_map and reward.feature_map.needs_info:
        raise OnlookerError(
            f"The reward {name} needs the features {', '.join(names)}, which these "
            "demos lack. Recover it with --features generic."
        )
    else:
        if names:
            check_unread(lambda x: reward.features_of(x.transitions()), demos, f"The reward {name}")
        values = reward.features_of(with_any_actions(demos).transitions())
    return replace(demos, features=values, feature_names=names)


def warn_of_feature_gaps(demos: Demos) -> None:
    if demos.feature_map in FEATURE_MAPS:
        _warn_of_gaps(FEATURE_MAPS[demos.feature_map], demos.origin)


def _warn_of_gaps(features: FeatureMap, origin: Origin) -> None:
    """A task's own features may miss a part of its reward under other arguments."""
    for line in features.warnings(origin.env_kwargs, origin.true_reward):
        log.warning(line)


def features_name(demos: Demos) -> str:
    return GENERIC if demos.features is None else demos.feature_map or "columns"


def features_in_simulation(demos: Demos, features: Features, task: Task) -> FeatureMap | None:
    """The map that gives a simulator's steps the features that `demos` have."""
    if demos.features is None:
        return None
    if features is None and demos.feature_map not in FEATURE_MAPS:
        raise OnlookerError(
            f"The simulator cannot compute the demos' features ({', '.join(demos.feature_names)}). "
            "Name their function with --features module:function, or use --features generic."
        )
    return recorded_features(task.unpaid(), features or demos.feature_map)
