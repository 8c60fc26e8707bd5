"""Rewards from comparisons: the loss, the file, the rounds, and the page in a real browser."""

import csv
import json
import math
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from quick import quick_method, score
from test_report_browser import browser  # noqa: F401
from toys import SLOPE

import onlooker
from onlooker import Demos, OnlookerError
from onlooker.irl.labels.page import labelling_page
from onlooker.irl.labels.segments import Pair, Pool
from onlooker.irl.labels.table import read_comparisons
from onlooker.irl.methods.from_rankings.comparisons import Ensemble, padded_rows, preference_loss
from onlooker.irl.models.function_reward import FunctionReward

RNG = np.random.default_rng(0)
LENGTHS = [10] * 19 + [3]
DEMOS = Demos.from_arrays(
    [RNG.normal(size=(length + 1, 2)) for length in LENGTHS],
    [RNG.normal(size=(length, 1)) for length in LENGTHS],
    terminated=[length < 10 for length in LENGTHS],
    truncated=[length == 10 for length in LENGTHS],
)
POOL = Pool(DEMOS)
QUICK = {"segment_steps": 2, "gradient_steps": 100, "units": 8, "learning_rate": 0.01}
HEADER = "first_episode,first_step,second_episode,second_step,steps,preference"


def higher(first, second):
    return first.next_observations[:, 0].sum() > second.next_observations[:, 0].sum()


def recover(out, demos=DEMOS, resume=False, **settings):
    options = {"method": "preferences", "threads": 1, "resume": resume}
    return onlooker.recover(demos, out, settings=QUICK | settings, **options)


def correlation(folder):
    values = onlooker.load_reward(folder)(*DEMOS.transitions()[:4])
    return np.corrcoef(values, DEMOS.next_observations[:, 0])[0, 1]


def test_the_loss_by_hand():
    returns = torch.tensor([[math.log(3), 0.0]] * 2)  # σ = 0.75, and 0.8 · 0.75 + 0.1 = 0.7
    expected = -(math.log(0.7) + (math.log(0.7) + math.log(0.3)) / 2) / 2
    assert preference_loss(returns, torch.tensor([1, 0.5]), 0.2).item() == pytest.approx(expected)


def test_only_a_termination_shortens_a_segment():
    rows, mask = padded_rows(POOL, [Pair(1, 6, 19, 1, 4)])
    assert rows[mask].tolist() == [16, 17, 18, 19, 191, 192]
    assert POOL.starts(4).tolist() == [r for r in range(193) if r % 10 < 7]


def test_members_disagree_only_where_their_rewards_do():
    def member(sign):
        both = DEMOS.observation_space, DEMOS.action_space
        return FunctionReward(lambda obs, *_: sign * (obs[:, 0] == DEMOS.observations[0, 0]), *both)

    pairs = [Pair(0, 0, 1, 0, 2), Pair(2, 0, 3, 0, 2)]
    found = Ensemble([member(math.log(3)), member(-math.log(3))], None).disagreement(POOL, pairs)
    assert found == pytest.approx([0.25**2, 0])


def test_a_function_teaches_the_reward_and_random_labels_are_doubted(tmp_path):
    found = recover(tmp_path / "a", labeller=higher, n_comparisons=120, rounds=2)
    assert (found["comparisons"], found["verdict"]) == (120, "unchecked")
    assert correlation(tmp_path / "a") > 0.85
    rng = np.random.default_rng(0)
    found = recover(tmp_path / "b", labeller=lambda *_: rng.random() < 0.5, rounds=1)
    assert found["verdict"] == "doubtful"


def test_a_file_teaches_the_reward(tmp_path):
    pairs = [POOL.pair(*RNG.choice(POOL.starts(2), 2), 2) for _ in range(150)]
    rows = [[*pair, "first" if higher(*POOL.segments(pair)) else "second"] for pair in pairs]
    (file := tmp_path / "labels.csv").write_text("\n".join([HEADER, *map(str, rows)]))
    file.write_text(file.read_text().translate(str.maketrans("", "", "[]'")))
    recover(tmp_path / "out", comparisons=str(file))
    assert correlation(tmp_path / "out") > 0.85


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\n0,1,2,3,4,first\n5,0,19,0,4,equal\n1,1,1,2,4,\n",
        "\ufeffMy labels\r\n\r\nPreference;Steps;First Episode;First Step;Second Episode;Second "
        "Step;Note\r\n LEFT ;4;0;1;2;3,0;good\r\n;;;;;;\r\nTie;4;5;0;19;0;\r\nskip;4;1;1;1;2;\r\n",
    ],
)
def test_a_file_reads_however_it_was_saved(text, tmp_path):
    (file := tmp_path / "labels.csv").write_text(text, "utf-8")
    pairs = Pair(0, 1, 2, 3, 4), Pair(5, 0, 19, 0, 4), Pair(1, 1, 1, 2, 4)
    assert read_comparisons(file, POOL) == list(zip(pairs, [1, 0.5, None], strict=True))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"{HEADER}\n0,1,2,3,4,1", "Line 2: The preference '1' names no side"),
        (f"{HEADER}\n0,1,20,3,4,first", "There is no episode 20"),
        (f"{HEADER}\n0,7,2,3,4,first", "no segment of 4 starts at its step 7"),
        (f"{HEADER}\n0,-1,2,3,4,first", "first_step is '-1'"),
        (f"{HEADER},checksum\n0,1,2,3,4,first,c0", "not the segments that were labelled"),
        ("a,b\n1,2", "header lacks first_episode"),
        ("", "header lacks"),
    ],
)
def test_a_bad_file_names_its_fault(text, words, tmp_path):
    (file := tmp_path / "labels.csv").write_text(text)
    with pytest.raises(OnlookerError, match=words):
        read_comparisons(file, POOL)


def test_a_bad_file_is_refused_before_a_folder_is_made(tmp_path):
    (file := tmp_path / "labels.csv").write_text("a,b\n1,2")
    with pytest.raises(OnlookerError, match="header lacks"):
        recover(tmp_path / "out", comparisons=str(file))
    assert not (tmp_path / "out").exists()


def test_interrupted_rounds_go_on_without_asking_again(climbing_demos, tmp_path):
    log, asked = onlooker.load_demos(climbing_demos[SLOPE]), []

    def tiring(first, second):
        asked.append(first)
        if len(asked) == 45:
            raise KeyboardInterrupt
        return first.rewards.sum() > second.rewards.sum()

    settings = quick_method("preferences") | {"labeller": tiring, "n_comparisons": 60, "rounds": 3}
    options = {"method": "preferences", "task": SLOPE, "threads": 1, "settings": settings}
    first, *_, last = log.by_stage()
    with pytest.raises(KeyboardInterrupt):
        onlooker.recover(first, tmp_path, **options)
    assert onlooker.recover(first, tmp_path, resume=True, **options)["comparisons"] == 60
    assert len(asked) == 60 + 1
    assert score(SLOPE, tmp_path) > (first.mean_return + last.mean_return) / 2
    rows = csv.DictReader((tmp_path / "log.csv").read_text().splitlines())
    assert list(dict.fromkeys(row["comparisons"] for row in rows)) == ["20", "40", "60"]


def opened(browser, path):  # noqa: F811
    page = browser.new_page(offline=True)
    page.faults = []
    page.on("pageerror", page.faults.append)
    page.on("console", page.faults.append)
    page.goto(path.as_uri())
    return page


def test_a_person_labels_two_rounds_in_a_browser(browser, tmp_path):  # noqa: F811
    settings, saved = {"n_comparisons": 8, "rounds": 2}, tmp_path / "comparisons.csv"
    for number in (1, 2):
        with pytest.raises(OnlookerError, match=f"Round {number} of 2 waits for 4 comparisons"):
            recover(tmp_path, resume=number > 1, **settings)
        page = opened(browser, tmp_path / "label.html")
        for key in ("ArrowRight", "ArrowUp", "ArrowLeft", "ArrowRight"):
            page.keyboard.press(key)
        page.reload()  # which loses nothing
        page.keyboard.press("ArrowDown")
        page.get_by_text("Cannot tell").click()
        assert "All are labelled" in page.inner_text("#status")
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(saved)
        assert not page.faults
    assert [label for _, label in read_comparisons(saved, POOL)] == [1, 0, 0.5, None] * 2
    assert recover(tmp_path, resume=True, **settings)["comparisons"] == 6
    assert saved.exists() and not (tmp_path / "label.html").exists()


def test_a_persons_labels_of_rollouts_can_be_used_again(climbing_demos, tmp_path):
    demos, out = onlooker.load_demos(climbing_demos[SLOPE]).by_stage()[0], tmp_path / "first"
    settings = quick_method("preferences") | {"labeller": "person", "n_comparisons": 8}
    options = {"method": "preferences", "task": SLOPE, "threads": 1, "settings": settings}
    for resume in (False, True):
        with pytest.raises(OnlookerError, match="waits for 4"):
            onlooker.recover(demos, out, resume=resume, **options)
        page = json.loads(re.search(r"clips} = (.*);", (out / "label.html").read_text())[1])
        rows = [page["columns"], *page["earlier"], *page["pairs"]]
        text = "\n".join(",".join(map(str, row)) for row in rows)
        (out / "comparisons.csv").write_text(text.replace("skip", "first"))
    onlooker.recover(demos, out, resume=True, **options)
    with pytest.raises(OnlookerError, match="--force would lose"):
        onlooker.recover(demos, out, force=True, **options)
    assert onlooker.load_reward(out)
    file = out / "comparisons.csv"
    assert recover(tmp_path / "again", demos, comparisons=file)["comparisons"] == 8
    file.write_text(file.read_text().rpartition("\n")[0])
    with pytest.raises(OnlookerError, match="comparisons"):
        recover(tmp_path / "again", demos, resume=True, comparisons=file)


def test_clips_play_side_by_side(browser, tmp_path):  # noqa: F811
    counting = replace(DEMOS, next_observations=np.arange(193, dtype="f")[:, None].repeat(2, 1))
    parts = Pool(counting), [Pair(0, 0, 10, 0, 5)], [], "<b>Round</b>"
    content = labelling_page(*parts, lambda obs: np.full((8, 8, 3), obs[0]))
    (tmp_path / "page.html").write_bytes(content)
    page = opened(browser, tmp_path / "page.html")
    shown = """[...document.querySelectorAll(".film")].map(
        canvas => canvas.getContext("2d").getImageData(0, 0, 1, 1).data[0]).join()"""
    for frame in ("4,104", "0,100"):
        page.wait_for_function(f"() => {shown} == '{frame}'")
    assert page.inner_text("h1") == "<b>Round</b>"
