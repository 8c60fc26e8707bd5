"""A folder with one file an episode, or with one such file or .npy files in each folder."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from ...errors import OnlookerError
from ..log import Log
from .joining import join, natural
from .source import Source

_SUFFIXES = (".npz", ".h5", ".hdf5", ".hdf", ".parquet", ".pq", ".csv", ".tsv", ".txt")


def recognizes(source: Source) -> bool:
    return source.path.is_dir() and bool(_files(source.path))


def read(source: Source, read_file: Callable[[Path], Log]) -> Log:
    files = _files(source.path)
    counts = Counter(path.suffix.lower() for path in files.values())
    # The same episodes are often kept in two formats.
    suffix = max((*_SUFFIXES, ""), key=lambda each: counts[each])
    logs, errors = {}, {}
    for name, path in files.items():
        if path.suffix.lower() != suffix:
            continue
        try:
            logs[name] = log = read_file(path)
        except OnlookerError as error:
            errors[name] = error
            continue
        source.counted((log.observations, log.actions))
    # A file that is named unlike the episodes, such as summary.csv, need not be one.
    patterns = {_pattern(name) for name in logs}
    for name, problem in errors.items():
        if not logs or _pattern(name) in patterns or not _is_no_episode(problem):
            raise OnlookerError(f"{name}: {problem}") from problem
    joined = join(logs, source)
    if unread := [name for name in files if name not in logs]:
        more = f" and {len(unread) - 8} more" if len(unread) > 8 else ""
        joined.notes.append(f"These files were not read: {', '.join(unread[:8])}{more}.")
    return joined


def _files(folder: Path) -> dict[str, Path]:
    """By name within the folder, in natural order: those of the depth that has the most."""
    depths = []
    for pattern in ("[!.]*", "[!.]*/[!.]*"):
        paths = [p for p in folder.glob(pattern) if p.suffix.lower() in _SUFFIXES and p.is_file()]
        depths.append({path.relative_to(folder).as_posix(): path for path in paths})
    depths.append({path.parent.name: path.parent for path in folder.glob("[!.]*/[!.]*.npy")})
    found = max(depths, key=len)
    if found is not depths[0] and len({_pattern(name.partition("/")[0]) for name in found}) > 1:
        found = depths[0]  # folders such as expert and random, which are not to be mixed
    return {name: found[name] for name in sorted(found, key=natural)}


def _pattern(name: str) -> str:
    return "".join(letter for letter in name if not letter.isdigit())


def _is_no_episode(error: OnlookerError) -> bool:
    return any(words in str(error) for words in ("no known format", "No header", "monitor.csv"))
