"""One task and one learner of a study, with their settings and inputs checked."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...demos.demos import Demos
from ...demos.layout import Layout
from ...demos.load import ReadSettings
from ...demos.spaces import check_spaces
from ...demos.states import need_actions
from ...errors import OnlookerError, resolved
from ...features import GENERIC
from ..checks.settings import CheckSettings, split_settings
from ..envs.rollout import as_demos, sample_steps
from ..envs.task import Task, TaskSettings
from ..feature_choice import recorded_features
from ..fingerprints import demos_record, digest, model_digest
from ..later_settings import deciding_settings
from ..learners import find_learner
from ..learners.base import starts_from_clone, whole_stages
from ..learners.training import EvaluationSettings
from ..loading import open_demos, open_policy, own_networks
from ..methods.base import staged
from ..offline.command import check_offline
from ..pipeline import DEFAULT_STAGES
from ..runtime import Runtime
from ..settings import as_json, changed, configure, names, used_elsewhere, warn_no_effect
from ..transfer import announce_other_limit, announce_transfer
from .graph import Input, source_digest
from .jobs import Job
from .spec import OWN_FEATURES, TaskSpec

if TYPE_CHECKING:
    from .plan import Plan

log = logging.getLogger(__name__)


@dataclass
class Contender:
    """A row of the table, with its jobs for each seed."""

    role: str
    score: dict[int, Job] = field(default_factory=dict)
    training: dict[int, Job] = field(default_factory=dict)
    recovery: dict[int, Job] = field(default_factory=dict)


class Group:
    """The attributes `*_given` are the user's settings for a job, and `*_decides` name it."""

    def __init__(self, plan: "Plan", entry: TaskSpec, learner: Any) -> None:
        spec = plan.spec
        self.plan, self.entry, self.learner = plan, entry, learner
        self.episodes = entry.episodes or spec.episodes
        self.observer = spec.observer.learner or learner
        self.learner_name, watched = find_learner(learner)
        observer_name, observer = find_learner(self.observer)
        self.check_given, given = split_settings({**spec.settings, **entry.settings}, watched)
        configure(self.check_given, CheckSettings)
        self.task_given = _share(given, TaskSettings)
        self.reading_given = _share(given, TaskSettings, ReadSettings)
        self.observer_given = {
            **_share(given, observer, TaskSettings, EvaluationSettings),
            **spec.observer.settings,
        }
        if entry.learner:  # to which the study's n_steps, say, may mean something else
            given = _share(given, TaskSettings, EvaluationSettings, ReadSettings)
            given |= split_settings(entry.settings, watched)[1]
        configure(entry.learner_settings, watched)
        given |= entry.learner_settings
        self.learner_given = _share(given, watched, TaskSettings, EvaluationSettings)
        watched, task_settings, _, self._reading = configure(
            given, watched, TaskSettings, EvaluationSettings, ReadSettings
        )
        observer, observer_settings, _ = configure(
            self.observer_given, observer, TaskSettings, EvaluationSettings
        )
        self.task = Task.of(entry.task, task_settings)
        self.observer_task = self.task
        if replace(observer_settings, batched=task_settings.batched) != task_settings:
            self.observer_task = Task.of(entry.task, observer_settings)
        self.notes = self._transfer_notes()
        self.is_plain = Layout.of(self.task.observation_space).is_plain
        for task in (self.task, self.observer_task):
            sample_steps(task)
        # A clone has no action values or squashed actions to hand over.
        can_clone = starts_from_clone(observer, self.observer_task)
        self.start = spec.observer.start if can_clone else "scratch"
        # A setting that both are given need not serve both.
        recorded = {} if entry.demos or spec.demos else self.learner_given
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
        self.scoring_decides = _task_decides(self.observer_task)
        self.learner_decides = [
            self.task_decides,
            deciding_settings(f"learner {self.learner_name}", watched),
            source_digest(learner, also=watched),
        ]
        self.observer_decides = [
            self.scoring_decides[1],
            deciding_settings(f"learner {observer_name}", observer),
            source_digest(self.observer, also=observer),
        ]
        self.features = self._recorded_features()
        budget = entry.steps or spec.steps
        self.steps = whole_stages(budget or DEFAULT_STAGES * watched.steps_per_stage, watched)
        self.logs: dict[int, Input] = {}
        self.policies: dict[int, Input] = {}  # the learner's, where its log has or names one
        if entry.demos or spec.demos:
            self._check_logs(str(entry.demos or spec.demos))
        else:
            self._check_needs(self.steps // watched.steps_per_stage)
            warn_no_effect(
                changed(self._reading) + ["policy"] * bool(entry.policy), "without demos"
            )
        budget = entry.observer_steps or spec.observer.steps or budget or self.steps
        self.observer_steps = whole_stages(budget, observer)
        self.contenders: dict[str, Contender] = {}

    @property
    def is_transfer(self) -> bool:
        return self.observer_task.origin != self.task.origin

    @property
    def scoring_given(self) -> dict[str, Any]:
        """All agents are scored where the observers train, so that they can be compared."""
        return _share(self.observer_given, TaskSettings) if self.is_transfer else self.task_given

    def _transfer_notes(self) -> list[str]:
        check_spaces("The learner", self.task, "the observer's task", self.observer_task)
        if not self.is_transfer:
            return []
        old, new = (as_json(each.settings) for each in (self.task, self.observer_task))
        changes = ", ".join(f"{name} = {new[name]}" for name in new if new[name] != old[name])
        note = (
            f"The observers and the oracle train under other dynamics or rewards ({changes}). "
            "Every agent is scored there, the learner too."
        )
        log.warning("%s: %s", self.entry.label, note)
        return [note]

    def _compare_discounts(self, given: Mapping[str, Any], learner: Any) -> None:
        for name in self.plan.recovering if "gamma" in given else ():
            method = self.plan.methods[name]
            if method.needs.stages > 1 and getattr(method, "gamma", learner.gamma) != learner.gamma:
                log.warning(
                    f"The learner has gamma={learner.gamma}, but {name} assumes {method.gamma}. "
                    f"Tell it with --set {name}.gamma=…, or under a study's method_settings."
                )

    def _try_networks(self) -> None:
        """So that a faulty one shows before the recording. A user's method builds its own."""
        built_in = [each for name, each in self.plan.methods.items() if ":" not in name]
        for method in filter(own_networks, [*built_in, *self.plan.offline.values()]):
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

    def _check_needs(self, stages: int) -> None:
        for name in self.plan.recovering:
            self.plan.methods[name].needs.check(name, stages, self.task)
        for name, method in self.plan.offline.items():
            method.needs.check(name, stages, self.task)

    def _check_logs(self, pattern: str) -> None:
        opened: dict[tuple[Any, bool], Input] = {}
        for seed in self.plan.spec.seeds:
            path = Path(self._source(pattern, seed))
            named = self.entry.policy and self._source(self.entry.policy, seed)
            policy = named or (path if any(path.glob("stages/*/policy.safetensors")) else None)
            if (path, False) not in opened:
                demos = open_demos(path, self.task, self._reading)
                self._check_log(demos, path, has_policy=policy is not None)
                opened[path, False], self.steps = (
                    Input(path, digest(demos_record(demos))),
                    demos.steps,
                )
            self.logs[seed] = opened[path, False]
            if policy is not None:
                if (policy, True) not in opened:
                    loaded = open_policy(
                        policy, self.task, self.plan.trust_pickle, self.plan.networks
                    )
                    opened[policy, True] = Input(policy, model_digest(loaded, policy))
                self.policies[seed] = opened[policy, True]

    def _check_log(self, demos: Demos, path: Path, has_policy: bool) -> None:
        announce_transfer(f"The log {path}", demos, self.task)
        if self.plan.spec.offline:
            need_actions(demos, "An offline method")
        for name in self.plan.recovering:
            needs = self.plan.methods[name].needs
            needs.check(name, staged(demos, needs).stages, demos)
            if needs.expert and not has_policy:
                raise OnlookerError(
                    f"{name} asks an expert, and {path} holds no policy. Name one with the "
                    "task's key `policy`, or use gail."
                )
        for entry in self.plan.spec.offline:
            labelled = replace(demos, rewards=np.ones(demos.steps)) if entry.reward else demos
            check_offline(entry.method, self.plan.offline[entry.label], labelled, self.task, 0)
        if has_policy:
            return
        if demos.mean_return is None:
            raise OnlookerError(
                f"{path} holds no rewards or no finished episode, so the learner's return is "
                "unknown. Name its last policy with the task's key `policy`."
            )
        announce_other_limit(f"The log {path}", demos, self.task)
        if self.is_transfer:
            self.notes = [
                self.notes[0].partition(" Every agent")[0] + " They are scored there. The learner "
                "is left out, as a log cannot be played: name its policy with the key `policy`."
            ]

    def _source(self, pattern: str, seed: int) -> Path | str:
        """A path from the study file's folder, or else module:function."""
        filled = pattern.replace("{seed}", str(seed)).replace("{task}", self.entry.label)
        path = (self.plan.base / filled).resolve()
        if not path.exists() and resolved(filled) is not filled:
            return filled
        self.plan.inputs.add(path)
        return path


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
