"""An algorithm of Stable-Baselines3, sb3-contrib or SBX at work on one of our tasks."""

import inspect
import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from ...demos.spaces import Choices, action_shape, clip_actions, flatten
from ...errors import OnlookerError
from ...features import Transitions
from ..envs.rollout import Rollout, Runner, join_rows
from ..envs.task import Task
from ..interop.sb3_live import warn_of_masks
from ..models.policy import Policy
from ..models.sb3_inputs import parts_of
from ..models.user_networks import user_code
from ..runtime import Runtime
from .base import Objective, diverged
from .outside import SB3, InitRefused
from .outside_loop import Answer
from .outside_model import Model
from .outside_state import model_state, restore_model
from .sb3_bridge import logged_metrics

log = logging.getLogger(__name__)


class OutsideAgent:
    """The library's own loop acts and learns. Between two `advance`s it waits to take a step."""

    def __init__(self, settings: SB3, task: Task, runtime: Runtime, init: Policy | None) -> None:
        self.settings, self.task, self.runtime = settings, task, runtime
        self.steps = self._budget = 0
        self._choices = Choices.of(task.action_space)
        self._policy: Policy | None = None
        self._actions: np.ndarray | None = None
        built = init and model_from_init(settings, task, runtime, init)
        self._built = built or Model(settings, task, runtime)
        self.model = self._built.model
        if init and not built:
            self._act_first(init)
        self._built.check_storable()
        warn_of_masks(type(self.model.policy).__name__)

    @property
    def policy(self) -> Policy:
        self._policy = self._policy or self._built.policy()
        return self._policy

    def set_budget(self, steps: int) -> None:
        self._budget = steps

    def advance(
        self, runner: Runner, objective: Objective, remaining: float
    ) -> tuple[Rollout, np.ndarray, dict[str, float]]:
        relay, steps, rewards = self._built.relay, [], []
        if not relay.has_started:
            self._built.envs.rows = runner.observations
            self._relabel_replay(getattr(objective, "relabel", None))
            self._let_learn(relay.start, self._learn)
        for _ in range(self.settings.update_steps // runner.n_envs):
            steps.append(runner.collect(lambda *_: self._next_actions(), 1))
            rewards.append(np.asarray(objective(steps[-1])))
            self.steps += runner.n_envs
            self._let_learn(relay.resume, Answer(steps[-1], rewards[-1], runner.observations))
        return Rollout.joined(steps), join_rows(rewards, runner.n_envs), logged_metrics(self.model)

    def close(self) -> None:
        self._built.relay.close()

    def state(self) -> dict[str, np.ndarray]:
        state = model_state(self.model)
        learned = [each for name, each in state.items() if name.startswith(("torch/", "jax."))]
        if any(each.dtype.kind == "f" and np.isnan(each).any() for each in learned):
            raise diverged(self.model)
        return state

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.steps, self._policy = state["model/num_timesteps"].item(), None
        seed = np.random.SeedSequence([self.runtime.seed, self.steps]).generate_state(1).item()
        self.model.set_random_seed(seed)
        restore_model(self.model, state)

    def _learn(self) -> None:
        if not self._budget:
            raise OnlookerError("Call set_budget(steps) first: its schedules need the total.")
        accepted = inspect.signature(self.model.learn).parameters
        wanted = {"log_interval": None, "use_masking": False}
        options = {name: value for name, value in wanted.items() if name in accepted}
        self.model.learn(self._budget, callback=_Counter(self), **options)

    def _let_learn(self, turn: Callable[[Any], Any], given: Any) -> None:
        with user_code(f"The learner {self.settings.listed_as}"):
            try:
                self._actions = turn(given)
            except ValueError as error:  # torch's distributions refuse NaN
                if "constraint" not in str(error):
                    raise
                raise diverged(self.model) from error
        self._policy = None

    def _next_actions(self) -> np.ndarray:
        if self._actions is None:
            raise OnlookerError(
                f"{self.settings.listed_as} stopped learning after {self.steps} of {self._budget} "
                "steps. Its `learn` must take them all."
            )
        if not np.isfinite(self._actions).all():
            raise diverged(self.model)
        return self._task_actions(self._actions)

    def _task_actions(self, actions: np.ndarray) -> np.ndarray:
        rows = actions.reshape(len(actions), -1)
        if self._choices:
            return self._choices.actions(rows.astype(np.int64))
        return rows.astype(np.float32)

    def _act_first(self, init: Policy) -> None:
        """In place of the random actions that fill a replay buffer."""
        model, envs, name = self.model, self._built.envs, self.settings.listed_as
        if not (isinstance(model, OffPolicyAlgorithm) and model.learning_starts):
            raise InitRefused(
                f"{name} cannot take over the weights of this --init: with these settings its "
                "policy is of another kind or shape. Drop --init, or use --learner ppo."
            )
        log.warning(
            "%s cannot take over the weights of this --init. It only takes the first %d steps.",
            name,
            model.learning_starts,
        )
        actor, sample = init.actor(True, self.runtime.seed), model._sample_action

        def sample_action(learning_starts: int, *others: Any) -> tuple[np.ndarray, np.ndarray]:
            if model.num_timesteps >= learning_starts:
                return sample(learning_starts, *others)
            actions = clip_actions(self.task.action_space, actor(envs.rows, envs.starts))
            actions = self._choices.indices(actions) if self._choices else actions
            actions = actions.reshape(-1, *envs.action_space.shape or ())
            return actions, actions if self._choices else model.policy.scale_action(actions)

        vars(model)["_sample_action"] = sample_action

    def _relabel_replay(self, relabel: Callable[..., np.ndarray] | None) -> None:
        """Have the buffer recompute the rewards of the rows that it is about to sample."""
        buffer, inputs = getattr(self.model, "replay_buffer", None), self._built.envs.inputs
        if buffer is None or relabel is None:
            return
        sample, space = buffer._get_samples, self.task.action_space
        order = np.argsort(inputs.columns)

        def rows_of(stored: Any, at: np.ndarray) -> np.ndarray:
            columns = stored if isinstance(stored, dict) else {None: stored}
            parts = [
                flatten(leaf, columns[key][at].reshape(-1, *leaf.shape or ()))
                for key, leaf in parts_of(inputs.space).items()
            ]
            return np.hstack(parts)[:, order]

        def get_samples(indices: np.ndarray, *others: Any, **keywords: Any) -> Any:
            following = indices[:, None] + np.arange(getattr(buffer, "n_steps", 1))
            at = np.unique(following % buffer.buffer_size)
            at = at[at < buffer.size()]
            actions = buffer.actions[at].reshape(-1, *buffer.action_space.shape)
            actions = actions if self._choices else self.model.policy.unscale_action(actions)
            actions = self._task_actions(actions).reshape(-1, *action_shape(space))
            terminated = (buffer.dones[at] > buffer.timeouts[at]).ravel()
            obs, next_obs = rows_of(buffer.observations, at), rows_of(buffer.next_observations, at)
            steps = Transitions(obs, clip_actions(space, actions), next_obs, terminated, {})
            buffer.rewards[at] = np.reshape(relabel(steps, actions), (len(at), -1))
            return sample(indices, *others, **keywords)

        buffer._get_samples = get_samples


class _Counter(BaseCallback):
    """Keeps the model's count of steps at ours: after a resume, and for ARS, which miscounts."""

    def __init__(self, agent: OutsideAgent) -> None:
        super().__init__()
        self._agent = agent

    def _on_training_start(self) -> None:
        self._on_step()
        self.model._update_current_progress_remaining(self._agent.steps, self._agent._budget)

    def _on_step(self) -> bool:
        self.model.num_timesteps = self._agent.steps
        return True


def model_from_init(settings: SB3, task: Task, runtime: Runtime, init: Policy) -> Model | None:
    """A model that starts out acting as `init`, if the algorithm can have one."""
    try:
        built = Model(settings, task, runtime, like=init)
    except OnlookerError:  # if the settings alone are at fault, the next attempt says so
        return None
    return built if built.take_weights(init) else None
