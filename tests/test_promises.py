"""Programs keep working, and stored files keep opening."""

import csv
import inspect
import json
import re
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import reference
import released_unfinished as unfinished
from released_files import RELEASED, STAGE, values
from safetensors.numpy import load_file

import onlooker
from onlooker.cli import main
from onlooker.demos import files
from onlooker.demos.manifest import KINDS

STORED = {
    f"{file.parent.name}/{name}": expected
    for file in RELEASED.glob("*/values.json")
    for name, expected in json.loads(file.read_text()).items()
}


def test_the_public_api_only_grows():
    released = reference.promises(reference.LISTING.read_text().splitlines())
    present = reference.promises(reference.listing())
    assert not reference.broken(released, present)
    assert not present - released, "List what is new with `python docs/reference.py`."


def test_a_new_requirement_breaks_a_promise_and_a_dropped_one_does_not():
    released = {"python f", "python f requires (a, b)"}
    assert not reference.broken(released, {"python f", "python f requires (a)"})
    assert reference.broken(released, {"python f", "python f requires (a, b, c)"})
    assert reference.broken(released, {"python f", "python f requires (c)"})
    assert reference.broken(released, {"python f requires (a)"}) == {"python f"}


@pytest.mark.parametrize("name", main.commands)
def test_a_command_and_its_function_take_the_same_names(name):
    function = getattr(onlooker, "import_demos" if name == "import" else name)
    options = {each.name for each in main.commands[name].params} - {"as_json"}
    assert options == set(inspect.signature(function).parameters) - {"callback"}


@pytest.mark.parametrize("name", [*main.commands, "load_demos", "load_policy", "load_reward"])
def test_a_docstring_explains_each_argument(name):
    function = getattr(onlooker, "import_demos" if name == "import" else name)
    explained = re.findall(r"^    (\w+): ", inspect.getdoc(function), re.MULTILINE)
    assert explained == list(inspect.signature(function).parameters)


def test_this_format_version_has_a_folder_of_each_kind():
    current = [each for name, each in STORED.items() if name.startswith(f"{files.FORMAT_VERSION}/")]
    assert {each["kind"] for each in current} == set(KINDS)


def assert_holds(found, expected):
    """Later releases may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair)
    else:
        assert found == (
            pytest.approx(expected, 1e-4, 1e-6) if type(expected) is float else expected
        )


def logged(folder):
    return list(csv.DictReader((folder / "log.csv").read_text().splitlines()))


def copied(name, tmp_path):
    copy = shutil.copytree if (RELEASED / name).is_dir() else shutil.copy
    return copy(RELEASED / name, tmp_path / (RELEASED / name).name)


@pytest.mark.parametrize("name", STORED)
def test_a_released_folder_opens_with_the_same_values(name, tmp_path):
    assert_holds(values(copied(name, tmp_path)), STORED[name])


@pytest.mark.parametrize("name", [name for name in STORED if "/train-" in name])
def test_a_released_checkpoint_resumes(name, tmp_path):
    folder, made_by = copied(name, tmp_path), STORED[name]["settings"]
    before = logged(folder)
    settings = made_by["learner_settings"] | made_by["task_settings"]
    options = {"learner": made_by["learner"], "steps": 2 * STAGE, "settings": settings}
    assert onlooker.train(made_by["task"], folder, resume=True, **options)["steps"] == 2 * STAGE
    assert_holds(logged(folder)[: len(before)], before)


@pytest.mark.parametrize(
    ("name", "file", "read"),
    [
        ("record", "onlooker.json", onlooker.load_demos),
        ("record", "stages/000000/transitions.safetensors", onlooker.load_demos),
        ("train-ppo", "policy.safetensors", onlooker.load_policy),
        ("recover-trex", "reward.safetensors", onlooker.load_reward),
        ("study", "results.json", onlooker.report),
    ],
)
def test_a_newer_format_says_to_upgrade(name, file, read, tmp_path, monkeypatch):
    folder = copied(f"1/{name}", tmp_path)
    path, is_json = folder / file, file.endswith(".json")
    contents = [files.read_json(path)] if is_json else files.read_arrays(path)
    with monkeypatch.context() as patch:
        patch.setattr(files, "FORMAT_VERSION", files.FORMAT_VERSION + 1)
        (files.write_json if is_json else files.write_arrays)(path, *contents)
    with pytest.raises(onlooker.OnlookerError, match="Upgrade Onlooker"):
        read(folder)


@pytest.mark.parametrize(
    ("release", "name"),
    [(path.parts[-3], path.name) for path in sorted(RELEASED.glob("*/unfinished/*/"))],
)
def test_unfinished_work_ends_with_the_weights_that_its_release_gave(release, name, tmp_path):
    with chdir(copied(release, tmp_path) / "unfinished"):
        done = {path: path.stat().st_mtime_ns for path in Path(name).rglob("train-oracle*.json")}
        result = unfinished.WORK[name][0](name, resume=True)
        expected = {k: v for k, v in load_file(unfinished.WEIGHTS).items() if k.startswith(name)}
        found = unfinished.weights(name)
        assert done == {path: path.stat().st_mtime_ns for path in done}
    assert not result.get("failures")
    assert found.keys() == expected.keys()
    for place, weights in expected.items():
        np.testing.assert_allclose(found[place], weights, atol=2e-4, err_msg=place)
