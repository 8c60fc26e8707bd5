"""`offline`: check the input, train, score the result and report."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ...demos.demos import Demos
from ...demos.files import PathLike
from ...demos.folders import claim, versions
from ...demos.layout import Layout
from ...demos.load import ReadSettings
from ...demos.states import need_actions
from ...errors import OnlookerError
from ..command import command
from ..envs.task import Task, TaskSettings, TaskSource
from ..feature_choice import with_features_of
from ..fingerprints import code_of, demos_record, objects_as_given, reward_digest
from ..later_settings import later_settings
from ..learners.training import CHECKPOINT_FILE, LOG_FILE, EvaluationSettings
from ..loading import Network, RewardSource, name_of, open_demos, open_reward, open_task, paths_of
from ..methods.from_expert.bc import BC
from ..models.policy_files import POLICY_FILE, write_policy
from ..models.reward import Reward, logged_values
from ..reports.report import report_files, write_report
from ..runtime import Runtime, limit_threads
from ..scoring.returns import scorer
from ..settings import as_json, check_count, configure, warn_no_effect, warn_unused
from . import GRADIENT_STEPS, find_offline_method
from .base import CriticSettings
from .maps import state_maps
from .problem import LEAST_EPISODES, Problem, check_action_scale
from .training import train_offline

log = logging.getLogger(__name__)


@command
@objects_as_given
def offline(
    demos: PathLike | Demos,
    out: PathLike,
    *,
    method: Any,
    reward: RewardSource | None = None,
    features: str | Callable | None = None,
    network: Network = None,
    task: TaskSource | None = None,
    steps: int = GRADIENT_STEPS,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
    resume: bool = False,
    force: bool = False,
    progress: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Learn a policy from `demos` and their rewards, or from a recovered `reward` in their place.

    No simulator is used for learning. A `task` adds evaluations, which select nothing.
    """
    runtime, steps = Runtime.checked(seed, threads, device), check_count("steps", steps)
    name, chosen = find_offline_method(method)
    chosen, reading, task_settings, evaluation = configure(
        settings, chosen, ReadSettings, TaskSettings, EvaluationSettings
    )
    played = open_task(task, task_settings)
    data = logged = open_demos(demos, played, reading)
    need_actions(data, name)
    checksum = None
    if reward is not None:
        opened = open_reward(reward, logged, features, network)
        data, checksum = _labelled(logged, opened, name_of(reward)), reward_digest(opened, reward)
    problem = check_offline(name, chosen, data, played, runtime.seed)
    if isinstance(problem, Problem):
        problem = replace(problem, device=device)
    clones = isinstance(chosen, BC)
    if played is None:
        warn_unused(evaluation, None, "without --task")
    if clones:
        idle = ["steps"] * (steps != GRADIENT_STEPS) + ["eval_freq"] * bool(evaluation.eval_freq)
        warn_no_effect(idle, "on bc's policy, which stops on held-out episodes")
    if features is not None and reward is None:
        log.warning("Without --reward, --features has no effect.")
    made_by = {
        "demos": name_of(demos),
        **demos_record(data),
        "task": played and played.name,
        "task_settings": as_json(played.settings if played else task_settings),
        "reading_settings": as_json(reading),
        "reward": name_of(reward),
        "reward_checksum": checksum,
        "method": name,
        "method_settings": as_json(chosen),
        "steps": steps,
        "seed": runtime.seed,
        "code": code_of(played, chosen),
    }
    evaluate = scorer(played, evaluation.n_eval_episodes, runtime) if played else None
    with (
        claim(
            out,
            "offline",
            made_by,
            [POLICY_FILE, *report_files("offline"), *[CHECKPOINT_FILE, LOG_FILE] * (not clones)],
            force=force,
            resume=resume,
            inputs=paths_of(demos, logged, reward),
            later_settings=later_settings(f"offline {name}", chosen),
        ) as folder,
        limit_threads(1),
    ):
        folder.begin()
        rows: list[dict[str, Any]] = []
        if clones:
            policy, maps = chosen.fit(replace(data, rewards=None), runtime).clone, None
            write_policy(policy, folder.path, data.origin)
            folder.keep()
            score = evaluate(policy) if evaluate else None
        else:
            improver = chosen.start(problem, steps, runtime.seed)
            every = evaluation.eval_freq
            rows = train_offline(improver, steps, folder, data.origin, evaluate, every)
            policy, maps = improver.policy, state_maps(improver, data)
            score = rows[-1]["eval_return"]
        estimate = None
        if problem and not played:
            from .estimate import estimate_return  # which imports torch

            critics = chosen if isinstance(chosen, CriticSettings) else CriticSettings()
            estimate = estimate_return(policy, problem, critics, steps, runtime.seed)
        result = {
            "method": name,
            "task": made_by["task"],
            "reward": name_of(reward),
            **{key: rows[-1][key] if rows else None for key in ("steps", "kl_weight", "kl")},
            # Each return of the policy stands beside the data's in the same units.
            "data_return": (logged if played else data).mean_return,
            "mean_return": score,
            "estimated_return": estimate,
            "notes": [*data.notes, *_estimate_notes(estimate, reward)],
        }
        shown = {"log": rows, "maps": maps, "settings": folder.settings, "versions": versions()}
        page = write_report(folder, {"kind": "offline", "name": name, **result, **shown})
        folder.finish(result)
    return {**result, "out": str(out), **page}


def check_offline(
    name: str, method: Any, demos: Demos, task: Task | None, seed: int
) -> Problem | None:
    """Refuse what cannot work. Cloning alone goes on without rewards or episodes to hold out."""
    method.needs.check(name, demos.stages, demos)
    if task:
        check_action_scale(demos, task.name)
    if isinstance(method, BC):
        plain = Layout.of(demos.observation_space).is_plain
        if task or demos.rewards is None or demos.episodes < LEAST_EPISODES or not plain:
            return None
        return CriticSettings().problem(demos, seed)
    if demos.rewards is None:
        raise OnlookerError(
            f"{name} needs rewards, and the demos hold none. Get one with `onlooker recover` and "
            "pass its folder as --reward, or use --method bc."
        )
    return method.problem(demos, seed)


def _labelled(demos: Demos, reward: Reward, name: str | None) -> Demos:
    steps = with_features_of(reward, demos, name)
    return replace(demos, rewards=logged_values(reward, steps))


def _estimate_notes(estimate: float | None, reward: object) -> list[str]:
    if estimate is None:
        return []
    units = "" if reward is None else ", in the recovered reward's units"
    return [
        f"estimated_return is an estimate from held-out episodes{units}. It can be far off; "
        "--task measures the return."
    ]
