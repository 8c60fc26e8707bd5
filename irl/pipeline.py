"""The four steps: record, recover, train and evaluate. Each checks its input before any work."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..demos.demos import Demos
from ..demos.files import PathLike, write_json
from ..demos.folders import claim
from ..demos.load import ReadSettings
from ..demos.spaces import check_spaces
from ..demos.store import read_store, stage_folders
from ..errors import OnlookerError
from .envs.actors import random_actor
from .envs.rollout import Rollout, sample_steps
from .envs.task import Task, TaskSettings
from .feature_choice import (
    Features,
    features_in_simulation,
    features_name,
    recorded_features,
    with_features,
)
from .learners import find_learner
from .learners.base import Learner, Objective
from .learners.training import CHECKPOINT_FILE, EvaluationSettings, Training
from .loading import load_reward, name_of, open_demos, open_expert, open_policy
from .methods import DEFAULT_METHOD, find_method
from .methods.base import Method, SimulationLog, Simulator, staged
from .methods.from_expert.bc import BC
from .methods.from_learner.suitability import learner_warnings
from .models.linear_reward import LinearReward
from .models.policy import Policy
from .models.policy_files import write_policy
from .models.reward import Reward
from .models.reward_files import reward_checksum, write_reward
from .recording.recorder import record_learner, record_policy
from .runtime import Runtime, limit_threads
from .scoring.agreement import reward_agreement
from .scoring.heat_map import heat_map
from .scoring.returns import normalized_score, run_episodes, scorer
from .settings import as_json, check_count, configure

DEFAULT_STAGES = 20
DEFAULT_EPISODES = 20
FIGURES_FILE = "figures.json"

Settings = Mapping[str, Any] | None

log = logging.getLogger(__name__)


def record(
    task: str,
    out: PathLike,
    *,
    learner: str | Learner | None = None,
    policy: PathLike | Policy | None = None,
    episodes: int | None = None,
    stochastic: bool = False,
    features: Features = None,
    steps: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
    resume: bool = False,
    force: bool = False,
    trust_pickle: bool = False,
    settings: Settings = None,
) -> dict[str, Any]:
    """Record a `learner` (PPO) for `steps` (20 stages), or `episodes` of a finished `policy`."""
    runtime = Runtime.checked(seed, threads, device)
    if policy is None:
        if episodes is not None or stochastic:
            raise OnlookerError("--episodes and --stochastic go with --policy. Use --steps here.")
        training, made_by = _training(task, learner or "ppo", steps, runtime, settings)
        recorded = recorded_features(training.task, features)
        made_by["features"] = recorded and recorded.name
        with claim(out, "demos", made_by, force=force, resume=resume) as folder:
            folder.begin()
            result = record_learner(training, made_by["learner"], recorded, folder.path)
            folder.finish(result := {"task": task, **result})
        return {**result, "out": str(out)}

    if learner is not None or steps is not None:
        raise OnlookerError("--policy records a finished policy. Drop --learner and --steps.")
    world = Task(task, *configure(settings, TaskSettings))
    count = check_count("episodes", DEFAULT_EPISODES if episodes is None else episodes)
    expert = open_policy(policy, world, trust_pickle)
    recorded = recorded_features(world, features)
    made_by = {
        **_task_record(world, runtime),
        "policy": name_of(policy),
        "episodes": count,
        "stochastic": stochastic,
        "features": recorded and recorded.name,
    }
    with claim(out, "demos", made_by, force=force, resume=resume, inputs=[policy]) as folder:
        folder.begin()
        if stage_folders(folder.path):
            result = read_store(folder.path).summary()
        else:
            result = record_policy(world, expert, count, stochastic, recorded, runtime, folder.path)
        folder.finish(result)
    return {**result, "out": str(out)}


def recover(
    demos: PathLike | Demos,
    out: PathLike,
    *,
    method: str | Method | type[Method] | None = None,
    features: Features = None,
    task: str | None = None,
    expert: PathLike | Policy | None = None,
    steps: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
    resume: bool = False,
    force: bool = False,
    trust_pickle: bool = False,
    settings: Settings = None,
) -> dict[str, Any]:
    """Recover a reward and a clone from `demos`. The method never sees their true rewards.

    The default method is natgrad, or bc for one stage that is not a long, unmarked log. A method
    that needs a simulator plays `task` for `steps`, and dagger asks `expert`. `resume` keeps a
    finished recovery and starts an unfinished one again.
    """
    runtime = Runtime.checked(seed, threads, device)
    candidates = [find_method(each) for each in ([method] if method else [DEFAULT_METHOD, "bc"])]
    needs = candidates[0][1].needs
    needs.check_access(candidates[0][0], task=task, expert=expert, steps=steps)
    budget = {} if steps is None else {"steps": check_count("steps", steps)}
    *configured, reading, task_settings, checks = configure(
        {**(settings or {}), **budget},
        *(each for _, each in candidates),
        ReadSettings,
        TaskSettings,
        EvaluationSettings,
    )
    world = Task(task, task_settings) if task else None
    data = staged(open_demos(demos, world, reading), needs)
    choice = 0 if data.stages > 1 else -1
    name, chosen = candidates[choice][0], configured[choice]
    configure(settings, chosen, reading, task_settings, checks)  # none may be the other's alone
    if name != candidates[0][0]:
        log.warning(
            "One stage shows no learning to recover a reward from, so it is only cloned. "
            "For a reward, use --method airl with --task."
        )
    chosen.needs.check(name, data.stages, data)
    data = with_features(data, features)
    extra = []
    if world and needs.simulator:
        asked = None if expert is None else open_policy(expert, world, trust_pickle)
        logger = SimulationLog(
            Path(out), checks.eval_freq, scorer(world, checks.n_eval_episodes, runtime)
        )
        computed = features_in_simulation(data, features, world) if needs.features else None
        extra.append(Simulator(task=world.unpaid(), features=computed, expert=asked, log=logger))
    made_by = {
        "demos": name_of(demos),
        "demos_checksum": data.checksum(),
        "task": task or data.task,
        "task_settings": as_json(task_settings),
        "expert": name_of(expert),
        "method": name,
        "method_settings": as_json(chosen),
        "reading_settings": as_json(reading),
        "features": features_name(data) if chosen.needs.features else None,
        "seed": runtime.seed,
    }
    with claim(
        out, "recovery", made_by, force=force, resume=resume, may_change=(), inputs=[demos, expert]
    ) as folder:
        if earlier := folder.earlier_result():
            return {**earlier, "out": str(out)}
        if needs.simulator:
            folder.begin()  # so that its log can be read while it trains
        blind = replace(data, rewards=None)
        with limit_threads(runtime.threads):
            found = chosen.fit(blind, runtime, *extra)
            clone = found.clone or BC().fit(blind, runtime).clone
            agreement = reward_agreement(data, found.reward) if found.reward else {}
            figures = {
                "segments": agreement.get("segments"),
                "heat_map": found.reward and heat_map(data, found.reward),
            }
        assert clone is not None
        result = {
            **{key: made_by[key] for key in ("method", "task", "features")},
            "steps": data.steps,
            "stages": data.stages,
            "has_reward": found.reward is not None,
            **found.summary,
            "segment_correlation": agreement.get("correlation"),
            "notes": [*data.notes, *found.summary.get("notes", [])],
            "warnings": [*found.summary.get("warnings", []), *learner_warnings(name, data.learner)],
        }
        folder.begin()
        write_policy(clone, folder.path)
        if found.reward:
            write_reward(found.reward, folder.path)
        write_json(folder.path / FIGURES_FILE, figures)
        folder.finish(result)
    return {**result, "out": str(out)}


def train(
    task: str,
    out: PathLike,
    *,
    reward: PathLike | Reward = "true",
    init: PathLike | Policy | None = None,
    learner: str | Learner = "ppo",
    features: Features = None,
    steps: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
    resume: bool = False,
    force: bool = False,
    trust_pickle: bool = False,
    settings: Settings = None,
) -> dict[str, Any]:
    """Train on `reward` ("true", "constant" or a recovered one), from `init` or from scratch."""
    runtime = Runtime.checked(seed, threads, device)
    training, made_by = _training(
        task, learner, steps, runtime, settings, reward, features, init, trust_pickle
    )
    made_by |= {"reward": name_of(reward), "init": name_of(init)}
    if isinstance(reward, str | Path) and reward not in ("true", "constant"):
        made_by["reward_checksum"] = reward_checksum(Path(reward))
    with claim(
        out, "training", made_by, force=force, resume=resume, inputs=[reward, init]
    ) as folder:
        folder.begin()
        if (folder.path / CHECKPOINT_FILE).exists():
            training.restore(folder.path)

        def save() -> None:
            write_policy(training.agent.policy, folder.path)
            training.write_checkpoint(folder.path)
            training.write_log(folder.path)

        for _ in training.stages("Training"):
            save()
        save()  # a kill may have come between the last checkpoint and its log
        folder.finish(result := {"task": task, "reward": name_of(reward), **training.summary()})
    return {**result, "out": str(out)}


def evaluate(
    task: str,
    policy: PathLike | Policy,
    *,
    expert: PathLike | Policy | Demos | None = None,
    episodes: int = DEFAULT_EPISODES,
    stochastic: bool = False,
    video: PathLike | None = None,
    seed: int = 0,
    threads: int | None = None,
    force: bool = False,
    trust_pickle: bool = False,
    settings: Settings = None,
) -> dict[str, Any]:
    """Score `policy` by its true return and, given an `expert`, between it and a random policy."""
    runtime = Runtime.checked(seed, threads)
    count = check_count("episodes", episodes)
    task_settings, reading = configure(settings, TaskSettings, ReadSettings)
    world = Task(task, task_settings)
    policies = {"policy": open_policy(policy, world, trust_pickle)}
    rival = None if expert is None else open_expert(expert, world, reading, trust_pickle)
    if isinstance(rival, Policy):
        policies["expert"] = rival
    elif rival is not None and rival.mean_return is None:
        raise OnlookerError(
            f"{name_of(expert)} holds no rewards or no finished episode, so the expert's return is "
            "unknown. Give the expert's policy, or demos with rewards."
        )
    result: dict[str, Any] = {"task": task, "stochastic": stochastic}
    if video is not None:
        from .scoring.video import write_video

        actors = {name: each.actor(stochastic, runtime.seed) for name, each in policies.items()}
        write_video(world, actors, Path(video), runtime.seed, force)
        result["video"] = str(video)
    scores = {
        name: run_episodes(world, each.actor(stochastic, runtime.seed), count, runtime).summary()
        for name, each in policies.items()
    }
    result |= scores["policy"]
    if rival is None:
        return result
    theirs = rival.summary() if isinstance(rival, Demos) else scores["expert"]
    aimless = random_actor(world.action_space, runtime.seed)
    floor = float(run_episodes(world, aimless, count, runtime).returns.mean())
    score = normalized_score(result["mean_return"], floor, theirs["mean_return"])
    if score is None:
        log.warning(
            "The expert is no better than a random policy, so there is no normalised score."
        )
    return result | {
        "expert_return": theirs["mean_return"],
        "expert_length": theirs["mean_length"],
        "expert_distance": theirs.get("mean_distance"),
        "random_return": floor,
        "normalized_score": score,
    }


def _training(
    task: str,
    learner: str | Learner,
    steps: int | None,
    runtime: Runtime,
    settings: Settings,
    reward: PathLike | Reward = "true",
    features: Features = None,
    init: PathLike | Policy | None = None,
    trust_pickle: bool = False,
) -> tuple[Training, dict[str, Any]]:
    """A training that is ready to start, and its settings for the manifest."""
    name, chosen = find_learner(learner)
    chosen, task_settings, checks = configure(settings, chosen, TaskSettings, EvaluationSettings)
    world = Task(task, task_settings)
    objective = _objective(reward, features, world)
    objective(sample_steps(world))
    training = Training(
        world,
        chosen,
        runtime,
        objective,
        DEFAULT_STAGES * chosen.steps_per_stage if steps is None else check_count("steps", steps),
        None if init is None else open_policy(init, world, trust_pickle),
        checks.eval_freq,
        scorer(world, checks.n_eval_episodes, runtime),
    )
    return training, {
        **_task_record(world, runtime),
        "learner": name,
        "learner_settings": {**as_json(chosen), **as_json(checks)},
        "steps": training.steps,
    }


def _objective(source: PathLike | Reward, features: Features, task: Task) -> Objective:
    """Only the first of these reads the true reward."""
    if source == "true":
        return lambda rollout: rollout.true_rewards
    if source == "constant":
        return lambda rollout: np.ones(len(rollout))
    reward = source if isinstance(source, Reward) else load_reward(source, features=features)
    check_spaces(f"The reward {name_of(source)}", reward, task.name, task)
    if isinstance(reward, LinearReward) and not reward.terms:
        log.warning(f"The reward {name_of(source)} has no terms: the agent is paid nothing.")

    def recovered(rollout: Rollout) -> np.ndarray:
        values = reward.on_steps(rollout.transitions, rollout.sampled_actions)
        if not np.isfinite(values).all():
            raise OnlookerError(f"The reward {name_of(source)} returned NaN. Recover it again.")
        return values

    return recovered


def _task_record(task: Task, runtime: Runtime) -> dict[str, Any]:
    return {"task": task.name, "task_settings": as_json(task.settings), "seed": runtime.seed}
