"""What a method declares, is given and returns."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

from ...demos.demos import Demos
from ...errors import OnlookerError
from ..models.policy import Policy
from ..models.reward import Reward
from ..runtime import Runtime


@dataclass(frozen=True, kw_only=True)
class Needs:
    stages: int = 1  # at least this many
    features: bool = False  # the reward is built from the demos' features, or from generic ones

    def check(self, method: str, stages: int) -> None:
        if stages < self.stages:
            raise OnlookerError(
                f"{method} needs at least {self.stages} stages of a learner, but the demos have "
                f"{stages}. Record a learner for more steps, or clone them with --method bc."
            )


@dataclass(frozen=True, kw_only=True)
class Recovery:
    reward: Reward | None = None
    clone: Policy | None = None  # by default, `bc`'s
    summary: dict[str, Any] = field(default_factory=dict)  # JSON values for `recover` and `inspect`


class Method(Protocol):
    """A settings dataclass with a `fit`."""

    needs: ClassVar[Needs]
    makes_reward: ClassVar[bool]

    def fit(self, demos: Demos, runtime: Runtime) -> Recovery:
        """`demos` comes without its true rewards."""
