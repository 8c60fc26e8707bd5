"""The checkout's root is the package, so a folder missing from its list would vanish silently."""

import shutil
import zipfile
from pathlib import Path

from build import ProjectBuilder

ROOT = Path(__file__).parents[1]
FOLDERS = ("demos", "features", "irl")


def test_the_wheel_holds_every_source_file_and_nothing_else(tmp_path):
    # Built from a copy, since setuptools would pack leftovers of earlier builds.
    source = tmp_path / "checkout"
    for folder in (*FOLDERS, "tests"):
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    others = "py.typed", "pyproject.toml", "README.md", "LICENSE"
    for path in (*ROOT.glob("*.py"), *(ROOT / name for name in others)):
        shutil.copy(path, source)
    files = [*source.glob("*.py"), source / "py.typed"]
    files += [*(p for name in FOLDERS for p in (source / name).rglob("*"))]
    expected = {f"onlooker/{p.relative_to(source).as_posix()}" for p in files if p.is_file()}

    with zipfile.ZipFile(ProjectBuilder(source).build("wheel", tmp_path)) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
