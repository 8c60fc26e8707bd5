"""Whether a log's stages look like those of one learner, in order.

Each stage gets a linear policy. It is fitted twice, to alternate steps, so that the product of the
two fits measures a squared distance without the bias that sampling noise would add.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....demos.demos import Demos
from ....demos.spaces import Choices
from ...models.normalizer import Normalizer
from .matching import GradientMatching

_ROWS = 8192  # of each stage
_RIDGE = 0.01
_FEWEST_STAGES = 6  # fewer zigzag by chance
_LEAST_DEPENDENCE = 15  # times about what chance gives


class LinearPolicy(NamedTuple):
    """Of one stage. The first axis of `weights` and `variances` holds the two fits."""

    weights: np.ndarray  # (2, inputs, outputs)
    variances: np.ndarray  # (2, outputs) of the residuals
    gram: np.ndarray  # of the inputs
    dependence: float  # the share of the actions' variance that the state explains
    rows: int


def order_warnings(stages: Sequence[Demos], settings: GradientMatching) -> list[str]:
    policies = _linear_policies(stages)
    first, last = policies[0], policies[-1]
    if (
        first.dependence * first.rows > _LEAST_DEPENDENCE * np.sqrt(len(first.gram))
        and last.dependence < settings.min_dependence_ratio * first.dependence
        and last.variances.mean() > first.variances.mean()
    ):
        return [
            "The last stage acts more at random than the first and ignores the state, as an "
            "untrained agent does. If the stages are reversed, or the learner got worse, so is "
            "this reward. Check their order."
        ]
    # A stage that holds only a part of each episode shows other states than the next one does.
    ends = sum(stage.ended.sum() for stage in stages)
    cuts = sum((~stage.continues).sum() for stage in stages) - ends
    gaussian = Choices.of(stages[0].action_space) is None
    if (
        len(stages) >= _FEWEST_STAGES
        and ends >= 2 * cuts
        and _zigzags(policies, gaussian, settings)
    ):
        return [
            "Stages that follow each other are no more alike than those further apart. They may be "
            "shuffled, or come from several learners, and then the reward cannot be trusted. Give "
            "the log of one learner, in order."
        ]
    return []


def policy_changed(stages: Sequence[Demos], settings: GradientMatching) -> bool:
    """Whether the later stages differ from the first by more than chance would have them."""
    gaussian = Choices.of(stages[0].action_space) is None
    points = _coordinates(_linear_policies(stages), gaussian)[1]
    noise = points[:, 0] - points[:, 1]
    error = np.sqrt(np.square(noise @ noise.T)[np.triu_indices(len(stages), 1)].mean())
    distances = _distances(points)[0][0, len(stages) // 2 :]
    return bool(distances.mean() > settings.min_evidence * error)


def _zigzags(policies: list[LinearPolicy], gaussian: bool, settings: GradientMatching) -> bool:
    """Shuffled stages are as far from the next as from any. Alternating ones come back."""
    count, (means, points) = len(policies), _coordinates(policies, gaussian)
    whole, noise = _distances(points)
    any_two = whole.sum() / (count * (count - 1))
    # Two learners' standard deviations shrink alike, which would hide that their means differ.
    apart, mean_noise = _distances(means)
    lag_one, lag_two = (np.diag(apart, lag).mean() for lag in (1, 2))
    return bool(
        np.diag(whole, 1).mean() > max(settings.max_zigzag * any_two, noise)
        or lag_one > max(settings.max_alternation * lag_two, mean_noise)
    )


def _coordinates(policies: list[LinearPolicy], gaussian: bool) -> tuple[np.ndarray, np.ndarray]:
    """Of the means, and of those with the noise, in which a squared distance is twice the KL."""
    root = np.linalg.cholesky(np.mean([p.gram for p in policies], axis=0))
    variances = np.array([p.variances for p in policies]) + 1e-6
    means = root.T @ np.array([p.weights for p in policies]) / np.sqrt(variances.mean(axis=(0, 1)))
    means = means.reshape(len(policies), 2, -1)
    return means, np.concatenate([means, gaussian * np.log(variances) / np.sqrt(2)], axis=2)


def _distances(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Squared, between stages (stages, 2, coordinates); and between the two fits of one."""
    even, odd = points[:, 0], points[:, 1]
    products = even @ odd.T
    own = np.diag(products)
    return own[:, None] + own - products - products.T, float(np.square(even - odd).sum(1).mean())


def _linear_policies(stages: Sequence[Demos]) -> list[LinearPolicy]:
    choices = Choices.of(stages[0].action_space)
    rows = [slice(None, None, max(stage.steps // _ROWS, 1)) for stage in stages]
    obs = [stage.observations[at] for stage, at in zip(stages, rows, strict=True)]
    actions = [stage.actions[at] for stage, at in zip(stages, rows, strict=True)]
    actions = [choices.one_hot(each) for each in actions] if choices else actions
    inputs, outputs = (
        Normalizer.fit(np.vstack([each[::8] for each in arrays])).without_constants()
        for arrays in (obs, actions)
    )
    return [_fit(inputs(z), outputs(y)) for z, y in zip(obs, actions, strict=True)]


def _fit(obs: np.ndarray, actions: np.ndarray) -> LinearPolicy:
    rows = np.hstack([np.ones((len(obs), 1), np.float32), obs, actions])
    halves = np.array([half.T @ half / len(half) for half in (rows[::2], rows[1::2])], float)
    x, y = slice(1 + obs.shape[1]), slice(1 + obs.shape[1], None)
    grams, crossed = halves[:, x, x], halves[:, x, y]
    ridge = _RIDGE * np.eye(grams.shape[1])
    weights = np.linalg.solve(grams + ridge, crossed)
    fitted = (weights * (2 * crossed - grams @ weights)).sum(axis=1)
    variances = np.maximum(halves[:, y, y].diagonal(axis1=1, axis2=2) - fitted, 0)
    moments = halves.mean(axis=0)
    covariance = moments - np.outer(moments[0], moments[0])
    explained = (weights[0] * (covariance[x, x] @ weights[1])).sum()
    dependence = explained / max(covariance[y, y].trace(), 1e-6)
    return LinearPolicy(weights, variances, moments[x, x] + ridge, dependence, len(rows))
