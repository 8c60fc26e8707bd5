"""Which inputs a reward depends on, and how.

An input is varied by taking its values from another logged step, before and after that step alike.
Its importance is the total effect of Jansen (1999), E (R − R′)² / 2, as a share of all inputs'. Its
curve is the partial dependence of Friedman (2001): the mean reward of the same steps at each value.
"""

import re
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ...demos.layout import Layout
from ...demos.spaces import leaves, width
from ...demos.states import with_any_actions
from ..settings import Count, Share, settings_class
from .intervals import significant
from .logged_rewards import LoggedReward, with_terminations

_POOL = 100_000  # steps that values are taken from
_BINS, _MAP_BINS = 24, 16
_BACKGROUNDS, _MAP_BACKGROUNDS = 256, 48
_ROUNDING = 1e-6  # of float32 rewards, as a share of their size
_PARTS = {
    "obs": ("observations", "next_observations"),
    "action": ("actions",),
    "feature": ("features",),
}


@settings_class
class SensitivitySettings:
    sample_steps: Count = 2048  # on which each input is varied
    min_importance: Share = 0.001  # of an input that gets a curve
    max_curves: Count = 12  # for the most important inputs
    n_episodes: Count = 3  # of the best, and of the worst


class Input(NamedTuple):
    """Columns that vary together."""

    name: str
    part: str  # a key of _PARTS
    columns: tuple[int, ...]
    kind: str = "number"  # or "angle" (cos, sin), "choice" (one-hot) or "whole", which has no axis


class Sensitivity:
    def __init__(self, reward: LoggedReward, settings: SensitivitySettings, seed: int) -> None:
        self.reward, self.settings, self._rng = reward, settings, np.random.default_rng(seed)
        demos = reward.demos
        rows = with_terminations(demos, _POOL, seed)
        pool = with_any_actions(demos.select(rows))
        self._pool = {name: np.asarray(column) for name, column in pool.columns().items()}
        self._count, self.inputs = pool.steps, _inputs(reward)
        self._rows = self._rng.integers(self._count, size=settings.sample_steps)
        self._donors = self._rng.integers(self._count, size=settings.sample_steps)
        self._usual = self._rewards(self._rows)

    def importances(self) -> list[tuple[Input, float]]:
        """The most important first. All are zero for a constant reward."""
        effects = np.array([self._effect(each) for each in self.inputs])
        effects[effects <= (_ROUNDING * np.abs(self._usual).mean()) ** 2] = 0
        shares = effects / (effects.sum() or 1)
        return [(self.inputs[i], float(shares[i])) for i in np.argsort(-shares, kind="stable")]

    def curve(self, of: Input) -> dict[str, Any]:
        """With the share of the logged steps at each value."""
        places, bins = self._bins(of, _BINS)
        rows = self._rows[:_BACKGROUNDS]
        means = [self._rewards(rows, {of: self._rng.choice(x, len(rows))}).mean() for x in bins]
        shares = np.array([len(each) for each in bins]) / self._count
        return {
            "x": significant(places),
            "rewards": significant(np.array(means)),
            "shares": significant(shares),
        }

    def map(self, first: Input, second: Input) -> dict[str, Any]:
        (x, columns), (y, lines) = (self._bins(each, _MAP_BINS) for each in (first, second))
        rows = self._rows[:_MAP_BACKGROUNDS]
        across = np.concatenate([self._rng.choice(each, len(rows)) for each in columns])
        values = []
        for line in lines:
            donors = {first: across, second: np.tile(self._rng.choice(line, len(rows)), len(x))}
            values.append(self._rewards(np.tile(rows, len(x)), donors).reshape(len(x), -1).mean(1))
        axes = {"x": x.tolist(), "y": y.tolist(), "x_label": first.name, "y_label": second.name}
        return axes | {"values": significant(np.array(values))}

    def terminal_values(self) -> dict[str, Any]:
        """What terminating adds to a step's reward: at the demos' terminations, and elsewhere."""
        ends, found = np.flatnonzero(self._pool["terminated"]), dict[str, Any]()
        for name, rows in (("at_terminations", ends), ("elsewhere", self._rows)):
            found[name] = None
            if len(rows := rows[: self.settings.sample_steps]):
                added = self._rewards(rows, ending=True) - self._rewards(rows, ending=False)
                found[name] = {x: float(getattr(added, x)()) for x in ("mean", "min", "max")}
        return found

    def _effect(self, of: Input, sides: tuple[str, ...] | None = None) -> float:
        varied = self._rewards(self._rows, {of: self._donors}, sides)
        return float(np.square(varied - self._usual).mean() / 2)

    def _bins(self, of: Input, count: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """Values of the input, and the rows of the pool that have about each of them."""
        side = max(_PARTS[of.part], key=lambda side: self._effect(of, (side,)))
        columns = self._pool[side].reshape(self._count, -1)[:, of.columns].astype(float)
        values = columns[:, 0]
        if of.kind != "number":
            values = np.arctan2(*columns.T[::-1]) if of.kind == "angle" else columns.argmax(axis=1)
        if len(distinct := np.unique(values)) <= count:
            labels = np.searchsorted(distinct, values)
        else:
            low, high = np.quantile(values, [0.002, 0.998])
            edges = np.linspace(low, high, count + 1)
            labels = np.searchsorted(edges[1:-1], values)
        bins = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        return np.array([values[rows].mean() for rows in bins]), bins

    def _rewards(
        self,
        rows: np.ndarray,
        donors: dict[Input, np.ndarray] | None = None,
        sides: tuple[str, ...] | None = None,
        ending: bool | None = None,
    ) -> np.ndarray:
        """Of these rows, with each input of `donors` taken from the rows given for it."""
        steps = {name: column[rows] for name, column in self._pool.items()}
        for each, others in (donors or {}).items():
            for side in sides or _PARTS[each.part]:
                source = self._pool[side].reshape(self._count, -1)
                steps[side].reshape(len(rows), -1)[:, each.columns] = source[
                    others[:, None], each.columns
                ]
        if ending is not None:
            steps["terminated"][:] = ending
        reward = self.reward.reward
        assert reward is not None
        parts = ("observations", "actions", "next_observations", "terminated")
        transitions, sampled = reward.transitions(*map(steps.get, parts))
        if self.reward.reads_log:
            return reward.values(transitions, sampled, steps["features"])
        return reward.on_steps(transitions, sampled)


def _inputs(reward: LoggedReward) -> list[Input]:
    demos, found, start = reward.demos, [], 0
    names, plain = demos.column_names, Layout.of(demos.observation_space).plain
    for keys, space in leaves(demos.observation_space).items():
        columns, start = tuple(range(start, start + width(space))), start + width(space)
        key = ".".join(map(str, keys)) or "obs"
        if isinstance(space, spaces.Discrete):
            found.append(Input(key, "obs", columns, "choice"))
        elif isinstance(space, spaces.MultiDiscrete) or not plain[[*columns]].all():
            found.append(Input(key, "obs", columns, "whole"))
        else:
            found += _with_angles({names[i]: i for i in columns})
    if demos.has_actions:
        count = demos.actions[0].size
        labels = ["action"] if count == 1 else [f"action[{i}]" for i in range(count)]
        found += [Input(label, "action", (i,)) for i, label in enumerate(labels)]
    if reward.reads_log:
        found += [Input(name, "feature", (i,)) for i, name in enumerate(demos.feature_names)]
    return found


def _with_angles(columns: dict[str, int]) -> list[Input]:
    """cos(x) and sin(x) are one input, x."""
    matches = filter(None, (re.fullmatch(r"cos\((.+)\)", name) for name in columns))
    angles = [found[1] for found in matches if f"sin({found[1]})" in columns]
    found = [Input(x, "obs", (columns[f"cos({x})"], columns[f"sin({x})"]), "angle") for x in angles]
    paired = {column for each in found for column in each.columns}
    return found + [Input(name, "obs", (i,)) for name, i in columns.items() if i not in paired]
