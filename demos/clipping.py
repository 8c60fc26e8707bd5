"""Whether logged actions were clipped, and to which bounds."""

import numpy as np
from gymnasium import spaces

_LEAST_PILE = 3
# Keyboard input takes a few values, two of which are its extremes without any clipping.
_LEAST_LEVELS = 8


def infer_bounds(
    actions: np.ndarray, clipped: bool | None, notes: list[str]
) -> tuple[spaces.Box, bool]:
    """A Box that is bounded wherever actions pile up at their extreme, and whether any does."""
    low, high = np.full((2, actions.shape[1]), [[-np.inf], [np.inf]], np.float32)
    if clipped is not False:
        for index, column in enumerate(actions.T):
            for bounds, values, sign in ((low, -column, -1), (high, column, 1)):
                if _is_piled(values):
                    bounds[index] = sign * values.max()
    found = bool(np.isfinite([low, high]).any())
    if found:
        notes.append(
            "Actions pile up at their extremes, so they are taken as clipped, with lower bounds "
            f"{_in_words(low)} and upper bounds {_in_words(high)}. --task gives the true ones."
        )
    return spaces.Box(low, high), found or bool(clipped)


def was_clipped(actions: np.ndarray, space: spaces.Box, notes: list[str]) -> bool:
    """Whether actions stop at the known bounds of `space`."""
    low, high = (bound.ravel().astype(np.float32) for bound in (space.low, space.high))
    outside = ((actions < low) | (actions > high)).any(axis=1)
    if outside.any():
        notes.append(
            f"{outside.sum()} actions, the first at row {outside.argmax()}, lie outside the "
            "action space. They are taken as sampled, before clipping."
        )
        return False
    for column, least, most in zip(actions.T, low, high, strict=True):
        if any(
            side.max() == end and _is_piled(side)
            for side, end in ((-column, -least), (column, most))
        ):
            notes.append("Actions pile up at their bounds, so they are taken as clipped.")
            return True
    return False


def _is_piled(values: np.ndarray) -> bool:
    """Whether the largest value is far commoner than the next, which rounding does not cause."""
    rest = values[values < values.max()]
    pile = len(values) - len(rest)
    if pile < _LEAST_PILE or len(np.unique(rest[:: len(rest) // 2000 + 1])) < _LEAST_LEVELS:
        return False
    return bool(pile > 2 * (rest == rest.max()).sum())


def _in_words(bounds: np.ndarray) -> str:
    shown = bounds[:1] if (bounds == bounds[0]).all() else bounds
    return ", ".join(f"{bound:g}" for bound in shown)
