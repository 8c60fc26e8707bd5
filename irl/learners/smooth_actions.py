"""Actions as a differentiable function of an actor's outputs: the code that its critic reads."""

import numpy as np
from scipy.special import softmax

from ...demos.spaces import Choices
from ..models.policy import Head, log_chances

# Of the squared outputs. From the flat ends of tanh or softmax no gradient would bring them back.
_SATURATION_COST = 1e-3


class Squashed:
    """Box actions, as tanh of the outputs. Exploring adds Gaussian noise of `spread` to that."""

    def __init__(self, head: Head, spread: float) -> None:
        self._head, self._spread = head, spread
        self.of_actions = head.unit

    def of_outputs(self, outputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.tanh(outputs)

    def slopes(self, outputs: np.ndarray, code: np.ndarray, gain: np.ndarray) -> np.ndarray:
        """Per row, the slope at the outputs of the actor's loss, where `gain` is ∂Q/∂code."""
        return 2 * _SATURATION_COST * outputs - gain * (1 - code * code)

    def explore(
        self, outputs: np.ndarray, rng: np.random.Generator, progress: float
    ) -> tuple[np.ndarray, np.ndarray]:
        noise = self._spread * rng.standard_normal(outputs.shape, np.float32)
        code = (np.tanh(outputs) + noise).clip(-1, 1)
        return self._head.scaled(code), code


class Relaxed:
    """Choices, each as softmax(logits + Gumbel noise), with a bonus for their entropy.

    The task gets the largest of each. While exploring, the logits' weight rises from 0 to 1 over
    the first `ramp` of the budget.
    """

    def __init__(self, choices: Choices, ent_coef: float, ramp: float) -> None:
        self._choices, self._ent_coef, self._ramp = choices, ent_coef, ramp
        self.of_actions = choices.one_hot

    def of_outputs(self, outputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        noisy = outputs + rng.gumbel(size=outputs.shape).astype(np.float32)
        return np.hstack([softmax(noisy[:, columns], axis=1) for columns in self._choices.columns])

    def slopes(self, outputs: np.ndarray, code: np.ndarray, gain: np.ndarray) -> np.ndarray:
        logs = log_chances(outputs, self._choices)
        entropy_slopes = self._through(np.exp(logs), self._ent_coef * logs)
        return 2 * _SATURATION_COST * outputs + entropy_slopes - self._through(code, gain)

    def explore(
        self, outputs: np.ndarray, rng: np.random.Generator, progress: float
    ) -> tuple[np.ndarray, np.ndarray]:
        code = self.of_outputs(min(progress / self._ramp, 1) * outputs, rng)
        return self._choices.best(code), code

    def _through(self, chances: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """From slopes at each softmax's results to those at its arguments."""
        means = np.add.reduceat(chances * slopes, self._choices.edges[:-1], axis=1)
        return chances * (slopes - means.repeat(self._choices.counts, axis=1))
