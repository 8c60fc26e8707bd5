"""Recording a learner stage by stage, or a finished policy as one stage."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...demos.demos import Demos
from ...demos.store import stage_folders, writing_stage
from ...features import FeatureMap
from ..envs.rollout import Rollout, play
from ..envs.task import Task
from ..learners.training import CHECKPOINT_FILE, Training
from ..models.policy import Policy, write_policy
from ..runtime import Runtime


def record_learner(
    training: Training, name: str, features: FeatureMap | None, folder: Path
) -> dict[str, Any]:
    """Record the stages that `folder` lacks. Only the stage at hand is kept in memory."""
    finished = stage_folders(folder)
    previous = finished[-1] if finished else None
    if previous:
        training.restore(previous)
    for stage in training.stages(f"Recording {name}"):
        demos = _as_demos(stage.rollouts, training.task, features)
        index = training.stages_done - 1
        # The checkpoint appears with its stage, so a kill cannot leave one without the other.
        with writing_stage(folder, index, replace(demos, learner=name)) as partial:
            write_policy(stage.policy, partial)
            training.write_checkpoint(partial)
        if previous:
            (previous / CHECKPOINT_FILE).unlink()
        previous = folder / "stages" / f"{index:06d}"
        training.write_log(folder)
    training.write_log(folder)
    summary = training.summary()
    del summary["final_recovered_return"]
    return summary


def record_policy(
    task: Task,
    policy: Policy,
    episodes: int,
    stochastic: bool,
    features: FeatureMap | None,
    runtime: Runtime,
    folder: Path,
) -> dict[str, Any]:
    actor = policy.actor(stochastic, runtime.seed)
    rollouts = [rollout for rollout, _ in play(task, actor, episodes, runtime, "Recording")]
    demos = _as_demos(rollouts, task, features)
    rows = np.argsort(demos.episode, kind="stable")
    demos = demos.select(rows[demos.episode[rows] < episodes])
    with writing_stage(folder, 0, demos := replace(demos, learner="finished policy")) as partial:
        write_policy(policy, partial)
    return demos.summary()


def _as_demos(rollouts: Sequence[Rollout], task: Task, features: FeatureMap | None) -> Demos:
    def join(parts: list[np.ndarray]) -> np.ndarray:
        if len(parts) == 1:
            return parts[0]
        by_env = [part.reshape(rollouts[0].n_envs, -1, *part.shape[1:]) for part in parts]
        return np.concatenate(by_env, axis=1).reshape(-1, *parts[0].shape[1:])

    steps = [rollout.transitions for rollout in rollouts]
    computed = [features(transitions) for transitions in steps] if features else []
    episode = join([rollout.episode for rollout in rollouts])
    return Demos(
        observations=join([s.observations for s in steps]),
        actions=join([rollout.sampled_actions for rollout in rollouts]),
        next_observations=join([s.next_observations for s in steps]),
        has_next=np.ones(len(episode), bool),
        terminated=join([s.terminated for s in steps]),
        truncated=join([rollout.truncated for rollout in rollouts]),
        episode=episode,
        stage=np.zeros_like(episode),
        rewards=join([rollout.true_rewards for rollout in rollouts]),
        features=join([values for _, values in computed]) if computed else None,
        feature_names=computed[0][0] if computed else (),
        feature_map=features.name if features else None,
        observation_space=task.observation_space,
        action_space=task.action_space,
        task=task.name,
    )
