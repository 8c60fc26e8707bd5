"""A policy's return from a log alone, with an interval and a comparison with the log's clone.

An estimator gives several readings of three returns: the policy's, the clone's, and that of the
clone as it samples its actions. The log shows the last, so its error calibrates the estimator.
"""

import logging
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple, get_args

import numpy as np
from annotated_types import Ge, Gt, Le, Lt
from scipy.stats import norm

from ...demos.demos import Demos
from ...demos.layout import Layout
from ...demos.spaces import clip_actions
from ...errors import OnlookerError, unknown
from ..models.policy import Policy, log_softmax_by_choice
from ..runtime import limit_threads, progress
from ..settings import Count, NonNegative, Positive, Share, settings_class, warn_unused
from .base import CriticSettings
from .problem import LEAST_EPISODES, Problem, horizon_of

Estimator = Literal["auto", "model", "fqe", "none"]
NO_ESTIMATE = dict.fromkeys(("estimated_return", "estimated_interval"))

_STEPS, _ROWS_A_STEP = (2000, 8000), 30
_NOISE = (0.0, 1.0)  # of a model's own: its errors may be the task's chance, or its own fault
_UNSEEN_PROBABILITY, _UNSEEN_STDS = 0.01, 4.0  # of an action, under the clone
_CLONE_DRAWS = 8  # of an action in each held-out state
_MOST_HORIZONS = 2  # of 1 / (1 − γ) steps, in a mean episode whose termination fqe can foresee
_EPISODES = 32  # in each member, at each noise

log = logging.getLogger(__name__)


@settings_class
class EstimateSettings:
    estimator: Estimator = "auto"  # learned models, or fqe where they do not apply or calibrate
    estimate_steps: Count | None = None  # gradient steps; from 2,000 to 8,000 by the log's size
    n_models: Annotated[int, Ge(2), Le(32)] = 3
    confidence: Annotated[float, Gt(0), Lt(1)] = 0.9
    calibration_tolerance: Positive = 0.3  # of the clone's error, over the scale of the returns
    extrapolation: NonNegative = 0.15  # share of a gain over the log that counts as uncertain
    max_disagreement: Positive = 5.0  # of the models on the policy's states, over that on the log's
    max_unseen: Share = 0.25  # of the logged states, with an action unlike the log's
    horizon: Count | None = None  # the time limit, if the log does not show it
    fqe_shortfall: Annotated[float, Ge(1)] = 4.0  # a true gain may be this many times fqe's

    def __post_init__(self) -> None:
        if self.estimator not in get_args(Estimator):
            raise unknown("estimator", self.estimator, get_args(Estimator))


class Readings(NamedTuple):
    estimator: str
    policy: np.ndarray  # (readings,) returns
    clone: np.ndarray  # acting as the policy does, by its likeliest actions or by samples
    sampled_clone: np.ndarray
    disagreement: float = 1.0
    unseen: float = 0.0  # the share of logged states in which the policy acts as the log never did
    outlasts: bool = False  # most of its episodes go on beyond the log's, which states no limit
    # Of an episode that never terminates, where the estimator cannot see whether one would.
    unending_return: float | None = None


def obstacle(demos: Demos, settings: EstimateSettings) -> str | None:
    """Why no estimate can be made, if so."""
    if demos.rewards is None:
        return "the demos hold no rewards. Give --reward"
    if not Layout.of(demos.observation_space).is_plain:
        return "it does not read images or graphs. Use `onlooker evaluate`"
    if demos.ended.sum() < LEAST_EPISODES:
        return f"it needs {LEAST_EPISODES} finished episodes, and has {demos.ended.sum()}"
    if (demos.has_next | demos.terminated).mean() < 0.5:
        return "most steps have no next observation. Log them"
    from .dynamics import can_model  # which imports torch

    if settings.estimator == "model" and not can_model(demos):
        return "estimator=model needs continuous observations. Use estimator=fqe"
    return None


class ReturnEstimator:
    """Of any policies, on one log. The clone and the models are fitted once."""

    def __init__(
        self,
        demos: Demos,
        settings: EstimateSettings,
        seed: int,
        device: str = "cpu",
        most_steps: float = np.inf,
    ) -> None:
        if reason := obstacle(demos, settings):
            raise OnlookerError(f"The return cannot be estimated: {reason}.")
        if settings.estimator == "fqe":
            warn_unused(settings, ["n_models", "max_disagreement"], "with estimator=fqe")
        self.settings, self._seed = settings, seed
        demos = replace(demos, time_limit=settings.horizon or demos.time_limit)
        problem, horizon = CriticSettings().problem(demos, seed), horizon_of(demos)
        self._horizon = horizon
        # Fitted Q evaluation must not look further ahead than a mean step has left to go.
        gamma, n_steps = min(problem.gamma, 1 - 2 / (horizon + 1)), -(-horizon // 10)
        self.problem: Problem = replace(
            problem, gamma=gamma, n_steps=min(problem.n_steps, n_steps), device=device
        )
        usual = min(np.clip(demos.steps // _ROWS_A_STEP, *_STEPS), most_steps)
        self._steps = settings.estimate_steps or int(usual)
        self._log = LoggedReturns.of(self.problem.demos)
        with limit_threads(1):
            self.clone = self.problem.clone(CriticSettings.net_arch, seed)
        self._models: Any = None

    def __call__(self, policy: Policy, stochastic: bool = False) -> dict[str, Any]:
        from .dynamics import can_model

        chosen, found = self.settings.estimator, []
        with limit_threads(1):
            unseen = self._unseen(policy, stochastic)
            if chosen != "fqe" and can_model(self.problem.demos):
                found.append(self._conclude(self._by_models(policy, stochastic), unseen))
            is_no_better = bool(found) and self._unending_return() is not None
            wanted = chosen != "model" and not (is_no_better or any(x["calibrated"] for x in found))
            if wanted and (readings := self._by_fqe(policy, stochastic)):
                found.append(self._conclude(readings, unseen))
        if not found:
            reason = "No held-out episode ends, or their values diverged."
            return NO_ESTIMATE | {"verdict": "unknown", "reasons": [reason], "reliable": False}
        result = found[-1] if found[-1]["calibrated"] else found[0]
        if not result["reliable"]:
            log.warning("Do not rely on estimated_return. %s", result["reasons"][0])
        return result

    def _conclude(self, readings: Readings, unseen: float) -> dict[str, Any]:
        found = conclude(readings._replace(unseen=unseen), self._log, self.settings)
        return found | {"horizon": self._horizon}

    def _unending_return(self) -> float | None:
        """At the log's mean reward, if episodes terminate later than discounted critics look."""
        demos = self.problem.demos
        length = demos.episode_sums(np.ones(demos.steps)).mean()
        is_too_far = demos.terminated.any() and length * (1 - self.problem.gamma) > _MOST_HORIZONS
        return self._log.mean / length * self._horizon if is_too_far else None

    def _unseen(self, policy: Policy, stochastic: bool) -> float:
        from .fqe import actions_along

        clone, rows, demos = self.clone, self.problem.held_out, self.problem.demos
        actions = actions_along(policy.actor(stochastic, self._seed), self.problem)[rows]
        outputs = clone.outputs(demos.observations[rows])
        if clone.choices:
            chosen = clone.choices.indices(actions) + clone.edges[:-1]
            log_probs = np.take_along_axis(log_softmax_by_choice(outputs, clone.choices), chosen, 1)
            return float((log_probs < np.log(_UNSEEN_PROBABILITY)).any(axis=1).mean())
        own, usual = (clip_actions(demos.action_space, x) for x in (actions, outputs))
        return float((abs(own - usual) > _UNSEEN_STDS * np.exp(clone.log_std)).any(axis=1).mean())

    def _actors(self, policy: Policy, stochastic: bool) -> list[Any]:
        pairs = (policy, stochastic), (self.clone, stochastic), (self.clone, True)
        return [each.actor(samples, self._seed) for each, samples in pairs]

    def _by_models(self, policy: Policy, stochastic: bool) -> Readings:
        from .dynamics import Dynamics

        problem, members = self.problem, self.settings.n_models
        if self._models is None:
            rows, rng = np.arange(problem.demos.steps), np.random.default_rng(self._seed)
            with progress("Learning models of the task", self._steps) as advance:
                self._models = Dynamics(problem, rows, members, self._steps, rng, advance)
        noise = np.repeat(_NOISE, _EPISODES)
        runs = [
            self._models.simulate(actor, noise, self._horizon, self._seed)
            for actor in self._actors(policy, stochastic)
        ]
        own, clone, sampled = (x.returns.reshape(-1, _EPISODES).mean(axis=1) for x in runs)
        has_limit = problem.demos.time_limit or problem.demos.truncated.any()
        outlasts = not has_limit and runs[0].unfinished.mean() > 0.5
        return Readings("model", own, clone, sampled, runs[0].disagreement.mean(), 0, outlasts)

    def _by_fqe(self, policy: Policy, stochastic: bool) -> Readings | None:
        from .fqe import fitted_returns

        draws = [self.clone.actor(True, self._seed + 1 + k) for k in range(_CLONE_DRAWS - 1)]
        actors, steps = self._actors(policy, stochastic) + draws, self._steps
        with progress("Fitted Q evaluation", steps) as advance:
            returns = fitted_returns(actors, self.clone, self.problem, steps, self._seed, advance)
        if returns is None:
            return None
        # Each member reads the episodes twice, resampled.
        rng, (_, members, episodes) = np.random.default_rng(self._seed), returns.shape
        shares = rng.dirichlet(np.ones(episodes), (members, 2))
        means = np.einsum("ame,mre->amr", returns, shares).reshape(len(actors), -1)
        readings = Readings("fqe", means[0], means[1], means[2:].mean(axis=0))
        return readings._replace(unending_return=self._unending_return())


class LoggedReturns(NamedTuple):
    mean: float
    error: float  # its standard error
    scale: float  # by which returns can differ here
    bounds: tuple[float, float]  # of any return, if rewards keep within the log's

    @classmethod
    def of(cls, demos: Demos) -> "LoggedReturns":
        assert demos.rewards is not None
        rewards, horizon = demos.rewards.astype(float), horizon_of(demos)
        returns, lengths = (demos.episode_sums(x) for x in (rewards, np.ones(demos.steps)))
        mean, std = float(returns.mean()), float(returns.std(ddof=1))
        scale = max(std, float(rewards.std() * lengths.mean()), 0.1 * abs(mean))
        spans = [horizon, lengths.max(), 1 if demos.terminated.any() else lengths.min()]
        extremes = np.outer(spans, [rewards.min(), rewards.max()])
        return cls(mean, std / len(returns) ** 0.5, scale, (extremes.min(), extremes.max()))


def conclude(
    readings: Readings, logged: LoggedReturns, settings: EstimateSettings
) -> dict[str, Any]:
    """The estimate, its interval and the verdict, with each reading less its error on the clone."""
    z = float(norm.ppf(0.5 + settings.confidence / 2))
    errors = readings.sampled_clone - logged.mean
    error, own, clone = float(errors.mean()), readings.policy - errors, readings.clone - errors
    leads = own - clone
    if readings.estimator == "model" and error:
        # The clone of a mixed log earns another return than the log did, through no fault of the
        # models. So their error counts for less, the further a policy is from the log.
        own, clone = (
            each + error * (1 - abs(error) / np.hypot(error, each.mean() - logged.mean))
            for each in (own, clone)
        )
    calibrated = abs(error) <= settings.calibration_tolerance * logged.scale + z * logged.error
    beyond_log = _beyond_log(readings, settings)
    is_within = beyond_log is None
    # The readings share their faults, so their spread does not shrink with their number.
    widening = z * max(1.2, readings.disagreement / 2)
    gain, lead = own.mean() - logged.mean, float(leads.mean())
    parts = widening * own.std(ddof=1), settings.extrapolation * gain, z * logged.error, error
    half = np.linalg.norm(parts) + (0 if calibrated and is_within else logged.scale + abs(gain))
    beyond = (settings.fqe_shortfall - 1) * gain * (readings.estimator == "fqe")
    interval = own.mean() + np.array([min(beyond, 0) - half, max(beyond, 0) + half])
    if (unending := readings.unending_return) is not None:
        interval = np.array([min(interval[0], unending - half), max(interval[1], unending + half)])
    doubt = widening * leads.std(ddof=1)
    verdict, reason = "unknown", "The log cannot tell the policy from its clone."
    if not calibrated:
        reason = (
            f"The estimator fails its calibration: it gives {logged.mean + error:.4g} for the "
            f"clone, whose return the log shows to be {logged.mean:.4g}."
        )
    elif beyond_log:
        reason = beyond_log
    elif abs(lead) > max(doubt, z * logged.error, 1e-3 * logged.scale):
        verdict, distance = "better" if lead > 0 else "worse", abs(own.mean() - clone.mean())
        reason = f"The policy is {verdict} than the log's clone, by about {distance:.3g}."
    return {
        "estimated_return": float(np.clip(own.mean(), *logged.bounds)),
        "estimated_interval": interval.clip(*logged.bounds).tolist(),
        "verdict": verdict,
        "reasons": [reason],
        "estimated_clone_return": float(np.clip(clone.mean(), *logged.bounds)),
        "estimator": readings.estimator,
        "calibration_error": error,
        "calibrated": bool(calibrated),
        "reliable": bool(calibrated and is_within),
    }


def _beyond_log(readings: Readings, settings: EstimateSettings) -> str | None:
    if readings.unseen > settings.max_unseen:
        return (
            f"In {readings.unseen:.0%} of the logged states, the policy takes an action that the "
            "log has hardly tried there."
        )
    if readings.disagreement > settings.max_disagreement:
        return (
            "The policy leaves the states of the log: where it goes, the models disagree "
            f"{readings.disagreement:.1f} times as much."
        )
    if readings.unending_return is not None:
        return (
            "The log's episodes terminate later than fitted Q evaluation looks ahead, so it cannot "
            "tell how long the policy's would last."
        )
    if readings.outlasts:
        return (
            "The policy outlasts the log's longest episode, and the log states no time limit. "
            "Give it with --set horizon=N."
        )
    return None
