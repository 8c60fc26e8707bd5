"""How a method's policy ends its episodes, beside the demos that it learned from."""

from pathlib import Path
from typing import Any

import numpy as np

from ...demos.demos import Demos
from ...demos.folders import MANIFEST, read_manifest
from ..envs.task import Task
from ..models.policy import Policy
from ..runtime import Runtime
from .returns import DEFAULT_EPISODES, run_episodes


def beside_demos(task: Task, policy: Policy, demos: Demos, runtime: Runtime) -> dict[str, Any]:
    """Of a learner's log, the last stage counts."""
    ours = run_episodes(task, policy.actor(), DEFAULT_EPISODES, runtime)
    ends = demos.ended & (demos.stage == demos.stage[-1])
    lengths = np.bincount(demos.episode)[demos.episode[ends]]
    return {
        "policy_episodes": {
            "mean_length": float(ours.lengths.mean()),
            "terminated": float(ours.terminated.mean()),
            "success_rate": ours.summary()["success_rate"],
        },
        "demos_episodes": {
            "mean_length": float(lengths.mean()) if ends.any() else None,
            "terminated": float(demos.terminated[ends].mean()) if ends.any() else None,
            "success_rate": recorded_success(demos.sources),
        },
    }


def recorded_success(sources: tuple[Path, ...]) -> float | None:
    """Demos keep no info, but `record --policy` notes their success rate."""
    if len(sources) != 1 or not (sources[0] / MANIFEST).exists():
        return None
    return (read_manifest(sources[0])["result"] or {}).get("success_rate")
