"""From a study's description to its groups of jobs. All that can be checked is checked first."""

import logging
from pathlib import Path
from typing import Any

from ...errors import OnlookerError, unknown
from ..checks.settings import CheckSettings, split_settings
from ..loading import networks_in
from ..methods import find_method
from ..offline import find_offline_method
from ..settings import configure
from .cells import add_cell
from .graph import JobGraph
from .group import Group
from .spec import OWN_FEATURES, MethodSpec, StudySpec
from .sweep import Point, at_point, points

log = logging.getLogger(__name__)


class Trial:
    """The study at one point of its sweep, with its methods' settings checked."""

    def __init__(self, spec: StudySpec, point: Point) -> None:
        self.spec = spec = at_point(spec, point)
        self.point = point
        self.asked = [variant.label for variant in spec.variants]
        labellers = [entry.reward for entry in spec.offline if entry.reward]
        unlisted = [name for name in ("bc", "logprob", *labellers) if name not in self.asked]
        used = [*(MethodSpec(method=name) for name in unlisted), *spec.variants]
        self.variants = {variant.label: variant for variant in used}
        known = {*self.variants, *(variant.kind for variant in used)}
        for name in spec.method_settings.keys() - known:
            raise unknown("method in method_settings", name, known)
        self.methods = {}
        for name, variant in self.variants.items():
            method = find_method(variant.method)[1]
            of_check, own = split_settings(spec.settings_of(variant), method)
            configure(of_check, CheckSettings)
            self.methods[name] = configure(own, method)[0]
        for name in labellers:
            if not getattr(self.methods[name], "makes_reward", True):
                raise OnlookerError(f"offline.reward names {name}, which gives no reward.")
        self.offline = {
            entry.label: configure(entry.settings, find_offline_method(entry.method)[1])[0]
            for entry in spec.offline
        }
        self.recovering = [*self.asked, *labellers]


class Plan:
    """A checked study: its trials, its groups, and all their jobs."""

    def __init__(
        self,
        spec: StudySpec,
        graph: JobGraph,
        base: Path,
        trust_pickle: bool = False,
        network: Any = None,
    ) -> None:
        self.spec, self.graph, self.base, self.trust_pickle = spec, graph, base, trust_pickle
        self.networks = networks_in(network)
        self.inputs: set[Path] = set()  # the demos and policies that the groups name
        self.trials = [Trial(spec, point) for point in points(spec)]
        self.groups = [
            Group(self, trial, trial.spec.tasks[place], learner)
            for place, task in enumerate(spec.tasks)
            for learner in ([task.learner] if task.learner else spec.learners)
            for trial in self.trials
        ]
        # One recording of an expert serves every number of demonstrations.
        self.most_demos = max(group.reading.n_demos or 0 for group in self.groups)
        for group in self.groups:
            for seed in spec.seeds:
                add_cell(group, seed)
        self._refuse_idle_axes()
        self._refuse_equal_logs()
        if spec.watch is None and any(x.of_expert and x.sources.logs for x in self.groups):
            log.info(
                "The demos are taken for an expert's. For a learner's, set watch = \"learner\"."
            )
        self._warn_of_idle_settings()

    def _refuse_idle_axes(self) -> None:
        """A flat curve would say that the setting does not matter."""
        for name, values in self.spec.axes.items():
            if values[1:] and not any(name in job.point for job in self.graph.jobs.values()):
                raise OnlookerError(
                    f"Sweeping {name} changes no job of this study. For a method's setting, put "
                    f"the method's name first, as in {(self.trials[0].asked or ['bc'])[0]}.{name}."
                )

    def _refuse_equal_logs(self) -> None:
        lengths: dict[str, Any] = {}
        for group in self.groups:
            others = {k: v for k, v in group.trial.point.items() if not k.endswith("log_steps")}
            asked = group.reading.log_steps
            key = repr((group.entry.label, group.learner_name, others, group.steps, group.stages))
            if lengths.setdefault(key, asked) != asked:
                raise OnlookerError(
                    f"log_steps = {lengths[key]} and {asked} round up to the same stages. "
                    "Sweep values that lie further apart, or lower stage_steps."
                )

    def _warn_of_idle_settings(self) -> None:
        trial = self.trials[0]
        recovered = {str(job.arguments.get("method")) for job in self.graph.jobs.values()}
        for name in self.spec.method_settings.keys() - {*trial.recovering, *recovered}:
            log.warning("No job uses %s, so its settings have no effect.", name)
        reads_features = any(trial.methods[name].needs.features for name in trial.recovering)
        if self.spec.features != (OWN_FEATURES,) and not reads_features:
            log.warning("No method here reads features, so that choice has no effect on them.")
