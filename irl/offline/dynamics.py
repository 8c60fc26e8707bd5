"""An ensemble of models of the task, learned from the log, and a policy's returns in them.

Each gives a Gaussian over the change of state and the reward, and the probability of terminating.
The loss is the β-NLL of Seitzer et al. (2022), which keeps fitting the steps that are hard.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from scipy.special import expit
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from ...demos.demos import Demos
from ...demos.spaces import Choices, clip_actions
from ..envs.actors import Actor
from ..models.modules import FlatAdam
from ..models.normalizer import Normalizer
from .actors import as_tensor
from .ensemble import Ensemble
from .problem import Problem

_HIDDEN, _BATCH, _RATE = (128, 128, 128), 256, 4e-3
_LEAST_LOG_STD, _MOST_STD = -6.0, 2.0  # in standard deviations of what is predicted
_SHAPE = 2.0  # of each member's weights on the episodes; 1 is the Bayesian bootstrap
_CHECK_EVERY = 3  # steps of a rollout between looks at the disagreement
_MOST_ROWS, _MOST_NUMBERS = 50_000, 2**22  # of a sample of the log


def can_model(demos: Demos) -> bool:
    """A Gaussian does not describe the change of a one-hot code."""
    space = demos.observation_space
    parts = space.values() if isinstance(space, spaces.Dict) else [space]
    return all(isinstance(part, spaces.Box) for part in parts)


class Simulated(NamedTuple):
    """Shape (members, episodes)."""

    returns: np.ndarray  # in the units of the log's rewards
    disagreement: np.ndarray  # of the members' predictions, over that on the log's own steps
    unfinished: np.ndarray  # it had not terminated at the horizon


class Dynamics:
    def __init__(
        self,
        problem: Problem,
        rows: np.ndarray,
        members: int,
        steps: int,
        rng: np.random.Generator,
        advance: Callable[[int], None] = lambda _: None,
    ) -> None:
        """Fitted to `rows` for so many gradient `steps`."""
        self._problem, self.members, demos = problem, members, problem.demos
        self._choices = Choices.of(demos.action_space)
        self._starts = demos.observations[problem.age == 0]
        self._low, self._high = demos.observations.min(axis=0), demos.observations.max(axis=0)
        self._rewards = problem.rewards.min(), problem.rewards.max()
        self._can_end = bool(demos.terminated.any())
        # Where episodes can end, halting must be no better than that.
        self._worst = min(np.quantile(problem.rewards, 0.01), 0 if self._can_end else np.inf)
        inputs, targets = self._examples(self._sample(rows, rng))
        self._is_whole = (inputs == inputs.round()).all(axis=0)[: len(self._low)]
        self._scaling = Normalizer.fit(inputs).without_constants()
        self._mean, self._std = targets.mean(axis=0), targets.std(axis=0)
        sizes = inputs.shape[1], *_HIDDEN, 2 * targets.shape[1] + 1
        self._network = Ensemble(members, sizes, rng).to(problem.device)
        self._episode = np.unique(demos.episode, return_inverse=True)[1]
        self._bootstrap = rng.gamma(_SHAPE, 1 / _SHAPE, (members, self._episode.max() + 1))
        optimizer = FlatAdam(self._network.flat)
        for number in range(steps):
            batch = rows[rng.integers(len(rows), size=_BATCH)]
            optimizer.minimize(self._loss(batch), _RATE * (1 - number / steps), members**0.5)
            advance(1)
        self._usual = self._disagreement(inputs[:2048]).mean()

    @torch.no_grad()
    def simulate(
        self, actor: Actor, noise: np.ndarray, horizon: int, seed: int, halt: float = np.inf
    ) -> Simulated:
        """In each member, an episode for each `noise`: the share of its own noise that it adds.

        `actor` is given one member's episodes after another's. The same `seed` gives the same
        first states and random numbers, so that policies are compared in pairs. Where the members
        disagree by over `halt`, the episode earns the log's worst rewards from then on.
        """
        rng, shape = np.random.default_rng(seed), (self.members, len(noise))
        obs = self._starts[rng.integers(len(self._starts), size=shape).ravel()]
        noise, alive = np.tile(noise, self.members)[:, None], np.ones(len(obs), bool)
        returns, doubt, counts = np.zeros((3, len(obs)))
        for time in range(horizon):
            shown = np.where(self._is_whole, obs.round(), obs)
            inputs = self._inputs(obs, actor(shown, np.full(len(obs), time == 0)))
            outputs = self._outputs(self._tensor(inputs).view(*shape, -1))
            mean, log_std, logit = (each.flatten(0, 1).cpu().numpy() for each in outputs)
            std = noise * np.exp(log_std.clip(max=np.log(_MOST_STD)))
            change = self._mean + self._std * (mean + std * rng.standard_normal(mean.shape, "f"))
            if time % _CHECK_EVERY == 0:
                disagreement = self._disagreement(inputs)
                doubt, counts = doubt + alive * disagreement, counts + alive
                returns += alive * (disagreement > halt) * self._worst * (horizon - time)
                alive &= disagreement <= halt
            returns += alive * change[:, -1].clip(*self._rewards)
            obs = (obs + change[:, :-1]).clip(self._low, self._high).astype(np.float32)
            alive &= rng.random(len(obs)) >= self._can_end * expit(logit)
            if not alive.any():
                break
        found = returns * self._problem.reward_unit, doubt / counts / max(self._usual, 1e-9), alive
        return Simulated(*(each.reshape(shape) for each in found))

    def disagreement_at(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """On a sample of these logged steps."""
        return self._disagreement(self._examples(self._sample(rows, rng))[0])

    def _sample(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        most = min(len(rows), _MOST_ROWS, _MOST_NUMBERS // len(self._low) + 1)
        return rng.choice(rows, most, replace=False)

    def _loss(self, rows: np.ndarray) -> Tensor:
        (inputs, targets), device = self._examples(rows), self._problem.device
        targets = (targets - self._mean) / np.where(self._std > 0, self._std, 1)
        mean, log_std, logit = self._outputs(self._tensor(inputs))
        nll = 0.5 * ((mean - as_tensor(targets, device)) / log_std.exp()).square() + log_std
        known = np.ones(targets.shape, np.float32)
        known[:, :-1] = self._problem.demos.has_next[rows, None]
        nll = nll * as_tensor(known, device)
        ended = as_tensor(self._problem.demos.terminated[rows], device).expand_as(logit)
        ending = binary_cross_entropy_with_logits(logit, ended, reduction="none")
        weights = as_tensor(self._bootstrap[:, self._episode[rows]], device)
        return (weights * ((nll * log_std.detach().exp()).mean(2) + ending)).mean(1).sum()

    def _outputs(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        outputs = self._network(inputs)
        mean, raw = outputs[..., :-1].chunk(2, dim=2)
        # At first the noise is of the targets' own size, and terminating is rare.
        return mean, _LEAST_LOG_STD + softplus(raw + 5), 10 * outputs[..., -1] - 5

    @torch.no_grad()
    def _disagreement(self, inputs: np.ndarray) -> np.ndarray:
        means = self._outputs(self._tensor(inputs))[0]
        return means.var(0, correction=0).mean(1).sqrt().cpu().numpy()

    def _examples(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        demos = self._problem.demos
        obs = demos.observations[rows].astype(np.float32)
        change = demos.next_observations[rows] - obs
        targets = np.column_stack([change, self._problem.rewards[rows]])
        return self._inputs(obs, demos.actions[rows]), targets

    def _inputs(self, obs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        space, choices = self._problem.demos.action_space, self._choices
        codes = choices.one_hot(actions) if choices else clip_actions(space, actions)
        return np.hstack([obs, codes], dtype=np.float32)

    def _tensor(self, inputs: np.ndarray) -> Tensor:
        return as_tensor(self._scaling(inputs), self._problem.device)
