"""`estimate`: a policy's return, from a log alone."""

from collections.abc import Callable, Mapping
from typing import Any

from ..demos.demos import Demos
from ..demos.files import PathLike
from ..demos.load import ReadSettings
from ..demos.states import need_actions
from ..errors import OnlookerError
from .command import command
from .envs.task import TaskSettings, TaskSource
from .fingerprints import objects_as_given
from .loading import (
    Network,
    PolicySource,
    RewardSource,
    name_of,
    open_demos,
    open_policy,
    open_reward,
    open_task,
)
from .offline.command import labelled, unit_notes, warn_unless_reward
from .offline.estimate import EstimateSettings, ReturnEstimator
from .offline.problem import check_action_scale
from .runtime import Runtime
from .scoring.returns import warn_if_deterministic
from .settings import configure


@command
@objects_as_given
def estimate(
    policy: PolicySource,
    demos: PathLike | Demos,
    *,
    reward: RewardSource | None = None,
    features: str | Callable | None = None,
    task: TaskSource | None = None,
    stochastic: bool = False,
    network: Network = None,
    seed: int = 0,
    device: str = "cpu",
    trust_pickle: bool = False,
    progress: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The `estimated_return` of `policy` and its `estimated_interval`, from `demos` alone.

    The `verdict` says whether it is better or worse than the clone of the demos, or that this is
    unknown. A recovered `reward` stands in for the demos' own. A `task` only gives the spaces for
    reading a file, and is never stepped.

    Args:
        policy: A folder, a Stable-Baselines3 zip or model, a `Policy`, or a function of one
            observation.
        demos: A path in any format that we read, or `Demos`.
        reward: A folder of `recover`, a `Reward` or a function, in place of the logged rewards.
        features: The function that computes the reward's features, if it is your own.
        task: Supplies the spaces and the time limit where the data lacks them.
        stochastic: Sample the actions, in place of taking the deterministic ones.
        network: The class of a stored network of your own, or a list of such classes.
        seed: Of all random numbers.
        device: Where torch trains: "cpu" or "cuda".
        trust_pickle: Read the pickled parts of a Stable-Baselines3 model, which can run code.
        progress: Show progress bars.
        settings: Of the estimate, and for reading the demos.
    """
    runtime = Runtime.checked(seed, None, device)
    chosen, reading, task_settings = configure(
        settings, EstimateSettings, ReadSettings, TaskSettings
    )
    if chosen.estimator == "none":
        raise OnlookerError("estimator=none is for `offline`. Choose auto, model or fqe.")
    played = open_task(task, task_settings)
    data = open_demos(demos, played, reading)
    need_actions(data, "estimate")
    if played:
        check_action_scale(data, played.name)
    opened = open_policy(policy, data, trust_pickle, network)
    if stochastic:
        warn_if_deterministic(opened)
    warn_unless_reward(reward, features)
    if reward is not None:
        data = labelled(data, open_reward(reward, data, features, network), name_of(reward))
    found = ReturnEstimator(data, chosen, runtime.seed, device)(opened, stochastic)
    notes = [*data.notes, *unit_notes(reward)]
    return found | {"data_return": data.mean_return, "stochastic": stochastic, "notes": notes}
