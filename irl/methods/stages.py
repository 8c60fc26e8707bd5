"""A log as the methods that compare stages need it."""

from dataclasses import replace

import numpy as np

from ...demos.demos import Demos
from ...errors import OnlookerError

SAMPLE_STEPS = 50_000
_FEWEST_STEPS = 16


def comparable_stages(demos: Demos, min_stage_steps: int, min_stages: int) -> list[Demos]:
    """The stages without their unusable rows. Small ones are joined while `min_stages` remain."""
    usable = demos.has_next | demos.terminated
    counts = np.bincount(np.unique(demos.stage, return_inverse=True)[1], usable)
    ends = np.append(np.flatnonzero(np.diff(demos.stage)) + 1, demos.steps)
    enough = max(min(min_stage_steps, counts.sum() // min_stages), _FEWEST_STEPS)
    edges, gathered = [0], 0
    for end, count in zip(ends, counts, strict=True):
        gathered += count
        if gathered >= enough:
            edges, gathered = [*edges, end], 0
    if len(edges) < 3:
        raise OnlookerError(
            f"The demos hold under two stages of {enough:.0f} steps with a next observation. "
            "Record more, or clone them with --method bc."
        )
    spans = map(slice, edges[:-1], [*edges[1:-1], demos.steps])
    # A slice shares the log's memory; a mask copies it.
    return [
        demos.select(span if usable[span].all() else span.start + np.flatnonzero(usable[span]))
        for span in spans
    ]


def times_within(stage: Demos) -> np.ndarray:
    """When in its stage each step was taken, from 0 to 1.

    Parallel environments fill equal blocks of rows, each of which stops within an episode.
    """
    stops = np.flatnonzero(~stage.continues & ~stage.ended) + 1
    block = int(np.gcd.reduce(np.append(stops, stage.steps)))
    block = block if block >= _FEWEST_STEPS else stage.steps
    return ((np.arange(stage.steps) % block + 0.5) / block).astype(np.float32)


def finer_stages(demos: Demos, steps: int) -> Demos:
    """With each stage cut by time into as many parts of at least `steps` as it holds."""
    parts, count = [], 0
    for stage in demos.by_stage():
        pieces = max(stage.steps // steps, 1)
        parts.append(count + (times_within(stage) * pieces).astype(int))
        count += pieces
    if count == len(parts):
        return demos
    labels = np.concatenate(parts)
    return replace(demos, stage=labels).select(np.argsort(labels, kind="stable"))


def sample_of(demos: Demos, steps: int = SAMPLE_STEPS) -> Demos:
    rng = np.random.default_rng(0)
    return demos.select(np.sort(rng.choice(demos.steps, min(steps, demos.steps), replace=False)))
