"""The jobs of one cell of a study: a task, a learner and a seed."""

from collections.abc import Callable
from itertools import chain
from typing import Any

from ...errors import OnlookerError
from ...features import GENERIC
from ..envs.actors import idle_actor
from ..later_settings import deciding_settings
from ..loading import own_networks
from ..methods.from_expert.bc import BC
from . import jobs
from .graph import Input, source_digest
from .group import Contender, Group
from .jobs import Job
from .spec import OWN_FEATURES, RANDOM, OfflineSpec


def add_cell(group: Group, seed: int) -> None:
    plan, cell = group.plan, _Cell(group, seed)
    for method in plan.asked:
        settings = plan.methods[method]
        if not getattr(settings, "makes_reward", True):
            cell.enter(method, "observer", cell.recover(method, method))
            continue
        for features in plan.spec.features if settings.needs.features else [OWN_FEATURES]:
            name, reward, custom = cell.recover_with(method, features)
            cell.observe(name, "observer", reward, custom)
    for entry in plan.spec.offline:
        cell.improve(entry)
    cell.observe("oracle", "oracle", "true")
    controls = plan.spec.controls
    if "clone" in controls and "bc" not in plan.asked:
        cell.enter("clone", "control", cell.recover("bc", "bc"))
    if "logprob" in controls and "logprob" not in plan.asked:
        cell.observe("clone's log-probability", "control", cell.recover("logprob", "logprob"))
    if "constant" in controls:
        cell.observe("constant", "control", "constant")
    if "idle" in controls and idle_actor(group.task.action_space):
        cell.enter("doing nothing", "control", None)
    if "random" in controls:
        cell.enter(RANDOM, "control", None)


class _Cell:
    def __init__(self, group: Group, seed: int) -> None:
        self.group, self.plan, self.seed = group, group.plan, seed
        self.demos: Job | Input = group.logs[seed] if group.logs else self._record()
        self.expert = group.policies.get(seed) if group.logs else self.demos
        if self.expert is not None:
            self.enter("learner", "learner", self.expert, training=self.demos)
        elif not group.is_transfer:
            job = self.plan.graph.add(
                (group.entry.label, seed),
                "learner",
                jobs.score_log,
                None,
                demos=self.demos,
                task=group.entry.task,
                settings=group.reading_given,
            )
            group.contenders.setdefault("learner", Contender("learner")).score[seed] = job

    def enter(self, name: str, role: str, policy: Job | Input | None, **others: Any) -> None:
        """Score `policy`, as the row `name`."""
        group = self.group
        row = group.contenders.setdefault(name, Contender(role))
        row.score[self.seed] = self._add(
            name,
            jobs.score,
            group.scoring_decides,
            policy=policy,
            episodes=group.episodes,
            settings=group.scoring_given,
            **({"trust_pickle": self.plan.trust_pickle} if isinstance(policy, Input) else {}),
            **({"at_random": True} if name == RANDOM else {}),
        )
        for kind, job in others.items():
            if isinstance(job, Job):
                getattr(row, kind)[self.seed] = job

    def recover(self, method: str, name: str, features: Any = None) -> Job:
        plan, settings = self.plan, self.plan.methods[method]
        asking = {"expert": self.expert, "trust_pickle": plan.trust_pickle}
        own = plan.spec.method_settings.get(method, {})
        checking = self.group.check_given if getattr(settings, "makes_reward", True) else {}
        decides = [
            deciding_settings(f"method {method}", settings),
            source_digest(method, also=settings),
            source_digest(features),
        ]
        if settings.needs.labels:
            if settings.source == "person":
                raise OnlookerError(
                    "A study cannot wait for a person. Give preferences a labeller or comparisons, "
                    "or use `onlooker recover`."
                )
            decides.append(settings.input_digest)
        job = self._add(
            name,
            jobs.recover,
            decides + self._task_code() * (settings.needs.simulator or settings.needs.labels),
            demos=self.demos,
            method=plan.asked.get(method, method),
            features=features,
            settings={**self.group.reading_given, **checking, **own},
            **(asking if settings.needs.expert else {}),
        )
        if method == "logprob" and method not in plan.recovering:  # a control needs no verdict
            job.arguments["settings"] = {**self.group.reading_given, "check": False, **own}
        is_fused = isinstance(settings, BC) and not settings.policy_net and self.group.is_plain
        if is_fused or not getattr(settings, "uses_device", True):
            job.arguments["device"] = "cpu"  # the device is for the other jobs
        return job

    def recover_with(self, method: str, features: Any) -> tuple[str, Job, Any]:
        """The row's name, its job, and the features that its reward must be told again."""
        if features == OWN_FEATURES or not self.plan.methods[method].needs.features:
            return method, self.recover(method, method), None
        name = f"{method} ({features if isinstance(features, str) else _name(features)})"
        return name, self.recover(method, name, features), None if features == GENERIC else features

    def observe(self, name: str, role: str, reward: Job | str, features: Any = None) -> None:
        group = self.group
        trained = self._add(
            name,
            jobs.train,
            group.observer_decides,
            reward=reward,
            init=self.recover("bc", "bc") if group.start == "clone" else None,
            features=features,
            learner=group.observer,
            steps=group.observer_steps,
            settings=group.observer_given,
        )
        trained.shared[:] = group.used_by_learner
        self.enter(name, role, trained, training=trained, recovery=reward)

    def improve(self, entry: OfflineSpec) -> None:
        labels, custom, settings = None, None, self.plan.offline[entry.label]
        if entry.reward:
            _, labels, custom = self.recover_with(entry.reward, self.plan.spec.features[0])
        decides = [
            deciding_settings(f"offline {entry.method}", settings),
            source_digest(entry.method, also=settings),
        ]
        improved = self._add(
            entry.label,
            jobs.offline,
            decides,
            demos=self.demos,
            method=entry.method,
            reward=labels,
            features=custom,
            steps=entry.steps,
            settings={**self.group.reading_given, **entry.settings},
        )
        self.enter(entry.label, "offline", improved)

    def _record(self) -> Job:
        group = self.group
        job = self._add(
            group.learner_name,
            jobs.record,
            [group.learner_decides, source_digest(group.features)],
            learner=group.learner,
            features=group.features,
            steps=group.steps,
            settings=group.learner_given,
        )
        job.shared[:] = group.used_by_observers
        return job

    def _task_code(self) -> list[str]:
        """A recording stands for its task's code already, and a log of the user's does not."""
        code = self.group.task_decides[1]
        return [code] if code and self.group.logs else []

    def _add(self, name: str, work: Callable, decides: Any, **arguments: Any) -> Job:
        group, plan = self.group, self.plan
        common = {"task": group.entry.task, "seed": self.seed}
        job = plan.graph.add(
            (group.entry.label, self.seed), name, work, decides, **arguments, **common
        )
        job.definers[:] = [*plan.methods.values(), *plan.offline.values(), *group.code[1:]]
        job.networks[:] = [*plan.networks, *chain(*map(own_networks, job.definers))]
        return job


def _name(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)
