"""A logistic classifier of the expert's steps against the policy's, with a gradient penalty."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ....demos.demos import Demos
from ....features import Transitions
from ...envs.rollout import Rollout
from ...models.ensemble import Ensemble
from ...models.network_reward import NetworkReward
from ...models.normalizer import Normalizer
from ...models.policy import Policy
from ...models.reward import RewardInputs
from ...settings import check_positive, check_range
from .adversarial import Adversarial, absorbed_share, expert_steps

_UNSEEN_SHARE = 1e-6
_UNCONVERGED = 0.95


@dataclass(frozen=True, kw_only=True)
class DiscriminatorSettings(Adversarial):
    state_only: bool = False  # the reward does not see the action
    disc_units: int = 64  # in each of two ReLU layers
    disc_learning_rate: float = 1e-3
    disc_batch_size: int = 256  # of the expert's steps, and as many of the policy's
    disc_steps: int = 16  # for each update of the policy
    gradient_penalty: float = 1.0  # times the logit's squared slope between the two kinds of step
    sparsity: float = 0.0  # a like penalty on the sum of the inputs' slopes, to favour few inputs

    def __post_init__(self) -> None:
        check_positive(self, ["disc_units", "disc_learning_rate", "disc_batch_size", "disc_steps"])
        check_range(self, ["gradient_penalty", "sparsity"], 0)
        super().__post_init__()


class Discriminator:
    """Its logit, ln D − ln(1 − D), is the reward."""

    def __init__(self, settings: DiscriminatorSettings, demos: Demos, seed: int) -> None:
        self.settings, self.rng = settings, np.random.default_rng(seed)
        self.expert = expert_steps(demos)
        self.inputs = RewardInputs(demos.observation_space, demos.action_space)
        self.expert_rows = self._raw(self.expert.transitions())
        self.network = self.new_network(self.expert_rows.shape[1])
        self.normalizer = Normalizer.identity(self.expert_rows.shape[1])
        self.absorbing = 0.0
        self.steps = 0
        self._absorbed: list[float] = []

    def new_network(self, inputs: int) -> Ensemble:
        units = self.settings.disc_units
        return Ensemble(1, (inputs, units, units, 1), self.rng)

    def rows(self, steps: Transitions) -> np.ndarray:
        return self.normalizer(self._raw(steps))

    def learn(self, rollout: Rollout, policy: Policy) -> dict[str, float]:
        steps = rollout.transitions
        if not self.steps:
            both = self.expert_rows, self._raw(steps)
            drawn = [rows[self.rng.integers(len(rows), size=4096)] for rows in both]
            self.normalizer = Normalizer.fit(np.vstack(drawn)).without_constants()
            self.expert_rows = self.normalizer(self.expert_rows)
        logits = self.descend(rollout, policy)
        self._absorbed.append(absorbed_share(steps.terminated, self.settings.gamma))
        expert, own = logits.reshape(2, -1)
        ours, theirs = (self.network(rows).ravel() for rows in self._shown(rollout))
        self.absorbing = absorbing_logit(
            absorbed_share(self.expert.terminated, self.settings.gamma),
            float(np.mean(self._absorbed)),
            np.concatenate([ours, theirs]),
        )
        return {
            "disc_loss": float(np.logaddexp(0, np.concatenate([-expert, own])).mean()),
            "disc_accuracy": float((expert > 0).mean() + (own <= 0).mean()) / 2,
            "reward_gap": float(theirs.mean() - ours.mean()),
        }

    def descend(self, rollout: Rollout, policy: Policy) -> np.ndarray:
        """The update's gradient steps. Returns the last batch's logits, the expert's first."""
        own, size = self.rows(rollout.transitions), self.settings.disc_batch_size
        for _ in range(self.settings.disc_steps):
            self.steps += 1
            rows = np.vstack([self.rng.choice(each, size) for each in (self.expert_rows, own)])
            logits = self.network(rows)
            self.network.backward(logistic_slopes(logits))
            self.penalised_step(self.network, rows)
        return logits

    def penalised_step(self, network: Ensemble, rows: np.ndarray) -> None:
        expert, own = rows.reshape(2, -1, rows.shape[1])
        network(own + self.rng.random((len(own), 1), np.float32) * (expert - own))
        if self.settings.gradient_penalty:
            network.add_smoothness(0, self.settings.gradient_penalty)
        if self.settings.sparsity:
            network.add_sparsity(self.settings.sparsity)
        network.step(self.steps, self.settings.disc_learning_rate)

    def rewards(self, rollout: Rollout) -> tuple[np.ndarray, float]:
        return self.network(self.rows(rollout.transitions)).ravel(), self.absorbing

    def _shown(self, rollout: Rollout) -> tuple[np.ndarray, np.ndarray]:
        own = self.rows(rollout.transitions)
        return self.rng.choice(own, 512), self.rng.choice(self.expert_rows, 512)

    def _raw(self, steps: Transitions) -> np.ndarray:
        return NetworkReward.rows(self.inputs, steps, None, self.settings.state_only)


def logistic_slopes(logits: np.ndarray) -> np.ndarray:
    """The gradient of the mean cross-entropy, for (1, N, 1) logits whose first half is expert."""
    slopes = expit(logits)
    slopes[:, : logits.shape[1] // 2] -= 1
    return slopes / logits.shape[1]


def absorbing_logit(expert_share: float, policy_share: float, others: np.ndarray) -> float:
    """The absorbing state is one point, where the best logit is the log ratio of the visits.

    That is infinite if one side never gets there, so it is held within the logits of other steps.
    """
    ratio = math.log((expert_share + _UNSEEN_SHARE) / (policy_share + _UNSEEN_SHARE))
    return float(np.clip(ratio, *np.percentile(others, [1, 99])))


def convergence_warnings(figures: dict[str, float]) -> list[str]:
    if figures["disc_accuracy"] < _UNCONVERGED:
        return []
    return [
        f"The discriminator still tells {figures['disc_accuracy']:.0%} of the steps apart, so the "
        "policy is unlike the expert. Raise --steps, or give more episodes."
    ]
