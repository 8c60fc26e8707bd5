"""Maximum-likelihood cloning, one stage after another, each fit starting from the last.

For a plain built-in network, `accel.likelihood` takes the same steps without importing torch.
"""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...demos.demos import Demos
from ...errors import OnlookerError
from ..accel.likelihood import FusedSteps, censoring
from ..live_log import log_fit
from ..models.action_units import ActionUnits
from ..models.generative import GenerativePolicy
from ..models.normalizer import MOST_NUMBERS, Normalizer, ScaledRows
from ..models.policy import Policy
from ..runtime import Runtime
from ..settings import warn_unused

# Exactly repeated actions would otherwise drive the standard deviation to zero.
_LEAST_LOG_STD = -5.0
_STEPS_PER_ROUND = (40, 256)
_GENERATIVE_STEPS = 300  # a round: modes part slowly, while the held-out loss hardly falls
_RATE_CUTS = 4
_LEAST_HELD_OUT = 1024


class Examples(NamedTuple):
    inputs: np.ndarray
    targets: np.ndarray
    censored: np.ndarray


class Cloner:
    """One network, with one scaling of observations and actions for all the `demos`.

    It is a built-in one with `hidden` layers, unless a new `TorchPolicy` or `GenerativePolicy` is
    given as `own`.
    """

    def __init__(
        self,
        demos: Demos,
        seed: int,
        hidden: Sequence[int] = (64, 64),
        batch_size: int = 256,
        device: str = "cpu",
        own: Policy | None = None,
        norm_obs: bool = True,
    ) -> None:
        self.rng = np.random.default_rng(seed)
        self.batch_size, self.steps_done = batch_size, 0
        self.after_round: Callable[[Cloner, float], None] = lambda cloner, held_out_loss: None
        both = demos.observation_space, demos.action_space
        self._scaled = policy = own or Policy.create(*both, self.rng, hidden)
        self.choices = policy.choices
        if norm_obs:
            fitted = Normalizer.fit(demos.observations, policy.normalizer)
            policy.normalizer = fitted.without_constants()
        self._units = ActionUnits(np.zeros(0), np.ones(0))
        if isinstance(own, GenerativePolicy):
            self._units = own.units
        elif not (own or policy.discrete):
            self._units = ActionUnits.of_data(demos.actions, demos.action_space)
        self.fused = not (own or policy.network.reserved)
        self._steps: Any
        if self.fused:
            self._steps = FusedSteps(policy.network, policy.edges, batch_size, _LEAST_LOG_STD)
        else:
            from .cloning_loss import AutogradSteps

            self._steps = AutogradSteps(policy, device, seed, _LEAST_LOG_STD)

    @classmethod
    def for_settings(
        cls, settings: Any, demos: Demos, runtime: Runtime, batch_size: int = 256
    ) -> "Cloner":
        """As a method's `net_arch`, `norm_obs`, `policy_net` and `policy_net_kwargs` say."""
        own, seed, norm_obs = None, runtime.seed, settings.norm_obs
        if settings.policy_net is not None:
            from ..models.torch_policy import TorchPolicy

            warn_unused(settings, ["net_arch"], "beside policy_net")
            network = settings.policy_net, settings.policy_net_kwargs
            own = TorchPolicy.build(*network, demos, demos.observations, seed, norm_obs)
        cloner = cls(demos, seed, settings.net_arch, batch_size, runtime.device, own, norm_obs)
        if cloner.fused and runtime.device != "cpu":
            logging.getLogger(__name__).warning(
                "The built-in clone of vectors is trained on the CPU, and not on --device %s.",
                runtime.device,
            )
        return cloner

    @property
    def network(self) -> Any:
        """The built-in network, on standardised observations and actions."""
        return self._scaled.network

    def examples(self, demos: Demos) -> Examples:
        inputs, targets = self._scaled.normalizer.lazily(demos.observations), demos.actions
        if self.choices:
            targets = self.choices.indices(targets)
        elif len(self._units.scale):
            targets = ((targets - self._units.center) / self._units.scale).astype(np.float32)
        return Examples(inputs, targets, censoring(demos))

    def policy(self) -> Policy:
        """A copy of the clone as it stands, in the demos' own action units."""
        policy = self._scaled.copy()
        return policy if isinstance(policy, GenerativePolicy) else self._units.policy(policy)

    def fit(
        self,
        demos: Demos,
        rate: float = 3e-3,
        held_out: float = 0.1,
        max_rounds: int = 300,
        max_steps: float = math.inf,
        held_episodes: Sequence[int] = (),
    ) -> float:
        """Train until held-out episodes stop gaining, keep the best weights and return their loss.

        A round is an epoch, within limits. The rate halves after two rounds with no gain.
        `max_steps` counts those of earlier fits too. `held_episodes` replace a random share.
        """
        examples = self.examples(demos)
        training, validation = split_by_episode(demos.episode, held_out, self.rng)
        if held_episodes:
            is_held = np.isin(demos.episode, held_episodes)
            training, validation = np.flatnonzero(~is_held), np.flatnonzero(is_held)
        if isinstance(examples.inputs, ScaledRows):  # as many as can be held
            most = max(MOST_NUMBERS // examples.inputs.shape[1], _LEAST_HELD_OUT)
            validation = validation[:: -(-len(validation) // most)]
        checks = Examples(*(column[validation] for column in examples))
        batches = self.batches(training)
        steps = int(np.clip(len(training) / self.batch_size, *_STEPS_PER_ROUND))
        steps = _GENERATIVE_STEPS if isinstance(self._scaled, GenerativePolicy) else steps
        best, kept = self.loss(checks), self._steps.weights()
        if not math.isfinite(best):
            raise OnlookerError(
                "The network gives some of the demos' actions no probability. Have it return a "
                "distribution whose support holds them all, such as a Normal."
            )
        stalls = cuts = 0
        for _ in range(max_rounds):
            if self.steps_done + 1 > max_steps:
                break
            for _ in range(taken := int(min(steps, max_steps - self.steps_done))):
                self.step(examples, next(batches), rate)
            loss = self.loss(checks)
            log_fit("clone", taken, held_out_loss=loss, learning_rate=rate)
            self.after_round(self, loss)
            stalls = 0 if loss < best - 1e-4 else stalls + 1
            if loss < best:
                best, kept = loss, self._steps.weights()
            if stalls == 2:
                rate, stalls, cuts = rate / 2, 0, cuts + 1
                if cuts > _RATE_CUTS:
                    break
        self._steps.restore(kept)
        return best

    def batches(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        while True:
            yield from np.array_split(
                self.rng.permutation(rows), math.ceil(len(rows) / self.batch_size)
            )

    def step(self, examples: Examples, rows: np.ndarray, rate: float) -> None:
        self._steps.step(*examples, rows, rate)
        self.steps_done += 1

    def loss(self, examples: Examples) -> float:
        """The mean −ln likelihood."""
        return self._steps.loss(*examples)


def split_by_episode(
    episode: np.ndarray, share: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Training and held-out rows. With under five episodes, ten segments stand in for them."""
    rows = np.arange(len(episode))
    if len(rows) == 1:
        return rows, rows
    groups = episode if len(np.unique(episode)) >= 5 else rows * 10 // len(rows)
    ids = rng.permutation(np.unique(groups))
    held = np.isin(groups, ids[: min(math.ceil(share * len(ids)), len(ids) - 1)])
    return rows[~held], rows[held]
