"""Learning from a Learner (Jacq et al., 2019) from samples, for Discrete observations and actions.

A reward r(s) and a first policy π_0 decide every later policy, through π_{k+1} ∝ exp(Q_k / α).
We unroll those steps and maximise the likelihood of each stage's actions:

    Σ_k Σ_{s,a} N_k(s, a) ln π_k(a|s) − reward_penalty ‖r‖₁ − policy_penalty ‖π_0's logits‖²

The L1 norm says that most states have one reward. Without it, seldom visited states take on wild
ones. Each state in which episodes end has a reward for arriving, so a goal can differ from a hole.

Departures: the paper clones each policy and regresses on its logarithm, which is mostly noise for
actions that were seldom taken; and the dynamics are not known here, but counted in the demos.
"""

from typing import ClassVar, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from ....demos.demos import Demos
from ....demos.spaces import width
from ....errors import OnlookerError
from ...live_log import log_fit
from ...models.endings import Endings
from ...models.tabular import TabularReward, table_index
from ...runtime import Runtime, limit_threads, progress
from ...settings import Count, Discount, NonNegative, Positive, settings_class
from ..base import Needs, Recovery
from ..endings import EndingsChoice, check_endings
from .stalling import prevent_stalling

_MOST_MOVES = 1500  # the time grows with the cube of states × actions


class Counts(NamedTuple):
    """What the likelihood needs of the demos."""

    actions: Tensor  # N_k(s, a)
    dynamics: Tensor  # P(s'|s, a) of the steps that go on
    endings: Tensor  # the same of those that terminate, for each s' in which some do

    @classmethod
    def of(cls, demos: Demos, device: str = "cpu") -> "Counts":
        arrays = action_counts(demos), *counted_dynamics(demos)
        return cls(*(torch.tensor(array, device=device) for array in arrays))

    @property
    def sizes(self) -> list[int]:
        """Of the parameters: the rewards of states, those of endings, and π_0's logits."""
        states, actions, endings = self.endings.shape
        return [states, endings, states * actions]

    def reward_table(self, parameters: Tensor) -> Tensor:
        """The expected reward of each state and action."""
        states, endings, _ = parameters.split(self.sizes)
        return states[:, None] + self.endings @ endings


@settings_class
class TabularLfL:
    needs: ClassVar[Needs] = Needs(stages=2, tabular=True)
    makes_reward: ClassVar[bool] = True

    alpha: Positive = 0.3  # the entropy weight assumed of the learner
    gamma: Discount = 0.96
    reward_penalty: Positive = 0.3
    policy_penalty: Positive = 10.0  # draws the first policy towards the uniform one
    iterations: Count = 100  # at most
    smoothing: Positive = 0.1  # |r| is √(r² + this²), which has a gradient at zero
    damping: Positive = 100.0  # of the first step
    tolerance: NonNegative = 1e-3  # a gain in log-likelihood under which the fit has converged
    endings: EndingsChoice = "auto"  # good rewards every termination; bad keeps the fit as it is

    def __post_init__(self) -> None:
        check_endings(self.endings)

    def fit(self, demos: Demos, runtime: Runtime) -> Recovery:
        observations, actions = demos.observation_space, demos.action_space
        assert isinstance(observations, spaces.Discrete) and isinstance(actions, spaces.Discrete)
        if observations.n * actions.n > _MOST_MOVES:
            raise OnlookerError(
                f"lfl-tabular handles {_MOST_MOVES:,} pairs of a state and an action, not "
                f"{observations.n * actions.n}. Use --method lfl."
            )
        counts = Counts.of(demos, runtime.device)
        with limit_threads(1):
            reward = _as_reward(self.maximize(counts), counts, demos)
        summary = {
            "untried_moves": int((counts.actions.sum(0) == 0).sum()),
            "notes": prevent_stalling(reward, demos, self.endings),
        }
        return Recovery(reward=reward, summary=summary)

    def log_policies(self, parameters: Tensor, counts: Counts) -> Tensor:
        """ln π_k(a|s), shape (stages, states, actions)."""
        rewards, future = counts.reward_table(parameters), self.gamma * counts.dynamics
        identity = torch.eye(len(rewards), dtype=rewards.dtype, device=rewards.device)
        logs = [parameters.split(counts.sizes)[-1].view_as(rewards).log_softmax(1)]
        for _ in counts.actions[1:]:
            policy, soft_rewards = logs[-1].exp(), rewards - self.alpha * logs[-1]
            # V solves V = E_π[r − α ln π + γ P V]. One Newton step from the solution has the same
            # value and first derivative, and spares autograd a matrix for each parameter.
            fixed = policy.detach()
            visits = torch.linalg.inv(identity - (fixed[:, None] @ future)[:, 0])
            solution = visits @ (fixed * soft_rewards.detach()).sum(1)
            backup = (policy * (soft_rewards + future @ solution)).sum(1)
            values = solution + visits @ (backup - solution)
            logs.append(((rewards + future @ values) / self.alpha).log_softmax(1))
        return torch.stack(logs)

    def penalty(self, parameters: Tensor, counts: Counts) -> Tensor:
        rewards, logits = parameters.tensor_split([-counts.sizes[-1]])
        l1_norm = (rewards.square() + self.smoothing**2).sqrt().sum()
        return self.reward_penalty * l1_norm + self.policy_penalty * logits.square().sum()

    def loss(self, parameters: Tensor, counts: Counts) -> Tensor:
        log_likelihood = (counts.actions * self.log_policies(parameters, counts)).sum()
        return self.penalty(parameters, counts) - log_likelihood

    def derivatives(self, parameters: Tensor, counts: Counts) -> tuple[Tensor, Tensor]:
        """The loss's gradient, and its curvature with the Fisher matrix for the likelihood's."""
        point = parameters.detach().requires_grad_()
        logs = self.log_policies(point, counts)
        loss = self.penalty(point, counts) - (counts.actions * logs).sum()
        (gradient,) = torch.autograd.grad(loss, point, retain_graph=True)
        scores = _jacobian_columns(logs.flatten(), point)
        expected = counts.actions.sum(2, keepdim=True) * logs.detach().exp()
        fisher = scores * expected.flatten() @ scores.T
        # The penalty's curvature is that of the parabola about zero that touches it from above.
        size = parameters.abs().clamp(min=1e-9).requires_grad_()
        (growth,) = torch.autograd.grad(self.penalty(size, counts), size)
        return gradient, fisher + torch.diag(growth / size.detach())

    def maximize(self, counts: Counts) -> Tensor:
        """The parameters, by damped Fisher scoring.

        Each improvement divides by α, so the loss is too ill-conditioned for gradients alone.
        """
        parameters, damping = counts.actions.new_zeros(sum(counts.sizes)), self.damping
        identity = torch.ones_like(parameters).diag()
        loss = self.loss(parameters, counts)
        gradient, curvature = self.derivatives(parameters, counts)
        with progress("Fitting lfl-tabular", self.iterations) as advance:
            for _ in range(self.iterations):
                advance(1)
                step = torch.linalg.solve(curvature + damping * identity, gradient)
                gain = loss - self.loss(parameters - step, counts)
                if not gain > 0:
                    damping *= 4
                    continue
                parameters, loss, damping = parameters - step, loss - gain, damping / 3
                log_fit("lfl-tabular", 1, loss=float(loss), damping=damping)
                if gain < self.tolerance and damping < self.damping / 1000:
                    break
                gradient, curvature = self.derivatives(parameters, counts)
        return parameters


def _as_reward(parameters: Tensor, counts: Counts, demos: Demos) -> TabularReward:
    """Where the log lacks the state of an ending, a step gets its expected reward."""
    both, ends = (demos.observation_space, demos.action_space), demos.terminated
    if not (ends.any() and demos.has_next[ends].all()):
        return TabularReward(*both, counts.reward_table(parameters).cpu().numpy())
    states, endings, _ = (part.cpu().numpy() for part in parameters.split(counts.sizes))
    reward = TabularReward(*both, states[:, None].repeat(width(demos.action_space), axis=1))
    terminal = np.unique(demos.next_observations[ends].argmax(axis=1))
    reward.set_endings(Endings.of_states(terminal, endings))
    return reward


def _jacobian_columns(outputs: Tensor, inputs: Tensor) -> Tensor:
    """Shape (inputs, outputs). Differentiating uᵀJ by u takes one pass an input, not an output.

    `torch.func.jacfwd` gives the same, but takes seconds to start and twice as long a call.
    """
    u = torch.zeros_like(outputs, requires_grad=True)
    product = torch.autograd.grad(outputs, inputs, u, create_graph=True)
    directions = torch.ones_like(inputs).diag()
    return torch.autograd.grad(product, u, directions, is_grads_batched=True)[0]


def action_counts(demos: Demos) -> np.ndarray:
    """N_k(s, a), shape (stages, states, actions)."""
    counts = np.zeros((demos.stages, width(demos.observation_space), width(demos.action_space)))
    stage = np.unique(demos.stage, return_inverse=True)[1]
    np.add.at(counts, (stage, *table_index(demos.transitions(), demos.action_space)), 1)
    return counts


def counted_dynamics(demos: Demos) -> tuple[np.ndarray, np.ndarray]:
    """P(s'|s, a) as observed, of the steps that go on and of those that terminate.

    A move that was never tried is taken to stay put. An ending whose state is unknown is named by
    the state before it.
    """
    states, actions = width(demos.observation_space), width(demos.action_space)
    outcomes = np.zeros((states, actions, 2 * states))
    outcome = demos.next_observations.argmax(axis=1) + states * demos.terminated
    index = *table_index(demos.transitions(), demos.action_space), outcome
    np.add.at(outcomes, index, demos.has_next | demos.terminated)
    outcomes += ~outcomes.any(axis=2, keepdims=True) * np.eye(states, 2 * states)[:, None]
    dynamics, endings = np.split(outcomes / outcomes.sum(axis=2, keepdims=True), 2, axis=2)
    return dynamics, endings[:, :, endings.any(axis=(0, 1))]
