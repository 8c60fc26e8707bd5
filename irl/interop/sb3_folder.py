"""What lies beside a Stable-Baselines3 zip: its normaliser, and the RL Zoo's notes on the run."""

import ast
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...demos.files import reading
from ...demos.origin import Origin
from ...errors import OnlookerError

_CONFIG, _ARGS = "config.yml", "args.yml"
# Wrappers with such a name change neither observations nor actions.
_HARMLESS = re.compile(r"Reward|Monitor|RecordEpisodeStatistics|CheckNan")


@dataclass(frozen=True)
class ZooRun:
    """Without a `folder`, the zip is not the Zoo's, and nothing is known."""

    folder: Path | None = None  # of config.yml
    config: dict[str, Any] = field(default_factory=dict)
    args: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, archive: Path) -> "ZooRun":
        folders = _config_folders(archive.parent)
        named = [each for each in folders if each.name == archive.stem]
        if not (named or len(folders) == 1):
            return cls()
        folder = (named or folders)[0]
        return cls(folder, _read_yaml(folder / _CONFIG), _read_yaml(folder / _ARGS))

    @property
    def normalizes(self) -> bool | None:
        """Whether observations were standardised; None if that is not known."""
        chosen = self.config.get("normalize")
        if chosen is None:
            return None
        return bool(chosen) and not re.search(r"norm_obs\W+False", str(chosen))

    @property
    def frames(self) -> int:
        return int(self.config.get("frame_stack") or 1)

    @property
    def origin(self) -> Origin:
        if "env" not in self.args:
            return Origin()
        arguments = self.args.get("env_kwargs") or self.config.get("env_kwargs") or {}
        with suppress(ValueError, SyntaxError):
            arguments = ast.literal_eval(arguments) if isinstance(arguments, str) else arguments
        return Origin(str(self.args["env"]), arguments if isinstance(arguments, dict) else None)

    def check_wrappers(self, archive: Path) -> None:
        named = [self.config.get(key) or [] for key in ("env_wrapper", "vec_env_wrapper")]
        listed = [each for given in named for each in (given if type(given) is list else [given])]
        names = [str(next(iter(each)) if isinstance(each, dict) else each) for each in listed]
        if active := [name for name in names if not _HARMLESS.search(name.rpartition(".")[2])]:
            raise OnlookerError(
                f"{archive} was trained under the wrapper {', '.join(active)}, which is not "
                "applied here. Load the model with its library, and pass it with a task that is "
                "wrapped alike."
            )


def zoo_zips(folder: Path) -> list[Path]:
    """The zips of the RL Zoo run in `folder`; only the final model's, if that is there."""
    configs = _config_folders(folder)
    found = sorted(folder.glob("*.zip")) if configs else []
    return [each for each in found if folder / each.stem in configs] or found


def find_normalizer(archive: Path, run: ZooRun) -> Path | None:
    """One that is named after the zip, or else that of its RL Zoo run."""
    names = [
        f"{archive.stem}_vecnormalize.pkl",
        f"{archive.stem}/vecnormalize.pkl",
        re.sub(r"_(\d+_steps)\.zip$", r"_vecnormalize_\1.pkl", archive.name),  # CheckpointCallback
    ]
    candidates = [archive.parent / name for name in names if name != archive.name]
    if run.folder:
        candidates += [run.folder / "vecnormalize.pkl", run.folder / "vec_normalize.pkl"]
    return next((each for each in candidates if each.is_file()), None)


def guess_normalizer(archive: Path) -> Path | None:
    """One under a name that any zip in the folder could mean."""
    if archive.with_suffix(".pkl").is_file():
        return archive.with_suffix(".pkl")
    others = [*archive.parent.glob("*[nN]orm*.pkl")]
    if re.fullmatch(r"best_model|rl_model_\d+_steps", archive.stem):
        others += archive.parent.glob("*/vecnormalize.pkl")
    return others[0] if len(others) == 1 else None


def _config_folders(folder: Path) -> list[Path]:
    """The Zoo names a subfolder after the task. Its uploads have the same files at the top."""
    if (folder / _CONFIG).is_file() and (folder / _ARGS).is_file():
        return [folder]
    return sorted(
        each.parent
        for each in folder.glob(f"*/{_CONFIG}")
        if re.search(r"-v\d+$", each.parent.name) or (folder / f"{each.parent.name}.zip").is_file()
    )


def _read_yaml(path: Path) -> dict[str, Any]:
    import yaml

    class Loader(yaml.SafeLoader):
        """The Zoo dumps Python objects. They are read as the lists and names that describe them."""

    def described(loader: Any, name: str, node: Any) -> Any:
        if isinstance(node, yaml.SequenceNode):
            items = loader.construct_sequence(node, deep=True)
            return dict(*items) if name.endswith("OrderedDict") else items
        return name.rpartition(":")[2]

    Loader.add_multi_constructor("tag:yaml.org,2002:python/", described)
    if not path.is_file():
        return {}
    with reading(path):
        try:
            return dict(yaml.load(path.read_bytes(), Loader) or {})
        except yaml.YAMLError as error:
            raise ValueError(error) from error
