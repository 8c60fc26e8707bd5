"""Whether a command is the one that started the work in a folder."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ..errors import OnlookerError

_CHECKSUM = "_checksum"
_START_AGAIN = "or pass --force to start again."


def check_same_work(
    folder: Path,
    manifest: Mapping[str, Any],
    settings: Mapping[str, Any],
    may_grow: Collection[str],
    later_settings: Collection[str],
) -> None:
    """An input with a checksum is compared by that, and its path does not count.

    A setting that the folder lacks was added by a later release. It stops a resume only if it is
    among `later_settings`, those that are not at their defaults.
    """
    before, now = _leaves(manifest["settings"]), _leaves(settings)
    for name in sorted(before, key=lambda name: (name.endswith(_CHECKSUM), name == "code", name)):
        is_path = name == "source" or before.get(name + _CHECKSUM)  # `import` has a source
        if name not in may_grow and not is_path and before[name] != now.get(name):
            raise OnlookerError(f"{folder} {_difference(name, before, now)}")
    for name in sorted(now.keys() - before.keys()):
        if name.rpartition(".")[2] in later_settings:
            raise OnlookerError(
                f"{folder} was started without {name}={now[name]}. Drop it, {_START_AGAIN}"
            )
    for name in before.keys() & set(may_grow):
        if manifest["result"] is not None and now[name] < before[name]:
            raise OnlookerError(
                f"{folder} has finished {name}={before[name]}, and a resume cannot lower that to "
                f"{now[name]}. Ask for as many, {_START_AGAIN}"
            )


def _difference(name: str, before: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    if name == "code":
        old, new = before[name] or {}, now.get(name) or {}
        edited = sorted(key for key in {*old, *new} if old.get(key) != new.get(key))
        return (
            f"was started with other code: {', '.join(edited)} changed since. "
            f"Undo the edit, {_START_AGAIN}"
        )
    difference = f"was started with {name}={before[name]}, not {now.get(name)}"
    if name.endswith(_CHECKSUM):
        subject = name.removesuffix(_CHECKSUM)
        what = {"init": "policy of --init", "expert": "expert's policy"}.get(subject, subject)
        what = what.replace("demos_header", "demos' spaces or task")
        return f"{difference}: the content of the {what} has changed. Restore it, {_START_AGAIN}"
    return f"{difference}. Resume with the same settings, {_START_AGAIN}"


def _leaves(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of all groups side by side. A run's have their method's name in front."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        if not (name.endswith("_settings") and isinstance(value, dict)):
            flat[name] = value
        elif "seeds" in settings:
            flat |= {f"{owner}.{k}": v for owner, own in value.items() for k, v in own.items()}
        else:
            flat |= value
    return flat
