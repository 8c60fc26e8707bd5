"""`compare` and `explain`: how far apart rewards are, and what one of them depends on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from ..demos.demos import Demos
from ..demos.files import PathLike
from ..demos.folders import claim, versions
from ..demos.load import ReadSettings
from ..errors import OnlookerError
from ..features import Transitions
from .command import command
from .envs.task import TaskSettings, TaskSource
from .feature_choice import Features, with_features_of
from .loading import Network, RewardSource, name_of, open_demos, open_reward, open_task, paths_of
from .models.function_reward import FunctionReward
from .reports.report import report_files, write_report
from .runtime import limit_threads, progress
from .scoring.distances import Distances, DistanceSettings
from .scoring.logged_rewards import LoggedReward, episode_returns, over_time
from .scoring.sensitivity import Sensitivity, SensitivitySettings
from .settings import as_json, check_count, configure

MOST_REWARDS = 12
_TRUE = "true"
_TRUSTED_FIT = 0.9  # R² of a regression that stands in for a reward

Settings = Mapping[str, Any] | None


@command
def compare(
    *rewards: RewardSource | Sequence[RewardSource] | Mapping[str, RewardSource],
    demos: PathLike | Demos,
    out: PathLike | None = None,
    task: TaskSource | None = None,
    features: Features = None,
    network: Network = None,
    seed: int = 0,
    force: bool = False,
    progress: bool = False,
    settings: Settings = None,
) -> dict[str, Any]:
    """Measure how far apart rewards are on the steps of `demos`.

    Args:
        rewards: Two or more, or one list of them, or one dict from names to them. Each is a folder
            of `recover`, a `Reward`, a function, or "true" for the demos' own rewards.
        demos: The steps to compare them on, as a path or as `Demos`.
        out: A folder for a page, and for its tables and figures as a paper needs them.
        task: Supplies the spaces of demos that lack them. It is never played.
        features: The function that computes the features of a reward, if it is your own.
        network: The classes of stored networks of your own.
        seed: Of the sample of steps.
        force: Replace an earlier comparison in `out`.
        progress: Show progress bars.
        settings: Of the measures, such as `gamma`, and for reading the demos.

    Returns:
        Under "pairs", for each two rewards, the segment and advantage correlations, EPIC and STARC
        with their 95% intervals, and the "episodes" on which the two disagree most.
    """
    named = _named(rewards)
    chosen, data = _opened(DistanceSettings, settings, demos, task)
    if not (data.has_next | data.terminated).any():
        raise OnlookerError("No step of the demos has a next observation. Give longer episodes.")
    logged = [_logged(name, each, data, features, network) for name, each in named.items()]

    def measure() -> dict[str, Any]:
        distances = Distances(data, logged, chosen, seed)
        pairs = [
            {"first": one.name, "second": other.name}
            | distances(one, other)
            | {"episodes": _disagreements(one, other, chosen.n_episodes)}
            for one, other in combinations(logged, 2)
        ]
        fits = {each.name: each.regression[1] for each in logged if each.reads_log}
        notes = [
            f"{name} is known on the logged steps alone. For EPIC a regression stands in for it on "
            f"others, with a held-out R² of {fit:.2f}."
            + " That is too poor to trust its EPIC."
            * (fit < _TRUSTED_FIT)
            for name, fit in fits.items()
        ]
        return {"name": " against ".join(named), "pairs": pairs, "notes": [*data.notes, *notes]}

    made_by = {"rewards": [*named], "demos": name_of(demos), "comparison_settings": as_json(chosen)}
    inputs = paths_of(*named.values(), demos, data)
    return _presented("comparison", measure, made_by, seed, out, force, inputs)


@command
def explain(
    reward: RewardSource,
    demos: PathLike | Demos,
    *,
    out: PathLike | None = None,
    task: TaskSource | None = None,
    features: Features = None,
    network: Network = None,
    seed: int = 0,
    force: bool = False,
    progress: bool = False,
    settings: Settings = None,
) -> dict[str, Any]:
    """Show what a reward depends on, over the steps of `demos`.

    Args:
        reward: A folder of `recover`, a `Reward`, a torch module or a function. For "true", a
            regression on the demos' own rewards is explained.
        demos: The steps whose values the inputs take, as a path or as `Demos`.
        out: A folder for a page, and for its tables and figures as a paper needs them.
        task: Supplies the spaces of demos that lack them. It is never played.
        features: The function that computes the reward's features, if it is your own.
        network: The class of a stored network of your own.
        seed: Of the sample of steps.
        force: Replace an earlier explanation in `out`.
        progress: Show progress bars.
        settings: Such as `max_curves`, and for reading the demos, such as `observation_names`.

    Returns:
        The "inputs" by importance, each with any "curve"; a "map" over the first two; the
        "terminal_values"; and the "best_episodes" and "worst_episodes" with their rewards.
    """
    chosen, data = _opened(SensitivitySettings, settings, demos, task)
    logged = _logged(str(name_of(reward)), reward, data, features, network)

    def measure() -> dict[str, Any]:
        explained, notes = logged, list(data.notes)
        if logged.reward is None:
            explained = _stand_in(logged)
            notes.append(
                "The demos' rewards are known on the logged steps alone, so this explains a "
                f"regression on them, with a held-out R² of {logged.regression[1]:.2f}."
            )
        found = _dependence(Sensitivity(explained, chosen, seed)) | _extremes(
            logged, chosen.n_episodes
        )
        return {"name": logged.name, **found, "notes": notes}

    made_by = {
        "reward": logged.name,
        "demos": name_of(demos),
        "explanation_settings": as_json(chosen),
    }
    return _presented(
        "explanation", measure, made_by, seed, out, force, paths_of(reward, demos, data)
    )


def _named(rewards: Sequence[Any]) -> dict[str, Any]:
    given = (
        rewards[0]
        if len(rewards) == 1 and isinstance(rewards[0], list | tuple | Mapping)
        else rewards
    )
    if not 2 <= len(given) <= MOST_REWARDS:
        raise OnlookerError(
            f"compare takes from 2 to {MOST_REWARDS} rewards, not {len(given)}. "
            f"The demos' own is called {_TRUE}."
        )
    if isinstance(given, Mapping):
        return {str(name): each for name, each in given.items()}
    names = [str(name_of(each)) for each in given]
    return {
        f"{name} ({place})" if names.count(name) > 1 else name: each
        for place, (name, each) in enumerate(zip(names, given, strict=True), 1)
    }


def _opened(own: type, settings: Settings, demos: Any, task: Any) -> tuple[Any, Demos]:
    chosen, reading, task_settings = configure(settings, own, ReadSettings, TaskSettings)
    return chosen, open_demos(demos, open_task(task, task_settings), reading)


def _logged(
    name: str, source: Any, demos: Demos, features: Features, network: Network
) -> LoggedReward:
    if isinstance(source, str) and source == _TRUE:
        if demos.rewards is None:
            raise OnlookerError(f"The demos hold no rewards, so there is no {_TRUE} one. Drop it.")
        return LoggedReward(name, demos, None)
    reward = open_reward(source, demos, features, network)
    return LoggedReward(name, with_features_of(reward, replace(demos, rewards=None), name), reward)


def _stand_in(logged: LoggedReward) -> LoggedReward:
    demos, predict = logged.demos, logged.regression[0]
    both = demos.observation_space, demos.action_space
    return LoggedReward(
        logged.name, demos, FunctionReward(lambda *x: predict(Transitions(*x)), *both)
    )


def _presented(
    kind: str,
    measure: Callable[[], dict[str, Any]],
    made_by: dict[str, Any],
    seed: int,
    out: PathLike | None,
    force: bool,
    inputs: list[Any],
) -> dict[str, Any]:
    made_by = made_by | {"seed": check_count("seed", seed, least=0)}
    if out is None:
        if force:
            raise OnlookerError("--force goes with --out. Name a folder, or drop it.")
        with limit_threads(1):
            return {"kind": kind, **measure()}
    with claim(out, kind, made_by, report_files(kind), force=force, inputs=inputs) as folder:
        with limit_threads(1):
            result = {"kind": kind, **measure()}
        folder.keep()
        folder.begin()
        page = write_report(folder, result | {"settings": folder.settings, "versions": versions()})
        folder.finish({"name": result["name"]})
    return {**result, "out": str(out), **page}


def _disagreements(one: LoggedReward, other: LoggedReward, count: int) -> list[dict[str, Any]]:
    """By the difference of the two returns, each in its own standard deviations."""
    demos, pair = one.demos, (one, other)
    ids, returns = (
        episode_returns(demos, one.values)[0],
        [episode_returns(demos, x.values)[1] for x in pair],
    )
    first, second = ((each - each.mean()) / (each.std() or 1) for each in returns)
    scaled = [(x.values - x.values.mean()) / (x.values.std() or 1) for x in pair]
    return [
        {
            "episode": int(ids[place]),
            "returns": [float(each[place]) for each in returns],
            "difference": float(first[place] - second[place]),
            "curves": [over_time(each[demos.episode == ids[place]]) for each in scaled],
        }
        for place in np.argsort(-np.abs(first - second), kind="stable")[:count]
    ]


def _dependence(sensitivity: Sensitivity) -> dict[str, Any]:
    ranked, settings = sensitivity.importances(), sensitivity.settings
    matter = [each for each, share in ranked if share and share >= settings.min_importance]
    drawn = [each for each in matter if each.kind != "whole"][: settings.max_curves]
    inputs = []
    with progress("Varying the inputs", len(drawn)) as advance:
        for each, share in ranked:
            curve = sensitivity.curve(each) if each in drawn else None
            inputs.append({"name": each.name, "importance": share, "curve": curve})
            advance(each in drawn)
    return {
        "inputs": inputs,
        "map": sensitivity.map(*drawn[:2]) if drawn[1:] else None,
        "terminal_values": sensitivity.terminal_values(),
    }


def _extremes(reward: LoggedReward, count: int) -> dict[str, Any]:
    demos = reward.demos
    ids, returns = episode_returns(demos, reward.values)

    def described(place: int) -> dict[str, Any]:
        rows = demos.episode == ids[place]
        return {
            "episode": int(ids[place]),
            "return": float(returns[place]),
            "length": int(rows.sum()),
            "terminated": bool(demos.terminated[rows].any()),
            "curve": over_time(reward.values[rows]),
        }

    order, count = np.argsort(-returns, kind="stable"), min(count, max(len(ids) // 2, 1))
    return {
        "best_episodes": [*map(described, order[:count])],
        "worst_episodes": [*map(described, order[count:][::-1][:count])],
    }
