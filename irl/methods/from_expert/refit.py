"""An ensemble that tells the expert's states from those of every policy so far.

A discriminator is right only near the policies that it last saw. As in Sapora et al., "EvIL"
(2024), the reward that is kept is an ensemble's mean, fitted against all of them at once.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ....demos.demos import Demos
from ...live_log import log_descent
from ...models.endings import Endings
from ...models.network_reward import NetworkReward
from ...runtime import Runtime, progress
from ...settings import Count, NonNegative, Share, settings_class
from ..endings import thinned
from ..reward_models import BuiltInModel, check_finite
from .discriminator import gradient_penalties, ignores_actions, logistic_loss

_STEPS_PER_GRADIENT_STEP, _FEWEST_GRADIENT_STEPS = 1000, 60


@settings_class
class RefitSettings:
    """AIRL has these fields among its own."""

    refit: bool = True  # false saves the discriminator's own g, as the paper does
    refit_networks: Count = 3
    refit_gradient_penalty: NonNegative = 1.0
    refit_sparsity: NonNegative = 0.05
    refit_noise: Share = 0.25  # of the negatives are the expert's steps with Gaussian noise
    failure_cost: NonNegative = 0.1  # in the repair of a reward with a goal, which earns 1


def refitted(
    settings: Any, expert: Demos, others: Sequence[Demos], goal: Endings | None, runtime: Runtime
) -> NetworkReward:
    """Each of the `others` counts alike. A `goal` is an absorbing state, where the expert stays."""
    rng = np.random.default_rng([runtime.seed, 2, len(others)])
    shape = settings.disc_units, ignores_actions(settings, expert)
    models = [
        BuiltInModel(expert, *shape, rng, runtime.device) for _ in range(settings.refit_networks)
    ]
    odds = np.ones(expert.steps)
    if goal is not None:
        odds += goal(expert.transitions()) / (1 - settings.discount)
    size = len(thinned(np.arange(2**16), len(others) * expert.observations.shape[1]))
    sides = [
        expert.select(rng.choice(expert.steps, size, p=odds / odds.sum())),
        *(each.select(rng.integers(each.steps, size=size)) for each in others),
    ]
    first = models[0]
    first.standardize(each.transitions() for each in sides)
    positives, *rest = (first.rows(each.transitions()) for each in sides)
    negatives = np.vstack(rest)
    steps = max(settings.steps // _STEPS_PER_GRADIENT_STEP, _FEWEST_GRADIENT_STEPS)
    with progress("Refitting the reward", len(models)) as advance:
        for model in models:
            for step in range(steps):
                loss = _loss(model, positives, negatives, settings, rng, runtime.device)
                model.optimizer.minimize(loss, 2 * settings.disc_learning_rate * (1 - step / steps))
                log_descent("refit", model.optimizer)
            check_finite(loss, "disc_learning_rate")
            model.module.sync()
            advance(1)
    networks = [model.module.network for model in models]
    return NetworkReward(first.inputs, first.normalizer, networks, state_only=first.state_only)


def _loss(
    model: BuiltInModel,
    positives: np.ndarray,
    negatives: np.ndarray,
    settings: Any,
    rng: np.random.Generator,
    device: str,
) -> torch.Tensor:
    size = settings.disc_batch_size
    expert, others = (rows[rng.integers(len(rows), size=size)] for rows in (positives, negatives))
    # Without these the reward would go on rising beyond the expert's states, where no policy went.
    noisy = round(settings.refit_noise * size)
    others[:noisy] = expert[:noisy] + rng.standard_normal(expert[:noisy].shape)
    rows, mix = (
        torch.from_numpy(each).to(device)
        for each in (np.vstack([expert, others]), rng.random((size, 1), np.float32))
    )
    penalties = settings.refit_gradient_penalty, settings.refit_sparsity
    return logistic_loss(model(rows)) + gradient_penalties(model, rows, mix, *penalties)
