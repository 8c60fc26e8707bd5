"""What the methods share that train a generator, any learner, on the rewards of an adversary."""

import logging
from collections.abc import Callable
from dataclasses import field, replace
from typing import Annotated, Any, ClassVar, Protocol

import numpy as np
from annotated_types import Ge, Le
from gymnasium import spaces

from ....demos.demos import Demos
from ....demos.states import need_actions
from ....errors import OnlookerError
from ....features import Transitions
from ...envs.rollout import Rollout, as_demos
from ...learners import find_learner
from ...learners.base import Learner, fields_from, whole_stages
from ...learners.outside import InitRefused
from ...learners.ppo import PPO
from ...learners.replay_buffer import Batch
from ...learners.training import Training
from ...live_log import timed
from ...models.action_units import ActionUnits
from ...models.policy import Policy
from ...models.user_networks import seeded
from ...runtime import Runtime
from ...settings import (
    Count,
    Discount,
    configure,
    names,
    settings_class,
    used_elsewhere,
    warn_unused,
)
from ..base import Needs, Simulator
from ..endings import EndingsChoice, check_endings
from ..resumable import train_resumably
from ..reward_models import changed_settings
from .absorption import Absorption, with_absorption
from .bc import BC

LogStd = Annotated[float, Ge(-20), Le(20)]

_LEAST_INTERVAL = 512  # steps, for a generator that acts in shorter turns than PPO
_REPLAY_BATCH = 256
REPLAYING = ("sac", "td3", "ddpg", "dqn", "double-dqn")  # whose batches can take demos
_RESTART_LOG_STD = -1.0  # beside that from scratch, whose noise would undo what a clone can do

log = logging.getLogger(__name__)


@settings_class
@fields_from(PPO)
class Adversarial:
    """PPO's settings are the generator's. Another generator is given those that were changed."""

    needs: ClassVar[Needs] = Needs(simulator=True, actions=False)

    steps: Count = 1_000_000
    from_clone: bool = False  # start from `bc`'s policy, with log_std set to log_std_init
    n_steps: Count | None = 256
    gamma: Discount = 0.99
    log_std_init: LogStd = -0.5
    generator: Any = "ppo"  # a learner: its name, module:Class, or the object itself
    generator_kwargs: dict[str, Any] = field(default_factory=dict)  # its own settings
    reward_interval: Count | None = None  # generator's steps between updates of the reward
    replay_demos: bool = True  # the demos fill half of an off-policy generator's batches
    endings: EndingsChoice = "auto"  # "good" or "bad" overrules what the expert shows of them

    def __post_init__(self) -> None:
        check_endings(self.endings)
        if not self.discount < 1:
            raise OnlookerError("Absorbing states need a generator whose gamma is below 1.")

    @property
    def generator_is_ppo(self) -> bool:
        """Whether it has all of PPO's settings, as TRGPPO does too."""
        return set(names(PPO)) <= set(names(find_learner(self.generator)[1]))

    @property
    def generator_replays(self) -> bool:
        """Whether it is one of our off-policy learners, which are tuned for this use."""
        chosen = find_learner(self.generator)[1]
        kind = chosen if isinstance(chosen, type) else type(chosen)
        if "buffer_size" not in names(kind):  # which saves importing them
            return False
        return any(kind is find_learner(name)[1] for name in REPLAYING)

    @property
    def discount(self) -> float:
        return getattr(self.learner(), "gamma", self.gamma)

    def learner(self, continuous: bool = True) -> Learner:
        """The generator, for a task with `continuous` actions or not."""
        name, chosen = find_learner(self.generator)
        given = self._given()
        if isinstance(chosen, type) and self.generator_is_ppo:
            defaults = {each: getattr(self, each) for each in names(PPO)}
            if not continuous or given.get("policy_net"):
                del defaults["log_std_init"]
            given = defaults | given
        if self.generator_replays and isinstance(chosen, type):
            given = {"batch_size": _REPLAY_BATCH} | given
        if self.from_clone:
            given.pop("log_std_init", None)
        try:
            return configure(given, chosen)[0]
        except OnlookerError as error:
            raise OnlookerError(
                f"The generator {name} cannot take these settings. {error}"
            ) from error

    def clone(self, demos: Demos, runtime: Runtime, log_std_change: float = 0.0) -> Policy:
        """`bc`'s policy, shaped as the generator's would be."""
        need_actions(demos, "The setting from_clone")
        given = self._given()
        shape = ["policy_net", "policy_net_kwargs"] if given.get("policy_net") else ["net_arch"]
        cloning = {name: given[name] for name in (*shape, "norm_obs") if name in given}
        clone = configure(cloning, BC)[0].clone(demos, runtime)
        if type(clone) is Policy and not clone.discrete:
            scale = ActionUnits.of(clone.action_space, clone).scale
            log_std = given.get("log_std_init", self.log_std_init) + log_std_change
            clone.log_std[:] = log_std + np.log(scale)
        else:
            warn_unused(self, ["log_std_init"], "on discrete actions or a policy_net")
        return clone

    def _given(self) -> dict[str, Any]:
        """The generator's settings that the user chose."""
        changed = {k: v for k, v in changed_settings(self).items() if k in names(PPO)}
        if twice := [k for k, v in self.generator_kwargs.items() if changed.get(k, v) != v]:
            raise OnlookerError(
                f"{twice[0]} is set both by itself and in generator_kwargs. Drop one."
            )
        return changed | self.generator_kwargs


class Adversary(Protocol):
    absorption: Absorption

    @property
    def absorbing(self) -> np.ndarray:
        """The rewards of its two absorbing states."""

    def learn(self, steps: Demos, policy: Policy) -> dict[str, float]:
        """From the newest steps of `policy`. Returns metrics for the log."""

    def rewards(self, steps: Transitions) -> np.ndarray: ...

    def state(self) -> dict[str, np.ndarray]:
        """All but its absorption's."""

    def restore(self, state: dict[str, np.ndarray]) -> None: ...


class AdversarialObjective:
    """Trains the adversary on the generator's rollouts, and gives back their rewards."""

    def __init__(self, adversary: Adversary, settings: Adversarial, simulator: Simulator) -> None:
        self.adversary, self.simulator = adversary, simulator
        self.metrics: list[dict[str, float]] = []
        self.current_policy: Callable[[], Policy]
        usual = 1 if settings.generator_is_ppo else _LEAST_INTERVAL
        self._interval = min(settings.reward_interval or usual, settings.steps)
        self._pending: list[Rollout] = []
        self._mean = 0.0
        self._replays = settings.generator_replays

    @timed("reward")
    def __call__(self, rollout: Rollout) -> np.ndarray:
        self._pending.append(rollout)
        if sum(map(len, self._pending)) < self._interval:
            return self._centred(rollout.transitions)
        recent, self._pending = Rollout.joined(self._pending), []
        steps = as_demos(recent, self.simulator.task, self.simulator.features)
        self.adversary.absorption.observe(replace(steps, rewards=None))
        self.metrics.append(self.adversary.learn(steps, self.current_policy()))
        rewards = self.adversary.rewards(recent.transitions)
        self._mean = float(rewards.mean())
        return self._centred(rollout.transitions, rewards if recent is rollout else None)

    def relabel(self, transitions: Transitions, sampled_actions: np.ndarray) -> np.ndarray:
        """What old steps earn now. A learner with a replay buffer asks for each batch."""
        features = self.simulator.features
        if features and features.needs_info:
            raise OnlookerError(
                f"The features {features.name!r} need the task's info, which a generator's replay "
                "buffer does not keep. Use an on-policy generator, or --features generic."
            )
        return self._centred(transitions)

    def state(self) -> dict[str, np.ndarray]:
        metrics = {
            f"metrics.{k}": np.array([row[k] for row in self.metrics]) for k in self.metrics[0]
        }
        state = self.adversary.state() | self.adversary.absorption.state()
        return state | metrics | {"mean": np.array([self._mean])}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.adversary.restore(state)
        self.adversary.absorption.restore(state)
        names = sorted(name for name in state if name.startswith("metrics."))
        self.metrics = [
            {name.removeprefix("metrics."): value for name, value in zip(names, row, strict=True)}
            for row in zip(*(state[name].tolist() for name in names), strict=True)
        ]
        self._mean = state["mean"].item()

    def _centred(self, steps: Transitions, rewards: np.ndarray | None = None) -> np.ndarray:
        """So that the generator's critic need not follow the adversary's drifting mean.

        A Q-function starts near zero, and would take a failure that it has not learned yet for an
        ordinary step. So where one can fail, zero is a failure's reward.
        """
        if not self.metrics:
            return np.zeros(len(steps.terminated))
        adversary, absorption = self.adversary, self.adversary.absorption
        rewards = adversary.rewards(steps) if rewards is None else rewards
        zero = adversary.absorbing[0] if self._replays and absorption.saw_an_end else self._mean
        absorbing = adversary.absorbing[absorption.kind(steps)] - zero
        return with_absorption(rewards - zero, absorbing, steps.terminated, absorption.gamma)


def train_against(
    adversary: Adversary,
    settings: Adversarial,
    demos: Demos,
    runtime: Runtime,
    simulator: Simulator,
    restart: float = 0.0,
) -> tuple[list[Policy], dict[str, float]]:
    """The last policies, and the adversary's metrics averaged over the last tenth of the training.

    With `restart`, a second policy starts from the clone, and takes that last share of the steps.
    """
    init = settings.clone(demos, runtime) if settings.from_clone else None
    objective = AdversarialObjective(adversary, settings, simulator)
    learner = settings.learner(continuous := isinstance(demos.action_space, spaces.Box))
    stages = whole_stages(settings.steps, learner) // learner.steps_per_stage
    first_steps, earlier = round((1 - restart) * stages) * learner.steps_per_stage, None
    of_either = ("critic_warmup", "max_first_kl", "norm_obs") if restart else ()
    with seeded(runtime.seed, runtime.device), used_elsewhere(of_either):
        if restart and 0 < first_steps < settings.steps:
            earlier = Training(simulator.task, learner, runtime, objective, first_steps)
            init = settings.clone(demos, runtime, _RESTART_LOG_STD)
            learner = replace(settings, from_clone=True).learner(continuous)
        try:
            training = Training(simulator.task, learner, runtime, objective, settings.steps, init)
        except InitRefused:
            log.warning("This generator cannot start from the clone, so it starts from scratch.")
            training = Training(simulator.task, learner, runtime, objective, settings.steps)
        if settings.generator_replays and settings.replay_demos and demos.has_actions:
            expert = expert_steps(demos)
            replay_demos(training, expert, np.zeros(expert.steps))  # the objective relabels them
        else:
            warn_unused(settings, ["replay_demos"], "unless our own generator replays actions")
        objective.current_policy = lambda: (
            (earlier if earlier and not training.log else training).agent.policy
        )
        train_resumably(training, simulator, type(settings).__name__.lower(), objective, earlier)
    last = objective.metrics[-len(objective.metrics) // 10 :]
    means = {name: float(np.mean([row[name] for row in last])) for name in last[0]}
    policies = [each.agent.policy for each in (training, earlier) if each]
    return policies, {"simulator_steps": training.steps, **means}


def replay_demos(training: Training, expert: Demos, rewards: np.ndarray) -> None:
    """These steps fill half of each batch of a learner among `REPLAYING`."""
    agent: Any = training.agent
    obs, actions, next_obs, terminated, _ = expert.transitions()
    codes = agent.exploration.encode(actions)
    agent.demonstrations = Batch(obs, codes, rewards, next_obs, terminated)


def expert_steps(demos: Demos) -> Demos:
    """The steps to imitate: of a learner's log, those of its last stage."""
    last = demos.by_stage()[-1]
    known = last.has_next | last.terminated
    if not known.any():
        raise OnlookerError(
            "This method needs next observations, and the demos have none. Log them."
        )
    return last if known.all() else last.select(known)
