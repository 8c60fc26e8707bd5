"""`evaluate`: a policy's true return, beside an expert's."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..demos.demos import Demos
from ..demos.files import PathLike
from ..demos.load import ReadSettings
from ..demos.targets import check_not_input
from ..errors import OnlookerError
from .command import command
from .envs.actors import random_actor
from .envs.task import Task, TaskSettings, TaskSource
from .fingerprints import objects_as_given
from .loading import Network, PolicySource, name_of, open_expert, open_policy, paths_of
from .models.policy import Policy
from .runtime import Runtime
from .scoring.episodes import last_episodes, recorded_success
from .scoring.returns import DEFAULT_EPISODES, normalized_score, run_episodes, warn_if_deterministic
from .settings import check_count, configure, warn_unused
from .transfer import announce_other_limit, announce_transfer

log = logging.getLogger(__name__)


@command
@objects_as_given
def evaluate(
    task: TaskSource,
    policy: PolicySource,
    *,
    expert: PolicySource | Demos | None = None,
    episodes: int = DEFAULT_EPISODES,
    stochastic: bool = False,
    video: PathLike | None = None,
    render: bool = False,
    network: Network = None,
    seed: int = 0,
    threads: int | None = None,
    force: bool = False,
    trust_pickle: bool = False,
    progress: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Score `policy` by its true return and, given an `expert`, between it and a random policy.

    With `render`, as many episodes are first shown live in the task's own window.

    Args:
        task: A Gymnasium id, an environment, a function that makes one, or a `Task`.
        policy: A folder, a Stable-Baselines3 zip or model, a `Policy`, or a function of one
            observation.
        expert: A policy or demos, whose return counts as a normalised score of 1. Of a learner's
            log, the last stage counts.
        episodes: How many episodes to run.
        stochastic: Sample the actions, in place of taking the deterministic ones.
        video: An .mp4 or .gif file in which to film the policy beside the expert.
        render: Show the episodes live.
        network: The class of a stored network of your own, or a list of such classes.
        seed: Of all random numbers.
        threads: How many cores to use. By default all.
        force: Replace an earlier `video`.
        trust_pickle: Read the pickled parts of a Stable-Baselines3 model, which can run code.
        progress: Show progress bars.
        settings: Of the task, and for reading the expert's demos.

    Returns:
        The "mean_return" with its 95% interval and, with an expert, the "normalized_score".
    """
    runtime = Runtime.checked(seed, threads)
    count = check_count("episodes", episodes)
    task_settings, reading = configure(settings, TaskSettings, ReadSettings)
    played = Task.of(task, task_settings)
    policies = {"policy": open_policy(policy, played, trust_pickle, network)}
    if stochastic:
        warn_if_deterministic(policies["policy"])
    rival = None if expert is None else open_expert(expert, played, reading, trust_pickle, network)
    if isinstance(rival, Demos):
        _check_demos(rival, name_of(expert), played)
    else:
        warn_unused(reading, None, "unless --expert names demos")
    if isinstance(rival, Policy):
        policies["expert"] = rival
    result: dict[str, Any] = {"task": played.name, "stochastic": stochastic}
    if video is not None:
        from .scoring.video import write_video

        check_not_input(Path(video), paths_of(policy, expert, rival), "--video")
        actors = {name: each.actor(stochastic, runtime.seed) for name, each in policies.items()}
        write_video(played, actors, Path(video), runtime.seed, force)
        result["video"] = str(video)
    if render:
        from .scoring.video import show_live

        show_live(played, policies["policy"].actor(stochastic, runtime.seed), count, runtime.seed)
    scores = {
        name: run_episodes(played, each.actor(stochastic, runtime.seed), count, runtime).summary()
        for name, each in policies.items()
    }
    result |= scores["policy"]
    if rival is None:
        return result
    theirs = _logged_score(rival, expert) if isinstance(rival, Demos) else scores["expert"]
    random = random_actor(played.action_space, runtime.seed)
    floor = float(run_episodes(played, random, count, runtime).returns.mean())
    score = normalized_score(result["mean_return"], floor, theirs["mean_return"])
    if score is None:
        log.warning(
            "The expert is no better than a random policy, so there is no normalised score."
        )
    return result | {
        "expert_return": theirs["mean_return"],
        "expert_length": theirs["mean_length"],
        "expert_success_rate": theirs["success_rate"],
        "expert_distance": theirs.get("mean_distance"),
        "random_return": floor,
        "normalized_score": score,
    }


def _logged_score(demos: Demos, source: object) -> dict[str, Any]:
    returns, lengths = last_episodes(demos)
    if demos.stages > 1:
        log.warning(
            "%s is a log of %d stages with no policy, so the expert's return is that of the %d "
            "episodes that ended in the last. They include its exploration. To compare like with "
            "like, add --stochastic, or give the final policy as --expert.",
            name_of(source),
            demos.stages,
            len(returns),
        )
    return {
        "mean_return": float(returns.mean()),
        "mean_length": float(lengths.mean()),
        "success_rate": recorded_success(demos.sources),
    }


def _check_demos(demos: Demos, name: str | None, task: Task) -> None:
    """Their returns are taken as they stand, so they must be returns of this task."""
    if demos.mean_return is None:
        raise OnlookerError(
            f"{name} holds no rewards or no finished episode, so the expert's return is "
            "unknown. Give the expert's policy, or demos with rewards."
        )
    announce_transfer(f"The expert's data {name}", demos, task)
    announce_other_limit(f"The expert's data {name}", demos, task)
