"""How a policy's actions meet a critic, for continuous and for discrete actions.

`outputs` are the policy network's, and `behaviour` those of the behaviour policy μ.
"""

import numpy as np
from gymnasium import spaces

from ...demos.demos import Demos
from ..models.policy import Policy, log_chances


class GaussianActions:
    """A critic sees how far a clipped action is from μ's mean, in μ's spreads.

    The action itself mostly repeats the state, and would be credited with the state's worth. The
    gradient is reparameterised.
    """

    draws = 1  # for each state of a gradient step

    def __init__(self, policy: Policy, clone: Policy, demos: Demos) -> None:
        space = demos.action_space
        assert isinstance(space, spaces.Box)
        self._policy, self._clone = policy, clone
        # Where the space has no bound, the critic knows nothing beyond the data's extremes.
        low, high = space.low.ravel(), space.high.ravel()
        self._low = np.where(np.isfinite(low), low, demos.actions.min(axis=0))
        self._high = np.where(np.isfinite(high), high, demos.actions.max(axis=0))
        self._unit = np.exp(clone.log_std)

    def encode(self, actions: np.ndarray, behaviour: np.ndarray) -> np.ndarray:
        taken, usual = (each.clip(self._low, self._high) for each in (actions, behaviour))
        return ((taken - usual) / self._unit).astype(np.float32, copy=False)

    def sample(self, outputs: np.ndarray, behaviour: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Encoded actions, shape (draws, N, width), from as much of the policy's noise."""
        return self.encode(outputs + noise, behaviour)

    def divergence(self, outputs: np.ndarray, behaviour: np.ndarray) -> np.ndarray:
        """κ = KL(π ‖ μ), shape (N,)."""
        widening = self._policy.log_std - self._clone.log_std
        shift = (outputs - behaviour) * np.exp(-self._clone.log_std)
        return 0.5 * (shift * shift + np.expm1(2 * widening) - 2 * widening).sum(axis=1)

    def slopes(
        self,
        outputs: np.ndarray,
        behaviour: np.ndarray,
        weights: np.ndarray,
        noise: np.ndarray,
        values: np.ndarray,
        value_slopes: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradient of mean(weights · κ − values), by the outputs and the log spreads."""
        inside = (self._low < outputs + noise) & (outputs + noise < self._high)
        gain = value_slopes * inside / self._unit
        pull = weights[:, None] * (outputs - behaviour) * np.exp(-2 * self._clone.log_std)
        widening = np.expm1(2 * (self._policy.log_std - self._clone.log_std))
        by_spread = weights.mean() * widening - (gain * noise).mean(axis=(0, 1))
        return (pull - gain.mean(axis=0)) / len(outputs), by_spread


class CategoricalActions:
    """A critic sees one-hot actions. The gradient compares a few draws with one another."""

    draws = 4

    def __init__(self, policy: Policy) -> None:
        assert policy.choices is not None
        self._choices = policy.choices

    def encode(self, actions: np.ndarray, behaviour: np.ndarray) -> np.ndarray:
        return self._choices.one_hot(actions)

    def sample(self, outputs: np.ndarray, behaviour: np.ndarray, noise: np.ndarray) -> np.ndarray:
        scores = (outputs + noise).reshape(-1, outputs.shape[1])
        return self._choices.one_hot(self._choices.best(scores)).reshape(noise.shape)

    def divergence(self, outputs: np.ndarray, behaviour: np.ndarray) -> np.ndarray:
        ours, theirs = (log_chances(each, self._choices) for each in (outputs, behaviour))
        return (np.exp(ours) * (ours - theirs)).sum(axis=1)

    def slopes(
        self,
        outputs: np.ndarray,
        behaviour: np.ndarray,
        weights: np.ndarray,
        noise: np.ndarray,
        values: np.ndarray,
        value_slopes: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        ours, theirs = (log_chances(each, self._choices) for each in (outputs, behaviour))
        chances = np.exp(ours)
        pull = chances * (ours - theirs)
        for columns in self._choices.columns:
            pull[:, columns] -= chances[:, columns] * pull[:, columns].sum(axis=1, keepdims=True)
        advantages = (values - values.mean(axis=0))[..., None] / (len(values) - 1)
        gain = (advantages * self.sample(outputs, behaviour, noise)).sum(axis=0)
        return (weights[:, None] * pull - gain) / len(outputs), np.zeros(0)


Actions = GaussianActions | CategoricalActions


def actions_for(policy: Policy, clone: Policy, demos: Demos) -> Actions:
    return CategoricalActions(policy) if policy.discrete else GaussianActions(policy, clone, demos)
