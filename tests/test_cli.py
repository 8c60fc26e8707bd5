"""The commands as a user meets them: results, and a line or two for each mistake."""

import json
import re
import shutil

import numpy as np
import pytest
import torch
from toys import CHOICE, ENDLESS, SMALL_PPO, STAGE, TARGET

import onlooker
from onlooker.demos.files import read_arrays, write_arrays
from onlooker.demos.folders import claim
from onlooker.irl.learners.training import Training

SHORT = ("--steps", STAGE, "--threads", 1)
TRANSITIONS = "stages/000002/transitions.safetensors"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def answer(command):
    def run(*arguments, **settings):
        result = command(*arguments, "--json", **settings)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return run


@pytest.fixture
def refused(command, out, monkeypatch):
    """Check that a command ends with `message`, before any training and leaving no output."""

    def check(message, *arguments, **settings):
        with monkeypatch.context() as patch:
            patch.setattr(Training, "stages", lambda *_: pytest.fail("Training began."))
            result = command(*arguments, **settings)
        assert (result.exit_code, result.stdout) == (1, "")
        assert len(result.stderr.splitlines()) <= 2
        assert re.search(message, result.stderr), result.stderr
        assert not out.exists()

    return check


def copy_of(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


def test_inspect_describes_each_kind_of_folder(answer, target_demos, target_reward):
    demos = answer("inspect", target_demos)
    assert (demos["steps"], demos["episodes"], demos["stages"]) == (6 * STAGE, 156, 6)
    assert demos["mean_return"] == onlooker.load_demos(target_demos).mean_return
    assert demos["settings"]["seed"] == 1
    assert demos["versions"]["numpy"] == np.__version__
    assert answer("inspect", target_reward)["reward"]["model"] == "log-probability"


def test_evaluate_scores_against_a_policy_or_its_demos(answer, target_demos, out):
    answer("record", TARGET, "--out", out, "--policy", target_demos, "--episodes", 7)
    for expert in (target_demos, out):
        result = answer("evaluate", TARGET, target_demos, "--expert", expert, "--episodes", 7)
        low, high = result["return_interval"]
        assert result["random_return"] < low < result["mean_return"] < high
        assert (result["mean_length"], result["normalized_score"]) == pytest.approx((10, 1))


def test_results_are_readable_without_json(command, target_demos):
    assert re.search(r"^stages +6$", command("inspect", target_demos).stdout, re.MULTILINE)
    assert {"ppo", "bc", "lfl", "rbf"} <= set(command("list").stdout.split())


def test_what_a_task_prints_stays_out_of_the_result(answer, out):
    chatty = json.dumps({"fault": "prints"})
    result = answer("train", TARGET, "--out", out, *SHORT, **SMALL_PPO, env_kwargs=chatty)
    assert result["steps"] == STAGE


def test_a_task_without_a_time_limit_does_not_hang(command, target_demos):
    result = command("evaluate", ENDLESS, target_demos, "--episodes", 1, "--json")
    assert json.loads(result.stdout)["mean_length"] == 1000
    assert "--set max_episode_steps=N" in result.stderr


@pytest.mark.parametrize("name", ["record", "train"])
@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ("'Reachr-v5'.*Gymnasium id", ["Reachr-v5"]),
        ("'absent:Task-v0'.*module:EnvId", ["absent:Task-v0"]),
        ("Text.*Box, Discrete, MultiDiscrete or MultiBinary", ["toys:Typist-v0"]),
        ("Unknown learner 'pop'.*ppo", [TARGET, "--learner", "pop"]),
        ("'learning_rat'.*Did you mean 'learning_rate'", [TARGET, "--set", "learning_rat=1"]),
        ("gamma must be between 0 and 1, not 2", [TARGET, "--set", "gamma=2"]),
        ("learning_rate must be a number, not 'nan'", [TARGET, "--set", "learning_rate=nan"]),
        ("multiple of 12", [TARGET, "--set=n_envs=3", "--set=n_steps=4", "--set=stage_steps=20"]),
        ("steps must be .* at least 1, not 0", [TARGET, "--steps", 0]),
        ("seed must be .* at least 0", [TARGET, "--seed", -1]),
        ("threads must be .* at least 1", [TARGET, "--threads", 0]),
        ("Unknown device 'tpu'.*cpu", [TARGET, "--device", "tpu"]),
        ("only one of them", [TARGET, "--force", "--resume"]),
        ("NaN.*an observation.*Fix", [TARGET, '--set=env_kwargs={"fault": "observation"}']),
        ("NaN.*a reward.*Fix", [TARGET, '--set=env_kwargs={"fault": "reward"}']),
        ("a loose wire.*Fix", [TARGET, '--set=env_kwargs={"fault": "raises"}']),
    ],
)
def test_bad_arguments(refused, out, name, message, arguments):
    refused(message, name, *arguments, "--out", out)


@pytest.mark.parametrize(
    ("message", "features"),
    [
        ("Unknown features 'rbg'.*rbf", "rbg"),
        ("'walking' cannot be computed.*generic", "walking"),
        ("'broken'.*NaN", "toys:nan_features"),
        ("Cannot import toys:absent", "toys:absent"),
    ],
)
def test_bad_features(refused, out, message, features):
    refused(message, "record", TARGET, "--out", out, "--features", features)


def test_a_missing_gpu(refused, out, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    refused("needs a GPU.*--device cpu", "train", TARGET, "--out", out, "--device", "cuda")


def test_an_unknown_method(refused, target_demos, out):
    refused("Did you mean 'lfl'", "recover", target_demos, "--out", out, "--method", "lfll")


def test_a_missing_folder(refused, tmp_path, out):
    absent, message = tmp_path / "absent", "absent does not exist"
    refused(message, "inspect", absent)
    refused(message, "recover", absent, "--out", out)
    refused(message, "evaluate", TARGET, absent)
    refused(message, "train", TARGET, "--out", out, "--reward", absent)
    refused(message, "train", TARGET, "--out", out, "--init", absent)


def test_a_folder_of_the_wrong_kind(refused, target_demos, target_reward, out):
    refused("not demos.*onlooker record", "recover", target_reward, "--out", out)
    refused("not a reward.*recover", "train", TARGET, "--out", out, "--reward", target_demos)


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda content: b"", id="empty"),
        pytest.param(lambda content: content[: len(content) // 2], id="cut"),
        pytest.param(lambda content: content[:-1] + bytes([content[-1] ^ 1]), id="one-bit"),
    ],
)
@pytest.mark.parametrize(
    "name", [TRANSITIONS, "onlooker.json", "policy.safetensors", "reward.safetensors"]
)
def test_a_damaged_file(refused, target_demos, target_reward, tmp_path, out, name, damage):
    folder = copy_of(target_demos if name == TRANSITIONS else target_reward, tmp_path)
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    message = f"{name} is cut off or damaged.*make it again"
    refused(message, "inspect", folder)
    if name == TRANSITIONS:
        refused(message, "recover", folder, "--out", out)
    else:
        refused(message, "train", TARGET, "--out", out, "--reward", folder, "--init", folder)


@pytest.mark.parametrize("stage", [2, 5])
def test_a_missing_stage(refused, target_demos, tmp_path, stage):
    folder = copy_of(target_demos, tmp_path)
    shutil.rmtree(folder / "stages" / f"{stage:06d}")
    refused(f"[Ss]tage {stage} .*is missing", "inspect", folder)


def test_nans_in_stored_arrays(refused, target_demos, tmp_path, out):
    folder = copy_of(target_demos, tmp_path)
    for name, key in ((TRANSITIONS, "actions"), ("stages/000005/policy.safetensors", "parameters")):
        arrays, header = read_arrays(folder / name)
        arrays[key][3] = np.nan
        write_arrays(folder / name, arrays, header)
    refused(f"actions holds NaN.*row {2 * STAGE + 3}.*Fix", "recover", folder, "--out", out)
    refused("weights hold NaN", "evaluate", TARGET, folder)


def test_a_policy_reward_or_demos_for_other_spaces(refused, target_reward, choice_demos, out):
    message = r"Box\(2\).*Choice-v0 has.*Discrete\(3\).*Use the task"
    refused(message, "evaluate", CHOICE, target_reward)
    refused(message, "evaluate", CHOICE, choice_demos, "--expert", target_reward)
    refused(message, "record", CHOICE, "--out", out, "--policy", target_reward)
    refused(message, "train", CHOICE, "--out", out, "--init", target_reward)
    refused(message, "train", CHOICE, "--out", out, "--reward", target_reward)
    refused("Target-v0 has.*Use the task", "recover", choice_demos, "--out", out, "--task", TARGET)


def test_one_stage_is_for_bc_and_not_for_lfl(refused, answer, target_demos, tmp_path, out):
    expert, clone = tmp_path / "expert", tmp_path / "clone"
    answer("record", TARGET, "--out", expert, "--policy", target_demos, "--episodes", 2)
    refused("2 stages.*--method bc", "recover", expert, "--out", out, "--method", "lfl")
    answer("recover", expert, "--out", clone, "--method", "bc", n_epochs=1)
    refused("only a clone.*--init", "train", TARGET, "--out", out, "--reward", clone)


def test_earlier_work_is_replaced_only_by_force(refused, answer, target_demos, tmp_path):
    folder = copy_of(target_demos, tmp_path)
    (folder / "notes.txt").write_text("mine")
    again = ("record", TARGET, "--out", folder, *SHORT)
    refused("already holds work.*--resume.*--force", *again, **SMALL_PPO)
    refused("started with seed=1, not 0", *again, "--resume", **SMALL_PPO)
    refused("holds demos, not training", "train", *again[1:], "--resume")
    refused("holds the input", "recover", folder, "--out", folder, "--force")
    refused("Cannot make the task", "record", "Absent-v0", "--out", folder, "--force")
    assert answer("inspect", folder)["stages"] == 6
    answer(*again, "--force", **SMALL_PPO)
    assert answer("inspect", folder)["stages"] == 1
    assert (folder / "notes.txt").read_text() == "mine"


def test_an_output_that_is_not_ours(refused, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    refused("holds other files", "train", TARGET, "--out", tmp_path)
    refused("is a file", "train", TARGET, "--out", tmp_path / "thesis.txt")
    refused("Cannot write", "train", TARGET, "--out", tmp_path / "thesis.txt" / "below")


def test_two_commands_cannot_share_an_output(refused, tmp_path):
    with claim(tmp_path / "busy", "training", {}):
        refused("Another command is writing", "train", TARGET, "--out", tmp_path / "busy")
