"""`check`: can this reward be trusted? It never sees the true one."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from ..demos.demos import Demos
from ..demos.files import PathLike
from ..demos.folders import claim
from ..demos.load import ReadSettings
from ..errors import OnlookerError
from .checks.fresh_agents import AGENTS_FILE
from .checks.settings import REPAIR_SETTINGS, CheckSettings
from .checks.verdict import Check
from .command import command
from .envs.task import TaskSettings, TaskSource
from .feature_choice import Features, with_features_of
from .fingerprints import code_of, demos_record, objects_as_given, reward_digest
from .loading import Network, RewardSource, name_of, open_demos, open_reward, open_task, paths_of
from .methods.base import staged
from .methods.from_learner.natgrad import NatGrad
from .runtime import Runtime, limit_threads
from .settings import as_json, configure, warn_unused


@command
@objects_as_given
def check(
    reward: RewardSource,
    demos: PathLike | Demos,
    *,
    task: TaskSource | None = None,
    out: PathLike | None = None,
    features: Features = None,
    network: Network = None,
    seed: int = 0,
    threads: int | None = None,
    resume: bool = False,
    force: bool = False,
    progress: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The `verdict` on a reward for these demos, supported, doubtful or unchecked, and `reasons`.

    Only a reward on which a fresh agent in `task` came to do as the demos show is supported. With
    `out`, the result is stored there.

    Args:
        reward: A folder of `recover`, a `Reward`, or a function of steps.
        demos: A path in any format that we read, or `Demos`.
        task: The simulator in which a fresh agent tries the reward.
        out: A folder in which to store the result.
        features: The function that computes the reward's features, if it is your own.
        network: The class of a stored network of your own, or a list of such classes.
        seed: Of all random numbers.
        threads: How many cores to use. By default all.
        resume: Continue the work in `out`.
        force: Replace earlier work in `out`.
        progress: Show progress bars.
        settings: Of the check, the task, and for reading the demos.
    """
    runtime = Runtime.checked(seed, threads, "cpu")
    if isinstance(reward, str) and reward in ("true", "constant"):
        raise OnlookerError(
            f"check takes a recovered reward or module:function, and not the {reward} one."
        )
    if out is None and (resume or force):
        raise OnlookerError("--resume and --force go with --out. Name a folder, or drop them.")
    chosen, reading, task_settings = configure(settings, CheckSettings, ReadSettings, TaskSettings)
    warn_unused(chosen, REPAIR_SETTINGS, "on check, which changes no reward")
    played = open_task(task, task_settings)
    if played is None:
        warn_unused(chosen, None, "without --task")
    data = staged(open_demos(demos, played, reading), NatGrad.needs)
    opened = open_reward(reward, data, features, network)
    data = with_features_of(opened, replace(data, rewards=None), name_of(reward))
    with ExitStack() as stack:
        folder = None
        if out is not None:
            made_by = {
                "reward": name_of(reward),
                "reward_checksum": reward_digest(opened, reward),
                "demos": name_of(demos),
                **demos_record(data),
                "task": played and played.name,
                "task_settings": as_json(played.settings if played else task_settings),
                "check_settings": as_json(chosen),
                "seed": runtime.seed,
                "code": code_of(played, features),
            }
            options: dict[str, Any] = {"force": force, "resume": resume, "may_change": ()}
            inputs = paths_of(reward, demos, data)
            folder = stack.enter_context(
                claim(out, "check", made_by, [AGENTS_FILE], inputs=inputs, **options)
            )
            if folder.earlier_result:
                return {**folder.earlier_result, "out": str(out)}
            folder.begin()
        with limit_threads(runtime.threads):
            checker = Check(
                data, played, opened.feature_map, chosen, runtime, folder.path if folder else None
            )
            result = checker.of_reward(opened, tests_learning=True)
        result |= {"reward": name_of(reward), "notes": list(data.notes)}
        if folder is None:
            return result
        folder.keep()
        (folder.path / AGENTS_FILE).unlink(missing_ok=True)
        folder.finish(result)
    return {**result, "out": str(out)}
