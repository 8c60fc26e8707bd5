"""The points of a study's sweep, and the study as it is at each."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, product
from typing import Any

from ...demos.load import ReadSettings
from ...errors import OnlookerError, unknown
from ..checks.settings import CheckSettings
from ..envs.task import TaskSettings
from ..learners import find_learner
from ..learners.training import EvaluationSettings
from ..methods import find_method
from ..offline import find_offline_method
from ..settings import convert, names
from .spec import MethodSpec, OfflineSpec, StudySpec

Point = dict[str, Any]
Owner = MethodSpec | OfflineSpec

_COMMON = (TaskSettings, EvaluationSettings, ReadSettings)


def points(spec: StudySpec) -> list[Point]:
    """Every combination of the swept values. Without a sweep, one empty point."""
    axes = spec.axes
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def at_point(spec: StudySpec, point: Point) -> StudySpec:
    """A swept value takes the place of whatever else the file says of that setting."""
    spec = replace(spec, sweep={})
    for name, value in point.items():
        spec = _set(spec, name.removeprefix("settings.").removeprefix("method_settings."), value)
    return spec


def _set(spec: StudySpec, name: str, value: Any) -> StudySpec:
    head, _, rest = name.partition(".")
    if name in ("steps", "episodes"):
        return _for_tasks(spec, **{name: convert(f"sweep.{name}", value, int)})
    if head == "observer" and rest:
        return _set_for_observers(spec, rest.removeprefix("settings."), value)
    if head == "evaluation" and rest:
        return replace(spec, evaluation=_with(spec.evaluation, rest, value))
    for prefix in sorted({*chain(*map(_titles, _owners(spec, also_bc=True)))}, key=len)[::-1]:
        if name.startswith(f"{prefix}."):
            named = [each for each in _owners(spec, also_bc=True) if prefix in _titles(each)]
            return _set_for_methods(spec, named, name.removeprefix(f"{prefix}."), value)
    learners = [*spec.learners, *(task.learner for task in spec.tasks if task.learner)]
    common = {*chain(*map(names, (*_COMMON, *(find_learner(each)[1] for each in learners))))}
    takers = [owner for owner in _owners(spec) if head in _known_to(owner)]
    if head in common or (not takers and head in names(CheckSettings)):
        return _set_for_tasks(spec, name, value)
    if takers:
        return _set_for_methods(spec, takers, name, value)
    if head in names(spec):
        raise OnlookerError(f"{head} cannot be swept. List its values under the study's own key.")
    of_methods = chain(*map(_known_to, _owners(spec)))
    raise unknown("setting in sweep", name, {*common, *of_methods, "steps", "episodes"})


def _for_tasks(spec: StudySpec, **values: Any) -> StudySpec:
    return replace(spec, tasks=tuple(replace(task, **values) for task in spec.tasks))


def _set_for_tasks(spec: StudySpec, name: str, value: Any) -> StudySpec:
    head, tasks = name.partition(".")[0], []
    for task in spec.tasks:
        swept = _swept(spec.settings | task.settings, name, value)
        others = {key: each for key, each in task.learner_settings.items() if key != head}
        tasks.append(replace(task, settings=task.settings | swept, learner_settings=others))
    return replace(spec, tasks=tuple(tasks))


def _set_for_observers(spec: StudySpec, name: str, value: Any) -> StudySpec:
    if name == "steps":
        return _for_tasks(spec, observer_steps=convert("sweep.observer.steps", value, int))
    if name in ("start", "learner"):
        changes: dict[str, Any] = {name: convert(f"sweep.observer.{name}", value, str)}
    else:
        head, own = name.partition(".")[0], spec.observer.settings
        shared = [(spec.settings | task.settings).get(head) for task in spec.tasks]
        if "." in name and head not in own and any(each != shared[0] for each in shared):
            raise OnlookerError(
                f"The tasks differ in {head}, so give observer.settings.{head} too."
            )
        changes = {"settings": own | _swept({head: shared[0], **own}, name, value)}
    return replace(spec, observer=replace(spec.observer, **changes))


def _set_for_methods(spec: StudySpec, owners: list[Owner], name: str, value: Any) -> StudySpec:
    def improved(entry: OfflineSpec) -> OfflineSpec:
        if name == "steps":
            return replace(entry, steps=convert("sweep.steps", value, int))
        return replace(entry, settings=_with(entry.settings, name, value))

    # Where one name stands for a method and an offline method, only one may have the setting.
    owners = [each for each in owners if name.partition(".")[0] in _known_to(each)] or owners
    tables = {
        owner.label: spec.method_settings.get(owner.label, {})
        | _swept(spec.settings_of(owner), name, value)
        for owner in owners
        if isinstance(owner, MethodSpec)
    }
    offline = tuple(improved(entry) if entry in owners else entry for entry in spec.offline)
    return replace(spec, method_settings=spec.method_settings | tables, offline=offline)


def _owners(spec: StudySpec, also_bc: bool = False) -> list[Owner]:
    """`bc` makes the clone that observers start from, whether it is a row or not."""
    unlisted = [*(entry.reward for entry in spec.offline if entry.reward), *["bc"] * also_bc]
    listed = [variant.label for variant in spec.variants]
    others = [MethodSpec(method=name) for name in unlisted if name not in listed]
    return [*spec.variants, *others, *spec.offline]


def _titles(owner: Owner) -> tuple[str, str]:
    return owner.label, owner.kind if isinstance(owner, MethodSpec) else owner.method


def _known_to(owner: Owner) -> list[str]:
    if isinstance(owner, MethodSpec):
        return names(find_method(owner.method)[1])
    return [*names(find_offline_method(owner.method)[1]), "steps"]


def _swept(table: Mapping[str, Any], name: str, value: Any) -> dict[str, Any]:
    """The one entry of `table` that changes."""
    head = name.partition(".")[0]
    return {head: _with(table, name, value)[head]}


def _with(table: Any, name: str, value: Any) -> dict[str, Any]:
    """A copy of `table`. A dotted name, such as env_kwargs.g, reaches into a table in it."""
    head, _, rest = name.partition(".")
    table = table if isinstance(table, Mapping) else {}
    return {**table, head: _with(table.get(head), rest, value) if rest else value}
