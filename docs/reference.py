"""The public API, read from the code: as a page for MkDocs, and as a listing for the tests.

python docs/reference.py     adds what is new to tests/released/api.txt
"""

import inspect
import re
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import click

import onlooker
from onlooker.cli import main
from onlooker.demos.load import ReadSettings
from onlooker.irl.checks.settings import CheckSettings
from onlooker.irl.envs.task import TaskSettings
from onlooker.irl.learners import find_learner
from onlooker.irl.learners.training import EvaluationSettings
from onlooker.irl.methods import find_method
from onlooker.irl.offline import find_offline_method
from onlooker.irl.offline.estimate import EstimateSettings
from onlooker.irl.scoring.distances import DistanceSettings
from onlooker.irl.scoring.sensitivity import SensitivitySettings
from onlooker.irl.study.spec import MethodSpec, ObserverSpec, OfflineSpec, StudySpec, TaskSpec

LISTING = Path(__file__).parents[1] / "tests" / "released" / "api.txt"

# Our own code uses more of these classes than is promised. The others promise their constructor.
MEMBERS = {
    "Demos": "from_arrays observations actions next_observations has_next terminated truncated "
    "episode stage features rewards feature_names observation_space action_space task clipped "
    "notes steps episodes stages mean_return select by_stage observation_names to_dataframe",
    "Policy": "predict seed actor observation_space action_space",
    "Reward": "__call__ to_dataframe",
    "Agent": "policy advance state restore",
    "Learner": "n_envs update_steps steps_per_stage start",
    "Rollout": "transitions sampled_actions truncated ended",
    "Runner": "__init__ collect starts",
    "Runtime": "seed threads device",
    "Simulator": "task features expert log rollout train",
    "Task": "__init__ vector make name observation_space action_space time_limit",
    "RecordingCallback": "__init__ close",
    "OnlookerError": "",
}


def functions() -> Iterator[tuple[str, Any]]:
    """Each public name and member, with the function, property or field behind it."""
    for name in dir(onlooker):
        found = getattr(onlooker, name)
        yield name, found
        if inspect.isclass(found):
            declared = getattr(found, "__dataclass_fields__", {})
            for member in MEMBERS.get(name, "__init__").split():
                yield f"{name}.{member}", declared.get(member) or getattr(found, member, None)


def settings() -> dict[str, Any]:
    listed = onlooker.list()
    return {
        "task": TaskSettings,
        "reading": ReadSettings,
        "check": CheckSettings,
        "evaluation": EvaluationSettings,
        "estimate": EstimateSettings,
        "compare": DistanceSettings,
        "explain": SensitivitySettings,
        **{f"learner {name}": find_learner(name)[1] for name in listed["learners"]},
        **{f"method {name}": find_method(name)[1] for name in listed["methods"]},
        **{f"offline {name}": find_offline_method(name)[1] for name in listed["offline_methods"]},
    }


def parameters(function: Callable) -> list[inspect.Parameter]:
    taken = inspect.signature(function).parameters.values()
    return [each for each in taken if each.name != "self" and not each.name.startswith("_")]


def listing() -> set[str]:
    """One line for each thing that a program may rely on."""
    lines = {f"{kind} {name}" for kind, names in onlooker.list().items() for name in names}
    for name, found in functions():
        lines.add(f"python {name}")
        if inspect.isroutine(found):
            taken = parameters(found)
            needed = [
                each.name
                for each in taken
                if each.default is each.empty and each.kind is not each.VAR_KEYWORD
            ]
            lines.add(f"python {name} requires ({', '.join(needed)})")
            for place, each in enumerate(taken):
                if each.kind is each.VAR_KEYWORD:
                    continue
                at = "" if each.kind is each.KEYWORD_ONLY else f" at {place}"
                lines.add(f"python {name} takes {each.name}{at}")
    for name, command in main.commands.items():
        needed = [each.opts[0] for each in command.params if each.required]
        lines.add(f"command {name} requires ({', '.join(needed)})")
        lines |= {f"command {name} takes {each.opts[0]}" for each in command.params}
    tables = {"study": StudySpec, "study tasks": TaskSpec, "study methods": MethodSpec}
    tables |= {"study observer": ObserverSpec, "study offline": OfflineSpec}
    for owner, kind in (settings() | tables).items():
        if is_dataclass(kind):
            lines.add(f"settings {owner}: " + " ".join(field.name for field in fields(kind)))
    return lines


def promises(lines: list[str] | set[str]) -> set[str]:
    """The listing with one setting a line."""
    parts = [line.partition(": ") for line in lines]
    return {f"{head} {name}".strip() for head, _, names in parts for name in ("", *names.split())}


def sections() -> Iterator[str]:
    yield "## Commands"
    for name, command in main.commands.items():
        context = click.Context(command, info_name=f"onlooker {name}", terminal_width=90)
        yield f"### onlooker {name}\n\n```text\n{command.get_help(context)}\n```"
    yield "## Python"
    for name, found in functions():
        text = (
            inspect.cleandoc(found.__doc__ or "")
            if callable(found) or isinstance(found, property)
            else ""
        )
        if "." not in name:
            yield f"### {name}"
        if inspect.isroutine(found):
            bare = [each.replace(annotation=each.empty) for each in parameters(found)]
            called = re.sub(r"\.__(init|call)__", "", name)
            yield f"`{called}{inspect.Signature(bare)}`".replace("<factory>", "{}")
            yield "" if name.endswith("__init__") else as_markdown(text)
        elif "." in name:
            owner, member = name.split(".")
            yield f"`{name}` {text or comment(getattr(onlooker, owner), member)}"
        else:
            yield text
    yield "## Settings"
    for owner, kind in settings().items():
        if is_dataclass(kind) and fields(kind):
            names = [field.name for field in fields(kind)]
            rows = (f"| `{n}` | `{getattr(kind(), n)}` | {comment(kind, n)} |" for n in names)
            yield "\n".join([f"### {owner}\n", "| Name | Default | |", "|---|---|---|", *rows])


def as_markdown(docstring: str) -> str:
    """Its Args as a list, and its Returns as a paragraph."""
    text = re.sub(r"^    (\w+): ", r"- `\1`: ", docstring, flags=re.MULTILINE)
    return text.replace("Args:\n", "**Arguments**\n\n").replace("Returns:\n    ", "**Returns** ")


def comment(kind: type, name: str) -> str:
    """What stands beside a field where it is declared."""
    for source in (inspect.getsource(each) for each in kind.__mro__ if is_dataclass(each)):
        if found := re.search(rf"^    {name}: .*  # (.*)", source, re.MULTILINE):
            return found[1].replace("|", "\\|")
    return ""


def broken(released: set[str], present: set[str]) -> set[str]:
    """The promises that no longer hold. To require fewer arguments breaks none."""

    def required(line: str) -> tuple[str, set[str]]:
        owner, _, names = line.partition(" requires (")
        return owner, set(names.removesuffix(")").split(", ")) - {""}

    now = dict(required(line) for line in present if " requires (" in line)
    lost = {line: required(line) for line in released - present}
    return {
        line for line, (owner, names) in lost.items() if not (owner in now and now[owner] < names)
    }


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    return "\n\n".join([markdown, *sections()]) if page.file.name == "reference" else markdown


if __name__ == "__main__":
    if lost := broken(promises(LISTING.read_text().splitlines()), promises(listing())):
        raise SystemExit("These were released and must stay:\n" + "\n".join(sorted(lost)))
    LISTING.write_text("".join(f"{line}\n" for line in sorted(listing())))
