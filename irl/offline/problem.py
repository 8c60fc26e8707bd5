"""Demos as a batch-RL problem: in time order, split by episode, and with standardised rewards."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gymnasium import spaces

from ...demos.demos import Demos
from ...demos.spaces import width
from ...errors import OnlookerError
from ..accel.kernels import discount_backwards
from ..methods.cloning import Cloner, split_by_episode
from ..models.policy import Policy
from ..models.tabular import MOST_STATES

LEAST_EPISODES = 5


@dataclass(frozen=True, eq=False)
class Problem:
    demos: Demos  # each episode in one piece
    rewards: np.ndarray  # (N,) divided by `reward_unit`
    reward_unit: float
    training: np.ndarray  # rows
    held_out: np.ndarray
    gamma: float
    n_steps: int  # logged rewards in a critic's target
    device: str = "cpu"  # on which a method keeps its tensors

    @classmethod
    def of(cls, demos: Demos, held_out: float, seed: int, gamma: float, n_steps: int) -> "Problem":
        assert demos.rewards is not None
        if demos.episodes < LEAST_EPISODES:
            raise OnlookerError(
                f"Episodes must be held out, which takes at least {LEAST_EPISODES}, and the demos "
                f"have {demos.episodes}. Give more, mark where they end, or use --method bc."
            )
        in_order = (np.diff(demos.episode) >= 0).all()  # and then a wide log is not copied
        order = slice(None) if in_order else np.argsort(demos.episode, kind="stable")
        split = split_by_episode(demos.episode[order], held_out, np.random.default_rng(seed))
        rewards = demos.rewards[order].astype(np.float64)
        # Never centred: where episodes end, a constant is the worth of staying alive.
        std, size = rewards[split[0]].std(), np.abs(rewards).max()
        unit = float(std if std > 1e-6 * size else size or 1)
        unit *= n_steps  # neighbouring rewards are alike, so their sum varies this much more
        scaled = (rewards / unit).astype(np.float32)
        problem = cls(demos.select(order), scaled, unit, split[0], split[1], gamma, n_steps)
        if not all(len(problem.usable(rows)) for rows in split):
            raise OnlookerError(
                "Too few steps have a known next observation. Give longer episodes, or their "
                "next observations."
            )
        return problem

    def usable(self, rows: np.ndarray) -> np.ndarray:
        """Those from which a value can be backed up."""
        return rows[(self.demos.has_next | self.demos.terminated)[rows]]

    def clone(self, net_arch: Sequence[int], seed: int) -> Policy:
        """The behaviour policy μ, fitted to the training episodes."""
        demos = self.demos.select(self.training)
        cloner = Cloner(demos, seed, net_arch)
        cloner.fit(demos)
        return cloner.policy()

    @cached_property
    def age(self) -> np.ndarray:
        """(N,) each step's place in its episode."""
        episode = self.demos.episode
        return np.arange(len(episode)) - np.searchsorted(episode, episode)

    def looking_ahead(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From each row, over at most n steps: the discounted rewards, last row and discount."""
        demos, gamma = self.demos, self.gamma
        goes_on = np.append(((self.age > 0) & (demos.has_next | demos.terminated))[1:], False)
        last, total = np.arange(demos.steps), self.rewards.copy()
        discounts = np.full(demos.steps, gamma, np.float32)
        for _ in range(self.n_steps - 1):
            moving = goes_on[last]
            last += moving
            total += moving * discounts * self.rewards[last]
            discounts[moving] *= gamma
        return total, last, discounts * ~demos.terminated[last]

    def value_range(self, least_std: float = 1.0) -> tuple[float, float]:
        """The standard deviation and mean of the data's own discounted returns, for critics."""
        demos, rewards, gamma = self.demos, self.rewards.astype(np.float64), self.gamma
        continues = np.append(self.age[1:] > 0, False)
        rewards[~continues & ~demos.terminated] += gamma * rewards.mean() / (1 - gamma)
        returns = discount_backwards(rewards[:, None], continues, gamma)[self.training]
        return max(float(returns.std()), least_std), float(returns.mean())


def horizon_of(demos: Demos) -> int:
    """The mean length at which the log cuts episodes, or else its limit or its longest episode."""
    lengths, cut = (demos.episode_sums(x) for x in (np.ones(demos.steps), demos.truncated))
    if cut.any():
        return round(lengths[cut > 0].mean())
    return demos.time_limit or int(np.unique(demos.episode, return_counts=True)[1].max())


def is_tabular(demos: Demos) -> bool:
    both = demos.observation_space, demos.action_space
    finite = all(isinstance(space, spaces.Discrete) for space in both)
    return finite and width(both[0]) <= MOST_STATES


def check_action_scale(demos: Demos, task_name: str) -> None:
    """Refuse actions in other units than the task's. Samples that overshoot it are let through."""
    space = demos.action_space
    if not isinstance(space, spaces.Box) or not space.is_bounded() or demos.learner:
        return
    low, high = space.low.ravel(), space.high.ravel()
    least, most = demos.actions.min(axis=0), demos.actions.max(axis=0)
    span = high - low
    far = (demos.actions < low - span) | (demos.actions > high + span)
    # Clipping leaves piles at the bounds that the logger knew, which should be the task's.
    piled = [np.mean(demos.actions == end, axis=0) > 0.01 for end in (least, most)]
    moved = np.maximum(abs(least - low), abs(most - high)) > 0.05 * span
    smooth = np.array([len(np.unique(column[:10_000])) > 50 for column in demos.actions.T])
    wrong = (far.mean(axis=0) > 0.25) | (piled[0] & piled[1] & moved & smooth)
    if wrong.any():
        column = int(wrong.argmax())
        raise OnlookerError(
            f"Action {column} runs from {least[column]:g} to {most[column]:g} in the demos, but "
            f"from {low[column]:g} to {high[column]:g} in {task_name}. Rescale the actions to the "
            "task's units."
        )
