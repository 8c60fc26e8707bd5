"""Absorbing states (Kostrikov et al., 2019), for the methods that train against an expert.

A terminating step leads to an absorbing state, which earns a reward of its own for ever. So adding
a constant to the reward changes nothing, and its sign cannot decide whether the agent tries to
survive. There are two such states: one after the endings that the expert seeks, and one after all
others. Which is which follows from ranking the expert above all of the generator's policies.
"""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from ....demos.demos import Demos
from ....features import Transitions
from ...models.endings import Endings
from ...models.reward import Reward
from ..ending_kinds import Evidence
from ..endings import chosen_endings, describe_endings, evidence_of, reward_finishing, step_rewards
from ..usual_ending import exact_ending, share_ending_in
from .final_states import FinalStates
from .reservoir import Reservoir

_MOST_ROWS, _MOST_BYTES = 8192, 2**25
_OTHER_ENDINGS = 0.1  # the share that shows an exact ending to be more than the mark of any


def absorbed_share(terminated: np.ndarray, gamma: float) -> float:
    """The share of the time in an absorbing state, if each visit lasts the discount's horizon."""
    absorbed = terminated.sum() / (1 - gamma)
    return float(absorbed / (absorbed + len(terminated)))


def with_absorption(
    rewards: np.ndarray, absorbing: np.ndarray | float, terminated: np.ndarray, gamma: float
) -> np.ndarray:
    """A terminating step also earns the discounted sum of the rewards of its absorbing state."""
    return rewards + terminated * (gamma / (1 - gamma) * absorbing)


class Absorption:
    """How the expert's episodes end, and the policies'. Pairs of numbers are (other, good)."""

    def __init__(self, expert: Demos, gamma: float, choice: str, seed: int) -> None:
        self.expert, self.gamma, self.choice = expert, gamma, choice
        self.good: Endings | None = None
        rng = np.random.default_rng([seed, 1])
        self._steps, self._ends = (Reservoir(_MOST_ROWS, _MOST_BYTES, rng) for _ in range(2))
        self._lengths: Counter[int] = Counter()  # so far, of the episodes that go on
        self._absorbed: list[float] = []
        self._finals = FinalStates(expert)

    @property
    def saw_an_end(self) -> bool:
        return bool(self._ends.held or self.expert.terminated.any())

    def observe(self, steps: Demos) -> None:
        """The policy's newest steps."""
        self._lengths.update(dict(zip(*np.unique(steps.episode, return_counts=True), strict=True)))
        lengths = np.array([self._lengths.pop(each) for each in steps.episode[steps.ended]], int)
        states = steps.next_observations[steps.terminated]
        self._ends.add(states=states, lengths=lengths[steps.terminated[steps.ended]])
        self._steps.add(**steps.columns())
        self.expert = self._finals.learn_from(steps)
        self._absorbed.append(absorbed_share(steps.terminated, self.gamma))
        # The evidence changes ever more slowly, so it is weighed whenever it has doubled.
        if len(self._absorbed).bit_count() == 1:
            self.good = self.weigh(imitating=True)

    def kind(self, steps: Transitions) -> np.ndarray:
        """(N,) 1 for a good ending, and 0 for any other step."""
        return (
            np.zeros(len(steps.terminated), int)
            if self.good is None
            else self.good(steps).astype(int)
        )

    def shares(self, steps: Demos) -> np.ndarray:
        """Of the time that these steps spend in each absorbing state."""
        states = steps.next_observations[steps.terminated]
        return absorbed_share(steps.terminated, self.gamma) * self._split(states)

    def past_shares(self) -> np.ndarray:
        """`shares`, over all the policies so far."""
        return np.mean(self._absorbed) * self._split(self._ends.columns()["states"])

    def past_steps(self) -> Demos:
        """A sample of all the policies' steps, in no order."""
        columns: dict[str, Any] = self._steps.columns()
        if "features" not in columns:
            columns |= {"features": None, "feature_names": ()}
        return replace(self.expert, **columns)

    def state(self) -> dict[str, np.ndarray]:
        good = {} if self.good is None else self.good.arrays()
        kept = self._steps.state("steps") | self._ends.state("ends")
        return good | kept | self._finals.state() | {"absorbed": np.array(self._absorbed)}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._steps.restore(state, "steps")
        self._ends.restore(state, "ends")
        self.expert = self._finals.restore(state)
        self._absorbed, self.good = state["absorbed"].tolist(), Endings.from_arrays(state)

    def value_endings(self, reward: Reward) -> dict[str, Any]:
        """As `endings.value_endings`. A saved reward must hold for agents that outdo the expert."""
        good = self.weigh(imitating=False)
        if good is not None:
            reward_finishing(reward, good, self.past_steps(), self.expert)
        elif self.choice == "bad":  # although an expert may fail more often than the policies
            lowest = step_rewards(reward, self.expert)[0]
            reward.set_endings(Endings.everywhere(0.0), shift=max(-lowest, 0.0))
        summary = describe_endings(good, self._evidence(), self.choice)
        if good is None and self.choice == "auto" and not self.expert.terminated.any():
            summary["notes"] = []  # an expert that never terminates seeks no ending
        return summary

    def weigh(self, imitating: bool, better: Evidence | None = None) -> Endings | None:
        """The good endings, by the `better` evidence if it shows any, or else by that so far."""
        if self.choice == "auto" and not self.expert.terminated.any():
            return None
        good = better and chosen_endings(self.choice, better)
        good = good or chosen_endings(self.choice, self._evidence(), imitating)
        # A landing at rest lies among gentle crashes, but only it repeats exactly.
        if self.choice == "auto" and (exact := exact_ending(self.expert)):
            ends = self._ends.columns()["states"]
            is_usual = share_ending_in(exact, self.expert) > 0.5
            if is_usual and (good or (1 - exact.at(ends)).sum() > _OTHER_ENDINGS * len(ends)):
                return exact
        return good

    def _split(self, states: np.ndarray) -> np.ndarray:
        good = self.good.at(states).mean() if self.good is not None and len(states) else 0.0
        return np.array([1 - good, good])

    def _evidence(self) -> Evidence:
        expert, ends = evidence_of(self.expert, np.ones(self.expert.steps)), self._ends.columns()
        # Where only a share of the endings is kept, as great a share of the steps counts.
        steps = (
            self._steps.offered * max(self._ends.held, 1) / max(self._ends.offered, 1),
            self.expert.steps * max(len(expert.states), 1) / max(self.expert.terminated.sum(), 1),
        )
        return Evidence(
            np.vstack([ends["states"], expert.states]),
            np.concatenate([np.zeros(self._ends.held), expert.ranks]),
            np.concatenate([ends["lengths"], expert.lengths]),
            expert.timeouts,
            np.array([0.0, 1.0]),
            np.array(steps),
            np.vstack([self._steps.columns()["observations"], expert.ongoing]),
            len(expert.states),
        )
