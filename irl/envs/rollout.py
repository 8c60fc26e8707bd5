"""Stepping parallel environments with a policy, and keeping what happened."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from ...demos.demos import Demos
from ...demos.spaces import action_shape, clip_actions
from ...errors import OnlookerError
from ...features import FeatureMap, Transitions
from ..live_log import timed
from ..runtime import Runtime, limit_threads, progress
from .actors import Actor
from .base import Step
from .task import Task

_MOST_ENVS = 50
_MOST_PROCESSES = 8
_STEPS_AT_ONCE = 25
_WIDE = 1024  # numbers in one step of all environments
_USUAL_LENGTH = 500  # of an episode, for a guess at whether worker processes are worth starting


@dataclass(frozen=True)
class Rollout:
    """T steps of each of `n_envs` environments, as N = n_envs · T flat rows.

    Row i · T + t is step t of environment i, so `column.reshape(n_envs, T)` parts them again.

    Attributes:
        transitions: observations, actions as the task got them, next_observations (those before
            any reset), terminated, and the numbers in info.
        sampled_actions: The actions before clipping, whose likelihood a policy gradient needs.
        truncated: (N,) whether a limit ended the episode, so that its value goes on.
        true_rewards: (N,) the task's rewards, for logs. A learner trains on its objective's.
        episode: (N,) an id for each episode, which it keeps from one rollout to the next.
    """

    n_envs: int
    transitions: Transitions
    sampled_actions: np.ndarray
    truncated: np.ndarray
    true_rewards: np.ndarray
    episode: np.ndarray

    def __repr__(self) -> str:
        return f"Rollout(n_envs={self.n_envs}, steps={len(self)})"

    def __len__(self) -> int:
        return len(self.episode)

    @property
    def ended(self) -> np.ndarray:
        """(N,) whether the step is the last of its episode."""
        return self.transitions.terminated | self.truncated

    @staticmethod
    def joined(parts: Sequence["Rollout"]) -> "Rollout":
        """Consecutive rollouts of one runner as a single one."""
        if len(parts) == 1:
            return parts[0]
        n_envs, steps = parts[0].n_envs, [part.transitions for part in parts]
        info = {
            key: join_rows(
                [s.info.get(key, np.full(len(s.actions), np.nan)) for s in steps], n_envs
            )
            for key in set().union(*(each.info for each in steps))
        }
        obs, actions, next_obs, terminated = (
            join_rows([s[:4][i] for s in steps], n_envs) for i in range(4)
        )
        rest = ("sampled_actions", "truncated", "true_rewards", "episode")
        return Rollout(
            n_envs,
            Transitions(obs, actions, next_obs, terminated, info),
            *(join_rows([getattr(part, name) for part in parts], n_envs) for name in rest),
        )


def join_rows(parts: Sequence[np.ndarray], n_envs: int) -> np.ndarray:
    """One column of consecutive rollouts, with each environment's steps kept together."""
    by_env = [part.reshape(n_envs, -1, *part.shape[1:]) for part in parts]
    return np.concatenate(by_env, axis=1).reshape(-1, *parts[0].shape[1:])


def as_demos(rollout: Rollout, task: Task, features: FeatureMap | None = None) -> Demos:
    steps = rollout.transitions
    names, values = features(steps) if features else ((), None)
    return Demos(
        observations=steps.observations,
        actions=rollout.sampled_actions,
        next_observations=steps.next_observations,
        has_next=np.ones(len(rollout), bool),
        terminated=steps.terminated,
        truncated=rollout.truncated,
        episode=rollout.episode,
        stage=np.zeros_like(rollout.episode),
        rewards=rollout.true_rewards,
        features=values,
        feature_names=names,
        feature_map=features.name if features else None,
        observation_space=task.observation_space,
        action_space=task.action_space,
        **asdict(task.origin),
    )


class Runner:
    """`n_envs` environments of `task`, whose episodes continue from one rollout to the next.

    One that ends is reset at once, so every row of a rollout is a real step. Use it in a `with`
    block, which closes the environments. Give the `steps` that you expect to take in all, and a
    slow task is shared among up to `threads` processes, with the same result.
    """

    def __init__(
        self,
        task: Task,
        n_envs: int,
        seed: int | np.random.SeedSequence,
        threads: int = 1,
        first_episode: int = 0,
        steps: int = 0,
    ) -> None:
        self.task = task
        self.n_envs = n_envs
        self._envs = task.open(n_envs, seed, threads, steps)
        try:
            self._observations = self._envs.reset()
        except BaseException:
            self.close()
            raise
        self._action_shape = (n_envs, *action_shape(task.action_space))
        self._episodes = first_episode + np.arange(n_envs)
        self._last: Step | None = None

    @property
    def observations(self) -> np.ndarray:
        """The flat rows to act on next, shape (n_envs, width)."""
        return self._observations

    @property
    def starts(self) -> np.ndarray:
        """Which environments are about to take the first step of an episode."""
        last = self._last
        return np.ones(self.n_envs, bool) if last is None else last.terminated | last.truncated

    @timed("collecting")
    def collect(self, act: Callable[[np.ndarray, int], np.ndarray], length: int) -> Rollout:
        """Take `length` steps with the unclipped actions `act(observations, step index)`.

        `act` gets `observations`, which it must not change. It returns one flat action a row:
        shape (n_envs,) for a Discrete space, and otherwise (n_envs, numbers in an action).
        """
        space = self.task.action_space
        obs, sampled, steps = [], [], []
        for index in range(length):
            self._check(self._observations, "an observation")
            actions = np.array(act(self._observations, index))  # `act` may reuse its buffer
            if actions.shape != self._action_shape:
                actions = self._reshaped(actions)
            step = self._envs.step(clip_actions(space, actions))
            obs.append(self._observations)
            sampled.append(actions)
            steps.append(step)
            self._observations, self._last = step.observations, step
        return self._assemble(_rows(obs, self.task.row_type), _rows(sampled), steps)

    def close(self) -> None:
        self._envs.close()

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Runner({self.task.name!r}, n_envs={self.n_envs})"

    def _reshaped(self, actions: np.ndarray) -> np.ndarray:
        if actions.shape[:1] != (self.n_envs,) or actions.size != np.prod(self._action_shape):
            raise OnlookerError(
                f"The actions have the shape {actions.shape}, but {self.n_envs} environments of "
                f"{self.task.name} take {self._action_shape}. Return one action for each."
            )
        return actions.reshape(self._action_shape)

    def _assemble(
        self, observations: np.ndarray, sampled: np.ndarray, steps: list[Step]
    ) -> Rollout:
        next_obs, rewards, terminated, truncated, infos, _ = zip(*steps, strict=True)
        absent = np.full(self.n_envs, np.nan)
        transitions = Transitions(
            observations,
            clip_actions(self.task.action_space, sampled),
            _rows(next_obs, self.task.row_type),
            _rows(terminated),
            {key: _rows([i.get(key, absent) for i in infos]) for key in set().union(*infos)},
        )
        self._check(transitions.next_observations, "an observation")
        true_rewards = self.task.true_rewards(transitions, _rows(rewards, np.float64))
        self._check(true_rewards, "a reward")
        cut = _rows(truncated)
        episode = self._number_episodes((transitions.terminated | cut).reshape(self.n_envs, -1))
        return Rollout(self.n_envs, transitions, sampled, cut, true_rewards, episode)

    def _number_episodes(self, ended: np.ndarray) -> np.ndarray:
        """The j-th episode of environment i has the id first + j · n_envs + i."""
        before = np.cumsum(ended, axis=1) - ended
        episode = self._episodes[:, None] + self.n_envs * before
        self._episodes = self._episodes + self.n_envs * ended.sum(axis=1)
        return episode.ravel()

    def _check(self, values: np.ndarray, what: str) -> None:
        if values.dtype != np.uint8 and not np.isfinite(values).all():
            raise OnlookerError(
                f"The task {self.task.name} returned NaN or infinity in {what}. "
                "Fix the environment."
            )


def sample_steps(task: Task) -> Rollout:
    """A few random steps, on which features and rewards can fail before any long work."""
    space = task.action_space
    space.seed(0)
    shape = (2, *action_shape(space))
    with Runner(task, 2, np.random.SeedSequence(0)) as runner:
        return runner.collect(lambda *_: np.reshape([space.sample(), space.sample()], shape), 3)


def play(
    task: Task, actor: Actor, episodes: int, runtime: Runtime, label: str
) -> Iterator[tuple[Rollout, np.ndarray]]:
    """Short rollouts, each with a mask of its rows in episodes 0 … `episodes` − 1, until all end.

    Which episodes count is fixed beforehand: taking the first to end would favour short ones.
    """
    # Two keys set these start states apart from those of any training with the same seed.
    seed = np.random.SeedSequence(runtime.seed, spawn_key=(0, 0))
    most = _MOST_PROCESSES if task.in_processes else _MOST_ENVS
    steps = episodes * min(task.time_limit, _USUAL_LENGTH)
    runner = Runner(task, min(episodes, most), seed, runtime.threads, steps=steps)
    finished = 0
    with limit_threads(1), runner, progress(label, episodes) as advance:
        while finished < episodes:
            rollout = runner.collect(lambda obs, _: actor(obs, runner.starts), _STEPS_AT_ONCE)
            wanted = rollout.episode < episodes
            ended = int((rollout.ended & wanted).sum())
            finished += ended
            advance(ended)
            yield rollout, wanted


def _rows(
    per_step: list[np.ndarray] | tuple[np.ndarray, ...], dtype: type | None = None
) -> np.ndarray:
    if per_step[0].size > _WIDE:  # slower for each step, but without a second copy of images
        by_env = np.stack(per_step, axis=1, dtype=dtype, casting="unsafe")
    else:
        by_env = np.array(per_step, dtype).swapaxes(0, 1)
    return np.ascontiguousarray(by_env).reshape(-1, *by_env.shape[2:])
