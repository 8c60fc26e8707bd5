"""What --force and --resume must keep, and must refuse."""

import shutil

import pytest
from toys import SMALL_CRITICS, SMALL_PPO, STAGE, TARGET

import onlooker


def test_a_forced_recovery_keeps_its_new_log(target_demos, tmp_path):
    options = {"method": "gail", "task": TARGET, "settings": SMALL_PPO, "force": True}
    for stages in (2, 1):
        onlooker.recover(target_demos, tmp_path, steps=stages * STAGE, **options)
        assert len((tmp_path / "log.csv").read_text().splitlines()) == 1 + stages


def test_a_study_does_not_replace_its_own_demos(target_demos, tmp_path):
    demos = shutil.copytree(target_demos, tmp_path / "log")
    (tmp_path / "study.toml").write_text(f'tasks = ["{TARGET}"]\ndemos = "log"\nseeds = [1]')
    with pytest.raises(onlooker.OnlookerError, match="holds the input"):
        onlooker.study(tmp_path / "study.toml", demos, force=True)
    assert onlooker.load_demos(demos).stages == 6


def test_a_training_does_not_resume_on_another_reward(target_demos, target_reward, tmp_path):
    reward = shutil.copytree(target_reward, tmp_path / "reward")
    options = {"reward": reward, "settings": SMALL_PPO, "resume": True}
    onlooker.train(TARGET, tmp_path / "out", steps=STAGE, **options)
    onlooker.recover(target_demos, reward, method="logprob", force=True)
    with pytest.raises(onlooker.OnlookerError, match="started with reward_checksum"):
        onlooker.train(TARGET, tmp_path / "out", steps=2 * STAGE, **options)


def test_a_resume_cannot_lower_a_finished_budget(target_demos, tmp_path):
    options = {"method": "klac", "task": TARGET, "settings": SMALL_CRITICS, "resume": True}
    onlooker.offline(target_demos, tmp_path, steps=20, **options)
    with pytest.raises(onlooker.OnlookerError, match="cannot lower that to 10"):
        onlooker.offline(target_demos, tmp_path, steps=10, **options)
    assert onlooker.inspect(tmp_path)["settings"]["steps"] == 20
