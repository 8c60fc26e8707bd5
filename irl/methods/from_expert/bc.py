"""Behavioural cloning: maximise Σ ln π(a|s), stopping on held-out episodes.

Of a learner's log it clones the last stage. The stages just before it serve as a warm start,
since they show almost the same policy in more states.
"""

import math
from collections.abc import Callable
from dataclasses import field
from typing import Annotated, Any, ClassVar, Literal, get_args

import numpy as np
from annotated_types import Ge, Gt, Le
from gymnasium import spaces

from ....demos.actions import could_be_choices
from ....demos.demos import Demos
from ....demos.spaces import describe
from ....errors import OnlookerError, unknown
from ...models.action_units import ActionUnits
from ...models.generative import GenerativePolicy
from ...models.policy import Policy
from ...models.user_networks import check_network_settings
from ...runtime import Runtime, limit_threads, progress
from ...settings import (
    Count,
    Layers,
    Positive,
    UserClass,
    changed,
    settings_class,
    warn_unused,
)
from ..base import Needs, Recovery
from ..cloning import Cloner
from ..modes import has_several_modes

Head = Literal["gaussian", "mixture", "flow"]

_FLOW_LAYERS = (64, 64, 64)  # with two, some samples end between the modes
_SEVERAL_MODES = (
    "The demos take distinct actions in the same states, and a Gaussian clone averages them into "
    "one that they never take. Use --set head=mixture or head=flow."
)
_SEVERAL_CHOICES = (
    "The actions are whole numbers, and a Gaussian clone averages them. If they are choices, pass "
    "--task or --set discrete_actions=N. Otherwise use --set head=mixture or head=flow."
)


@settings_class
class BC:
    needs: ClassVar[Needs] = Needs()
    makes_reward: ClassVar[bool] = False

    last_stages: Annotated[int, Ge(0)] = 1  # how many count as the policy to clone; 0 for all
    warm_stages: Annotated[int, Ge(0)] = 3
    net_arch: Layers = (64, 64)  # left at that, a flow has a third such layer
    learning_rate: Positive = 3e-3
    batch_size: Count = 256
    held_out: Annotated[float, Gt(0), Le(0.9)] = 0.1  # share of the episodes
    n_epochs: Count = 300  # at most. One is a pass over the data, limited to 40 to 256 batches
    norm_obs: bool = True
    policy_net: UserClass | None = None  # an nn.Module of your own, in place of net_arch's
    policy_net_kwargs: dict[str, Any] = field(default_factory=dict)
    head: Head = "gaussian"  # over continuous actions. The others can hold several modes
    n_components: Annotated[int, Ge(1), Le(1024)] = 5  # of a mixture
    flow_steps: Annotated[int, Ge(1), Le(1024)] = 16  # from noise to an action

    def __post_init__(self) -> None:
        if self.head not in get_args(Head):
            raise unknown("head", self.head, get_args(Head))
        if self.head != "gaussian" and self.policy_net is not None:
            raise OnlookerError("A policy_net returns its own distribution. Drop the setting head.")
        check_network_settings("policy_net", self.policy_net, self.policy_net_kwargs)

    def fit(self, demos: Demos, runtime: Runtime) -> Recovery:
        return self.fit_within(demos, runtime)

    def fit_within(
        self,
        demos: Demos,
        runtime: Runtime,
        steps: float = math.inf,
        after_round: Callable[[Cloner, float], None] | None = None,
    ) -> Recovery:
        """With at most so many gradient `steps`. `after_round` is given the held-out loss."""
        clone, cloned = self._clone_of(demos, runtime, steps, after_round)
        warnings = []
        if clone.gaussian and has_several_modes(cloned, clone):
            is_guessed = demos.task is None and could_be_choices(cloned.actions)
            warnings.append(_SEVERAL_CHOICES if is_guessed else _SEVERAL_MODES)
        return Recovery(clone=clone, summary={"cloned_steps": cloned.steps, "warnings": warnings})

    def clone(self, demos: Demos, runtime: Runtime) -> Policy:
        """The policy alone, for the methods that need one."""
        return self._clone_of(demos, runtime)[0]

    def _clone_of(
        self,
        demos: Demos,
        runtime: Runtime,
        steps: float = math.inf,
        after_round: Callable[[Cloner, float], None] | None = None,
    ) -> tuple[Policy, Demos]:
        """With the steps that it imitates."""
        starts = np.unique(demos.stage, return_index=True)[1]
        if len(starts) == 1:
            warn_unused(self, ["last_stages", "warm_stages"], "on demos of one stage")
        elif not self.last_stages:
            warn_unused(self, ["warm_stages"], "when all stages are cloned")
        first = max(len(starts) - self.last_stages, 0) if self.last_stages else 0
        spans = sorted({starts[max(first - self.warm_stages, 0)], starts[first]})
        cloner = self._cloner(demos, runtime)
        cloner.after_round = after_round or cloner.after_round
        with limit_threads(1), progress("Cloning", len(spans)) as advance:
            for start in spans:
                chosen = demos.select(slice(start, None))
                rate = self.learning_rate / (1 if start == spans[0] else 3)
                most = steps if start == spans[-1] else steps / 2
                cloner.fit(chosen, rate, self.held_out, self.n_epochs, most)
                advance(1)
        return cloner.policy(), chosen

    def _cloner(self, demos: Demos, runtime: Runtime) -> Cloner:
        sizes = {"mixture": "n_components", "flow": "flow_steps"}
        idle = [name for head, name in sizes.items() if head != self.head]
        warn_unused(self, idle, f"with head={self.head}")
        if self.head == "gaussian":
            return Cloner.for_settings(self, demos, runtime, self.batch_size)
        both = demos.observation_space, demos.action_space
        if not isinstance(both[1], spaces.Box):
            raise OnlookerError(
                f"head={self.head} is for continuous actions, and these are {describe(both[1])}. "
                "Drop it: a categorical clone keeps several modes of a choice apart."
            )
        units = ActionUnits.of_data(demos.actions, both[1])
        is_usual_flow = self.head == "flow" and "net_arch" not in changed(self)
        hidden = _FLOW_LAYERS if is_usual_flow else self.net_arch
        own = GenerativePolicy(both, hidden, units, self.head, getattr(self, sizes[self.head]))
        # Components that start alike would stay alike.
        own.network.initialize(np.random.default_rng(runtime.seed), output_gain=0.3)
        parts = hidden, self.batch_size, runtime.device, own, self.norm_obs
        return Cloner(demos, runtime.seed, *parts)
