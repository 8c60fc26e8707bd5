"""Gradient matching on images, through the features of a clone.

One network reads the next observation of steps from the whole log. It is trained to tell the action
of the later stages, when in the log the state was seen, and whether it is terminal: what the
learner came to attend to, and what it came to seek. Its whitened last layer is the code.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ....demos.demos import Demos
from ...live_log import log_descent
from ...models.coded_reward import CodedReward, Coder, code_features
from ...models.linear_reward import LinearReward
from ...models.modules import FlatAdam, FlatModule
from ...models.networks import network_for
from ...models.normalizer import Normalizer
from ...models.reward import RewardInputs, action_rows
from ...runtime import Runtime, limit_threads, progress
from ..base import Recovery
from .policy_changes import principal_directions

_UNITS, _BATCH, _RATE, _SAMPLE = 64, 128, 2e-3, 4096


def code_loss(outputs: Tensor, actions: Tensor, times: Tensor, terminal: Tensor) -> Tensor:
    """`actions` are standardised, and `times` go from 0 to 1. A terminal state has no action."""
    guessed, when, ends = outputs.split([actions.shape[1], 1, 1], dim=1)
    cloning = (times * (1 - terminal) * (guessed - actions).square().mean(1)).mean()
    timing = binary_cross_entropy_with_logits(when[:, 0], times)
    return cloning + 4 * timing + binary_cross_entropy_with_logits(ends[:, 0], terminal)


def fit_coder(demos: Demos, size: int, steps: int, runtime: Runtime) -> Coder:
    rng, space = np.random.default_rng([runtime.seed, 1]), demos.observation_space
    normalizer = Normalizer.fit(demos.observations, Normalizer.for_space(space)).without_constants()
    actions = action_rows(demos.action_space, demos.transitions().actions)
    actions = Normalizer.fit(actions).without_constants()(actions)
    order = np.unique(demos.stage, return_inverse=True)[1]
    times, ends = (order / order[-1]).astype(np.float32), np.flatnonzero(demos.terminated)

    def drawn(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows, their scaled states and which are terminal: an eighth, however rare those are."""
        last = rng.choice(ends, count // 8 * bool(len(ends)))
        rows = rng.integers(demos.steps, size=count - len(last))
        states = np.concatenate([demos.observations[rows], demos.next_observations[last]])
        return np.append(rows, last), states, (np.arange(count) >= len(rows)).astype(np.float32)

    network = network_for(space, (_UNITS, actions.shape[1] + 2), "tanh").initialize(rng, 0.1)
    module = FlatModule(network)
    optimizer = FlatAdam(module.flat)
    with limit_threads(1), progress("Learning a code of the images", steps) as advance:
        for step in range(steps):
            rows, states, terminal = drawn(_BATCH)
            batch = normalizer(states), actions[rows], times[rows], terminal
            inputs, *targets = map(torch.from_numpy, batch)
            optimizer.minimize(code_loss(module(inputs), *targets), _RATE * (1 - step / steps))
            log_descent("code", optimizer)
            advance(1)
    samples = [normalizer(drawn(_BATCH)[1]) for _ in range(_SAMPLE // _BATCH)]
    mean, whiten = principal_directions(np.vstack([*map(network.last_hidden, samples)]), size + 1)
    coder = network_for(space, (_UNITS, size), "tanh")
    shared = len(coder.parameters) - (_UNITS + 1) * size
    coder.parameters[:shared] = network.parameters[:shared]
    coder.layers[-1][0][:], coder.layers[-1][1][:] = whiten, -mean @ whiten
    return Coder(coder, normalizer)


def through_codes(demos: Demos, coder: Coder, fit: Callable[[Demos], Recovery]) -> Recovery:
    """`fit` gives a linear reward of demos that have features."""
    coded = coder.demos(demos)
    if demos.features is None:
        known = code_features(coded.transitions(), demos.action_space)
        known = {name: values for name, values in known.items() if np.ptp(values)}
        features = np.column_stack(list(known.values())).astype(np.float32)
        coded = replace(coded, features=features, feature_names=tuple(known))
    found = fit(coded)
    assert isinstance(found.reward, LinearReward)
    summary = found.summary
    if demos.features is None:  # whose names would say nothing
        summary = {name: x for name, x in summary.items() if name not in ("terms", "in_words")}
    reward = CodedReward(RewardInputs.of(demos), coder, found.reward)
    return Recovery(reward=reward, summary=summary)
