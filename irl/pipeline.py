"""`record` and `train`. Each checks its input before any work."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..demos.files import PathLike, write_bytes
from ..demos.folders import STAGE_FILES, claim
from ..demos.manifest import EACH_STAGE
from ..demos.store import read_store, stage_folders
from ..errors import OnlookerError
from .command import command
from .envs.rollout import Rollout, sample_steps
from .envs.task import Task, TaskSettings, TaskSource
from .feature_choice import Features, recorded_features
from .fingerprints import code_of, model_digest, objects_as_given, reward_digest
from .later_settings import later_settings
from .learners import find_learner
from .learners.base import Learner, Objective, whole_stages
from .learners.training import CHECKPOINT_FILE, LOG_FILE, EvaluationSettings, Training
from .live_log import Callback, LiveLog, timed
from .loading import (
    Network,
    PolicySource,
    RewardSource,
    name_of,
    networks_in,
    open_policy,
    open_reward,
    own_networks,
    paths_of,
)
from .models.linear_reward import LinearReward
from .models.policy import Policy
from .models.policy_files import POLICY_FILE, write_policy
from .models.reward import Reward
from .recording.recorder import record_learner, record_policy
from .runtime import Runtime
from .scoring.returns import DEFAULT_EPISODES, scorer, warn_if_deterministic
from .settings import as_json, check_count, configure, warn_no_effect, warn_unused

DEFAULT_STAGES = 20
CLIP_RANGES_FILE = "clip_ranges.png"

Settings = Mapping[str, Any] | None
LearnerSource = str | Learner | type

log = logging.getLogger(__name__)


@command
@objects_as_given
def record(
    task: TaskSource,
    out: PathLike,
    *,
    learner: LearnerSource | None = None,
    policy: PolicySource | None = None,
    episodes: int | None = None,
    stochastic: bool = False,
    features: Features = None,
    network: Network = None,
    steps: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
    resume: bool = False,
    force: bool = False,
    trust_pickle: bool = False,
    tensorboard: bool = False,
    callback: Callback | None = None,
    progress: bool = False,
    settings: Settings = None,
) -> dict[str, Any]:
    """Record a `learner` (PPO) for `steps` (20 stages), or `episodes` of a finished `policy`.

    Args:
        task: A Gymnasium id, an environment, a function that makes one, or a `Task`.
        out: The folder to write.
        learner: The RL algorithm: a name, a class, `module:Class` or `SB3(...)`.
        policy: Record this finished policy in place of a learner.
        episodes: How many episodes of the `policy` to record. By default 20.
        stochastic: Sample the actions, in place of taking the deterministic ones.
        features: A built-in name, "generic", or a function from steps to named features. By default
            the task's own.
        network: The class of a stored network of your own, or a list of such classes.
        steps: The learner's budget, rounded up to whole stages. By default 20 stages.
        seed: Of all random numbers.
        threads: How many cores to use. By default all.
        device: Where torch trains: "cpu" or "cuda".
        resume: Continue the work in `out`.
        force: Replace earlier work in `out`.
        trust_pickle: Read the pickled parts of a Stable-Baselines3 model, which can run code.
        tensorboard: Also write the log as TensorBoard events.
        callback: A function that is given each row of the log, as a dict of numbers.
        progress: Show progress bars.
        settings: Of the learner and the task.

    Returns:
        The "steps" and "stages" that were recorded, and how the episodes fared.
    """
    runtime = Runtime.checked(seed, threads, device)
    live = LiveLog(tensorboard, callback)
    if policy is None:
        if episodes is not None or stochastic or network:
            raise OnlookerError(
                "--episodes, --stochastic and --network go with --policy. Use --steps here."
            )
        setup = _Setup.of(task, "ppo" if learner is None else learner, settings)
        training = setup.training(runtime, steps, _true_rewards)
        recorded = recorded_features(setup.task, features)
        made_by = {**setup.made_by(training, features), "features": recorded and recorded.name}
        files = [*STAGE_FILES, EACH_STAGE + POLICY_FILE, EACH_STAGE + CHECKPOINT_FILE]
        options: dict[str, Any] = {"force": force, "resume": resume, "later_settings": setup.later}
        with claim(out, "demos", made_by, [*files, *_logs(training, live)], **options) as folder:
            folder.begin()
            with live.writing_to(folder):
                result = record_learner(training, setup.name, recorded, folder)
            _plot_clip_ranges(training, folder.path)
            folder.finish(result := {"task": setup.task.name, **result})
        return {**result, "out": str(out)}

    if learner is not None or steps is not None:
        raise OnlookerError("--policy records a finished policy. Drop --learner and --steps.")
    if device != "cpu":
        log.warning("A finished policy is played on the CPU, so --device has no effect.")
    if tensorboard or callback:
        log.warning("A finished policy learns nothing, so there is no log to send.")
    played = Task.of(task, *configure(settings, TaskSettings))
    count = check_count("episodes", DEFAULT_EPISODES if episodes is None else episodes)
    expert = open_policy(policy, played, trust_pickle, network)
    if stochastic:
        warn_if_deterministic(expert)
    recorded = recorded_features(played, features)
    made_by = {
        **_task_record(played, runtime),
        "policy": name_of(policy),
        "policy_checksum": model_digest(expert, policy),
        "episodes": count,
        "stochastic": stochastic,
        "features": recorded and recorded.name,
        "code": code_of(played, features),
    }
    files = [*STAGE_FILES, *[EACH_STAGE + POLICY_FILE] * expert.storable]
    options = {"force": force, "resume": resume, "inputs": paths_of(policy)}
    with claim(out, "demos", made_by, files, **options) as folder:
        if stage_folders(folder.path):
            result = folder.earlier_result or read_store(folder.path).summary()
        else:
            result = record_policy(played, expert, count, stochastic, recorded, runtime, folder)
        folder.finish(result)
    return {**result, "out": str(out)}


@command
@objects_as_given
def train(
    task: TaskSource,
    out: PathLike,
    *,
    reward: RewardSource = "true",
    init: PolicySource | None = None,
    learner: LearnerSource = "ppo",
    features: Features = None,
    network: Network = None,
    steps: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
    resume: bool = False,
    force: bool = False,
    trust_pickle: bool = False,
    tensorboard: bool = False,
    callback: Callback | None = None,
    progress: bool = False,
    settings: Settings = None,
) -> dict[str, Any]:
    """Train on `reward`, from the policy `init` or from scratch.

    A function as the reward is called with the observations, actions, next_observations,
    terminated and info of N steps, and returns N numbers.

    Args:
        task: A Gymnasium id, an environment, a function that makes one, or a `Task`.
        out: The folder to write.
        reward: "true", "constant", a folder of `recover`, a `Reward`, or a function of steps.
        init: A policy to start from, such as the clone in a folder of `recover`.
        learner: The RL algorithm: a name, a class, `module:Class` or `SB3(...)`.
        features: The function that computes the reward's features, if it is your own.
        network: The class of a stored network of your own, or a list of such classes.
        steps: The budget, rounded up to whole stages. By default 20 stages.
        seed: Of all random numbers.
        threads: How many cores to use. By default all.
        device: Where torch trains: "cpu" or "cuda".
        resume: Continue the work in `out`.
        force: Replace earlier work in `out`.
        trust_pickle: Read the pickled parts of a Stable-Baselines3 model, which can run code.
        tensorboard: Also write the log as TensorBoard events.
        callback: A function that is given each row of the log, as a dict of numbers.
        progress: Show progress bars.
        settings: Of the learner and the task.

    Returns:
        The "steps" taken, and the returns of the last episodes under both rewards.
    """
    runtime = Runtime.checked(seed, threads, device)
    live = LiveLog(tensorboard, callback)
    setup = _Setup.of(task, learner, settings)
    if isinstance(reward, str) and reward in _PLAIN_OBJECTIVES:
        objective, checksum, inputs = _PLAIN_OBJECTIVES[reward], None, paths_of(init)
        if features is not None:
            log.warning("The %s reward reads no features, so --features has no effect.", reward)
    else:
        opened = open_reward(reward, setup.task, features, network)
        objective, checksum = _objective(opened, name_of(reward)), reward_digest(opened, reward)
        inputs = paths_of(reward, init)
    classes = [*networks_in(network), *own_networks(setup.learner)]
    start = None if init is None else open_policy(init, setup.task, trust_pickle, classes)
    training = setup.training(runtime, steps, objective, start)
    made_by = {
        **setup.made_by(training, features),
        "reward": name_of(reward),
        "reward_checksum": checksum,
        "init": name_of(init),
        "init_checksum": model_digest(start, init),
    }
    files = POLICY_FILE, CHECKPOINT_FILE, *_logs(training, live)
    options: dict[str, Any] = {"force": force, "resume": resume, "later_settings": setup.later}
    with claim(out, "training", made_by, files, inputs=inputs, **options) as folder:
        if (folder.path / CHECKPOINT_FILE).exists():
            training.restore(folder.path)
        folder.begin()

        def save() -> None:
            with timed("saving"):
                write_policy(training.agent.policy, folder.path, setup.task.origin)
                training.write_checkpoint(folder.path)
            training.write_log(folder.path)
            folder.keep()

        with live.writing_to(folder):
            for _ in training.stages("Training"):
                save()
        save()  # a kill may have come between the last checkpoint and its log
        _plot_clip_ranges(training, folder.path)
        result = {"task": setup.task.name, "reward": name_of(reward), **training.summary()}
        folder.finish(result)
    return {**result, "out": str(out)}


@dataclass(frozen=True)
class _Setup:
    """A task and a learner, with the user's settings."""

    task: Task
    name: str
    learner: Learner
    evaluation: EvaluationSettings

    @classmethod
    def of(cls, task: TaskSource, learner: LearnerSource, settings: Settings) -> "_Setup":
        name, chosen = find_learner(learner)
        chosen, task_settings, evaluation = configure(
            settings, chosen, TaskSettings, EvaluationSettings
        )
        if not evaluation.eval_freq:
            warn_unused(evaluation, None, "without eval_freq")
        return cls(Task.of(task, task_settings), name, chosen, evaluation)

    @property
    def later(self) -> list[str]:
        of_task = later_settings("task", self.task.settings)
        return of_task + later_settings(f"learner {self.name}", self.learner)

    def training(
        self, runtime: Runtime, steps: int | None, objective: Objective, init: Policy | None = None
    ) -> Training:
        usual = DEFAULT_STAGES * self.learner.steps_per_stage
        budget = usual if steps is None else check_count("steps", steps)
        objective(sample_steps(self.task))
        evaluate = scorer(self.task, self.evaluation.n_eval_episodes, runtime)
        every = self.evaluation.eval_freq
        if every and every > whole_stages(budget, self.learner):
            warn_no_effect(["eval_freq"], "beyond --steps")
        parts = self.task, self.learner, runtime, objective, budget, init, every, evaluate
        return Training(*parts, is_live=True)

    def made_by(self, training: Training, *code: object) -> dict[str, Any]:
        return {
            **_task_record(self.task, training.runtime),
            "learner": self.name,
            "learner_settings": {**as_json(self.learner), **as_json(self.evaluation)},
            "steps": training.steps,
            "code": code_of(self.task, self.learner, *code),
        }


def _logs(training: Training, live: LiveLog) -> list[str]:
    return [LOG_FILE, *live.files, *[CLIP_RANGES_FILE] * hasattr(training.learner, "clip_ranges")]


def _plot_clip_ranges(training: Training, folder: Path) -> None:
    if shown := getattr(training.agent, "last_clip_ranges", None):
        from .reports.clip_ranges import clip_ranges_png  # matplotlib is slow to load

        write_bytes(folder / CLIP_RANGES_FILE, clip_ranges_png(*shown))


def _true_rewards(rollout: Rollout) -> np.ndarray:
    return rollout.true_rewards


_PLAIN_OBJECTIVES: dict[str, Objective] = {
    "true": _true_rewards,
    "constant": lambda rollout: np.ones(len(rollout)),
}


def _objective(reward: Reward, name: str | None) -> Objective:
    if isinstance(reward, LinearReward) and not reward.terms:
        log.warning("The reward %s has no terms, so it is zero everywhere.", name)

    def rewards(rollout: Rollout) -> np.ndarray:
        with timed("reward"):
            values = reward.on_steps(rollout.transitions, rollout.sampled_actions)
        if not np.isfinite(values).all():
            raise OnlookerError(f"The reward {name} returned NaN. Recover it again.")
        return values

    return rewards


def _task_record(task: Task, runtime: Runtime) -> dict[str, Any]:
    return {"task": task.name, "task_settings": as_json(task.settings), "seed": runtime.seed}
