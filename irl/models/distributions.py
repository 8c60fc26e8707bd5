"""The distributions over actions in torch: the built-in two, and whatever a user's network gives.

Actions are rows of shape (N, numbers), in which discrete ones count from 0. All three classes have
`log_prob(actions, censored)` and `entropy()`, both of shape (N,). Where `censored` is +1 or −1, a
Gaussian's sample is known only to lie above or below the action.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from gymnasium import spaces
from torch import Tensor
from torch import distributions as td

from ...demos.spaces import Choices, action_shape, describe
from ...errors import OnlookerError

_HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)
_MARGIN = 1e-5  # of the width of a bounded support


class Gaussian(NamedTuple):
    """Written out, since torch's Normal costs a small network's step too much time."""

    mean: Tensor
    log_std: Tensor  # the same in every state

    def log_prob(self, actions: Tensor, censored: Tensor | None = None) -> Tensor:
        z = (actions - self.mean) / self.log_std.exp()
        log_probs = torch.addcmul(-_HALF_LOG_TAU - self.log_std, z, z, value=-0.5)
        return (log_probs if censored is None else _censored(log_probs, z, censored)).sum(1)

    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 + _HALF_LOG_TAU).sum().expand(len(self.mean))


class Categorical:
    """Independent choices, whose logits stand side by side."""

    def __init__(self, logits: Tensor, choices: Choices) -> None:
        if len(choices.counts) == 1:
            self.log_probs = logits.log_softmax(1)
        else:
            pieces = logits.split(choices.counts.tolist(), dim=1)
            self.log_probs = torch.cat([each.log_softmax(1) for each in pieces], dim=1)
        self._first = torch.as_tensor(choices.edges[:-1], device=logits.device)

    def log_prob(self, actions: Tensor, censored: Tensor | None = None) -> Tensor:
        return self.log_probs.gather(1, actions + self._first).sum(1)

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(1)


class ActionDistribution:
    """A user's π(·|s) for `count` observations: independent `parts`, side by side in an action."""

    def __init__(self, parts: Sequence[td.Distribution], count: int, space: spaces.Space) -> None:
        self.parts = [_unwrapped(part) for part in parts]
        self.count, self.space = count, space

    @property
    def gaussian(self) -> bool:
        return all(isinstance(part, td.Normal) for part in self.parts)

    def sample(self) -> Tensor:
        return self._rows([part.sample() for part in self.parts])

    def mode(self) -> Tensor:
        """The deterministic action: the likeliest choice, or the mean before any transform."""
        return self._rows([_mode(part) for part in self.parts])

    def log_prob(self, actions: Tensor, censored: Tensor | None = None) -> Tensor:
        values = clipped = self._split(actions)
        if isinstance(self.space, spaces.Box) and not self.gaussian:
            low, high = (actions.new_tensor(b.ravel()) for b in (self.space.low, self.space.high))
            clipped = self._split(actions.clamp(low, high))
        inside = zip(self.parts, map(_inside, self.parts, values, clipped), strict=True)
        log_probs = self._rows([part.log_prob(value) for part, value in inside])
        if censored is not None and self.gaussian:
            log_probs = _censored(log_probs, self.residuals(actions), censored)
        return log_probs.sum(1)

    def residuals(self, actions: Tensor) -> Tensor:
        """(a − μ) / σ of a Gaussian."""
        pairs = zip(self.parts, self._split(actions), strict=True)
        return self._rows([(value - part.mean) / part.stddev for part, value in pairs])

    def entropy(self) -> Tensor:
        """Without a closed form, an estimate from one sample."""
        return self._rows([_entropy(part) for part in self.parts]).sum(1)

    def check(self, name: str) -> None:
        """Refuse it unless it is over the actions of its space."""
        space = self.space
        shapes, numbers = [_shape(part) for part in self.parts], math.prod(action_shape(space))
        if any(shape[:1] != (self.count,) for shape in shapes) or (
            sum(math.prod(shape[1:]) for shape in shapes) != numbers
        ):
            raise OnlookerError(
                f"For {self.count} observations, {name} gave a distribution over actions of shape "
                f"{' and '.join(map(str, shapes))}, but {describe(space)} needs "
                f"{(self.count, *action_shape(space))}. {advice(space)}"
            )
        counts = [count for part in self.parts for count in _counts(part, self.count)]
        wanted = choices.counts.tolist() if (choices := Choices.of(space)) else [0] * numbers
        if counts != wanted:
            kinds = " and ".join(dict.fromkeys(type(part).__name__ for part in self.parts))
            sizes = f" with an output shape of {counts} values" if all(counts) else ""
            raise OnlookerError(
                f"{name} gave a {kinds} distribution{sizes}, which does not fit the actions "
                f"{describe(space)}. {advice(space)}"
            )

    def _rows(self, values: list[Tensor]) -> Tensor:
        rows = [each.reshape(self.count, -1) for each in values]
        return rows[0] if len(rows) == 1 else torch.cat(rows, dim=1)

    def _split(self, actions: Tensor) -> list[Tensor]:
        shapes = [_shape(part) for part in self.parts]
        sizes = [math.prod(shape) // self.count for shape in shapes]
        pieces = actions.float().reshape(self.count, -1).split(sizes, dim=1)
        return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]


def advice(space: spaces.Space) -> str:
    """What a network should return for these actions."""
    numbers = math.prod(action_shape(space))
    if isinstance(space, spaces.Discrete):
        return f"Return Categorical(logits=...), with logits of shape (N, {space.n})."
    if isinstance(space, spaces.MultiDiscrete):
        return f"Return a list of Categoricals, with {space.nvec.ravel().tolist()} logits."
    if isinstance(space, spaces.MultiBinary):
        return f"Return Bernoulli(logits=...), with logits of shape (N, {numbers})."
    return f"Return one such as Normal(mean, std), with a mean of shape (N, {numbers})."


def _censored(log_probs: Tensor, residuals: Tensor, censored: Tensor) -> Tensor:
    tails = torch.special.log_ndtr(-censored * residuals.double())
    return torch.where(censored == 0, log_probs, tails.float())


def _unwrapped(part: td.Distribution) -> td.Distribution:
    return _unwrapped(part.base_dist) if isinstance(part, td.Independent) else part


def _shape(part: td.Distribution) -> tuple[int, ...]:
    return (*part.batch_shape, *part.event_shape)


def _counts(part: Any, count: int) -> list[int]:
    """How many values each number of a sample has, or 0 if it is continuous."""
    numbers = math.prod(_shape(part)) // count
    if not isinstance(part, td.Categorical):
        return [2 * isinstance(part, td.Bernoulli)] * numbers
    if numbers == 1:
        return [part.logits.shape[-1]]
    # Choices of unequal size share one tensor if the spare logits are masked.
    possible = (part.logits.reshape(count, numbers, -1) > -1e6).any(dim=0)
    return (possible * torch.arange(1, possible.shape[1] + 1).to(possible.device)).amax(1).tolist()


def _mode(part: Any) -> Tensor:
    if isinstance(part, td.Categorical):
        return part.logits.argmax(-1)
    if isinstance(part, td.Bernoulli):
        return (part.logits > 0).long()
    if isinstance(part, td.TransformedDistribution):
        value = _mode(_unwrapped(part.base_dist))
        for transform in part.transforms:
            value = transform(value)
        return value
    if isinstance(part, td.MixtureSameFamily):  # its mean may lie between the good actions
        modes, axis = _mode(_unwrapped(part.component_distribution)), len(part.batch_shape)
        best = part.mixture_distribution.logits.argmax(-1).expand(part.batch_shape)
        best = best.reshape(*best.shape, *[1] * (modes.ndim - axis))
        return modes.gather(axis, best.expand_as(modes.narrow(axis, 0, 1))).squeeze(axis)
    return part.mean


def _entropy(part: td.Distribution) -> Tensor:
    try:
        return part.entropy()
    except NotImplementedError:
        if part.has_rsample:
            return -part.log_prob(_inside(part, part.rsample()))
        log_prob = part.log_prob(_inside(part, part.sample()))
        # The second term is 0, and has the gradient that the sample cannot pass on.
        return -log_prob.detach() * (1 + log_prob - log_prob.detach())


def _inside(part: td.Distribution, value: Tensor, clipped: Tensor | None = None) -> Tensor:
    """Off the edge of a bounded support, where a squashed density is infinite.

    Another policy's sample may lie beyond it. That counts as the `clipped` one that the task got.
    """
    if isinstance(part, td.Normal | td.Categorical | td.Bernoulli) or not (ends := _ends(part)):
        return value
    low, high = torch.minimum(*ends).detach(), torch.maximum(*ends).detach()
    if clipped is not None:
        value = torch.where((value < low) | (value > high), clipped, value)
    margin = torch.maximum(_MARGIN * (high - low), 2e-7 * torch.maximum(-low, high))
    moved = torch.minimum(torch.maximum(value, low + margin), high - margin)
    return torch.where((moved - value).abs() <= 3 * margin, moved, value)


def _ends(part: td.Distribution) -> list[Tensor]:
    """Of the support, if it is an interval."""
    if isinstance(part, td.TransformedDistribution):
        ends = _ends(_unwrapped(part.base_dist))
        for transform in part.transforms:
            ends = [transform(end) for end in ends] or _interval(transform.codomain, _mode(part))
        return ends
    return _interval(part.support, part.mean) if isinstance(part, td.Beta | td.Uniform) else []


def _interval(support: Any, like: Tensor) -> list[Tensor]:
    if not isinstance(support, td.constraints.interval):
        return []
    return [torch.zeros_like(like) + end for end in (support.lower_bound, support.upper_bound)]
