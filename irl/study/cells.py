"""The jobs of one cell of a study: a task, a learner, a point of the sweep and a seed."""

from collections.abc import Callable
from itertools import chain
from typing import Any

from ...demos.selection import SELECTION
from ...errors import OnlookerError
from ...features import GENERIC
from ..envs.actors import idle_actor
from ..later_settings import deciding_settings
from ..loading import own_networks
from ..methods.from_expert.bc import BC
from ..reports.tables import RANDOM
from ..scoring.returns import DEFAULT_EPISODES
from . import jobs
from .graph import Input, source_digest
from .group import Contender, Group
from .jobs import Job
from .spec import OWN_FEATURES, OfflineSpec

OWN_POLICY, FRESH_AGENT = "own policy", "fresh agent"
_EXPERT_SEED = 0  # a study that trains its expert has one for all seeds


def add_cell(group: Group, seed: int) -> None:
    trial, controls, cell = group.trial, group.controls, _Cell(group, seed)
    for method in trial.asked:
        settings = trial.methods[method]
        if not getattr(settings, "makes_reward", True):
            cell.enter(method, Contender("observer", OWN_POLICY), cell.recover(method, method))
            continue
        for features in trial.spec.features if settings.needs.features else [OWN_FEATURES]:
            name, reward, custom = cell.recover_with(method, features)
            if group.of_expert and settings.needs.simulator:
                cell.enter(f"{name} ({OWN_POLICY})", Contender("observer", OWN_POLICY), reward)
            source = FRESH_AGENT if group.of_expert else None
            cell.observe(name, Contender("observer", source), reward, custom)
    for entry in trial.spec.offline:
        cell.improve(entry)
    if "oracle" in controls or not group.of_expert:
        cell.observe("oracle", Contender("oracle"), "true")
    if "clone" in controls and "bc" not in trial.asked:
        cell.enter("clone", Contender("control"), cell.recover("bc", "bc"))
    if "logprob" in controls and "logprob" not in trial.asked:
        reward = cell.recover("logprob", "logprob")
        cell.observe("clone's log-probability", Contender("control"), reward)
    if "constant" in controls:
        cell.observe("constant", Contender("control"), "constant")
    if "idle" in controls and idle_actor(group.task.action_space):
        cell.enter("doing nothing", Contender("control"), None)
    if "random" in controls or group.of_expert:
        cell.enter(RANDOM, Contender("control"), None)


class _Cell:
    def __init__(self, group: Group, seed: int) -> None:
        self.group, self.plan, self.trial, self.seed = group, group.plan, group.trial, seed
        log, watched = group.sources.logs.get(seed), group.sources.watched
        self.expert: Job | Input | None = group.sources.policies.get(seed)
        self.demos: Job | Input
        if log:
            self.demos = log
        elif group.of_expert:
            self.expert = self.expert or self._learn(jobs.train, seed=_EXPERT_SEED)
            self.demos = self._demonstrate()
        else:
            self.demos = self.expert = self._learn(jobs.record, features=group.features)
        if self.expert is not None:
            training = None if group.of_expert else self.demos
            self.enter(watched, Contender(watched), self.expert, training=training)
        elif not (group.is_transfer or group.entry.reference):
            row = group.contenders.setdefault(watched, Contender(watched))
            row.score[seed] = self._score_log()
        if group.of_expert and not group.entry.reference:
            self._add_reference()

    def enter(self, name: str, row: Contender, policy: Job | Input | None, **others: Any) -> None:
        """Score `policy`, as the row `name`."""
        group = self.group
        row = group.contenders.setdefault(name, row)
        row.score[self.seed] = self._score(name, policy, group.scoring_decides, group.scoring_given)
        for kind, job in others.items():
            if isinstance(job, Job):
                getattr(row, kind)[self.seed] = job

    def recover(self, method: str, name: str, features: Any = None) -> Job:
        plan, trial = self.plan, self.trial
        variant, settings = trial.variants[method], trial.methods[method]
        asking = {"expert": self.expert, "trust_pickle": plan.trust_pickle}
        own = trial.spec.settings_of(variant)
        checking = self.group.check_given if getattr(settings, "makes_reward", True) else {}
        decides = [
            deciding_settings(f"method {variant.kind}", settings),
            source_digest(variant.kind, also=settings),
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
            method=variant.method,
            features=features,
            settings={**self.group.reading_given, **checking, **own},
            **(asking if settings.needs.expert else {}),
        )
        if method == "logprob" and method not in trial.recovering:  # a control needs no verdict
            job.arguments["settings"] = {**self.group.reading_given, "check": False, **own}
        is_fused = isinstance(settings, BC) and not settings.policy_net and self.group.is_plain
        if is_fused or not getattr(settings, "uses_device", True):
            job.arguments["device"] = "cpu"  # the device is for the other jobs
        return job

    def recover_with(self, method: str, features: Any) -> tuple[str, Job, Any]:
        """The row's name, its job, and the features that its reward must be told again."""
        if features == OWN_FEATURES or not self.trial.methods[method].needs.features:
            return method, self.recover(method, method), None
        name = f"{method} ({features if isinstance(features, str) else _name(features)})"
        return name, self.recover(method, name, features), None if features == GENERIC else features

    def observe(self, name: str, row: Contender, reward: Job | str, features: Any = None) -> None:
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
        self.enter(name, row, trained, training=trained, recovery=reward)

    def improve(self, entry: OfflineSpec) -> None:
        labels, custom, settings = None, None, self.trial.offline[entry.label]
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
        self.enter(entry.label, Contender("offline"), improved)

    def _learn(self, work: Callable, **arguments: Any) -> Job:
        """Record the learner, or train the expert."""
        group = self.group
        job = self._add(
            "expert" if group.of_expert else group.learner_name,
            work,
            [group.learner_decides, source_digest(arguments.get("features"))],
            learner=group.learner,
            steps=group.steps,
            settings=group.learner_given,
            **arguments,
        )
        job.shared[:] = group.used_by_observers
        return job

    def _demonstrate(self) -> Job:
        group = self.group
        job = self._add(
            "expert",
            jobs.demonstrate,
            [group.task_decides, source_digest(group.features)],
            policy=self.expert,
            episodes=max(self.plan.most_demos, DEFAULT_EPISODES),
            features=group.features,
            trust_pickle=self.plan.trust_pickle,
            settings=group.task_given,
        )
        job.arguments["device"] = "cpu"
        return job

    def _score(self, name: str, policy: Job | Input | None, decides: Any, given: Any) -> Job:
        group, options = self.group, dict[str, Any]()
        if isinstance(policy, Input):
            options["trust_pickle"] = self.plan.trust_pickle
        if name == RANDOM:
            options["at_random"] = True
        if isinstance(policy, Job) and policy.work is jobs.record and group.reading.log_steps:
            options["stage"] = group.stages - 1
        options |= {"policy": policy, "episodes": group.episodes, "settings": given}
        return self._add(name, jobs.score, decides, **options)

    def _score_log(self) -> Job:
        """An expert is known by all its episodes, however few a method is given."""
        group = self.group
        unused = SELECTION if group.of_expert else ()
        return self.plan.graph.add(
            (group.entry.label, self.seed, self.trial.point),
            group.sources.watched,
            jobs.score_log,
            None,
            demos=self.demos,
            task=group.entry.task,
            settings={k: v for k, v in group.reading_given.items() if k not in unused},
        )

    def _add_reference(self) -> None:
        """Under the dynamics of the demonstrations, so that all points of a sweep share it."""
        group = self.group
        given = {k: v for k, v in group.scoring_given.items() if k != "env_kwargs"}
        given |= {k: v for k, v in group.task_given.items() if k == "env_kwargs"}
        decides = group.task_decides if given == group.task_given else group.scoring_decides
        random, expert = group.reference
        random[self.seed] = self._score(RANDOM, None, decides, given)
        if self.expert is None:
            expert[self.seed] = self._score_log()
        else:
            expert[self.seed] = self._score("expert", self.expert, decides, given)

    def _task_code(self) -> list[str]:
        """A recording stands for its task's code already, and a log of the user's does not."""
        code = self.group.task_decides[1]
        return [code] if code and self.group.sources.logs else []

    def _add(self, name: str, work: Callable, decides: Any, **arguments: Any) -> Job:
        group, plan = self.group, self.plan
        arguments = {"task": group.entry.task, "seed": self.seed} | arguments
        cell = group.entry.label, arguments["seed"], self.trial.point
        job = plan.graph.add(cell, name, work, decides, **arguments)
        job.definers[:] = [*self.trial.methods.values(), *self.trial.offline.values()]
        job.definers.extend(group.code[1:])
        job.networks[:] = [*plan.networks, *chain(*map(own_networks, job.definers))]
        return job


def _name(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)
