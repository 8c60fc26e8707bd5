"""PPO's minibatch epochs with the gradients written out. `ppo_autograd` is their reference."""

import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from ..models.kernels import kernel
from ..models.network import Trainer


class Samples(NamedTuple):
    inputs: np.ndarray  # standardised observations
    actions: np.ndarray  # sampled; discrete ones counted from 0
    log_probabilities: np.ndarray
    advantages: np.ndarray
    returns: np.ndarray


class StepSizes(NamedTuple):
    learning_rate: float
    clip_range: float
    ent_coef: float
    max_grad_norm: float


def update(
    actor: Trainer | None,
    critic: Trainer,
    samples: Samples,
    minibatches: list[np.ndarray],
    sizes: StepSizes,
    threads: int,
) -> None:
    """The two networks share nothing, so a second thread changes the time and not the result."""

    def train(trainer: Trainer, batches: Iterable[np.ndarray]) -> None:
        for rows in batches:
            if trainer is critic:
                critic_gradient(trainer, samples, rows)
            else:
                actor_gradient(trainer, samples, rows, sizes)
            trainer.step(sizes.learning_rate, sizes.max_grad_norm)

    trainers = [critic] if actor is None else [actor, critic]
    with ThreadPoolExecutor(min(threads, len(trainers))) as pool:
        for job in [pool.submit(train, trainer, minibatches) for trainer in trainers]:
            job.result()


def actor_gradient(actor: Trainer, samples: Samples, rows: np.ndarray, sizes: StepSizes) -> None:
    outputs = actor.forward(samples.inputs, rows)
    shared = (
        outputs,
        samples.actions,
        rows,
        samples.log_probabilities,
        _standardized(samples.advantages, rows),
        sizes.clip_range,
        sizes.ent_coef,
    )
    if len(actor.extra_gradient):
        _gaussian_slopes(*shared, actor.network.extra, actor.extra_gradient)
    else:
        _categorical_slopes(*shared)
    actor.backward()


def critic_gradient(critic: Trainer, samples: Samples, rows: np.ndarray) -> None:
    """Of ½ mean (V − return)²."""
    _value_slopes(critic.forward(samples.inputs, rows), samples.returns, rows)
    critic.backward()


@kernel
def _value_slopes(values: np.ndarray, returns: np.ndarray, rows: np.ndarray) -> None:
    for i in range(len(rows)):
        values[i, 0] = (values[i, 0] - returns[rows[i]]) / len(rows)


@kernel
def _standardized(advantages: np.ndarray, rows: np.ndarray) -> np.ndarray:
    chosen = advantages[rows].astype(np.float64)
    if len(rows) == 1:
        return chosen
    chosen -= chosen.mean()
    return chosen / (math.sqrt((chosen * chosen).sum() / (len(rows) - 1)) + 1e-8)


@kernel
def _surrogate_slope(log_ratio: float, advantage: float, clip_range: float) -> float:
    """∂/∂ ln π of −min(rA, clip(r)A)."""
    ratio = math.exp(min(log_ratio, 20.0))
    clipped = ratio > 1 + clip_range if advantage > 0 else ratio < 1 - clip_range
    return 0.0 if clipped else -advantage * ratio


@kernel
def _gaussian_slopes(
    means: np.ndarray,
    actions: np.ndarray,
    rows: np.ndarray,
    old: np.ndarray,
    advantages: np.ndarray,
    clip_range: float,
    ent_coef: float,
    log_std: np.ndarray,
    log_std_gradient: np.ndarray,
) -> None:
    count, width = means.shape
    precision = np.exp(-log_std)
    constant = log_std.sum() + 0.5 * width * math.log(2 * math.pi)
    log_std_gradient[:] = -ent_coef
    for i in range(count):
        log_probability = -constant
        for j in range(width):
            means[i, j] = (actions[rows[i], j] - means[i, j]) * precision[j]
            log_probability -= 0.5 * means[i, j] * means[i, j]
        slope = _surrogate_slope(log_probability - old[rows[i]], advantages[i], clip_range) / count
        for j in range(width):
            z = means[i, j]
            log_std_gradient[j] += slope * (z * z - 1)
            means[i, j] = slope * z * precision[j]


@kernel
def _categorical_slopes(
    logits: np.ndarray,
    actions: np.ndarray,
    rows: np.ndarray,
    old: np.ndarray,
    advantages: np.ndarray,
    clip_range: float,
    ent_coef: float,
) -> None:
    count, width = logits.shape
    for i in range(count):
        row, action = logits[i], actions[rows[i]]
        largest, total, entropy = row.max(), 0.0, 0.0
        for j in range(width):
            total += math.exp(row[j] - largest)
        row -= np.float32(largest + math.log(total))
        for j in range(width):
            entropy -= math.exp(row[j]) * row[j]
        slope = _surrogate_slope(row[action] - old[rows[i]], advantages[i], clip_range)
        for j in range(width):
            p = math.exp(row[j])
            row[j] = (slope * ((j == action) - p) + ent_coef * p * (row[j] + entropy)) / count
