"""Recording a learner stage by stage, or a finished policy as one stage."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...demos.folders import OutputFolder
from ...demos.store import stage_folders, writing_stage
from ...features import FeatureMap
from ..envs.rollout import Rollout, as_demos, play
from ..envs.task import Task
from ..learners.training import CHECKPOINT_FILE, Training
from ..models.policy import Policy
from ..models.policy_files import write_policy
from ..runtime import Runtime
from ..scoring.returns import succeeding_steps


def record_learner(
    training: Training, name: str, features: FeatureMap | None, folder: OutputFolder
) -> dict[str, Any]:
    """Record the stages that `folder` lacks. Only the stage at hand is kept in memory."""
    finished = stage_folders(folder.path)
    previous = finished[-1] if finished else None
    if previous:
        training.restore(previous)
    for stage in training.stages(f"Recording {name}"):
        demos = as_demos(Rollout.joined(stage.rollouts), training.task, features)
        index = training.stages_done - 1
        # The checkpoint appears with its stage, so a kill cannot leave one without the other.
        with writing_stage(folder.path, index, replace(demos, learner=name)) as partial:
            write_policy(stage.policy, partial, training.task.origin)
            training.write_checkpoint(partial)
        if previous:
            (previous / CHECKPOINT_FILE).unlink()
        training.write_log(folder.path)
        folder.keep()
        previous = folder.path / "stages" / f"{index:06d}"
    training.write_log(folder.path)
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
    folder: OutputFolder,
) -> dict[str, Any]:
    actor = policy.actor(stochastic, runtime.seed)
    rollouts = [rollout for rollout, _ in play(task, actor, episodes, runtime, "Recording")]
    demos = as_demos(joined := Rollout.joined(rollouts), task, features)
    rows = np.argsort(demos.episode, kind="stable")
    demos = demos.select(rows[demos.episode[rows] < episodes])
    demos = replace(demos, learner="finished policy")
    folder.begin()
    with writing_stage(folder.path, 0, demos) as partial:
        if policy.storable:
            write_policy(policy, partial)
    if (succeeded := succeeding_steps(joined)) is None:
        return demos.summary()
    successes = np.unique(joined.episode[succeeded]) < episodes
    return demos.summary() | {"success_rate": float(successes.sum() / episodes)}
