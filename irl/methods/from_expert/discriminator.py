"""A logistic classifier of the expert's steps against the policy's, with gradient penalties."""

from collections.abc import Callable
from dataclasses import field
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ....demos.demos import Demos
from ....demos.states import need_actions
from ....features import Transitions
from ...models.policy import Policy
from ...runtime import Runtime
from ...settings import (
    Count,
    NonNegative,
    Positive,
    Share,
    UserClass,
    settings_class,
    stored_as,
)
from ..reward_models import (
    BuiltInModel,
    RewardModel,
    UserModel,
    changed_settings,
    check_finite,
)
from .absorption import Absorption
from .adversarial import expert_steps
from .reservoir import Reservoir

_UNSEEN_SHARE = 1e-6
_UNCONVERGED = 0.95
_KEPT_STEPS, _KEPT_BYTES = 131_072, 2**28  # of earlier policies, and as many of the expert
_SHOWN = 512  # steps of each side, for the metrics
_FOR_STATISTICS = 4096
_NUMBERS_AT_ONCE = 2**20


@settings_class
class DiscriminatorSettings:
    """GAIL and AIRL have these fields among their own."""

    state_only: bool = False  # the built-in network does not see the action
    disc_units: Count = 64  # in each of two ReLU layers
    disc_learning_rate: Positive = 1e-3
    disc_batch_size: Count = 256  # of the expert's steps, and as many of the policy's
    disc_steps: Count = 16  # for each update of the reward
    gradient_penalty: NonNegative | None = stored_as(1.0)  # 1, or 3 with an off-policy generator
    sparsity: NonNegative = 0.0  # a like penalty on the sum over the inputs, to favour few of them
    replay: Share | None = None  # of each batch, from earlier policies; 0 with our PPO, else 0.5
    reward_net: UserClass | None = None  # a torch module, in place of the built-in network
    reward_net_kwargs: dict[str, Any] = field(default_factory=dict)


def ignores_actions(settings: Any, demos: Demos) -> bool:
    """Whether the built-in network does."""
    return settings.state_only is not False or not demos.has_actions


def logistic_loss(logits: Tensor) -> Tensor:
    """The mean cross-entropy, where the first half of the logits are of the expert's steps."""
    is_expert = torch.arange(len(logits), device=logits.device) < len(logits) // 2
    return binary_cross_entropy_with_logits(logits, is_expert.float())


def gradient_penalties(
    network: Callable[[Tensor], Tensor],
    rows: Tensor,
    mix: Tensor,
    smoothness: float,
    sparsity: float,
    input_std: Tensor | float = 1.0,
) -> Tensor | float:
    """On ∇f at points between the expert's rows and the policy's, in standardised units.

    They are `smoothness` · mean ‖∇f‖² and `sparsity` · (Σᵢ rms ∂f/∂xᵢ)².
    """
    if not (smoothness or sparsity):
        return 0.0
    expert, own = rows.chunk(2)
    between = own.lerp(expert, mix).requires_grad_()
    total = network(between).sum()
    (gradient,) = torch.autograd.grad(total, between, create_graph=True, materialize_grads=True)
    if isinstance(input_std, Tensor):
        gradient = gradient * input_std
    penalty: Tensor | float = 0.0
    if smoothness:
        penalty = smoothness / len(gradient) * gradient.square().sum()
    if sparsity:
        penalty = penalty + sparsity / len(gradient) * gradient.norm(dim=0).sum().square()
    return penalty


class Discriminator:
    """Its logit, ln D − ln(1 − D), is the reward."""

    def __init__(self, settings: Any, demos: Demos, runtime: Runtime) -> None:
        self.settings, self.device = settings, runtime.device
        self.rng, self.expert = np.random.default_rng(runtime.seed), expert_steps(demos)
        self.absorption = Absorption(self.expert, settings.discount, settings.endings, runtime.seed)
        smoothness = settings.gradient_penalty
        if smoothness is None:
            smoothness = 3.0 if settings.generator_replays else 1.0
        self.absorbing, self.penalties = np.zeros(2), (smoothness, settings.sparsity)
        self.model: RewardModel
        if settings.reward_net is None:
            if changed_settings(settings).get("state_only") is False:
                need_actions(demos, "The setting state_only=false")
            shape = settings.disc_units, ignores_actions(settings, demos)
            self.model = BuiltInModel(self.expert, *shape, self.rng, self.device)
        else:
            need_actions(demos, "A reward_net, which is given the action,")
            network = settings.reward_net, settings.reward_net_kwargs
            self.model = UserModel(*network, self.expert, runtime.seed, self.device)
        self.optimizers = [self.model.optimizer]
        # A generator that replays old steps needs their rewards to stay right.
        usual = 0.0 if settings.generator_is_ppo else 0.5
        replay = usual if settings.replay is None else settings.replay
        self._replayed = round(replay * settings.disc_batch_size)
        self._earlier = Reservoir(_KEPT_STEPS, _KEPT_BYTES, self.rng)

    def table(self, steps: Demos, policy: Policy) -> np.ndarray:
        """One row for each step, from which `logits` and `loss` are computed."""
        return self.model.rows(steps.transitions())

    def logits(self, table: Tensor) -> Tensor:
        return self.model(table)

    def loss(self, table: Tensor) -> Tensor:
        """The first half of the rows are the expert's."""
        penalty = gradient_penalties(
            self.model, table, self.mix(table), *self.penalties, self.model.input_std
        )
        return logistic_loss(self.logits(table)) + penalty

    def mix(self, table: Tensor) -> Tensor:
        return self._tensor(self.rng.random((len(table) // 2, 1), np.float32))

    def standardize(self, sides: list[Demos]) -> None:
        self.model.standardize(each.transitions() for each in sides)

    def learn(self, steps: Demos, policy: Policy) -> dict[str, float]:
        if not self.model.optimizer.steps:
            self.standardize([self._drawn(each, _FOR_STATISTICS) for each in (self.expert, steps)])
        sides = self._drawn(self.expert, steps.steps), steps
        newest = self._paired_tables(sides, policy)
        if self._replayed:
            self._earlier.add(pairs=newest)
        for _ in range(self.settings.disc_steps):
            loss = self.loss(self._batch(newest, self.settings.disc_batch_size, self._replayed))
            loss.backward(inputs=[p for each in self.optimizers for p in each.parameters])
            for optimizer in self.optimizers:
                optimizer.step(self.settings.disc_learning_rate)
        check_finite(loss, "disc_learning_rate")
        self._reward = self.model.reward()
        theirs, ours = (self.rewards(self._drawn(side, _SHOWN).transitions()) for side in sides)
        self.absorbing = absorbing_logits(
            self.absorption.shares(self.absorption.expert),
            self.absorption.past_shares(),
            np.concatenate([ours, theirs]),
        )
        logits = self.logits(self._batch(newest, _SHOWN, 0)).detach()
        expert, own = logits.cpu().numpy().reshape(2, -1)
        return {
            "disc_loss": logistic_loss(logits).item(),
            "disc_accuracy": float((expert > 0).mean() + (own <= 0).mean()) / 2,
            "reward_gap": float(theirs.mean() - ours.mean()),
        }

    def rewards(self, steps: Transitions) -> np.ndarray:
        return self._reward.values(steps, steps.actions, None)

    def state(self) -> dict[str, np.ndarray]:
        state = self.model.state() | self._earlier.state("earlier") | {"absorbing": self.absorbing}
        for index, optimizer in enumerate(self.optimizers):
            state |= optimizer.state(f"optimizer.{index}")
        return state

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.model.restore(state)
        self._earlier.restore(state, "earlier")
        for index, optimizer in enumerate(self.optimizers):
            optimizer.restore(state, f"optimizer.{index}")
        self.absorbing, self._reward = state["absorbing"], self.model.reward()

    def _paired_tables(self, sides: tuple[Demos, Demos], policy: Policy) -> np.ndarray:
        """Shape (steps, 2, columns). It is filled in parts, since a wide table is large."""
        count, width = sides[0].observations.shape
        size, pairs = _NUMBERS_AT_ONCE // width + 1, None
        for start, side in product(range(0, count, size), range(2)):
            table = self.table(sides[side].select(slice(start, start + size)), policy)
            pairs = np.empty((count, 2, table.shape[1]), np.float32) if pairs is None else pairs
            pairs[start : start + size, side] = table
        assert pairs is not None
        return pairs

    def _batch(self, newest: np.ndarray, size: int, replayed: int) -> Tensor:
        pairs = newest[self.rng.integers(len(newest), size=size - replayed)]
        if replayed:
            earlier = self._earlier.columns()["pairs"]
            pairs = np.concatenate([pairs, earlier[self.rng.integers(len(earlier), size=replayed)]])
        return self._tensor(np.concatenate([pairs[:, 0], pairs[:, 1]]))

    def _drawn(self, steps: Demos, count: int) -> Demos:
        return steps.select(self.rng.integers(steps.steps, size=count))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)


def absorbing_logits(
    expert_shares: np.ndarray, policy_shares: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """An absorbing state is one point, where the best logit is the log ratio of the visits.

    That is infinite if one side never gets there, so it is held within the logits of other steps.
    """
    ratios = np.log((expert_shares + _UNSEEN_SHARE) / (policy_shares + _UNSEEN_SHARE))
    return np.clip(ratios, *np.percentile(others, [1, 99]))


def convergence_warnings(metrics: dict[str, float]) -> list[str]:
    if metrics["disc_accuracy"] < _UNCONVERGED:
        return []
    return [
        f"The discriminator still tells {metrics['disc_accuracy']:.0%} of the steps apart, so the "
        "policy is unlike the expert. Raise --steps, or give more episodes."
    ]
