"""Recording a learner stage by stage, or a finished policy as one stage."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...demos.files import PARTIAL
from ...demos.folders import OutputFolder
from ...demos.frames import FRAMES, has_frames, writing_frames
from ...demos.log import OBSERVED
from ...demos.store import stage_folders, writing_stage
from ...features import FeatureMap
from ..envs.rollout import Rollout, as_demos, play
from ..envs.task import Task
from ..learners.training import CHECKPOINT_FILE, Training
from ..live_log import timed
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
        stage.rollouts.clear()  # images are large, and so are held no longer than they must be
        index = training.stages_done - 1
        # The checkpoint appears with its stage, so a kill cannot leave one without the other.
        with (
            timed("saving"),
            writing_stage(folder.path, index, replace(demos, learner=name)) as partial,
        ):
            write_policy(stage.policy, partial, training.task.origin)
            training.write_checkpoint(partial)
        del demos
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
    """Images go to a scratch file as they come, so that long episodes need not fit in memory."""
    actor, space = policy.actor(stochastic, runtime.seed), task.observation_space
    parts, successes = [], []
    with writing_frames(scratch := folder.out / f".{FRAMES}{PARTIAL}", space) as writer:
        for rollout, wanted in play(task, actor, episodes, runtime, "Recording"):
            part = as_demos(rollout, task, features).select(wanted)
            observed: Any = {name: getattr(part, name) for name in OBSERVED}
            if all(has_frames(rows, space) for rows in observed.values()):
                observed = {name: writer.add(rows) for name, rows in observed.items()}
                part = replace(part, **observed)
            parts.append(part)
            if (succeeded := succeeding_steps(rollout)) is not None:
                successes.append(rollout.episode[succeeded & wanted])
    demos = parts[0].followed_by(*parts[1:]) if parts[1:] else parts[0]
    parts.clear()
    demos = demos.select(np.argsort(demos.episode, kind="stable"))
    demos = replace(demos, learner="finished policy")
    folder.begin()
    with writing_stage(folder.path, 0, demos) as partial:
        if policy.storable:
            write_policy(policy, partial)
    scratch.unlink()
    if not successes:
        return demos.summary()
    return demos.summary() | {"success_rate": len(np.unique(np.concatenate(successes))) / episodes}
