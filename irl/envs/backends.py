"""The two ways to run a task: as copies of a single environment, or as vector environments."""

import copy
import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from ...demos.spaces import flatten, unflatten
from ...errors import OnlookerError
from . import names
from .base import Envs, Step
from .batched import batched_form
from .flat import FlatVectorEnv
from .layers import is_bare, layers, own_layers
from .limits import NO_LIMIT, Limit, declared_limit, vector_limit
from .sources import Source, check_distinct, quietly, refuse_pool
from .vector import JoinedEnvs, VectorEnvs, autoreset_mode, resets_by_mask
from .workers import Copies, Probe, Unlike, WorkerEnvs

log = logging.getLogger(__name__)


class Singles:
    """Described by `sample`, an environment that the caller closes."""

    in_processes = False

    def __init__(self, source: Source, settings: Any, sample: gym.Env) -> None:
        self._source, self._arguments = source, settings.env_kwargs
        self.observation_space, self.action_space = sample.observation_space, sample.action_space
        self.kind = type(own_layers(sample)[0]).__name__
        self._batched = batched_form(sample) if settings.batched else None
        self._specs = _registrations(source, [sample])
        self.name = source.name or _single_name(source, sample, self._arguments)
        self.limit = Limit(self.name, declared_limit(sample), settings.max_episode_steps)
        _check_normalisers(self.name, layers(sample))
        self._probe: Probe | None = None
        self._stays_here = sample.render_mode == "human"

    def make(self, **overrides: Any) -> gym.Env:
        _register(self._specs)
        arguments = self._arguments | overrides
        if self._source.is_id and self.limit.is_ours:  # its spec then states the limit once
            arguments["max_episode_steps"] = self.limit.steps
        return self.limit.apply(self._source.make(arguments))

    def open(self, count: int, seed: np.random.SeedSequence, threads: int, steps: float) -> Envs:
        if self._batched:
            return self._batched(self.make().unwrapped, count, self.limit.steps, seed, threads)
        seeds = seed.generate_state(count).tolist()
        if min(count, threads) > 1 and steps and not self._stays_here:
            self._probe = self._probe or Probe.of(self.copies())
            if (processes := self._probe.processes(count, threads, steps)) > 1:
                try:
                    return WorkerEnvs(self.copies(), seeds, processes, self._probe)
                except Unlike as error:
                    log.info("%s is not stepped in other processes, as %s.", self.name, error)
                    self._stays_here = True
        return self._seeded(seeds)

    def copies(self) -> Copies:
        return Copies(self.name, self.observation_space, self.action_space, self._seeded)

    def _seeded(self, seeds: Sequence[int]) -> Envs:
        with ExitStack() as stack:
            envs = [stack.enter_context(self.make()) for _ in seeds]
            check_distinct(envs)
            both = self.observation_space, self.action_space
            if not self._source.is_id and any(
                (env.observation_space, env.action_space) != both for env in envs
            ):
                raise OnlookerError(
                    f"The environments of {self.name} differ in their spaces. Give all the same."
                )
            vector = FlatVectorEnv(envs, self.observation_space)
            stack.pop_all()
        return VectorEnvs(vector, seeds, self.limit, truncate=is_bare(envs[0]))


class Vectors:
    """Described by `sample`, a vector environment that the caller closes."""

    def __init__(self, source: Source, settings: Any, sample: VectorEnv) -> None:
        self._source, self._arguments = source, dict(settings.env_kwargs)
        self.observation_space = sample.single_observation_space
        self.action_space = sample.single_action_space
        base, mode = layers(sample)[-1], autoreset_mode(sample)
        self.kind, self.in_processes = type(sample).__name__, isinstance(base, AsyncVectorEnv)
        if not source.sized:
            refuse_pool(sample)
        with ExitStack() as stack, quietly():
            inner = base.envs if isinstance(base, SyncVectorEnv) else []
            if isinstance(base, AsyncVectorEnv):
                inner = [stack.enter_context(base.env_fns[0]())]
                if mode is AutoresetMode.SAME_STEP:
                    _check_buffers(inner[0])
            check_distinct(inner)
            self.name = source.name or _vector_name(source, sample, inner)
            declared = vector_limit(base, inner)
            self._specs = _registrations(source, [sample, *inner])
            _check_normalisers(self.name, layers(sample) + (layers(inner[0]) if inner else []))
        self.limit = Limit(self.name, declared, settings.max_episode_steps)
        self._lift = bool(declared and declared < self.limit.steps)
        if source.is_pool:
            self._arguments["max_episode_steps"], self._lift = self.limit.steps, False
        if self._lift and not inner:
            raise OnlookerError(
                f"{self.name} ends its episodes after {declared} steps, so max_episode_steps="
                f"{self.limit.steps} cannot hold. Set the limit where the environments are made."
            )
        must_cut = settings.max_episode_steps not in (None, declared)
        self._one_slot = not resets_by_mask(sample) and (
            mode is AutoresetMode.NEXT_STEP or must_cut
        )
        if self._one_slot:
            log.warning(
                "%s cannot be relied on to reset one environment alone, so each gets a vector "
                "environment of its own, which is slow. An unwrapped SyncVectorEnv, AsyncVectorEnv "
                "or EnvPool avoids that.",
                self.name,
            )

    def make(self, **overrides: Any) -> gym.Env:
        return SlotEnv(lambda seed: self._part([seed], 1, overrides))

    def open(self, count: int, seed: np.random.SeedSequence, threads: int, steps: float) -> Envs:
        return self._seeded(seed.generate_state(count).tolist(), threads)

    def copies(self) -> Copies:
        return Copies(self.name, self.observation_space, self.action_space, self._seeded)

    def _seeded(self, seeds: Sequence[int], threads: int = 1) -> Envs:
        parts: list[VectorEnvs] = []
        with ExitStack() as stack:
            while seeds:
                parts.append(self._part(seeds[:1] if self._one_slot else seeds, threads, {}))
                stack.callback(parts[-1].close)
                seeds = seeds[parts[-1].count :]
            check_distinct([part.envs for part in parts])
            stack.pop_all()
        return parts[0] if len(parts) == 1 else JoinedEnvs(parts)

    def _part(self, seeds: Sequence[int], threads: int, overrides: dict[str, Any]) -> VectorEnvs:
        """One vector environment, for as many of the seeds as it has slots."""
        _register(self._specs)
        arguments = ({"num_threads": threads} if self._source.is_pool else {}) | self._arguments
        # EnvPool adds a slot's number to the seed, in 32 bits with a sign.
        envs = self._source.make(arguments | overrides, len(seeds), seeds[0] % 2**30)
        if self._lift:
            layers(envs)[-1].set_attr("_max_episode_steps", NO_LIMIT)
        return VectorEnvs(envs, seeds[: envs.num_envs], self.limit, self.limit.is_ours)


class SlotEnv(gym.Env):
    """One slot of a vector environment as a single environment. A seed makes it anew."""

    def __init__(self, open_slot: Callable[[int], VectorEnvs]) -> None:
        self._open, self._slot = open_slot, open_slot(0)
        envs = self._slot.envs
        self.observation_space = envs.single_observation_space
        self.action_space = envs.single_action_space
        self.metadata = {k: v for k, v in envs.metadata.items() if k != "autoreset_mode"}
        self.render_mode = envs.render_mode
        self._last: Step | None = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        last, self._last = self._last, None
        if seed is None and last and (last.terminated[0] or last.truncated[0]):
            return self._observation(self._slot.restart(last).observations), {}
        self._slot.close()
        self._slot = self._open(int(self.np_random.integers(2**30)) if seed is None else seed)
        return self._observation(self._slot.reset()), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        self._last = step = self._slot.advance(np.reshape(action, (1, -1)))
        ending = bool(step.terminated[0]), bool(step.truncated[0])
        if not any(ending):  # unused slots may have ended
            self._slot.restart(step)
        info = {key: float(each[0]) for key, each in step.info.items() if not np.isnan(each[0])}
        return self._observation(step.next_observations), float(step.rewards[0]), *ending, info

    def render(self) -> Any:
        frames = self._slot.envs.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self._slot.close()

    def _observation(self, rows: np.ndarray) -> Any:
        batched = gym.vector.utils.batch_space(self.observation_space, 1)
        batch = unflatten(self.observation_space, rows[:1])
        return next(gym.vector.utils.iterate(batched, batch))


def _registrations(source: Source, envs: list[Any]) -> dict[str, Any]:
    """These travel with the task, whose factory may use an id registered in this process alone."""
    ids = [] if source.is_object else [getattr(env.unwrapped.spec, "id", None) for env in envs]
    return {each: gym.registry[each] for each in ids if each in gym.registry}


def _register(specs: dict[str, Any]) -> None:
    for task_id, spec in specs.items():
        gym.registry.setdefault(task_id, spec)


def _single_name(source: Source, sample: gym.Env, arguments: dict[str, Any]) -> str:
    with quietly(), source.make(arguments) as second:
        maker = None if source.is_object else source.function
        return names.name_of([sample, second], maker, arguments)


def _vector_name(source: Source, sample: VectorEnv, inner: list[gym.Env]) -> str:
    maker = None if source.is_object else source.function
    recipes = {names.digest(names.recipe(env)) for env in inner}
    label = names.label(sample, names.label(inner[0]) if inner else None)
    return f"{label}#{names.digest(names.recipe(sample), recipes, maker)}"


def _check_buffers(env: gym.Env) -> None:
    """In another process, a reused buffer cannot be copied before a same-step reset."""
    space = env.observation_space
    env.reset(seed=0)
    observation = env.step(env.action_space.sample())[0]
    before = flatten(space, copy.deepcopy(observation))
    env.reset(seed=1)
    if not np.array_equal(before, flatten(space, observation)):
        raise OnlookerError(
            "This task reuses its observation's buffer, so a same-step reset overwrites each final "
            "observation. Make the vector environment with autoreset_mode='NextStep'."
        )


def _check_normalisers(name: str, stack: list[Any]) -> None:
    if any("obs_rms" in vars(each) and vars(each).get("_update_running_mean") for each in stack):
        log.warning(
            "Each copy of %s normalises observations by running statistics of its own, so a policy "
            "is evaluated on other inputs than it was trained on. Drop NormalizeObservation, since "
            "policies keep their own statistics, or set its update_running_mean to False.",
            name,
        )
