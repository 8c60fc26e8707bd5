"""What the recorder and the trainer need from a learning algorithm, and what ours share."""

import math
from collections.abc import Callable, Iterable
from dataclasses import field, fields
from typing import Annotated, Any, Protocol, TypeVar, get_type_hints

import numpy as np
from annotated_types import Ge, Le

from ...errors import OnlookerError, unknown
from ..accel.network import ACTIVATIONS
from ..envs.rollout import Rollout, Runner
from ..envs.task import Task
from ..models.policy import Policy
from ..runtime import Runtime
from ..settings import Count, Layers, NonNegative, Share, names, settings_class

STAGE_STEPS = 16_384

LogStd = Annotated[float, Ge(-20), Le(20)]  # of a Gaussian's actions, in `ActionUnits`

# The rewards that an agent learns from, one per row of the rollout.
Objective = Callable[[Rollout], np.ndarray]

T = TypeVar("T")


class Agent(Protocol):
    """A learner at work on one task."""

    @property
    def policy(self) -> Policy:
        """As it acts now. It is stored with each stage, and is the result of `train`."""

    def advance(
        self, runner: Runner, objective: Objective, remaining: float
    ) -> tuple[Rollout, np.ndarray, dict[str, float]]:
        """Act and learn for one update, with the share `remaining` of the budget still to come.

        `rollout = runner.collect(act, length)` takes `length` steps in each environment, where
        `act(observations, step)` gives the actions for flat rows, and `length * n_envs` is the
        learner's `update_steps`. The rewards to learn from are `objective(rollout)`.

        Returns the rollout, those rewards, and metrics for the log, with the same keys each time.
        """

    def state(self) -> dict[str, np.ndarray]:
        """Everything that `restore` needs to continue. It is the checkpoint of each stage."""

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Continue from a `state`, in an agent that `Learner.start` has just made."""


class Learner(Protocol):
    """A learning algorithm: a dataclass whose fields are its settings.

    If it has a method `for_budget(steps)`, the learner which that returns is the one that starts.
    """

    @property
    def n_envs(self) -> int:
        """Environments that are stepped side by side."""

    @property
    def update_steps(self) -> int:
        """Environment steps in one `Agent.advance`."""

    @property
    def steps_per_stage(self) -> int:
        """Environment steps between checkpoints: a whole number of updates."""

    def start(self, task: Task, runtime: Runtime, init: Policy | None) -> Agent:
        """A new agent, seeded by `runtime.seed`, that starts from the policy `init` if given.

        It raises an `OnlookerError` for a task, a device or an `init` that it cannot use.
        """


@settings_class
class SharedSettings:
    """The settings that all our learners with networks have."""

    n_envs: Count = 16
    stage_steps: Count | None = None  # by default 16,384, rounded up to whole updates
    learning_rate: NonNegative = 1e-3
    decay_learning_rate: bool = True  # linearly, to zero at the end of the budget
    gamma: Share = 0.99
    net_arch: Layers = (64, 64)  # hidden layers of actor and critic
    activation: str = "tanh"
    norm_obs: bool = True
    norm_reward: bool = True  # divide rewards by the running standard deviation of the return

    def __post_init__(self) -> None:
        if self.activation not in ACTIVATIONS:
            raise unknown("activation", self.activation, ACTIVATIONS)
        if self.steps_per_stage % self.update_steps:
            raise OnlookerError(
                f"stage_steps={self.stage_steps} is not a whole number of updates. "
                f"Choose a multiple of {self.update_steps if self.steps_per_env else self.n_envs}."
            )

    @property
    def steps_per_env(self) -> int | None:
        """In one update. With None, one update fills a stage."""
        raise NotImplementedError

    @property
    def update_steps(self) -> int:
        filling = math.ceil((self.stage_steps or STAGE_STEPS) / self.n_envs)
        return self.n_envs * (self.steps_per_env or filling)

    @property
    def steps_per_stage(self) -> int:
        return self.stage_steps or math.ceil(STAGE_STEPS / self.update_steps) * self.update_steps

    def rate(self, remaining: float) -> float:
        return self.learning_rate * (remaining if self.decay_learning_rate else 1.0)


def fields_from(source: Any, without: Iterable[str] = ()) -> Callable[[type[T]], type[T]]:
    """A decorator, to go under `settings_class`, that copies the fields of the class `source`.

    Settings stay flat, and `part_of` gathers them again. The class's own declarations win.
    """
    hints = get_type_hints(source, include_extras=True)
    copied = [each for each in fields(source) if each.name not in without]

    def decorate(cls: type[T]) -> type[T]:
        own = cls.__annotations__
        for each in copied:
            if each.name not in own:
                default: Any = {"default": each.default, "default_factory": each.default_factory}
                setattr(cls, each.name, field(**default, metadata=each.metadata))
        cls.__annotations__ = {each.name: hints[each.name] for each in copied} | own
        return cls

    return decorate


def part_of(settings: Any, cls: type[T], **changes: Any) -> T:
    """A `cls` with the values that `settings` has under the same names."""
    shared = {name: getattr(settings, name) for name in names(cls) if name in names(settings)}
    return cls(**shared | changes)


def starts_from_clone(learner: Learner, task: Task) -> bool:
    """Whether it can take over the weights of `bc`'s policy."""
    answer = getattr(learner, "starts_from_clone", True)
    return answer(task) if callable(answer) else answer


def diverged(settings: object) -> OnlookerError:
    name = type(settings).__name__
    return OnlookerError(f"{name} diverged to NaN. Lower learning_rate, or rescale the reward.")


def check_on_cpu(settings: object, runtime: Runtime) -> None:
    if runtime.device != "cpu":
        raise OnlookerError(f"{type(settings).__name__} runs on the CPU alone. Drop --device.")


def whole_stages(steps: int, learner: Learner) -> int:
    """`steps` rounded up."""
    return -(-steps // learner.steps_per_stage) * learner.steps_per_stage
