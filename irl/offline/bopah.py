"""Batch optimisation of policy and hyperparameter (Lee, Lee, Vrancx, Kim and Kim, 2020).

KLAC, whose weights ξₖ = exp(β + ηₖ) climb the unregularised return J on held-out episodes. A third
block Qᵛ values the policy on those alone. With the critics and the visits ρ held,

    J(ξ) = Σₛ ρ(s) Σₐ π_ξ(a|s) Qᵛ(s, a),   where π_ξ ∝ μ exp[(Qʳ + Σ ξₖ Qᵏ) / α].

Its gradient is made of the paper's covariances, such as ∂J/∂β = −Σₛ ρ(s) Cov(Qʳ, Qᵛ) / α. So the
weight falls where training and held-out data agree about the actions. The visits ρ are importance
weights on the held-out episodes.

That gradient sees noise, but not drift: the held-out critics know as little of unvisited states as
the others, so on a large log it lowers β without end. Where the task can be modelled, ∂J/∂β
therefore comes from rollouts (`drift.py`), and the critics only share the weight among the states.

Departures: the schedule is a share of the budget; states are drawn in proportion to ρ, in place of
a sum over episodes; only the ratio in ρ is clipped, and not its discount; the sum over actions
is over one sample; centres are farthest points; the KL critics are no wider than the others.
"""

import math
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
import torch
from annotated_types import Ge, Le
from scipy.spatial.distance import pdist
from torch import Tensor

from ...errors import OnlookerError
from ..learners.base import fields_from, part_of
from ..methods.base import Needs
from ..models.modules import FlatAdam
from ..settings import (
    Count,
    NonNegative,
    Positive,
    Share,
    as_json,
    settings_class,
    stored_as,
    warn_unused,
)
from .actors import as_tensor
from .base import CriticSettings, Improver
from .counted import CountedImprover, point_out_unused
from .critics import Batch, Block, pair
from .drift import DriftObjective
from .dynamics import can_model
from .klac import KLAC, KLACImprover
from .problem import Problem, is_tabular

_MOST_LOG_RATIO = 7.0
_MOST_LOCAL = math.log(2)  # of |ηₖ|
_CANDIDATES = 10_000  # states that may become a centre
_HELD_OUT_ROWS = 20_000  # at most, for one hypergradient
_STATES, _DRAWS = 128, 20
_FLOOR = 0.005
_ROLLOUT_EVERY = 4  # hypergradient steps, which share one difference

_Centers = Annotated[int, Ge(0), Le(1000)]


@settings_class
class BOPAH(CriticSettings):
    needs: ClassVar[Needs] = KLAC.needs

    kl_weight: Positive = 1.0  # at the start
    min_kl_weight: Positive | None = stored_as(0.32)  # 0.005, or without models 0.32
    max_kl_weight: Positive = 250.0  # both bound the common factor; a state may halve or double it
    n_centers: _Centers = 20  # of the features; with none the weight is the same in every state
    warmup: Annotated[float, Ge(0), Le(0.99)] = 0.2  # share of the steps before the weight moves
    hyper_steps: Count = 100  # spaced evenly over the rest
    hyper_learning_rate: Positive = 0.1
    model_steps: Annotated[int, Ge(0)] = 6000  # at most --steps; with 0 there are no models
    model_horizon: Count = 500  # steps of a rollout, at most
    halt_quantile: Share = 0.9995  # of the models' disagreement on the log, beyond which one halts
    least_rollout_kl: NonNegative = 0.004  # from the clone. Below it the critics give the gradient

    def __post_init__(self) -> None:
        least = self.min_kl_weight or _FLOOR
        if not least <= self.kl_weight <= self.max_kl_weight:
            raise OnlookerError(
                f"kl_weight={self.kl_weight} is not from min_kl_weight={least} to "
                f"max_kl_weight={self.max_kl_weight}. Change one of them."
            )

    def start(self, problem: Problem, steps: int, seed: int) -> Improver:
        if is_tabular(problem.demos):
            point_out_unused(self, problem, steps, tuned=True)
            return CountedImprover(problem, None, bool(self.n_centers), steps)
        klac = KLACImprover(self, problem, steps, seed, features=self.n_centers + 1)
        klac.tuner = WeightTuner(self, klac)
        return klac


@settings_class
@fields_from(BOPAH)
class BOPAHSingle(CriticSettings):
    needs: ClassVar[Needs] = KLAC.needs

    min_kl_weight: Positive | None = stored_as(0.16)  # 0.005, or without models 0.16
    max_kl_weight: Positive = 500.0
    n_centers: _Centers = 0

    start = BOPAH.start

    def __post_init__(self) -> None:
        part_of(self, BOPAH)  # which checks the bounds


class WeightTuner:
    """Moves the coefficients ξ of `klac` as that trains."""

    def __init__(self, settings: BOPAH, klac: KLACImprover) -> None:
        self.settings, self.klac, problem, steps = settings, klac, klac.problem, klac.steps
        distinct = list(dict.fromkeys(klac.rng.choice(klac.rows, _CANDIDATES).tolist()))
        candidates = klac.clone.normalizer(problem.demos.observations[distinct])
        centres = farthest_points(candidates, settings.n_centers)
        distances = pdist(centres, "sqeuclidean")
        typical = np.median(distances[distances > 0]) if distances.any() else 1.0
        self._centres = as_tensor(centres, problem.device)
        self._bandwidth = 0.5 * math.sqrt(typical / 2)
        self._held_out = problem.usable(problem.held_out)
        self.held_out_block = Block(
            settings, klac.data, self._held_out, klac.rng, steps, 1, *klac.range
        )
        due = np.linspace(settings.warmup * steps, steps, settings.hyper_steps, endpoint=False)
        self._due = set(np.ceil(due).astype(int).tolist())
        if len(self._due) < settings.hyper_steps:
            warn_unused(settings, ["hyper_steps"], f"beyond {len(self._due)}, with so few --steps")
        logs = [math.log(settings.kl_weight)] + [0.0] * (settings.n_centers + 1)  # β, then the ηₖ
        self._logs = torch.tensor(logs, device=problem.device, requires_grad=True)
        self._tuner = FlatAdam(self._logs)
        self._tuner_steps = torch.zeros(1, dtype=torch.int64)
        self._hypergradient = torch.zeros(1)
        self._rolls_out = torch.tensor([bool(settings.model_steps) and can_model(problem.demos)])
        if not can_model(problem.demos):
            warn_unused(
                settings,
                ["model_steps", "model_horizon", "halt_quantile", "least_rollout_kl"],
                "on discrete observations",
            )

    @cached_property
    def _drift(self) -> DriftObjective:
        """A resumed run fits the same models again."""
        klac, steps = self.klac, min(self.settings.model_steps, self.klac.steps)
        return DriftObjective(self.settings, klac.problem, klac.clone, steps, klac.seed)

    def metrics(self) -> dict[str, float | None]:
        hypergradient = self._hypergradient.item() if self._tuner_steps else None
        return {"hypergradient": hypergradient}

    def features(self, states: Tensor) -> Tensor:
        return rbf_features(states, self._centres, self._bandwidth)

    def step(self, number: int) -> None:
        batch = self.klac.data.sample(self._held_out, self.klac.rng, self.settings.batch_size)
        pairs = self._policy_pairs(batch, self.klac.actions.draws)
        self.held_out_block.update(number, batch, pairs, batch.rewards)
        if number in self._due:
            self._tune()

    def tensors(self) -> dict[str, Tensor]:
        return {
            **self.held_out_block.tensors("held_out"),
            "logs": self._logs,
            "logs.moments": self._tuner.moments,
            "logs.steps": self._tuner_steps,
            "logs.hypergradient": self._hypergradient,
            "logs.rolls_out": self._rolls_out,
        }

    def _tune(self) -> None:
        """One step of β and the ηₖ up J."""
        settings, (rows, visits) = self.settings, self._visits()
        batch = self.klac.data.at(self.klac.rng.choice(rows, _STATES, p=visits / visits.sum()))
        pairs = self._policy_pairs(batch, _DRAWS)
        q_reward, q_kl, q_held_out = (
            block.lower_bound(block.advantage(pairs, frozen=True)).view(_DRAWS, _STATES, -1)
            for block in (self.klac.reward_block, self.klac.kl_block, self.held_out_block)
        )
        beta, eta = self._logs[0], self._logs[1:]
        xi = (beta + (eta if settings.n_centers else eta.detach())).exp()
        values = held_out_values(xi, self.features(batch.states), q_reward, q_kl, q_held_out)
        (gradient,) = torch.autograd.grad(values.mean(), self._logs)
        done, rate = int(self._tuner_steps), settings.hyper_learning_rate
        floor = as_json(settings)["min_kl_weight"]
        slope = gradient[0].item() * self.klac.problem.reward_unit
        if self._rolls_out:
            if done % _ROLLOUT_EVERY == 0:
                self._hypergradient[0] = self._by_rollouts(done) or slope
            # The two gradients differ in scale, and rollouts are noisy: so signs, in falling steps.
            gradient[0] = self._hypergradient.sign().item()
            floor, rate = settings.min_kl_weight or _FLOOR, rate * (1 - done / len(self._due))
        else:
            self._hypergradient[0] = slope
        self._tuner.steps = done
        self._tuner.minimize(-(gradient * self._logs).sum(), rate)
        self._tuner_steps += 1

        with torch.no_grad():
            beta.clamp_(math.log(floor), math.log(settings.max_kl_weight))
            if self._rolls_out:
                eta.sub_(eta.mean())  # or they would lower the weight together, in β's place
            eta.clamp_(-_MOST_LOCAL, _MOST_LOCAL)
            self.klac.coefficients.copy_((beta + eta).exp())

    def _by_rollouts(self, done: int) -> float | None:
        """None while the policy is so near the clone that a difference would be all noise."""
        klac = self.klac
        if (klac.metrics()["kl"] or 0) < self.settings.least_rollout_kl:
            return None
        return self._drift.gradient(klac.policy, klac.seed + done)

    @torch.no_grad()
    def _policy_pairs(self, batch: Batch, draws: int) -> Tensor:
        actions = self.klac.actions.sample(
            self.klac.outputs(batch.states), batch.behaviour, self.klac.rng, draws
        )
        return pair(batch.states, actions)

    def _visits(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows of some held-out episodes, as far as the discount reaches, and their ρ."""
        problem, gamma = self.klac.problem, self.klac.problem.gamma
        rows = problem.held_out[gamma ** problem.age[problem.held_out] > 0.01]
        if len(rows) > _HELD_OUT_ROWS:
            ids, index = np.unique(problem.demos.episode[rows], return_inverse=True)
            rows = rows[
                self.klac.rng.permutation(len(ids))[index] <= len(ids) * _HELD_OUT_ROWS / len(rows)
            ]
        self.klac.to_host()
        steps = problem.demos.observations[rows], problem.demos.actions[rows]
        ratios = self.klac.policy.log_probability(*steps) - self.klac.clone.log_probability(*steps)
        return rows, importance_weights(ratios, problem.age[rows], gamma)


def held_out_values(
    xi: Tensor, features: Tensor, q_reward: Tensor, q_kl: Tensor, q_held_out: Tensor
) -> Tensor:
    """Σₐ π_ξ(a|s) Qᵛ(s, a) of each state, less its present value, scaled for an unbiased gradient.

    The values, shaped (draws, states, outputs), are of actions drawn from the present π_ξ. Another
    ξ would weight them by the ratio of the two policies.
    """
    logits = (q_reward.squeeze(2) + q_kl @ xi) / (features @ xi)
    weights, draws = (logits - logits.detach()).softmax(0), len(logits)
    advantages = (q_held_out - q_held_out.mean(0)).squeeze(2)
    return (weights * advantages).sum(0) * draws / (draws - 1)


def importance_weights(log_ratios: np.ndarray, age: np.ndarray, gamma: float) -> np.ndarray:
    """γᵗ Π_{i<t} π/μ along consecutive episodes, where `age` is t."""
    before = np.cumsum(log_ratios, dtype=np.float64) - log_ratios
    within = before - before[np.arange(len(age)) - age]
    return gamma**age * np.exp(within.clip(-_MOST_LOG_RATIO, _MOST_LOG_RATIO))


def farthest_points(states: np.ndarray, count: int) -> np.ndarray:
    chosen, nearest = np.zeros(count, int), np.full(len(states), np.inf)
    squares = np.einsum("ni,ni->n", states, states)
    for index in range(1, count):
        last = chosen[index - 1]
        nearest = np.minimum(nearest, squares - 2 * (states @ states[last]) + squares[last])
        chosen[index] = nearest.argmax()
    return states[chosen]


def rbf_features(states: Tensor, centres: Tensor, bandwidth: float) -> Tensor:
    """An RBF for each centre after one feature for elsewhere, adding up to 1."""
    # Smaller values would become subnormal numbers, which are very slow.
    rbfs = (torch.cdist(states, centres).square() / (-2 * bandwidth)).clamp(min=-40).exp()
    total = rbfs.sum(1, keepdim=True)
    return torch.cat([(1 - total).relu(), rbfs], 1) / total.clamp(min=1)
