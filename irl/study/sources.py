"""The demos and policies of the user's that a group learns from, opened and checked."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...demos.demos import Demos
from ...demos.selection import selected, without_selection
from ...demos.states import need_actions
from ...errors import OnlookerError, resolved
from ..fingerprints import demos_record, digest, model_digest
from ..loading import open_demos, open_policy
from ..methods.base import staged
from ..offline.command import check_offline
from ..transfer import announce_other_limit, announce_transfer
from .graph import Input
from .spec import EXPERT, LEARNER

if TYPE_CHECKING:
    from .group import Group


class Sources:
    """Each seed's log and policy, where the study names them, and whose they are."""

    def __init__(self, group: "Group") -> None:
        self._group, self._opened = group, dict[tuple[Path | str, bool], Input]()
        entry, trial = group.entry, group.trial
        pattern, named = entry.demos or trial.spec.demos, entry.policy or trial.spec.policy
        self.logs: dict[int, Input] = {}
        self.policies: dict[int, Input] = {}
        self.steps = self.stages = 0  # of the part of a log that is used
        self._has_stages = False
        watches_learning = any(trial.methods[name].needs.stages > 1 for name in trial.recovering)
        for seed in trial.spec.seeds if pattern else ():
            self._add_log(Path(self._source(str(pattern), seed)), named, seed)
        is_finished = bool(pattern or named) and not (self._has_stages or watches_learning)
        self.watched = trial.spec.watch or (EXPERT if is_finished else LEARNER)
        for seed in trial.spec.seeds if named and not pattern and self.watched == EXPERT else ():
            self.policies[seed] = self._policy(self._source(str(named), seed))

    def _add_log(self, path: Path, named: str | None, seed: int) -> None:
        group = self._group
        kept = sorted(path.glob("stages/*/policy.safetensors"))
        if (path, False) not in self._opened:
            whole = open_demos(path, group.task, without_selection(group.reading))
            demos = selected(whole, group.reading)
            self._check(demos, path, has_policy=bool(named or kept))
            self._opened[path, False] = Input(path, digest(demos_record(whole)))
            self.steps, self.stages = demos.steps, demos.stages
            self._has_stages |= whole.stages > 1
        self.logs[seed] = self._opened[path, False]
        if named:
            self.policies[seed] = self._policy(self._source(named, seed))
        elif kept:
            is_cut = group.reading.log_steps and self.stages < len(kept)
            self.policies[seed] = self._policy(kept[self.stages - 1].parent if is_cut else path)

    def _policy(self, source: Path | str) -> Input:
        if (source, True) not in self._opened:
            plan = self._group.plan
            loaded = open_policy(source, self._group.task, plan.trust_pickle, plan.networks)
            self._opened[source, True] = Input(source, model_digest(loaded, source))
        return self._opened[source, True]

    def _check(self, demos: Demos, path: Path, has_policy: bool) -> None:
        trial, task = self._group.trial, self._group.task
        announce_transfer(f"The log {path}", demos, task)
        if trial.spec.offline:
            need_actions(demos, "An offline method")
        for name in trial.recovering:
            needs = trial.methods[name].needs
            needs.check(name, staged(demos, needs).stages, demos)
            if needs.expert and not has_policy:
                raise OnlookerError(
                    f"{name} asks an expert, and {path} holds no policy. Name one with the "
                    "task's key `policy`, or use gail."
                )
        for entry in trial.spec.offline:
            labelled = replace(demos, rewards=np.ones(demos.steps)) if entry.reward else demos
            check_offline(entry.method, trial.offline[entry.label], labelled, task, 0)
        if has_policy:
            return
        if demos.mean_return is not None:
            announce_other_limit(f"The log {path}", demos, task)
        elif not self._group.entry.reference:
            raise OnlookerError(
                f"{path} holds no rewards or no finished episode, so the return of its agent is "
                "unknown. Name its last policy with the task's key `policy`, or give an expert's "
                "task a `reference`."
            )

    def _source(self, pattern: str, seed: int) -> Path | str:
        """A path from the study file's folder, or else module:function."""
        plan = self._group.plan
        filled = pattern.replace("{seed}", str(seed)).replace("{task}", self._group.entry.label)
        path = (plan.base / filled).resolve()
        if not path.exists() and resolved(filled) is not filled:
            return filled
        plan.inputs.add(path)
        return path
