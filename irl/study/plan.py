"""From a study's description to its groups of jobs. All that can be checked is checked first."""

import logging
from collections.abc import Mapping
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
from .spec import OWN_FEATURES, StudySpec

log = logging.getLogger(__name__)


class Plan:
    """A checked study: its methods' settings, its groups, and all their jobs."""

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
        self.asked = {find_method(method)[0]: method for method in spec.methods}
        labellers = [entry.reward for entry in spec.offline if entry.reward]
        used = dict(map(find_method, ("bc", "logprob", *spec.methods, *labellers)))
        for name, given in spec.method_settings.items():
            if name not in used:
                raise unknown("method in method_settings", name, used)
            if not isinstance(given, Mapping):
                raise OnlookerError(f"method_settings.{name} must be a table of settings.")
        self.methods = {}
        for name, method in used.items():
            of_check, own = split_settings(spec.method_settings.get(name), method)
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
        self.inputs: set[Path] = set()  # the demos and policies that the groups name
        self.groups = [
            Group(self, task, learner)
            for task in spec.tasks
            for learner in ([task.learner] if task.learner else spec.learners)
        ]
        for group in self.groups:
            for seed in spec.seeds:
                add_cell(group, seed)
        self._warn_of_idle_settings()

    def _warn_of_idle_settings(self) -> None:
        recovered = {str(job.arguments.get("method")) for job in self.graph.jobs.values()}
        for name in self.spec.method_settings.keys() - {*self.recovering, *recovered}:
            log.warning("No job uses %s, so its settings have no effect.", name)
        reads_features = any(self.methods[name].needs.features for name in self.recovering)
        if self.spec.features != (OWN_FEATURES,) and not reads_features:
            log.warning("No method here reads features, so that choice has no effect on them.")
