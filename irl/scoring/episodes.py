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

_OTHER_LENGTH, _OTHER_SHARE = 1.5, 0.5  # a ratio and a difference, beyond which there is a warning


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


def policy_warnings(episodes: dict[str, Any]) -> list[str]:
    """From what `beside_demos` gives. A reward can be good where its method's policy is not."""
    ours, theirs = episodes["policy_episodes"], episodes["demos_episodes"]
    advice = "Evaluate it before you use it or start an agent from it."
    rate, wanted = ours["success_rate"], theirs["success_rate"]
    if rate is not None and rate < (1 if wanted is None else wanted) - _OTHER_SHARE:
        return [f"The policy in this folder succeeds in only {rate:.0%} of its episodes. {advice}"]
    if theirs["mean_length"] is None:
        return []
    lengths = ours["mean_length"], theirs["mean_length"]
    is_as_long = max(lengths) < _OTHER_LENGTH * min(lengths)
    if is_as_long and abs(ours["terminated"] - theirs["terminated"]) < _OTHER_SHARE:
        return []
    return [
        f"The policy in this folder is unlike the demos. Its episodes last {lengths[0]:.0f} steps "
        f"and {ours['terminated']:.0%} terminate, against {lengths[1]:.0f} and "
        f"{theirs['terminated']:.0%}. {advice}"
    ]


def last_episodes(demos: Demos) -> tuple[np.ndarray, np.ndarray]:
    """The returns and lengths of those that ended in the last stage in which any did."""
    assert demos.rewards is not None
    is_last = demos.ended & (demos.stage == demos.stage[demos.ended][-1])
    chosen = np.isin(np.unique(demos.episode[demos.ended]), demos.episode[is_last])
    returns, lengths = map(demos.episode_sums, (demos.rewards, np.ones(demos.steps)))
    return returns[chosen], lengths[chosen]


def recorded_success(sources: tuple[Path, ...]) -> float | None:
    """Demos keep no info, but `record --policy` notes their success rate."""
    if len(sources) != 1 or not (sources[0] / MANIFEST).exists():
        return None
    return (read_manifest(sources[0])["result"] or {}).get("success_rate")
