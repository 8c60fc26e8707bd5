"""One task and one learner at one point of a sweep, with their settings and inputs checked."""

import logging
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ...demos.layout import Layout
from ...demos.load import ReadSettings
from ...demos.selection import SELECTION, as_asked
from ...demos.spaces import check_spaces
from ...errors import OnlookerError
from ...features import GENERIC
from ..checks.settings import CheckSettings, split_settings
from ..envs.rollout import as_demos, sample_steps
from ..envs.task import Task, TaskSettings
from ..feature_choice import recorded_features
from ..later_settings import deciding_settings
from ..learners import find_learner
from ..learners.base import starts_from_clone, whole_stages
from ..learners.training import EvaluationSettings
from ..loading import own_networks
from ..pipeline import DEFAULT_STAGES
from ..runtime import Runtime
from ..settings import as_json, changed, configure, names, used_elsewhere, warn_no_effect
from .graph import source_digest
from .jobs import Job
from .sources import Sources
from .spec import EXPERT, OWN_FEATURES, USUAL_CONTROLS, TaskSpec

if TYPE_CHECKING:
    from .plan import Plan, Trial

_OF_RECORDINGS = (*SELECTION, "observation_names")  # reading settings that apply to them too

log = logging.getLogger(__name__)


@dataclass
class Contender:
    """A row of the table, with its jobs for each seed."""

    role: str
    source: str | None = None  # of a method's row: its "own policy", or a "fresh agent"
    score: dict[int, Job] = field(default_factory=dict)
    training: dict[int, Job] = field(default_factory=dict)
    recovery: dict[int, Job] = field(default_factory=dict)


class Group:
    """The attributes `*_given` are the user's settings for a job, and `*_decides` name it."""

    def __init__(self, plan: "Plan", trial: "Trial", entry: TaskSpec, learner: Any) -> None:
        spec = trial.spec
        self.plan, self.trial, self.entry, self.learner = plan, trial, entry, learner
        self.episodes = entry.episodes or spec.episodes
        self.observer = spec.observer.learner or learner
        self.learner_name, watched = find_learner(learner)
        observer_name, observer = find_learner(self.observer)
        self.check_given, given = split_settings({**spec.settings, **entry.settings}, watched)
        configure(self.check_given, CheckSettings)
        self.task_given = _share(given, TaskSettings)
        self.reading_given = _share(given, TaskSettings, ReadSettings)
        self.reading_given.pop("stage_steps", None)  # which here means the learner's
        self.observer_given = {
            **_share(given, observer, TaskSettings, EvaluationSettings),
            **spec.observer.settings,
        }
        if entry.learner:  # to which the study's n_steps, say, may mean something else
            given = _share(given, EvaluationSettings) | self.reading_given
            given |= split_settings(entry.settings, watched)[1]
        configure(entry.learner_settings, watched)
        given |= entry.learner_settings
        self.learner_given = _share(given, watched, TaskSettings, EvaluationSettings)
        watched, task_settings, _, reading = configure(
            given, watched, TaskSettings, EvaluationSettings, ReadSettings
        )
        self.reading = replace(reading, stage_steps=None)
        observer, observer_settings, _ = configure(
            self.observer_given, observer, TaskSettings, EvaluationSettings
        )
        self.task, self._task_settings = Task.of(entry.task, task_settings), task_settings
        self.observer_task = self._task_with(observer_settings)
        self.scoring_task = self.observer_task
        if spec.evaluation:
            self.scoring_task = self._task_with(configure(self.scoring_given, TaskSettings)[0])
        self.sources = Sources(self)
        self.of_expert = self.sources.watched == EXPERT
        usual = () if self.of_expert else USUAL_CONTROLS
        self.controls = usual if spec.controls is None else spec.controls
        self._check_reference()
        self.notes = self._transfer_notes()
        self.is_plain = Layout.of(self.task.observation_space).is_plain
        for task in (self.task, self.observer_task, self.scoring_task):
            sample_steps(task)
        # A clone has no action values or squashed actions to hand over.
        can_clone = starts_from_clone(observer, self.observer_task)
        start = spec.observer.start or ("scratch" if self.of_expert else "clone")
        self.start = start if can_clone else "scratch"
        # A setting that both are given need not serve both.
        recorded = {} if self.sources.logs or self.sources.policies else self.learner_given
        self.used_by_learner = [name for name in recorded if name not in spec.observer.settings]
        self.used_by_observers = ["critic_warmup", "max_first_kl"] * (self.start == "clone")
        with used_elsewhere(self.used_by_observers):
            watched.start(self.task, Runtime(), None)
            observer.start(self.observer_task, Runtime(), None)
        self._compare_discounts(given, watched)
        self._try_networks()

        self.learner_settings = as_json(watched)
        self.code = [self.task, watched, observer]
        self.task_decides = _task_decides(self.task)
        self.scoring_decides = _task_decides(self.scoring_task)
        self.learner_decides = [
            self.task_decides,
            deciding_settings(f"learner {self.learner_name}", watched),
            source_digest(learner, also=watched),
        ]
        self.observer_decides = [
            _task_decides(self.observer_task)[1],
            deciding_settings(f"learner {observer_name}", observer),
            source_digest(self.observer, also=observer),
        ]
        self.features = self._recorded_features()
        budget = entry.steps or spec.steps
        self.steps = whole_stages(budget or DEFAULT_STAGES * watched.steps_per_stage, watched)
        self.stages = self.steps // watched.steps_per_stage  # of the log that methods are given
        # An expert's few episodes say nothing of how long an agent needs.
        is_as_long = self.sources.logs and not self.of_expert
        usual_budget = self.sources.steps if is_as_long else self.steps
        budget = entry.observer_steps or spec.observer.steps or budget or usual_budget
        self.observer_steps = whole_stages(budget, observer)
        if self.sources.logs:
            self.steps, self.stages = self.sources.steps, self.sources.stages
        else:
            self._check_recording(watched)
        warn_no_effect(["reference"] * bool(entry.reference and not self.of_expert), "on a learner")
        self.contenders: dict[str, Contender] = {}
        # The rows whose mean returns count as 0 and 1, in a study of an expert.
        self.reference: tuple[dict[int, Job], dict[int, Job]] = {}, {}

    @property
    def is_transfer(self) -> bool:
        return self.scoring_task.origin != self.task.origin

    @property
    def scoring_given(self) -> dict[str, Any]:
        """All agents are scored in one task, so that they can be compared."""
        moved = self.observer_task.origin != self.task.origin
        trained_in = _share(self.observer_given, TaskSettings) if moved else self.task_given
        given = trained_in | self.trial.spec.evaluation
        if all(isinstance(each.get("env_kwargs"), Mapping) for each in (trained_in, given)):
            given["env_kwargs"] = {**trained_in["env_kwargs"], **given["env_kwargs"]}
        return given

    def _task_with(self, settings: TaskSettings) -> Task:
        if replace(settings, batched=self._task_settings.batched) == self._task_settings:
            return self.task
        return Task.of(self.entry.task, settings)

    def _check_reference(self) -> None:
        if not self.of_expert or self.entry.reference or self.sources.policies:
            return
        ends = (replace(x.origin, env_kwargs=None) for x in (self.task, self.scoring_task))
        if self.sources.logs and operator.ne(*ends):
            raise OnlookerError(
                "The agents are scored under another time limit or reward than the expert's logged "
                "returns. Name the expert's `policy`, or give the task a `reference`."
            )

    def _transfer_notes(self) -> list[str]:
        watched = self.sources.watched
        check_spaces(f"The {watched}", self.task, "the observer's task", self.observer_task)
        check_spaces(f"The {watched}", self.task, "the task of the evaluation", self.scoring_task)
        parts = []
        if self.observer_task.origin != self.task.origin:
            changes = _changes(self.task, self.observer_task)
            parts += [
                f"The observers and the oracle train under other dynamics or rewards {changes}."
            ]
        if self.scoring_task.origin != self.observer_task.origin:
            changes = _changes(self.observer_task, self.scoring_task)
            parts += [f"The evaluation has other dynamics or rewards than the training {changes}."]
        if not parts:
            return []
        if self.is_transfer and self.sources.logs and not self.sources.policies:
            parts += [
                f"The agents are scored there. The {watched} is left out, as a log cannot be "
                "played: name its policy with the key `policy`."
            ]
        else:
            parts += [f"Every agent is scored there, the {watched} too."]
        if self.observer_task is not self.task:
            log.warning("%s: %s", self.entry.label, " ".join(parts))
        return [" ".join(parts)]

    def _compare_discounts(self, given: Mapping[str, Any], learner: Any) -> None:
        for name in self.trial.recovering if "gamma" in given else ():
            method = self.trial.methods[name]
            if method.needs.stages > 1 and getattr(method, "gamma", learner.gamma) != learner.gamma:
                log.warning(
                    f"The learner has gamma={learner.gamma}, but {name} assumes {method.gamma}. "
                    f"Tell it with --set {name}.gamma=…, or under a study's method_settings."
                )

    def _try_networks(self) -> None:
        """So that a faulty one shows before the recording. A user's method builds its own."""
        trial = self.trial
        built_in = [trial.methods[name] for name, x in trial.variants.items() if ":" not in x.kind]
        for method in filter(own_networks, [*built_in, *trial.offline.values()]):
            from ..methods.reward_models import UserModel  # which imports torch
            from ..models.torch_policy import TorchPolicy

            demos = as_demos(sample_steps(self.task), self.task)
            if getattr(method, "reward_net", None):
                UserModel(method.reward_net, method.reward_net_kwargs, demos, 0, "cpu")
            if getattr(method, "policy_net", None):
                network = method.policy_net, method.policy_net_kwargs
                TorchPolicy.build(*network, demos, demos.observations, 0, norm_obs=True)

    def _recorded_features(self) -> Any:
        """Features that may need the task's info are computed while recording; one map can be."""
        named = [f for f in self.plan.spec.features if f not in (OWN_FEATURES, GENERIC)]
        if len(named) + (OWN_FEATURES in self.plan.spec.features) > 1:
            raise OnlookerError(
                f'features may hold "{GENERIC}" and one other entry. Use a study for each other.'
            )
        recorded_features(self.task, named[0] if named else None)
        return named[0] if named else None

    def _check_recording(self, learner: Any) -> None:
        if length := self.reading.log_steps:
            if self.of_expert:
                raise OnlookerError("log_steps cuts a learner's log. For an expert, use n_demos.")
            if length > self.steps:
                raise OnlookerError(
                    f"log_steps is {length:,}, but the learner takes {self.steps:,}. Raise steps."
                )
            self.stages = whole_stages(length, learner) // learner.steps_per_stage
        names_alone = ReadSettings(observation_names=self.reading.observation_names)
        as_asked(as_demos(sample_steps(self.task), self.task), names_alone)
        methods = {name: self.trial.methods[name] for name in self.trial.recovering}
        if self.reading.n_demos and any(each.needs.stages > 1 for each in methods.values()):
            raise OnlookerError(
                "n_demos counts an expert's episodes. For a learner, use log_steps."
            )
        for name, method in (methods | self.trial.offline).items():
            method.needs.check(name, 1 if self.of_expert else self.stages, self.task)
        idle = [name for name in changed(self.reading) if name not in _OF_RECORDINGS]
        is_named = self.entry.policy or self.trial.spec.policy
        warn_no_effect(idle + ["policy"] * bool(is_named and not self.of_expert), "without demos")


def _changes(old: Task, new: Task) -> str:
    before, after = as_json(old.settings), as_json(new.settings)
    return f"({', '.join(f'{x} = {after[x]}' for x in after if after[x] != before[x])})"


def _task_decides(task: Task) -> list[Any]:
    source = task.source if isinstance(task.source, str) else None
    settings = task.settings
    return [
        deciding_settings("task", settings),
        source_digest(settings.true_reward, source, also=task),
    ]


def _share(given: Mapping[str, Any], *targets: Any) -> dict[str, Any]:
    known = {name for target in targets for name in names(target)}
    return {name: value for name, value in given.items() if name in known}
