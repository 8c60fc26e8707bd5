"""`offline`: check the input, train, score the result and report."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ...demos.demos import Demos
from ...demos.files import PathLike
from ...demos.folders import claim, versions
from ...demos.load import ReadSettings
from ...demos.states import need_actions
from ...errors import OnlookerError
from ..command import command
from ..envs.task import Task, TaskSettings, TaskSource
from ..feature_choice import with_features_of
from ..fingerprints import code_of, demos_record, objects_as_given, reward_digest
from ..later_settings import later_settings
from ..learners.training import CHECKPOINT_FILE, LOG_FILE, EvaluationSettings, write_log
from ..live_log import Callback, LiveLog
from ..loading import Network, RewardSource, name_of, open_demos, open_reward, open_task, paths_of
from ..methods.from_expert.bc import BC
from ..models.policy_files import POLICY_FILE, write_policy
from ..models.reward import Reward, logged_values
from ..reports.report import report_files, write_report
from ..runtime import Runtime, limit_threads
from ..scoring.returns import scorer
from ..settings import as_json, check_count, configure, warn_unused
from . import GRADIENT_STEPS, find_offline_method
from .cloned import clone_offline
from .estimate import NO_ESTIMATE, EstimateSettings, ReturnEstimator, obstacle
from .maps import state_maps
from .problem import Problem, check_action_scale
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
    tensorboard: bool = False,
    callback: Callback | None = None,
    progress: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Learn a policy from `demos` and their rewards, or from a recovered `reward` in their place.

    No simulator is used for learning. A `task` adds evaluations, which select nothing. It ends
    with `estimate`.

    Args:
        demos: A path in any format that we read, or `Demos`.
        out: The folder to write.
        method: Such as "td3-bc", "iql", "bopah" or "bc".
        reward: A folder of `recover`, a `Reward` or a function, in place of the logged rewards.
        features: The function that computes the reward's features, if it is your own.
        network: The class of a stored network of your own, or a list of such classes.
        task: A simulator for evaluations alone.
        steps: How many gradient steps to take.
        seed: Of all random numbers.
        threads: How many cores to use. By default all.
        device: Where torch trains: "cpu" or "cuda".
        resume: Continue the work in `out`.
        force: Replace earlier work in `out`.
        tensorboard: Also write the log as TensorBoard events.
        callback: A function that is given each row of the log, as a dict of numbers.
        progress: Show progress bars.
        settings: Of the method, the estimate, the task, and for reading the demos.

    Returns:
        What `estimate` gives, the "data_return", and with a task the "mean_return".
    """
    runtime, steps = Runtime.checked(seed, threads, device), check_count("steps", steps)
    live = LiveLog(tensorboard, callback)
    name, chosen = find_offline_method(method)
    chosen, reading, task_settings, evaluation, estimating = configure(
        settings, chosen, ReadSettings, TaskSettings, EvaluationSettings, EstimateSettings
    )
    played = open_task(task, task_settings)
    data = logged = open_demos(demos, played, reading)
    need_actions(data, name)
    checksum = None
    if reward is not None:
        opened = open_reward(reward, logged, features, network)
        data, checksum = labelled(logged, opened, name_of(reward)), reward_digest(opened, reward)
    problem = check_offline(name, chosen, data, played, runtime.seed)
    if isinstance(problem, Problem):
        problem = replace(problem, device=device)
    clones = isinstance(chosen, BC)
    if played is None:
        warn_unused(evaluation, None, "without --task")
    warn_unless_reward(reward, features)
    estimates = estimating.estimator != "none"
    if estimates and (reason := obstacle(data, estimating)):
        estimates = False
        warn_unused(estimating, None, f"as no estimate is made: {reason}")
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
    files = [POLICY_FILE, *report_files("offline"), LOG_FILE, *[CHECKPOINT_FILE] * (not clones)]
    with (
        claim(
            out,
            "offline",
            made_by,
            files + live.files,
            force=force,
            resume=resume,
            inputs=paths_of(demos, logged, reward),
            later_settings=later_settings(f"offline {name}", chosen),
        ) as folder,
        live.writing_to(folder),
        limit_threads(1),
    ):
        folder.begin()
        every, maps = evaluation.eval_freq, None
        warnings: list[str] = []
        if clones:
            bare = replace(data, rewards=None)
            policy, rows, warnings = clone_offline(chosen, bare, runtime, steps, evaluate, every)
            write_policy(policy, folder.path, data.origin)
            write_log(folder.path, rows)
            folder.keep()
        else:
            improver = chosen.start(problem, steps, runtime.seed)
            rows = train_offline(improver, steps, folder, data.origin, evaluate, every)
            policy, maps = improver.policy, state_maps(improver, data)
        estimate = NO_ESTIMATE
        if estimates:
            try:
                estimate = ReturnEstimator(data, estimating, runtime.seed, device, steps)(policy)
            except OnlookerError as error:  # which must not cost the trained policy
                log.warning("There is no estimate of the return. %s", error)
        result = {
            "method": name,
            "task": made_by["task"],
            "reward": name_of(reward),
            **{key: rows[-1].get(key) for key in ("steps", "kl_weight", "kl")},
            # Each return of the policy stands beside the data's in the same units.
            "data_return": (logged if played else data).mean_return,
            "mean_return": rows[-1]["eval_return"],
            **estimate,
            "notes": [*data.notes, *unit_notes(reward) * estimates],
        } | ({"warnings": warnings} if warnings else {})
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
        return None
    if demos.rewards is None:
        raise OnlookerError(
            f"{name} needs rewards, and the demos hold none. Get one with `onlooker recover` and "
            "pass its folder as --reward, or use --method bc."
        )
    return method.problem(demos, seed)


def labelled(demos: Demos, reward: Reward, name: str | None) -> Demos:
    steps = with_features_of(reward, demos, name)
    return replace(demos, rewards=logged_values(reward, steps))


def unit_notes(reward: object) -> list[str]:
    note = "The estimate and its verdict rest on the recovered reward, and are in its units."
    return [] if reward is None else [note]


def warn_unless_reward(reward: object, features: object) -> None:
    if features is not None and reward is None:
        log.warning("Without --reward, --features has no effect.")
