"""`inspect`: what a file or folder holds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..demos.files import PathLike
from ..demos.folders import MANIFEST, read_manifest
from ..demos.layout import Layout
from ..demos.load import ReadSettings, read_with_format
from .command import command
from .envs.task import TaskSettings, TaskSource
from .interop.sb3_read import is_sb3_zip, read_sb3
from .loading import as_path, holds_policy, open_task, policy_file, reward_file
from .models.policy_files import describe_policy
from .models.reward_files import describe_reward
from .settings import configure, warn_no_effect


@command
def inspect(
    path: PathLike,
    *,
    task: TaskSource | None = None,
    trust_pickle: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Describe the demos, reward or policy at `path`.

    Args:
        path: A file or folder of demos, a folder of any command, or a policy's zip.
        task: Supplies the spaces and the time limit where the data lacks them.
        trust_pickle: Read the pickled parts of a Stable-Baselines3 model, which can run code.
        settings: For reading demos.
    """
    folder = as_path(path, "demos, a reward or a policy")
    manifest = read_manifest(folder) if (folder / MANIFEST).exists() else None
    reading, task_settings = configure(settings, ReadSettings, TaskSettings)
    found: dict[str, Any]
    if manifest is None and holds_policy(folder):
        found = {"kind": "policy", **_policy_summary(folder, trust_pickle)}
    elif manifest is None or manifest["kind"] == "demos":
        format_name, demos = read_with_format(folder, open_task(task, task_settings), reading)
        found = {"kind": "demos", "format": format_name, **demos.summary()}
        if Layout.of(demos.observation_space).is_plain:
            found["observation_names"] = list(demos.observation_names)
    else:
        found = {"kind": manifest["kind"], **(manifest["result"] or {})}
        if manifest["result"] and manifest["kind"] in ("recovery", "training", "offline"):
            found["policy"] = _policy_summary(folder, trust_pickle)
        if found.get("has_reward"):
            found["reward"] = describe_reward(reward_file(folder))
    if found["kind"] != "demos":
        warn_no_effect([*(settings or {}), *["task"] * (task is not None)], "on what is not demos")
    if manifest:
        found["finished"] = manifest["result"] is not None
        found |= {name: manifest[name] for name in ("settings", "versions")}
    return found


def _policy_summary(path: Path, trust_pickle: bool) -> dict[str, Any]:
    if is_sb3_zip(path):
        return read_sb3(path, trust_pickle).summary()
    return describe_policy(policy_file(path))
