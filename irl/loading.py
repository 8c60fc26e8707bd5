"""Opening what is stored: demos, policies and rewards."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..demos.assemble import for_task
from ..demos.demos import Demos
from ..demos.files import PathLike
from ..demos.folders import MANIFEST, read_manifest
from ..demos.load import ReadSettings, read_demos, read_with_format
from ..demos.spaces import check_spaces
from ..demos.store import stage_folders
from ..errors import OnlookerError
from ..features import feature_map
from .envs.task import Task, TaskSettings
from .interop.sb3_read import is_sb3_zip, read_sb3
from .models.policy import Policy
from .models.policy_files import POLICY_FILE, read_policy
from .models.reward import Reward
from .models.reward_files import REWARD_FILE, read_reward
from .settings import configure

log = logging.getLogger(__name__)


def load_demos(
    path: PathLike, *, task: str | None = None, settings: Mapping[str, Any] | None = None
) -> Demos:
    """The demos at `path`. `task` supplies the spaces, and the demos are checked against it."""
    reading, task_settings = configure(settings, ReadSettings, TaskSettings)
    return open_demos(path, Task(task, task_settings) if task else None, reading)


def load_policy(path: PathLike, *, trust_pickle: bool = False) -> Policy:
    """The policy in the folder of `record` (the last that acted), `recover`, `train` or `offline`.

    A Stable-Baselines3 zip is read too. Its normaliser is a pickle, and needs `trust_pickle`.
    """
    folder = Path(path)
    if is_sb3_zip(folder):
        return read_sb3(folder, trust_pickle)
    if folder.is_file() and folder.name != POLICY_FILE:
        raise OnlookerError(
            f"{folder} is not a policy. Give a Stable-Baselines3 zip, or the folder that a "
            "command's --out named."
        )
    if folder.name == POLICY_FILE or (folder.parent.name == "stages" and folder.is_dir()):
        return read_policy(folder / POLICY_FILE if folder.is_dir() else folder)
    manifest = read_manifest(folder)
    kind = manifest["kind"]
    if manifest["result"] is None:
        if kind == "recovery" or not any(folder.rglob(POLICY_FILE)):
            raise _unfinished(folder)
        log.warning("The work in %s has not finished. This is its latest policy.", folder)
    if kind == "demos":
        stages = stage_folders(folder)
        if not stages or not (stages[-1] / POLICY_FILE).exists():
            raise OnlookerError(
                f"{folder} holds no policy. Clone its demos with `onlooker recover --method bc`."
            )
        folder = stages[-1]
    elif kind in ("run", "study"):
        raise OnlookerError(f"{folder} holds a whole {kind}. Name one of the folders within it.")
    return read_policy(folder / POLICY_FILE)


def load_reward(path: PathLike, *, features: str | Callable | None = None) -> Reward:
    """The reward in the folder of `recover`.

    A function of your own that computed its features is never imported on the file's word: name
    it again as `features`.
    """
    folder = Path(path)
    manifest = read_manifest(folder)
    if manifest["kind"] != "recovery":
        raise OnlookerError(
            f"{folder} holds {manifest['kind']}, not a reward. "
            "Give the folder of `onlooker recover`."
        )
    if manifest["result"] is None:
        raise _unfinished(folder)
    if not manifest["result"].get("has_reward"):
        raise OnlookerError(
            f"{folder} holds only a clone, which --init takes. For a reward, recover with a "
            "method that gives one, such as natgrad or airl."
        )
    reward = read_reward(folder / REWARD_FILE)
    if features is not None and reward.feature_names:
        reward.feature_map = feature_map(features)
    return reward


def inspect(
    path: PathLike,
    *,
    task: str | None = None,
    trust_pickle: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Describe the demos, reward or policy at `path`."""
    folder = Path(path)
    manifest = read_manifest(folder) if (folder / MANIFEST).exists() else None
    reading, task_settings = configure(settings, ReadSettings, TaskSettings)
    found: dict[str, Any]
    if manifest is None and _holds_policy(folder):
        found = {"kind": "policy", **load_policy(folder, trust_pickle=trust_pickle).summary()}
    elif manifest is None or manifest["kind"] == "demos":
        world = Task(task, task_settings) if task else None
        format_name, demos = read_with_format(folder, world, reading)
        found = {"kind": "demos", "format": format_name, **_fitted(demos, path, world).summary()}
    else:
        found = {"kind": manifest["kind"], **(manifest["result"] or {})}
        if manifest["result"] and manifest["kind"] in ("recovery", "training", "offline"):
            found["policy"] = load_policy(folder).summary()
        if found.get("has_reward"):
            found["reward"] = load_reward(folder).summary()
    if manifest:
        found["finished"] = manifest["result"] is not None
        found |= {name: manifest[name] for name in ("settings", "versions")}
    return found


def open_demos(source: PathLike | Demos, task: Task | None, reading: ReadSettings) -> Demos:
    demos = source if isinstance(source, Demos) else read_demos(Path(source), task, reading)
    return _fitted(demos, source, task)


def open_policy(source: PathLike | Policy, task: Task, trust_pickle: bool) -> Policy:
    """The policy, checked against `task` and bounded by its action space."""
    policy = (
        source if isinstance(source, Policy) else load_policy(source, trust_pickle=trust_pickle)
    )
    check_spaces(f"The policy {name_of(source)}", policy, task.name, task)
    return policy.for_spaces(task.observation_space, task.action_space)


def open_expert(
    source: PathLike | Policy | Demos, task: Task, reading: ReadSettings, trust_pickle: bool
) -> Policy | Demos:
    """Expert data stands for itself. A learner's recording stands for its last policy."""
    if isinstance(source, Demos):
        return open_demos(source, task, reading)
    if isinstance(source, Policy) or _holds_policy(Path(source)):
        return open_policy(source, task, trust_pickle)
    return open_demos(source, task, reading)


def name_of(source: object) -> str | None:
    """How an input is named in a manifest or a message."""
    if source is None:
        return None
    return str(source) if isinstance(source, str | Path) else f"<{type(source).__name__}>"


def holds_reward(path: Path) -> bool:
    return (path / MANIFEST).is_file() and (path / REWARD_FILE).is_file()


def _unfinished(folder: Path) -> OnlookerError:
    return OnlookerError(f"The work in {folder} has not finished. Run its command with --resume.")


def _fitted(demos: Demos, source: object, task: Task | None) -> Demos:
    if task is None:
        return demos
    if demos.task is None:
        try:
            return for_task(demos, task)
        except OnlookerError as error:
            raise OnlookerError(f"{name_of(source)}: {error}") from error
    check_spaces(f"The data in {source}", demos, task.name, task)
    return demos


def _holds_policy(path: Path) -> bool:
    if not (path / MANIFEST).exists():
        return path.name == POLICY_FILE or (path / POLICY_FILE).exists() or is_sb3_zip(path)
    manifest = read_manifest(path)
    return manifest["kind"] != "demos" or "learner_settings" in manifest["settings"]
