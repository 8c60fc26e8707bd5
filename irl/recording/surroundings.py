"""Which task someone else's environment is, and what has been wrapped around it."""

import json
from typing import Any, NamedTuple

import gymnasium as gym

from ...demos.origin import Origin
from ..settings import qualified_name

_CHANGES_REWARDS = ("ClipReward", "NormalizeReward", "RewardWrapper", "TransformReward")
_CHANGES_STEPS = (
    gym.ActionWrapper,
    gym.ObservationWrapper,
    gym.RewardWrapper,
    gym.wrappers.FrameStackObservation,
    gym.wrappers.MaxAndSkipObservation,
)
_NOTE = "onlooker_surroundings"


class Surroundings(NamedTuple):
    origin: Origin = Origin()
    wrappers: tuple[str, ...] = ()  # those that change observations, actions or rewards
    resets_itself: bool = False  # on the step after an episode's last

    @classmethod
    def of(cls, env: gym.Env) -> "Surroundings":
        chain, inner = [], env
        while isinstance(inner, gym.Wrapper):
            chain.append(inner)
            inner = inner.env
        rewarding = [
            each
            for each in chain
            if isinstance(each, gym.RewardWrapper) or each.class_name() in _CHANGES_REWARDS
        ]
        changing = [
            each.class_name()
            for each in chain
            if (isinstance(each, _CHANGES_STEPS) or each in rewarding)
            and not isinstance(each, gym.wrappers.ClipAction)
        ]
        limits = [e._max_episode_steps for e in chain if isinstance(e, gym.wrappers.TimeLimit)]
        spec = inner.spec
        origin = Origin(
            spec.id if spec else None,
            _own_arguments(spec) if spec else None,
            int(min(limits)) if limits else None,
            rewarding[0].class_name() if rewarding else None,
        )
        resets_itself = any(isinstance(each, gym.wrappers.Autoreset) for each in chain)
        return cls(origin, tuple(changing), resets_itself)

    @classmethod
    def of_vec(cls, envs: Any) -> "Surroundings":
        """Of the first environment of a Stable-Baselines3 VecEnv."""
        from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

        base = envs.unwrapped
        if isinstance(base, DummyVecEnv):
            return cls.of(base.envs[0])
        if isinstance(base, SubprocVecEnv):
            base.env_is_wrapped(_Visitor())  # type: ignore[arg-type]
            return base.get_attr(_NOTE, 0)[0] if base.has_attr(_NOTE) else cls()
        spec = base.get_attr("spec", 0)[0] if base.has_attr("spec") else None
        if not isinstance(spec, gym.envs.registration.EnvSpec):
            return cls()
        return cls(Origin(spec.id, _own_arguments(spec), spec.max_episode_steps))


class _Visitor:
    """Describes an environment inside its worker, which `env_is_wrapped` shows to `isinstance`.

    Asking for its spec instead would kill a worker whose wrappers or arguments hold a lambda.
    """

    def __instancecheck__(self, env: gym.Env) -> bool:
        setattr(env, _NOTE, Surroundings.of(env))
        return True


def _own_arguments(spec: Any) -> dict[str, Any]:
    """As JSON, those given to `gymnasium.make` that are not the registered ones."""

    def as_json(value: Any) -> Any:
        def text(each: Any) -> str:
            return qualified_name(each) if hasattr(each, "__qualname__") else repr(each)

        return json.loads(json.dumps(value, default=text, skipkeys=True))

    registered = as_json(gym.registry[spec.id].kwargs) if spec.id in gym.registry else {}
    return {
        name: value
        for name, value in as_json(spec.kwargs).items()
        if name != "render_mode" and (name not in registered or registered[name] != value)
    }
