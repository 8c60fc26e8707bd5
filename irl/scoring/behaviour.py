"""An agent's behaviour beside a learner's, on a scale from a random policy (0) to its end (1).

Progress is measured by rewards that the log speaks for. Likeness needs none: it compares the
distributions of the observations, and of the distances that the learner shortened.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ...demos.demos import Demos
from ...features import Transitions
from ...features.generic import Term, term_values
from ...features.wide import shortened_distances
from ..models.reward import Reward, logged_values

SIGNIFICANT = 2.0  # standard errors
_LONGEST_HORIZON = 1000
_SEGMENTS = 32  # from which a standard error comes
_LAST_STEPS = 16_384, 65_536  # a tenth of the log, within these limits, is the learner's end
_MOST_NUMBERS, _MOST_ROWS, _MOST_COLUMNS = 2**22, 8192, 64
_QUANTILES = np.linspace(0.05, 0.95, 10)
_BLUR = 0.1  # standard deviations
_EXTRAPOLATION = 3  # times the change over the log's second half, by which an agent may go on


class Worth(NamedTuple):
    value: float
    error: float

    def exceeds(self, other: "Worth") -> bool:
        margin = SIGNIFICANT * np.hypot(self.error, other.error) + 1e-6 * abs(other.value)
        return bool(self.value - other.value > margin)


class Comparison(NamedTuple):
    own_progress: float | None  # under the reward that the agent was trained on
    progress: float | None  # the least under any of the rewards
    likeness: float  # where it may have gone on in the direction that the learner still took
    reach: float  # how far it came along the learner's way, however far beyond it went
    difference: str  # the greatest, in words
    terminated: float  # the share of its episodes
    length: float


def worth(reward: Reward, steps: Demos, time_limit: int | None) -> Worth:
    """About an episode's return: m / (h + 1/T), for a mean reward m and a hazard h of terminating.

    Unlike a sum over episodes it needs no whole ones, and a penalty counts less for coming later.
    """
    values = logged_values(reward, steps).astype(float)
    span = horizon(steps, time_limit)
    value = float(values.mean() * span)
    parts = np.array_split(values - value * steps.terminated, min(_SEGMENTS, len(values)))
    return Worth(value, span * np.std([part.mean() for part in parts]) / np.sqrt(len(parts)))


def horizon(steps: Demos, time_limit: int | None) -> float:
    return 1 / (steps.terminated.mean() + 1 / min(time_limit or np.inf, _LONGEST_HORIZON))


def part_of(demos: Demos, time: float) -> Demos:
    """Whole stages about this share of the way through a log."""
    size = min(int(np.clip(demos.steps // 10, *_LAST_STEPS)), max(demos.steps // 4, 1))
    start = round((demos.steps - size) * time)
    first, last = demos.stage[[start + size // 8, start + size - 1 - size // 8]]
    return demos.select(slice(*np.searchsorted(demos.stage, [first, last + 1])))


def terminated_share(steps: Demos) -> float:
    return float(steps.terminated.sum() / max(steps.ended.sum(), 1))


def mean_length(steps: Demos) -> float:
    return float(steps.steps / max(steps.ended.sum(), 1))


def seeks_endings(demos: Demos) -> bool:
    """Whether the learner ends most of its episodes, and clearly sooner than it once did."""
    parts = [part_of(demos, time) for time in np.linspace(0, 1, 10)]
    ends, rates = parts[-1].terminated.sum(), [part.terminated.mean() for part in parts]
    margin = 1.25 * (1 + SIGNIFICANT * np.sqrt(2 / max(ends, 1)))
    return terminated_share(parts[-1]) > 0.5 and bool(rates[-1] > margin * min(rates))


@dataclass(frozen=True)
class Scale:
    random: Demos
    last: Demos
    rewards: Sequence[Reward]  # that the log speaks for
    time_limit: int | None
    signals: list[Term]
    knots: np.ndarray  # (quantiles, signals)
    blur: np.ndarray  # (signals,): within so much of a knot, a value counts on both sides
    start: np.ndarray  # (quantiles, signals): the share of a random policy's steps above each
    middle: np.ndarray
    end: np.ndarray

    @classmethod
    def of(
        cls, demos: Demos, random: Demos, rewards: Sequence[Reward], time_limit: int | None
    ) -> "Scale":
        parts = [random, *(part_of(demos, time) for time in np.linspace(0, 1, 9))]
        samples = [_sample(part) for part in parts]
        signals = _signals(samples[0], samples[-1])
        values = [term_values(signals, sample, None) for sample in samples]
        knots = np.quantile(np.vstack(values), _QUANTILES, axis=0)
        # An expert can hold a state so exactly that any other agent would lie wholly to one side.
        blur = _BLUR * np.vstack([values[0], values[-1]]).std(axis=0) * (demos.stages == 1)
        shares = (_shares_above(values[at], knots, blur) for at in (0, 5, -1))
        return cls(random, parts[-1], rewards, time_limit, signals, knots, blur, *shares)

    def progress(self, reward: Reward, agent: Demos) -> float | None:
        """None where this reward does not put the learner above a random policy."""
        low, high, own = (
            worth(reward, x, self.time_limit) for x in (self.random, self.last, agent)
        )
        return (own.value - low.value) / (high.value - low.value) if high.exceeds(low) else None

    def compare(self, agent: Demos, reward: Reward) -> Comparison:
        own = self.progress(reward, agent)
        known = [own, *(self.progress(each, agent) for each in self.rewards)]
        deviation, way = self._deviation(agent), self.end - self.start
        onward = _EXTRAPOLATION * (self.end - self.middle)
        excess = deviation - deviation.clip(np.minimum(onward, 0), np.maximum(onward, 0))
        return Comparison(
            own,
            min((each for each in known if each is not None), default=None),
            self._nearness(excess),
            float(1 + np.minimum(deviation * way, 0).sum() / self._distance),
            self._in_words(int(np.square(excess).sum(axis=0).argmax()), agent),
            terminated_share(agent),
            mean_length(agent),
        )

    def likeness(self, agent: Demos) -> float:
        """To the end itself, with no allowance for going beyond it."""
        return self._nearness(self._deviation(agent))

    @property
    def _distance(self) -> float:
        return max(np.square(self.end - self.start).sum(), 1e-9)

    def _nearness(self, deviation: np.ndarray) -> float:
        return float(1 - np.sqrt(np.square(deviation).sum() / self._distance))

    def _deviation(self, agent: Demos) -> np.ndarray:
        values = term_values(self.signals, _sample(agent), None)
        return _shares_above(values, self.knots, self.blur) - self.end

    def _in_words(self, signal: int, agent: Demos) -> str:
        term = self.signals[signal]
        ours, theirs = (
            "{:.3g} and {:.3g}".format(
                *np.quantile(term.values(_sample(x), None) * 1.0, [0.1, 0.9])
            )
            for x in (agent, self.last)
        )
        label = term.label((), self.last.observation_names)
        return f"it keeps {label} between {ours}, and the learner between {theirs}"


def _signals(random: Transitions, last: Transitions) -> list[Term]:
    before, after = (steps.next_observations.astype(float) for steps in (random, last))
    sizes = np.maximum(before.std(axis=0) + after.std(axis=0), 1e-30)
    moved = sum(np.abs(f(after, axis=0) - f(before, axis=0)) for f in (np.mean, np.std)) / sizes
    columns = sorted(np.argsort(-moved, kind="stable")[:_MOST_COLUMNS].tolist())
    low, high = np.minimum(before.min(axis=0), after.min(axis=0)), before.max(axis=0)
    return [
        *(Term("linear", i) for i in columns),
        *(Term("distance", i) for i in columns if low[i] < 0 < high[i]),
        *(Term("norm", i) for i in columns if i + 1 in columns),
        *shortened_distances(random, last, columns, 5),
    ]


def _sample(steps: Demos) -> Transitions:
    most = int(np.clip(_MOST_NUMBERS // steps.observations.shape[1], 64, _MOST_ROWS))
    rows = np.random.default_rng(0).choice(steps.steps, min(most, steps.steps), replace=False)
    return steps.select(np.sort(rows)).transitions()


def _shares_above(values: np.ndarray, knots: np.ndarray, blur: np.ndarray) -> np.ndarray:
    if blur.any():
        return np.array([expit((values - row) / (blur + 1e-30)).mean(axis=0) for row in knots])
    return np.array([(values > row).mean(axis=0) for row in knots])
