"""What a method declares, is given and returns."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol

import numpy as np
from gymnasium import spaces

from ...demos.demos import Demos
from ...demos.layout import Layout
from ...demos.spaces import describe
from ...demos.states import need_actions
from ...errors import OnlookerError
from ..learners.base import STAGE_STEPS
from ..models.policy import Policy
from ..models.reward import Reward
from ..runtime import Runtime
from .simulator import SimulationLog as SimulationLog
from .simulator import Simulator as Simulator

_LEAST_CUT_STEPS = 1024
_LEAST_CUTS = 8


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a method must be given. It is checked before any work."""

    stages: int = 1  # at least this many
    cuts_logs: bool = False  # stages may be cut by order from a log that marks none
    features: bool = False  # the reward is built from the demos' features, or from generic ones
    tabular: bool = False  # finitely many observations and actions
    vectors: bool = False  # no images or graphs
    actions: bool = True  # if not, it takes demonstrations of states alone too
    simulator: bool = False  # `fit` takes a `Simulator` too
    expert: bool = False  # which has a policy to ask
    labels: bool = False  # `preferences` alone: it asks for comparisons, and may have a simulator

    def check_access(self, method: str, task: object, expert: object, steps: object) -> None:
        """Whether the method is given a simulator and an expert just where it uses them."""
        if self.simulator and task is None:
            raise OnlookerError(
                f"{method} needs the task: name it with --task. With no simulator, use --method "
                "bc, natgrad for a learner's log, or `onlooker offline` for demos with rewards."
            )
        if self.expert and expert is None:
            raise OnlookerError(
                f"{method} asks an expert what to do: name its policy with --expert. With only "
                "its episodes, use --method gail or bc."
            )
        if expert is not None and not self.expert:
            raise OnlookerError(f"{method} asks no expert. Drop --expert, or use --method dagger.")
        if steps is not None and not (self.simulator or self.labels):
            raise OnlookerError(f"{method} takes no steps in a simulator. Drop --steps.")

    def check(self, method: str, stages: int, source: Any) -> None:
        """`source` is the demos, or the task that they will come from."""
        if self.actions and isinstance(source, Demos):
            need_actions(source, method)
        both = source.observation_space, source.action_space
        if self.tabular and not all(isinstance(space, spaces.Discrete) for space in both):
            raise OnlookerError(
                f"{method} needs Discrete observations and actions, not "
                f"{' and '.join(map(describe, both))}. Use --method lfl or natgrad."
            )
        if self.vectors and not Layout.of(source.observation_space).is_plain:
            raise OnlookerError(
                f"{method} cannot read images or graphs. Use --method bc, or in `recover` natgrad, "
                "trex, gail, airl, lfl, drex, sqil, preferences or dagger."
            )
        if stages < self.stages:
            raise OnlookerError(
                f"{method} needs at least {self.stages} stages of a learner, but the demos have "
                f"{stages}. Record a learner for more steps. For a finished expert, use --method "
                "bc or, with --task, airl for a reward and gail for a policy."
            )


@dataclass(frozen=True, kw_only=True)
class Recovery:
    """What a method's `fit` returns."""

    reward: Reward | None = None
    clone: Policy | None = None  # the policy that imitates; by default, `bc`'s
    summary: dict[str, Any] = field(default_factory=dict)  # JSON values for `recover` and `inspect`
    # Ours alone: a reward, and another try given the steps of a fresh agent that failed on it.
    _repair: tuple[Reward | None, Callable[[Demos], "Recovery"]] | None = None

    def __repr__(self) -> str:
        return f"Recovery(reward={self.reward}, clone={self.clone}, summary={list(self.summary)})"

    def __post_init__(self) -> None:
        for name, kind in (("reward", Reward), ("clone", Policy)):
            if not isinstance(given := getattr(self, name), kind | None):
                raise OnlookerError(
                    f"A {type(given).__name__} cannot be stored as a Recovery's {name}. Give a "
                    f"torch module as onlooker.Torch{kind.__name__}(module, demos)."
                )
        try:
            text = json.dumps(self.summary, allow_nan=False, default=lambda array: array.tolist())
        except (AttributeError, TypeError, ValueError) as error:
            raise OnlookerError(
                f"A summary holds text, finite numbers, lists and dicts, unlike {self.summary}."
            ) from error
        self.summary.update(json.loads(text))


class Method(Protocol):
    """A settings dataclass with a `fit`.

    One that does not use `runtime.device` says so with the class variable `uses_device = False`.
    """

    needs: ClassVar[Needs]
    makes_reward: ClassVar[bool]

    def fit(self, demos: Demos, runtime: Runtime) -> Recovery:
        """`demos` comes without its true rewards. A `Simulator` follows, if `needs` asks for it."""


def staged(demos: Demos, needs: Needs) -> Demos:
    """`demos`, cut into stages by row order if the method needs stages and the log marks none.

    Our own recordings say what acted and always mark their stages, so they are left as they are.
    """
    marked = demos.stages > 1 or demos.learner is not None
    if marked or not needs.cuts_logs or demos.steps < _LEAST_CUTS * _LEAST_CUT_STEPS:
        return demos
    count = max(round(demos.steps / STAGE_STEPS), _LEAST_CUTS)
    note = (
        f"The log marks no stages, so it was cut by order into {count} of equal size. "
        "That assumes that its rows are in the order in which they were logged. "
        "For a finished expert's episodes, use --method bc, gail or airl."
    )
    stage = np.arange(demos.steps) * count // demos.steps
    return replace(demos, stage=stage, notes=(*demos.notes, note))
