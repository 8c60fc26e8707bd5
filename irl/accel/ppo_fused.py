"""PPO's minibatch epochs with the gradients written out. `learners.ppo` states the losses."""

import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from .kernels import kernel
from .network import Trainer


class Samples(NamedTuple):
    inputs: np.ndarray  # standardised observations
    actions: np.ndarray  # as `Policy.targets` gives them
    log_probabilities: np.ndarray
    advantages: np.ndarray
    returns: np.ndarray
    clip_ranges: np.ndarray  # (N, 2) the least and greatest ratio that the update gains from
    critic_inputs: np.ndarray  # other than `inputs` only beside a user's network


class StepSettings(NamedTuple):
    learning_rate: float
    ent_coef: float
    max_grad_norm: float
    edges: np.ndarray  # `Policy.edges`
    actor_share: float = 1.0  # of the learning rate


def update(
    actor: Trainer | None,
    critic: Trainer,
    samples: Samples,
    minibatches: list[np.ndarray],
    step: StepSettings,
    threads: int,
) -> None:
    """The two networks share nothing, so a second thread changes the time and not the result."""

    def train(trainer: Trainer, batches: Iterable[np.ndarray]) -> None:
        rate = step.learning_rate * (1.0 if trainer is critic else step.actor_share)
        for rows in batches:
            if trainer is critic:
                critic_gradient(trainer, samples, rows)
            else:
                actor_gradient(trainer, samples, rows, step)
            trainer.step(rate, step.max_grad_norm)

    trainers = [critic] if actor is None else [actor, critic]
    with ThreadPoolExecutor(min(threads, len(trainers))) as pool:
        for job in [pool.submit(train, trainer, minibatches) for trainer in trainers]:
            job.result()


def actor_gradient(actor: Trainer, samples: Samples, rows: np.ndarray, step: StepSettings) -> None:
    outputs = actor.forward(samples.inputs, rows)
    shared = (
        outputs,
        samples.actions.take(rows, axis=0),
        samples.log_probabilities.take(rows),
        _standardized(samples.advantages, rows),
        samples.clip_ranges.take(rows, axis=0),
        step.ent_coef,
    )
    if len(actor.extra_gradient):
        _gaussian_gradient(*shared, actor.network.extra, actor.extra_gradient)
    else:
        _categorical_gradient(*shared, step.edges)
    actor.backward()


def critic_gradient(critic: Trainer, samples: Samples, rows: np.ndarray) -> None:
    """Of ½ mean (V − return)²."""
    _value_gradient(critic.forward(samples.critic_inputs, rows), samples.returns, rows)
    critic.backward()


@kernel
def _value_gradient(values: np.ndarray, returns: np.ndarray, rows: np.ndarray) -> None:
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
def _surrogate_gradient(log_ratio: float, advantage: float, low: float, high: float) -> float:
    """∂/∂ ln π of −min(rA, clip(r)A)."""
    ratio = math.exp(min(log_ratio, 20.0))
    clipped = (advantage > 0) & (ratio > high) | (advantage <= 0) & (ratio < low)
    return 0.0 if clipped else -advantage * ratio


@kernel
def _gaussian_gradient(
    means: np.ndarray,
    actions: np.ndarray,
    old: np.ndarray,
    advantages: np.ndarray,
    clip_ranges: np.ndarray,
    ent_coef: float,
    log_std: np.ndarray,
    log_std_gradient: np.ndarray,
) -> None:
    count, width = means.shape
    precision = np.exp(-log_std)
    constant = log_std.sum() + 0.5 * width * math.log(2 * math.pi)
    # Three loops, as one would wait for each sample's exponential in turn.
    weights = -constant - old.astype(np.float64)
    for j in range(width):
        for i in range(count):
            means[i, j] = z = (actions[i, j] - means[i, j]) * precision[j]
            weights[i] -= 0.5 * z * z
    for i in range(count):
        low, high = clip_ranges[i, 0], clip_ranges[i, 1]
        weights[i] = _surrogate_gradient(weights[i], advantages[i], low, high) / count
    for j in range(width):
        total = -ent_coef
        for i in range(count):
            z = means[i, j]
            total += weights[i] * (z * z - 1)
            means[i, j] = weights[i] * z * precision[j]
        log_std_gradient[j] = total


@kernel
def _categorical_gradient(
    logits: np.ndarray,
    actions: np.ndarray,
    old: np.ndarray,
    advantages: np.ndarray,
    clip_ranges: np.ndarray,
    ent_coef: float,
    edges: np.ndarray,
) -> None:
    count, choices = len(logits), len(edges) - 1
    probs = np.empty(logits.shape)
    for i in range(count):
        log_ratio = -np.float64(old[i])
        for choice in range(choices):
            options = range(edges[choice], edges[choice + 1])
            largest, total = -np.inf, 0.0
            for j in options:
                largest = max(largest, logits[i, j])
            for j in options:
                probs[i, j] = math.exp(logits[i, j] - largest)
                total += probs[i, j]
            log_total = largest + math.log(total)
            for j in options:
                logits[i, j] -= log_total
                probs[i, j] /= total
            log_ratio += logits[i, edges[choice] + actions[i, choice]]
        weight = _surrogate_gradient(log_ratio, advantages[i], clip_ranges[i, 0], clip_ranges[i, 1])
        for choice in range(choices):
            options, entropy = range(edges[choice], edges[choice + 1]), 0.0
            for j in options:
                entropy -= probs[i, j] * logits[i, j]
            for j in options:
                p, is_taken = probs[i, j], j == edges[choice] + actions[i, choice]
                bonus = ent_coef * p * (logits[i, j] + entropy)
                logits[i, j] = (weight * (is_taken - p) + bonus) / count
