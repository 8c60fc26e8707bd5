"""Opening what the user gives as demos, a policy or a reward: a path, an object or a function."""

import copy
import logging
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from os import PathLike as FilePath
from pathlib import Path
from typing import Any, TypeVar

from ..demos.assemble import for_task
from ..demos.demos import Demos
from ..demos.files import PathLike
from ..demos.folders import MANIFEST, read_manifest
from ..demos.load import ReadSettings, read_demos
from ..demos.origin import Origin
from ..demos.selection import as_asked
from ..demos.spaces import check_spaces
from ..demos.store import stage_folders
from ..errors import OnlookerError, resolved
from ..features import GENERIC, feature_map
from .envs.rollout import as_demos, sample_steps
from .envs.task import Task, TaskSettings, TaskSource
from .interop.sb3_live import is_sb3_model, policy_of
from .interop.sb3_read import is_sb3_zip, read_sb3
from .models.function_policy import FunctionPolicy
from .models.function_reward import FunctionReward
from .models.policy import Policy
from .models.policy_files import POLICY_FILE, read_policy
from .models.reward import Reward
from .models.reward_files import REWARD_FILE, read_reward
from .settings import configure, qualified_name, warn_unused
from .transfer import announce_transfer, origin_in

# A path, a Policy, `act(observation)`, its module:function, or anything with SB3's `predict`.
PolicySource = Any
# A path, a Reward, a function with the signature of `true_reward`, or its module:function.
RewardSource = PathLike | Reward | Callable[..., Any]
# The class of a stored network of the user's own, its module:Class, an instance, or a list.
Network = Any
Model = TypeVar("Model", Policy, Reward)

log = logging.getLogger(__name__)


def load_demos(
    path: PathLike, *, task: TaskSource | None = None, settings: Mapping[str, Any] | None = None
) -> Demos:
    """The demos at `path`, checked against any `task`.

    Args:
        path: A file or folder in any format that we read.
        task: Supplies the spaces and the time limit where the data lacks them.
        settings: For reading, such as `columns` or `n_demos`.
    """
    reading, task_settings = configure(settings, ReadSettings, TaskSettings)
    return open_demos(path, open_task(task, task_settings), reading)


def load_policy(path: PathLike, *, trust_pickle: bool = False, network: Network = None) -> Policy:
    """The policy in the folder of `record` (the last that acted), `recover`, `train` or `offline`.

    A network of your own is never imported because a file names it. Pass its class as `network`.
    A Stable-Baselines3 zip is read too. Its normaliser is a pickle, and needs `trust_pickle`.

    Args:
        path: A command's folder, one stage of a recording, or a Stable-Baselines3 zip.
        trust_pickle: Read the pickled parts of a Stable-Baselines3 model, which can run code.
        network: The class of a stored network of your own, or a list of such classes.
    """
    if is_sb3_zip(Path(path)):
        return read_sb3(Path(path), trust_pickle)
    file = policy_file(Path(path))
    return _with_origin(read_policy(file, network), file)


def load_reward(
    path: PathLike, *, features: str | Callable | None = None, network: Network = None
) -> Reward:
    """The reward in the folder of `recover`.

    Your own code is never imported because a file names it. Name the function that computed its
    features again as `features`, and the class of its network as `network`.

    Args:
        path: The `out` of `recover`.
        features: The function that computes the reward's features, if it is your own.
        network: The class of a stored network of your own, or a list of such classes.
    """
    file = reward_file(Path(path))
    reward = _with_origin(read_reward(file, network), file)
    if features is not None and reward.feature_names:
        reward.feature_map = feature_map(features)
    return reward


def policy_file(path: Path) -> Path:
    if path.is_file() and path.name != POLICY_FILE:
        raise OnlookerError(
            f"{path} is not a policy. Give a Stable-Baselines3 zip, or the folder that a "
            "command's --out named."
        )
    if path.name == POLICY_FILE or (path.parent.name == "stages" and path.is_dir()):
        return path / POLICY_FILE if path.is_dir() else path
    manifest = read_manifest(path)
    kind = manifest["kind"]
    if manifest["result"] is None:
        if kind == "recovery" or not any(path.rglob(POLICY_FILE)):
            raise _unfinished(path)
        log.warning("The work in %s has not finished. This is its latest policy.", path)
    if kind in ("run", "study"):
        raise OnlookerError(f"{path} holds a whole {kind}. Name one of the folders within it.")
    if kind != "demos":
        return path / POLICY_FILE
    stages = stage_folders(path)
    if not stages or not (stages[-1] / POLICY_FILE).exists():
        raise OnlookerError(
            f"{path} holds no policy. Clone its demos with `onlooker recover --method bc`."
        )
    return stages[-1] / POLICY_FILE


def reward_file(folder: Path) -> Path:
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
    return folder / REWARD_FILE


def open_task(source: TaskSource | None, settings: TaskSettings) -> Task | None:
    if source is not None:
        return Task.of(source, settings)
    warn_unused(settings, None, "without --task")
    return None


def open_demos(source: PathLike | Demos, task: Task | None, reading: ReadSettings) -> Demos:
    if isinstance(source, Demos):
        demos = as_asked(source, reading)
    else:
        demos = read_demos(as_path(source, "demos"), task, reading)
        if demos.env_kwargs is None and (Path(source) / MANIFEST).exists():
            stored = asdict(origin_in(read_manifest(Path(source))))
            demos = replace(demos, **stored) if stored["env_kwargs"] is not None else demos
    if task is None:
        return demos
    try:
        return for_task(demos, task)
    except OnlookerError as error:
        raise OnlookerError(f"{name_of(source)}: {error}") from error


def open_policy(
    source: PolicySource, task: Task | Demos, trust_pickle: bool = False, network: Network = None
) -> Policy:
    """The policy, checked against `task` and bounded by its action space."""
    policy = as_policy(source, task, trust_pickle, network)
    subject = f"The policy {name_of(source)}"
    check_spaces(subject, policy, "the data" if isinstance(task, Demos) else task.name, task)
    announce_transfer(subject, policy, task)
    return policy.for_spaces(task.observation_space, task.action_space)


def as_policy(
    source: PolicySource, task: Task | Demos | None, trust_pickle: bool, network: Network
) -> Policy:
    source = resolved(source)
    if isinstance(source, Policy):
        return source
    if isinstance(source, str | FilePath):
        return load_policy(source, trust_pickle=trust_pickle, network=network)
    if is_sb3_model(source):
        return policy_of(source)
    is_actor = callable(source) or hasattr(source, "predict")
    if not is_actor or isinstance(source, type | Reward):
        raise OnlookerError(
            f"{name_of(source)} is no policy. Give a path, a function from an observation to an "
            "action, or an object with Stable-Baselines3's predict."
        )
    if task is None:
        raise OnlookerError(f"{name_of(source)} does not say its spaces. Name its task too.")
    if _is_module(source) and not hasattr(source, "predict"):
        from .models.torch_policy import TorchPolicy

        return TorchPolicy(source, task)
    return FunctionPolicy(source, task.observation_space, task.action_space)


def open_reward(
    source: RewardSource,
    target: Any,
    features: str | Callable | None = None,
    network: Network = None,
) -> Reward:
    """The reward for the steps of `target`, which has the two spaces and perhaps an origin."""
    subject, given = f"The reward {name_of(source)}", resolved(source)
    if isinstance(given, str | FilePath):
        reward = load_reward(given, features=features, network=network)
    elif isinstance(given, Reward):
        reward = given
        if features is not None and reward.feature_names:
            reward = copy.copy(reward)
            reward.feature_map = feature_map(features)
    elif _is_module(given):
        from .models.torch_reward import TorchReward

        reward = TorchReward(given, _sample(given, target))
    elif callable(given) and not isinstance(given, type):
        reward = FunctionReward(given, target.observation_space, target.action_space)
    else:
        raise OnlookerError(
            f"{name_of(source)} is no reward. Give the folder of `recover`, or a function of "
            "observations, actions, next_observations, terminated and info."
        )
    if features not in (None, GENERIC) and not reward.feature_names:
        log.warning("%s reads no features, so --features has no effect.", subject)
    usual = "the data" if isinstance(target, Demos) else "the environment"
    check_spaces(subject, reward, target.name if isinstance(target, Task) else usual, target)
    announce_transfer(subject, reward, target)
    return reward.for_spaces(target.observation_space, target.action_space)


def open_expert(
    source: PolicySource | Demos,
    task: Task,
    reading: ReadSettings,
    trust_pickle: bool,
    network: Network,
) -> Policy | Demos:
    """Expert data stands for itself. A learner's recording stands for its last policy."""
    given = resolved(source)
    if isinstance(given, Demos) or (isinstance(given, str | FilePath) and not holds_policy(given)):
        return open_demos(source, task, reading)
    return open_policy(source, task, trust_pickle, network)


def networks_in(network: Network) -> list[Any]:
    if isinstance(network, list | tuple):
        return list(network)
    return [] if network is None else [network]


def own_networks(settings: Any) -> list[type]:
    """The classes of the user's that these settings of a learner or method name."""
    named = (getattr(settings, name, None) for name in ("policy_net", "reward_net"))
    return [each for each in named if isinstance(each, type)]


def as_path(source: Any, what: str) -> Path:
    if not isinstance(source, str | FilePath):
        raise OnlookerError(f"{name_of(source)} cannot be read as {what}. Give a path.")
    return Path(source)


def paths_of(*sources: object) -> list[Path]:
    """The files and folders that these inputs are read from."""
    paths = [path for each in sources if isinstance(each, Demos) for path in each.sources]
    paths += [Path(each) for each in sources if isinstance(each, str | FilePath)]
    return [path for path in paths if path.exists()]


def name_of(source: object) -> str | None:
    """How an input is named in a manifest or a message."""
    if source is None:
        return None
    if isinstance(source, str | FilePath):
        return str(Path(source)) if isinstance(source, FilePath) else source
    return (
        qualified_name(source) if hasattr(source, "__qualname__") else f"<{type(source).__name__}>"
    )


def holds_reward(path: Path) -> bool:
    return (path / MANIFEST).is_file() and (path / REWARD_FILE).is_file()


def holds_policy(source: PathLike) -> bool:
    path = Path(source)
    if not (path / MANIFEST).exists():
        return path.name == POLICY_FILE or (path / POLICY_FILE).exists() or is_sb3_zip(path)
    manifest = read_manifest(path)
    return manifest["kind"] != "demos" or "learner_settings" in manifest["settings"]


def _with_origin(model: Model, file: Path) -> Model:
    folder = file.parents[2] if file.parent.parent.name == "stages" else file.parent
    if model.origin == Origin() and (folder / MANIFEST).exists():
        manifest = read_manifest(folder)
        if "policy" not in manifest["settings"]:  # which was made elsewhere
            model.origin = origin_in(manifest)
    return model


def _sample(module: object, target: Any) -> Demos:
    """A few steps on which to try a bare torch module."""
    if not isinstance(target, Task | Demos):
        raise OnlookerError(f"Pass {name_of(module)} as onlooker.TorchReward(module, demos).")
    return target if isinstance(target, Demos) else as_demos(sample_steps(target), target)


def _is_module(source: object) -> bool:
    return "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module)


def _unfinished(folder: Path) -> OnlookerError:
    return OnlookerError(f"The work in {folder} has not finished. Run its command with --resume.")
