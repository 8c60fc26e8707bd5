"""What kind of learner made a log, which decides the model of its learning step."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
from gymnasium import spaces

from ....demos.demos import Demos
from ..cloning import Cloner
from ..stages import comparable_stages, sample_of, times_within
from .matching import GradientMatching
from .policy_changes import Residuals, principal_directions, regress, residuals, train_briefly

LearnerKind = Literal["auto", "on-policy", "off-policy"]

_OFF_POLICY_NAMES = r"(.*[-:])?(sac|td3|ddpg|dqn|qrdqn|tqc|crossq)|off-policy-ac|replay-a2c"
_ON_POLICY_NAMES = r"(.*:)?(ppo|trgppo|trpo|a2c|pg)"
_ROWS = 16_384  # of a stage
_FEWEST_ROWS = 2048
_BASIS_SIZE = 8
_EDGE = 0.9  # of the way from the middle of an action's range to a bound
_LITTLE_NOISE = 0.42  # of that way
_LEAST_EPSILON = 0.008
_DRIFT = 2.5  # mean χ², where chance gives 1


def is_off_policy(demos: Demos, settings: GradientMatching) -> bool:
    """By the learner's name if the log gives a known one, and else by how it explored."""
    for pattern, answer in ((_OFF_POLICY_NAMES, True), (_ON_POLICY_NAMES, False)):
        if re.fullmatch(pattern, demos.learner or "", re.IGNORECASE):
            return answer
    space = demos.action_space
    stages = comparable_stages(demos, settings.min_stage_steps, settings.min_stages)
    if isinstance(space, spaces.Discrete):
        tested = stages[-1], stages[len(stages) // 2]
        return any(_is_epsilon_greedy(sample_of(stage, _ROWS), settings) for stage in tested)
    if not isinstance(space, spaces.Box) or not space.is_bounded():
        return False
    middle, half = (space.high.ravel() / 2 + sign * space.low.ravel() / 2 for sign in (1, -1))
    first = np.abs(stages[0].actions - middle) / (half + 1e-30)
    at_bound = np.mean(first >= 1)
    if np.mean(first > _EDGE) - at_bound > max(0.01, 20 * at_bound):
        return True  # squashed by tanh, or uniform in a warm-up
    if at_bound < 0.005 or first.max() > 1 + 1e-5:
        return False
    # A deterministic actor runs to the bounds at once, and its small noise never changes.
    start, end = (np.mean(_noise(stages[at], settings) / (half + 1e-30)) for at in (1, -1))
    return bool(start < _LITTLE_NOISE and end > start / 2)


def learns_within_stages(stages: Sequence[Demos], settings: GradientMatching) -> bool:
    """Whether the policy drifts inside a stage, so that a stage holds several updates."""
    drifts = []
    for stage in stages[:3]:
        cloner = _clone(sample_of(stage, _ROWS), settings)
        examples = cloner.examples(stage)
        frame = principal_directions(cloner.network.last_hidden(examples.inputs), 6 * _BASIS_SIZE)
        fitted: Residuals = residuals(cloner, examples, frame)
        errors = regress(fitted, settings.clone_ridge)[2]
        trends = fitted.basis[:, :_BASIS_SIZE] * (times_within(stage) - 0.5)[:, None]
        drifts.append(np.mean((trends.T @ errors) ** 2 / ((trends**2).T @ errors**2 + 1e-12)))
    return bool(np.mean(drifts) > _DRIFT)


def _is_epsilon_greedy(stage: Demos, settings: GradientMatching) -> bool:
    """It takes the worst action as often where that is clearest as where it is merely clear."""
    cloner = _clone(stage, settings)
    examples = cloner.examples(stage)
    logits = cloner.network(examples.inputs)
    is_worst = (logits.argmin(axis=1) == examples.targets.ravel())[np.ptp(logits, axis=1).argsort()]
    if len(is_worst) < _FEWEST_ROWS:
        return False
    unclear, *_, clear, clearest = (x.mean() * logits.shape[1] for x in np.array_split(is_worst, 6))
    return bool(max(0.6 * clear, _LEAST_EPSILON) < clearest < unclear / 4)


def _noise(stage: Demos, settings: GradientMatching) -> np.ndarray:
    """The standard deviation of each action about its clone's."""
    sample = sample_of(stage, _ROWS)
    return (sample.actions - _clone(sample, settings).policy().act(sample.observations)).std(axis=0)


def _clone(stage: Demos, settings: GradientMatching) -> Cloner:
    cloner = Cloner(stage, seed=0)
    train_briefly(cloner, cloner.examples(stage), 4, settings)
    return cloner
