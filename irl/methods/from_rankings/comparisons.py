"""An ensemble of reward networks, fitted to comparisons by the Bradley-Terry model."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...labels.segments import Pair, Pool
from ...labels.table import Labelled
from ...live_log import log_descent
from ...models.endings import Endings
from ...models.network_reward import NetworkReward
from ...models.reward import Reward, logged_values
from ...models.user_networks import seeded
from ...runtime import Runtime, limit_threads
from ..reward_models import BuiltInModel, RewardModel, UserModel, check_finite
from ..stages import sample_of

if TYPE_CHECKING:
    from .preferences import Preferences

_SAMPLE_STEPS = 8192


def preference_loss(returns: Tensor, labels: Tensor, error_rate: float) -> Tensor:
    """The cross-entropy of P(first ≻ second) = σ(R₁ − R₂), if a share of the labels is random.

    `returns` has the shape (pairs, 2), and `labels` are probabilities that the first is better.
    """
    probabilities = (1 - error_rate) * returns.softmax(dim=1) + error_rate / 2
    return -(torch.stack([labels, 1 - labels], dim=1) * probabilities.log()).sum(dim=1).mean()


def padded_rows(pool: Pool, pairs: list[Pair]) -> tuple[np.ndarray, np.ndarray]:
    """Each segment's rows and their mask, (pairs, 2, steps). After a termination it earns 0."""
    spans = np.array([[(rows.start, rows.stop) for rows in pool.rows(pair)] for pair in pairs])
    rows = spans[..., :1] + np.arange(np.ptp(spans, axis=2).max())
    return np.minimum(rows, spans[..., 1:] - 1), rows < spans[..., 1:]


class Ensemble(NamedTuple):
    members: list[Reward]
    accuracy: float | None  # of each on the comparisons that it did not see, ties aside

    @classmethod
    def fit(
        cls, pool: Pool, labelled: Labelled, settings: "Preferences", runtime: Runtime
    ) -> "Ensemble":
        """Each member leaves out another share of the comparisons."""
        answered = [(pair, label) for pair, label in labelled if label is not None]
        rows, mask = padded_rows(pool, [pair for pair, _ in answered])
        used, rows = np.unique(rows, return_inverse=True)
        steps, rows = pool.demos.select(used), rows.reshape(mask.shape)
        labels = np.array([label for _, label in answered], np.float32)
        rng, device = np.random.default_rng([runtime.seed, len(labelled)]), runtime.device
        folds = rng.permutation(len(labels)) % (2 * settings.n_networks)
        members, right = [], []
        for index in range(settings.n_networks):
            model: RewardModel
            seed = int(rng.integers(2**31))
            if settings.reward_net is None:
                model = BuiltInModel(steps, settings.units, settings.state_only, rng, device)
            else:
                model = UserModel(
                    settings.reward_net, settings.reward_net_kwargs, steps, seed, device
                )
            model.standardize([steps.transitions()])
            seen = (folds != index) | (len(labels) < 2 * settings.n_networks)
            with limit_threads(1), seeded(seed, device):
                table = model.rows(steps.transitions())
                _train(model, table, rows[seen], mask[seen], labels[seen], settings, rng)
            members.append(model.reward())
            returns = (logged_values(members[-1], steps)[rows] * mask).sum(axis=2)
            agrees = (returns[:, 0] > returns[:, 1]) == (labels > 0.5)
            right += agrees[~seen & (labels != 0.5)].tolist()
        return cls(members, float(np.mean(right)) if right else None)

    def disagreement(self, pool: Pool, pairs: list[Pair]) -> np.ndarray:
        """The variance of the members' probabilities that the first is better."""
        rows, mask = padded_rows(pool, pairs)
        used, places = np.unique(rows, return_inverse=True)
        steps = pool.demos.select(used)
        values = np.array([logged_values(each, steps) for each in self.members])
        returns = (values[:, places.reshape(mask.shape)] * mask).sum(axis=3)
        return np.tanh((returns[..., 0] - returns[..., 1]) / 2).var(axis=0) / 4

    def reward(self, pool: Pool) -> Reward:
        """The built-in networks' mean, or the first of the user's.

        Where no episode terminates the comparisons leave a constant open, and it is centred.
        """
        reward = self.members[0]
        if isinstance(reward, NetworkReward):
            networks = [
                each.networks[0] for each in self.members if isinstance(each, NetworkReward)
            ]
            parts = reward.inputs, reward.normalizer, networks
            reward = NetworkReward(*parts, state_only=reward.state_only)
            reward.set_endings(Endings.everywhere(0.0))
        if not pool.demos.terminated.any():
            reward.shift -= float(
                logged_values(reward, sample_of(pool.demos, _SAMPLE_STEPS)).mean()
            )
        return reward


def _train(
    model: RewardModel,
    table: np.ndarray,
    rows: np.ndarray,
    mask: np.ndarray,
    labels: np.ndarray,
    settings: "Preferences",
    rng: np.random.Generator,
) -> None:
    device = model.optimizer.flat.device
    inputs, places, counted, targets = (
        torch.from_numpy(each).to(device) for each in (table, rows, mask, labels)
    )
    decay = settings.weight_decay / len(labels)  # a prior, which more comparisons outweigh
    for _ in range(settings.gradient_steps):
        batch = torch.from_numpy(rng.integers(len(labels), size=settings.batch_size)).to(device)
        rewards = model(inputs[places[batch].view(-1)]).view(len(batch), 2, -1)
        returns = (rewards * counted[batch]).sum(dim=2)
        size = sum(each.square().sum() for each in model.optimizer.parameters)
        loss = preference_loss(returns, targets[batch], settings.error_rate) + decay / 2 * size
        model.optimizer.minimize(loss, settings.learning_rate)
        log_descent("preferences", model.optimizer)
    check_finite(loss, "learning_rate")
