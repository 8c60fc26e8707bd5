"""The task that demos, a policy or a reward were made on."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Origin:
    """None stands for what is not known, as in another tool's file."""

    task: str | None = None
    env_kwargs: dict[str, Any] | None = None  # as JSON
    time_limit: int | None = None
    true_reward: str | None = None  # what stood in place of the task's own reward, if anything
