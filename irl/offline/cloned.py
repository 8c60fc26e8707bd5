"""Behavioural cloning as the baseline of batch RL."""

from typing import Annotated

from annotated_types import Ge

from ...demos.demos import Demos
from ..methods.base import Recovery
from ..methods.from_expert.bc import BC
from ..runtime import Runtime
from ..settings import settings_class, warn_unused


@settings_class
class WholeLogBC(BC):
    last_stages: Annotated[int, Ge(0)] = 0  # the other offline methods are given all of them too

    def fit(self, demos: Demos, runtime: Runtime) -> Recovery:
        if not self.last_stages:
            warn_unused(self, ["warm_stages"], "while the whole log is cloned")
        return super().fit(demos, runtime)
