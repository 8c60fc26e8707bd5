"""Behavioural cloning as the baseline of batch RL."""

from dataclasses import dataclass

from ..methods.from_expert.bc import BC


@dataclass(frozen=True, kw_only=True)
class WholeLogBC(BC):
    last_stages: int = 0  # the other offline methods are given all of them too
