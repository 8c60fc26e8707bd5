"""What a study asks for, read from a TOML file and checked for form."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from ...errors import OnlookerError, unknown
from ..methods import DEFAULT_METHOD
from ..offline import GRADIENT_STEPS
from ..scoring.returns import DEFAULT_EPISODES
from ..settings import check_count, convert

USUAL_CONTROLS = ("clone", "logprob", "constant", "idle")
CONTROLS = (*USUAL_CONTROLS, "random")
RANDOM = "random actions"  # the row of the control "random"
OWN_FEATURES = "task"
MOST_BYTES = 1_000_000
MOST_CELLS = 2000

Table = TypeVar("Table")


@dataclass(frozen=True, kw_only=True)
class TaskSpec:
    task: Any  # in a file, its name
    name: str | None = None  # tells two variants of one task apart
    demos: str | None = None  # used in place of a recording; {seed} stands for the seed
    policy: str | None = None  # the learner's last policy, where those demos lack it
    steps: int | None = None
    episodes: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    learner: Any = None  # in place of the study's learners
    learner_settings: dict[str, Any] = field(default_factory=dict)  # which no observer shares
    observer_steps: int | None = None

    @property
    def label(self) -> str:
        return self.name or str(getattr(self.task, "name", self.task))


@dataclass(frozen=True, kw_only=True)
class ObserverSpec:
    start: str = "clone"
    steps: int | None = None  # by default the learner's
    learner: Any = None  # by default the one that was watched
    settings: dict[str, Any] = field(default_factory=dict)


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
    controls: tuple[str, ...] = USUAL_CONTROLS
    demos: str | None = None  # for every task that names none; {task} stands for its name
    observer: ObserverSpec = ObserverSpec()
    settings: dict[str, Any] = field(default_factory=dict)  # of the task, learner and observer
    method_settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("tasks", "learners", "features", "seeds"):
            if not getattr(self, name):
                raise OnlookerError(f"{name} is empty. Name at least one.")
        if len(self.tasks) * len(self.learners) * len(self.seeds) > MOST_CELLS:
            raise OnlookerError(f"A study has at most {MOST_CELLS:,} cells. Split it.")
        listed = {
            name: getattr(self, name) for name in ("learners", "methods", "features", "seeds")
        }
        labelled = {name: [x.label for x in getattr(self, name)] for name in ("tasks", "offline")}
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
        for control in self.controls:
            if control not in CONTROLS:
                raise unknown("control", control, CONTROLS)
        if self.observer.start not in ("clone", "scratch"):
            raise unknown("observer start", self.observer.start, ("clone", "scratch"))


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


def slug(name: str) -> str:
    """A user's name as one harmless part of a path."""
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:60] or "unnamed"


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
    if get_origin(kind) is tuple:
        items = value if isinstance(value, list) else [value]
        return tuple(_value(key, item, get_args(kind)[0]) for item in items)
    if kind is TaskSpec and isinstance(value, str):
        return TaskSpec(task=value)
    if kind is OfflineSpec and isinstance(value, str):
        return OfflineSpec(method=value)
    if kind in (TaskSpec, ObserverSpec, OfflineSpec):
        return _from_table(kind, value, f"{key}.")
    return convert(key, value, str if kind is Any else kind)
