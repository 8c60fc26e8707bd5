"""From a study's description to its jobs. Everything that can be checked is checked here."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...demos.load import ReadSettings
from ...errors import OnlookerError, unknown
from ...features import GENERIC
from ..envs.actors import idle_actor
from ..envs.rollout import sample_steps
from ..envs.task import Task, TaskSettings
from ..feature_choice import recorded_features
from ..learners import find_learner
from ..learners.base import whole_stages
from ..learners.training import EvaluationSettings
from ..loading import open_demos, open_policy
from ..methods import find_method
from ..methods.base import staged
from ..offline import find_offline_method
from ..offline.command import check_offline
from ..pipeline import DEFAULT_STAGES
from ..runtime import Runtime
from ..settings import as_json, configure, names
from . import jobs
from .graph import JobGraph, source_digest
from .jobs import Job
from .spec import OWN_FEATURES, StudySpec, TaskSpec

log = logging.getLogger(__name__)


@dataclass
class Contender:
    """A row of the table, with its jobs for each seed."""

    role: str
    score: dict[int, Job] = field(default_factory=dict)
    training: dict[int, Job] = field(default_factory=dict)
    recovery: dict[int, Job] = field(default_factory=dict)


class Plan:
    """A checked study: its methods' settings, its groups, and all their jobs."""

    def __init__(self, spec: StudySpec, graph: JobGraph, base: Path, trust_pickle: bool) -> None:
        self.spec, self.graph, self.base, self.trust_pickle = spec, graph, base, trust_pickle
        self.asked = {find_method(method)[0]: method for method in spec.methods}
        used = dict(map(find_method, ("bc", "logprob", *spec.methods, *self._labellers())))
        for name, given in spec.method_settings.items():
            if name not in used:
                raise unknown("method in method_settings", name, used)
            if not isinstance(given, Mapping):
                raise OnlookerError(f"method_settings.{name} must be a table of settings.")
        self.methods = {
            name: configure(spec.method_settings.get(name), method)[0]
            for name, method in used.items()
        }
        for name in self._labellers():
            if not getattr(self.methods[name], "makes_reward", True):
                raise OnlookerError(f"offline.reward names {name}, which gives no reward.")
        self.offline = {
            entry.label: configure(entry.settings, find_offline_method(entry.method)[1])[0]
            for entry in spec.offline
        }
        self.recovering = [*self.asked, *self._labellers()]
        self.inputs: set[Path] = set()  # the demos and policies that the groups name
        self.groups = [Group(self, task, each) for task in spec.tasks for each in spec.learners]

    def _labellers(self) -> list[str]:
        return [entry.reward for entry in self.spec.offline if entry.reward]


class Group:
    """One task and one learner, over all seeds."""

    def __init__(self, plan: Plan, entry: TaskSpec, learner: Any) -> None:
        spec = plan.spec
        self.plan, self.entry, self._learner = plan, entry, learner
        self.episodes = entry.episodes or spec.episodes
        self.learner_name, watched = find_learner(learner)
        self._observer = spec.observer.learner or learner
        given = {**spec.settings, **entry.settings}
        watched, task_settings, _, self._reading = configure(
            given, watched, TaskSettings, EvaluationSettings, ReadSettings
        )
        self.task = Task(entry.task, task_settings)
        sample_steps(self.task)
        self._compare_discounts(given, watched)
        self._task_given = _share(given, TaskSettings)
        self._reading_given = _share(given, TaskSettings, ReadSettings)
        self._learner_given = _share(given, watched, TaskSettings, EvaluationSettings)
        observer = find_learner(self._observer)[1]
        self._observer_given = {
            **_share(given, observer, TaskSettings, EvaluationSettings),
            **spec.observer.settings,
        }
        observer, *_ = configure(self._observer_given, observer, TaskSettings, EvaluationSettings)
        for algorithm in (watched, observer):
            algorithm.start(self.task, Runtime(), None)

        # A clone has no action values or squashed actions to hand over.
        can_clone = getattr(observer, "starts_from_clone", True)
        self.start = spec.observer.start if can_clone else "scratch"
        self.learner_settings = as_json(watched)
        code = source_digest(task_settings.true_reward, entry.task)
        self._task_decides = [as_json(task_settings), code]
        self._learner_decides = [self._task_decides, as_json(watched), source_digest(learner)]
        self._observer_decides = [code, as_json(observer), source_digest(self._observer)]
        self._features = self._recorded_features()
        budget = entry.steps or spec.steps
        self.steps = whole_stages(budget or DEFAULT_STAGES * watched.steps_per_stage, watched)
        self._log = entry.demos or spec.demos
        if self._log:
            self.steps = self._check_logs()
        else:
            self._check_needs(self.steps // watched.steps_per_stage)
        self.observer_steps = whole_stages(spec.observer.steps or budget or self.steps, observer)
        self.contenders: dict[str, Contender] = {}
        for seed in spec.seeds:
            self._add_cell(seed)

    def _compare_discounts(self, given: Mapping[str, Any], learner: Any) -> None:
        for name in self.plan.recovering if "gamma" in given else ():
            method = self.plan.methods[name]
            if method.needs.stages > 1 and getattr(method, "gamma", learner.gamma) != learner.gamma:
                log.warning(
                    f"The learner has gamma={learner.gamma}, but {name} assumes {method.gamma}. "
                    f"Tell it with --set {name}.gamma=…, or under a study's method_settings."
                )

    def _recorded_features(self) -> Any:
        """Features that may need the task's info are computed while recording; one map can be."""
        named = [f for f in self.plan.spec.features if f not in (OWN_FEATURES, GENERIC)]
        if len(named) + (OWN_FEATURES in self.plan.spec.features) > 1:
            raise OnlookerError(
                f'features may hold "{GENERIC}" and one other entry. Use a study for each other.'
            )
        recorded_features(self.task, named[0] if named else None)
        return named[0] if named else None

    def _check_needs(self, stages: int) -> None:
        for name in self.plan.recovering:
            self.plan.methods[name].needs.check(name, stages, self.task)
        for name, method in self.plan.offline.items():
            method.needs.check(name, stages, self.task)

    def _check_logs(self) -> int:
        for path in dict.fromkeys(self._path(self._log, seed) for seed in self.plan.spec.seeds):
            demos = open_demos(path, self.task, self._reading)
            for name in self.plan.recovering:
                needs = self.plan.methods[name].needs
                needs.check(name, staged(demos, needs).stages, demos)
                if needs.expert and not (self.entry.policy or _has_policy(path)):
                    raise OnlookerError(
                        f"{name} asks an expert, and {path} holds no policy. Name one with the "
                        "task's key `policy`, or use gail."
                    )
            for entry in self.plan.spec.offline:
                paid = replace(demos, rewards=np.ones(demos.steps)) if entry.reward else demos
                check_offline(entry.method, self.plan.offline[entry.label], paid, self.task, 0)
            if demos.mean_return is None and not (self.entry.policy or _has_policy(path)):
                raise OnlookerError(
                    f"{path} holds no rewards or no finished episode, so the learner's return is "
                    "unknown. Name its last policy with the task's key `policy`."
                )
        if self.entry.policy:
            for seed in self.plan.spec.seeds:
                open_policy(self._path(self.entry.policy, seed), self.task, self.plan.trust_pickle)
        return demos.steps

    def _path(self, pattern: str | None, seed: int) -> Path:
        filled = str(pattern).replace("{seed}", str(seed)).replace("{task}", self.entry.label)
        self.plan.inputs.add(path := (self.plan.base / filled).resolve())
        return path

    def _add_cell(self, seed: int) -> None:
        spec, cell = self.plan.spec, (self.entry.label, seed)
        common = {"task": self.task.name, "seed": seed}

        def add(name: str, work: Callable, decides: Any, **arguments: Any) -> Job:
            return self.plan.graph.add(cell, name, work, decides, **arguments)

        def enter(name: str, role: str, policy: Job | Path | None, **others: Job | None) -> None:
            row = self.contenders.setdefault(name, Contender(role))
            row.score[seed] = add(
                name,
                jobs.score,
                self._task_decides,
                policy=policy,
                episodes=self.episodes,
                settings=self._task_given,
                **({"trust_pickle": self.plan.trust_pickle} if isinstance(policy, Path) else {}),
                **common,
            )
            for kind, job in others.items():
                if job:
                    getattr(row, kind)[seed] = job

        def recover(method: str, name: str, features: Any = None) -> Job:
            asking: dict[str, Any] = {}
            if self.plan.methods[method].needs.expert:
                named = self._log and self.entry.policy
                expert = self._path(named, seed) if named else demos
                asking = {"expert": expert, "trust_pickle": self.plan.trust_pickle}
            return add(
                name,
                jobs.recover,
                [as_json(self.plan.methods[method]), *map(source_digest, (method, features))],
                demos=demos,
                method=self.plan.asked.get(method, method),
                features=features,
                settings={**self._reading_given, **spec.method_settings.get(method, {})},
                **asking,
                **common,
            )

        def observe(name: str, role: str, reward: Job | str, features: Any = None) -> None:
            trained = add(
                name,
                jobs.train,
                self._observer_decides,
                reward=reward,
                init=recover("bc", "bc") if self.start == "clone" else None,
                features=features,
                learner=self._observer,
                steps=self.observer_steps,
                settings=self._observer_given,
                **common,
            )
            recovery = reward if isinstance(reward, Job) else None
            enter(name, role, trained, training=trained, recovery=recovery)

        demos: Job | Path
        if not self._log:
            demos = add(
                self.learner_name,
                jobs.record,
                [self._learner_decides, source_digest(self._features)],
                learner=self._learner,
                features=self._features,
                steps=self.steps,
                settings=self._learner_given,
                **common,
            )
            enter("learner", "learner", demos, training=demos)
        else:
            demos = self._path(self._log, seed)
            if self.entry.policy or _has_policy(demos):
                enter("learner", "learner", self._path(self.entry.policy or self._log, seed))
            else:
                logged = {"episodes": self.episodes, "settings": self._reading_given}
                job = add(
                    "learner", jobs.score_log, None, demos=demos, task=self.task.name, **logged
                )
                self.contenders.setdefault("learner", Contender("learner")).score[seed] = job

        def recover_with(method: str, features: Any) -> tuple[str, Job, Any]:
            """The row's name, its job, and the features that its reward must be told again."""
            if features == OWN_FEATURES or not self.plan.methods[method].needs.features:
                return method, recover(method, method), None
            name = f"{method} ({getattr(features, '__name__', features)})"
            return name, recover(method, name, features), None if features == GENERIC else features

        for method in self.plan.asked:
            settings = self.plan.methods[method]
            if not getattr(settings, "makes_reward", True):
                enter(method, "observer", recover(method, method))
                continue
            for features in spec.features if settings.needs.features else [OWN_FEATURES]:
                name, reward, custom = recover_with(method, features)
                observe(name, "observer", reward, custom)
        for entry in spec.offline:
            labels, custom = None, None
            if entry.reward:
                _, labels, custom = recover_with(entry.reward, spec.features[0])
            improved = add(
                entry.label,
                jobs.offline,
                [as_json(self.plan.offline[entry.label]), source_digest(entry.method)],
                demos=demos,
                method=entry.method,
                reward=labels,
                features=custom,
                steps=entry.steps,
                settings={**self._reading_given, **entry.settings},
                **common,
            )
            enter(entry.label, "offline", improved)
        observe("oracle", "oracle", "true")
        if "clone" in spec.controls and "bc" not in self.plan.asked:
            enter("clone", "control", recover("bc", "bc"))
        if "logprob" in spec.controls and "logprob" not in self.plan.asked:
            observe("clone's log-probability", "control", recover("logprob", "logprob"))
        if "constant" in spec.controls:
            observe("constant", "control", "constant")
        if "idle" in spec.controls and idle_actor(self.task.action_space):
            enter("doing nothing", "control", None)


def _share(given: Mapping[str, Any], *targets: Any) -> dict[str, Any]:
    known = {name for target in targets for name in names(target)}
    return {name: value for name, value in given.items() if name in known}


def _has_policy(demos: Path) -> bool:
    return demos.is_dir() and any(demos.glob("stages/*/policy.safetensors"))
