"""Where a single file, such as an export or a video, may be written."""

from collections.abc import Iterable
from pathlib import Path

from ..errors import OnlookerError
from .manifest import MANIFEST, lister_of


def check_not_input(target: Path, inputs: Iterable[Path], option: str) -> None:
    """Refuse a target that the command reads, is part of our work, or lies beneath a file."""
    place = target.resolve()
    if file := next((parent for parent in place.parents if parent.is_file()), None):
        raise OnlookerError(f"{file} is a file, and no folder. Choose another {option}.")
    for source in map(Path.resolve, inputs):
        # Any file in another tool's folder may be part of its data.
        is_part = place.exists() and source in place.parents and not (source / MANIFEST).exists()
        if is_part or source.is_relative_to(place):
            raise OnlookerError(
                f"{option} {target} is, holds or is part of the input. Choose another {option}."
            )
    if folder := lister_of(target):
        raise OnlookerError(f"{target} is part of the work in {folder}. Choose another {option}.")
