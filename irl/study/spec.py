"""What a study asks for, read from a TOML file and checked for form."""

import math
import operator
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from ...errors import OnlookerError, unknown
from ..methods import DEFAULT_METHOD, METHODS, find_method
from ..offline import GRADIENT_STEPS
from ..reports.tables import RANDOM
from ..scoring.returns import DEFAULT_EPISODES
from ..settings import check_count, convert

USUAL_CONTROLS = ("clone", "logprob", "constant", "idle")
CONTROLS = (*USUAL_CONTROLS, "random", "oracle")
LEARNER, EXPERT = "learner", "expert"
OWN_FEATURES = "task"
MOST_BYTES = 1_000_000
MOST_CELLS = 2000
_FIXED_ROWS = (*CONTROLS, RANDOM, LEARNER, EXPERT, "doing nothing", "clone's log-probability")

Table = TypeVar("Table")


@dataclass(frozen=True, kw_only=True)
class TaskSpec:
    task: Any  # in a file, its name
    name: str | None = None  # tells two variants of one task apart
    demos: str | None = None  # used in place of a recording; {seed} stands for the seed
    policy: str | None = None  # the expert, or the learner's last policy where its demos lack it
    steps: int | None = None
    episodes: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    learner: Any = None  # in place of the study's learners
    learner_settings: dict[str, Any] = field(default_factory=dict)  # which no observer shares
    observer_steps: int | None = None
    reference: tuple[float, ...] = ()  # the returns that count as 0 and 1 in a study of an expert

    def __post_init__(self) -> None:
        if self.reference and not (len(self.reference) == 2 and operator.lt(*self.reference)):
            raise OnlookerError(
                f"reference must be a random policy's return and then the expert's higher one, "
                f"not {list(self.reference)}."
            )

    @property
    def label(self) -> str:
        return self.name or str(getattr(self.task, "name", self.task))


@dataclass(frozen=True, kw_only=True)
class ObserverSpec:
    start: str | None = None  # by default "clone" after a learner, and "scratch" after an expert
    steps: int | None = None  # by default the learner's
    learner: Any = None  # by default the one that was watched
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class MethodSpec:
    method: Any
    name: str | None = None  # tells two variants of one method apart
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return find_method(self.method)[0]

    @property
    def label(self) -> str:
        return self.name or self.kind


@dataclass(frozen=True, kw_only=True)
class OfflineSpec:
    method: str
    name: str | None = None  # tells two variants of one method apart
    reward: str | None = None  # the method that recovers it; by default the demos' own rewards
    steps: int = GRADIENT_STEPS
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return self.name or f"offline {self.method}" + (f" on {self.reward}" if self.reward else "")


@dataclass(frozen=True, kw_only=True)
class StudySpec:
    tasks: tuple[TaskSpec, ...]
    learners: tuple[Any, ...] = ("ppo",)
    methods: tuple[Any, ...] = (DEFAULT_METHOD,)
    offline: tuple[OfflineSpec, ...] = ()
    features: tuple[Any, ...] = (OWN_FEATURES,)
    seeds: tuple[int, ...] = (0,)
    steps: int | None = None
    episodes: int = DEFAULT_EPISODES
    controls: tuple[str, ...] | None = None  # the usual ones for a learner, and none for an expert
    demos: str | None = None  # for every task that names none; {task} stands for its name
    observer: ObserverSpec = ObserverSpec()
    settings: dict[str, Any] = field(default_factory=dict)  # of the task, learner and observer
    method_settings: dict[str, Any] = field(default_factory=dict)
    watch: str | None = None  # "learner" or "expert"; by default the demos and methods tell
    policy: str | None = None  # for every task that names none
    evaluation: dict[str, Any] = field(default_factory=dict)  # task settings for scoring alone
    sweep: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("tasks", "learners", "features", "seeds"):
            if not getattr(self, name):
                raise OnlookerError(f"{name} is empty. Name at least one.")
        axes = {f"sweep.{name}": values for name, values in self.axes.items()}
        cells = math.prod(map(len, (self.tasks, self.learners, self.seeds, *axes.values())))
        if cells > MOST_CELLS:
            raise OnlookerError(
                f"A study has at most {MOST_CELLS:,} cells of a task, a learner, a seed and swept "
                f"values, and this one has {cells:,}. Split it."
            )
        listed = {name: getattr(self, name) for name in ("learners", "features", "seeds")} | axes
        labelled = {name: [x.label for x in getattr(self, name)] for name in ("tasks", "offline")}
        labelled["methods"] = [variant.label for variant in self.variants]
        for name, items in (listed | labelled).items():
            if twice := [item for item in items if items.count(item) > 1]:
                remedy = "Give each a name of its own" if name in labelled else "Name it once"
                raise OnlookerError(f"{name} holds {twice[0]!r} twice. {remedy}.")
        for seed in self.seeds:
            check_count("seed", seed, least=0)
        for part in (self, self.observer, *self.tasks, *self.offline):
            for name in ("steps", "episodes", "observer_steps"):
                if getattr(part, name, None) is not None:
                    check_count(name, getattr(part, name))
        for variant in self.variants:
            taken = {*_FIXED_ROWS, *METHODS, *labelled["offline"]} - {variant.kind}
            if variant.name in taken:
                raise OnlookerError(f"The name {variant.name!r} is taken. Choose another.")
        for entry in self.offline:
            if entry.name in (*_FIXED_ROWS, *labelled["methods"]):
                raise OnlookerError(f"The name {entry.name!r} is taken. Choose another.")
        for control in self.controls or ():
            if control not in CONTROLS:
                raise unknown("control", control, CONTROLS)
        if self.observer.start not in (None, "clone", "scratch"):
            raise unknown("observer start", self.observer.start, ("clone", "scratch"))
        if self.watch not in (None, LEARNER, EXPERT):
            raise unknown("value of watch", self.watch, (LEARNER, EXPERT))

    @property
    def variants(self) -> list[MethodSpec]:
        return [x if isinstance(x, MethodSpec) else MethodSpec(method=x) for x in self.methods]

    @property
    def axes(self) -> dict[str, list]:
        """The swept values, under dotted names."""
        return dict(_axes(self.sweep, ""))

    def settings_of(self, variant: MethodSpec) -> dict[str, Any]:
        tables = self.method_settings
        for name in (variant.kind, variant.label):
            if not isinstance(tables.get(name, {}), Mapping):
                raise OnlookerError(f"method_settings.{name} must be a table of settings.")
        return {**tables.get(variant.kind, {}), **variant.settings, **tables.get(variant.label, {})}


def _axes(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, list]]:
    for name, values in table.items():
        if isinstance(values, Mapping) and values:
            yield from _axes(values, f"{prefix}{name}.")
        elif isinstance(values, list) and values:
            yield prefix + name, values
        else:
            raise OnlookerError(
                f"sweep.{prefix}{name} must be a list of values, such as [1, 4], not {values!r}."
            )


def read_spec(path: Path) -> StudySpec:
    if not path.is_file():
        raise OnlookerError(f"There is no study file {path}. Check the path.")
    if path.stat().st_size > MOST_BYTES:
        raise OnlookerError(f"{path} is over {MOST_BYTES:,} bytes. Give the study's TOML file.")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise OnlookerError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise OnlookerError(f"{path} is not valid TOML: {error}.") from None
    return _from_table(StudySpec, table, "")


def _from_table(cls: type[Table], table: Any, prefix: str) -> Table:
    if not isinstance(table, Mapping):
        raise OnlookerError(f"{prefix.rstrip('.')} must be a table, not {table!r}.")
    hints = get_type_hints(cls)
    given: dict[str, Any] = {}
    for written, value in table.items():
        key = written.lower()
        if key not in hints:
            raise unknown("key", prefix + written, [prefix + name for name in hints])
        if key in given:
            raise OnlookerError(f"The key {prefix}{key} is given twice. Keep one.")
        given[key] = _value(prefix + key, value, hints[key])
    for entry in fields(cls):  # type: ignore[arg-type]
        if entry.name not in given and entry.default is entry.default_factory is MISSING:
            raise OnlookerError(f"The key {prefix}{entry.name} is missing. Add it.")
    return cls(**given)


def _value(key: str, value: Any, kind: Any) -> Any:
    if isinstance(kind, UnionType) and get_origin(get_args(kind)[0]) is tuple:
        kind = get_args(kind)[0]
    if get_origin(kind) is tuple:
        items = value if isinstance(value, list) else [value]
        return tuple(_value(key, item, get_args(kind)[0]) for item in items)
    if kind is TaskSpec and isinstance(value, str):
        return TaskSpec(task=value)
    if kind is OfflineSpec and isinstance(value, str):
        return OfflineSpec(method=value)
    if key == "methods" and isinstance(value, Mapping):
        return _from_table(MethodSpec, value, "methods.")
    if kind in (TaskSpec, ObserverSpec, OfflineSpec):
        return _from_table(kind, value, f"{key}.")
    return convert(key, value, str if kind is Any else kind)
