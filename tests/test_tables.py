"""Tables as people and spreadsheets save them."""

import re

import numpy as np
import pytest

from onlooker import OnlookerError, load_demos

CLEAN = """\
episode,obs_0,obs_1,action,reward,terminated,feature_speed
0,0.5,-1.25,0.1,1.5,false,2.5
0,0.75,1200.5,0.2,1.0,true,3.5
1,0.125,2.0,-0.3,0.5,false,4.5
"""


def read(tmp_path, text, **settings):
    path = tmp_path / "log.csv"
    path.write_bytes(text.encode())
    return load_demos(path, settings=settings)


def continental(text):
    return text.replace(",", ";").replace(".", ",")


def indexed(text):
    return "".join(f"{i - 1 if i else ''},{line}\n" for i, line in enumerate(text.splitlines()))


SPELLINGS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "semicolons and decimal commas": continental,
    "grouped thousands": lambda text: continental(text).replace("1200", "1.200"),
    "quoted decimal commas": lambda text: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', text),
    "tabs": lambda text: text.replace(",", "\t"),
    "numpy.savetxt": lambda text: "# " + text.replace(",", " "),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "upper case": str.upper,
    "index column": indexed,
    "blank rows": lambda text: text.replace("\n", "\n\n,,,,,,\n"),
    "title": lambda text: "Episode log, 3 May\n\n" + text,
    "trailing delimiter": lambda text: text.replace("\n", ",\r\n"),
    "repeated header": lambda text: text.replace("\n1,", f"\n{text.split()[0]}\n1,"),
    "all at once": lambda text: "\ufeffRun 1\n" + continental(indexed(text)).upper() + "\n;;\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling_gives_the_clean_result(tmp_path, spelling):
    clean, other = read(tmp_path, CLEAN), read(tmp_path, SPELLINGS[spelling](CLEAN))
    assert clean.observations.tolist() == [[0.5, -1.25], [0.75, 1200.5], [0.125, 2]]
    assert (clean.mean_return, clean.feature_names) == (1.5, ("speed",))
    np.testing.assert_equal(other.columns(), clean.columns())
    assert other.summary() == clean.summary()


def test_a_row_of_units_is_skipped_with_a_note(tmp_path):
    demos = read(tmp_path, "obs_0,action\nm/s,N\n1,2\n")
    assert demos.observations.tolist() == [[1]] and "Line 2 holds no number" in demos.notes[0]


def test_columns_are_ordered_by_number(tmp_path):
    order = sorted(range(11), key=str)
    text = ",".join(f"obs_{i}" for i in order) + ",action\n" + ",".join(map(str, order)) + ",1\n"
    assert read(tmp_path, text).observations.tolist() == [list(range(11))]


def test_other_names_and_positions_are_mapped(tmp_path):
    mapping = '{"obs": ["y", "joint_*"], "action": "Push"}'
    named = read(tmp_path, "joint_a,joint_b,y,push,who\n1,2,3,4,ann\n", columns=mapping)
    assert named.observations.tolist() == [[3, 1, 2]] and "not read: who" in named.notes[0]
    mapping = {"obs": [0, 1], "action": 2, "terminated": 3}
    bare = read(tmp_path, "1,2,0,0\n3,4,1,1\n", columns=mapping, discrete_actions=3)
    assert bare.observations.tolist() == [[1, 2], [3, 4]] and bare.action_space.n == 3


def test_a_doubtful_comma_is_asked_about(tmp_path):
    text = "obs_0;action\n1,234;1\n"
    with pytest.raises(OnlookerError, match=r"Line 2 holds '1,234'.*decimal"):
        read(tmp_path, text)
    assert read(tmp_path, text, decimal=",").observations[0, 0] == np.float32(1.234)
    assert read(tmp_path, text, decimal=".").observations[0, 0] == 1234


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        ("0.5 1\n2 3.5\n", "0.5\n1\n"),
        ("0,5;1\n2;3,5\n", "0,5\n1\n"),
        ("x,y\n0.5,1\n2,3.5\n", "u\n0.5\n1\n"),
        (",0,1\n0,0.5,1\n1,2,3.5\n", ",0\n0,0.5\n1,1\n"),
        ("0,1\n0.5,1\n2,3.5\n", "0\n0.5\n1\n"),
    ],
)
def test_a_folder_of_two_files(tmp_path, observations, actions):
    (tmp_path / "observations.csv").write_text(observations)
    (tmp_path / "actions.csv").write_text(actions)
    demos = load_demos(tmp_path)
    assert demos.observations.tolist() == [[0.5, 1], [2, 3.5]]
    assert demos.actions.tolist() == [[0.5], [1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.75", "NaN"), "Line 3, column obs_0, holds 'NaN'"),
        (CLEAN.replace("0.75", ""), "Line 3, column obs_0"),
        (CLEAN.replace("0.75", "high"), "'high', but needs a number"),
        (CLEAN.replace("0.75", "0,75"), "Line 3 has 8 values instead of 7"),
        (CLEAN[:-12], "Line 4 has 5 values.*cut off"),
        (CLEAN.replace("true", "2"), "Line 3, column terminated"),
        (CLEAN.replace("obs_1", "obs_2"), "obs_1 is missing"),
        (CLEAN.replace("obs_1", "OBS_0"), "mean the same"),
        (CLEAN.replace("-1.25", "(1.25)"), "Line 2, column obs_1.*minus sign"),
        (CLEAN.replace("0.2,", ","), "Line 3 has actions that are missing"),
        ('obs,action\n"[1, 2]",1\n"[3]",1\n', "Line 3, column obs.*2 numbers"),
        ("obs,action\n[1. 2. ... 9.],1\n", "cut short"),
        ("obs,action\n[1.5, 2.5],1\n", "not in quotes"),
        (CLEAN.split()[0], "no rows"),
        ("", "empty"),
        (",,,\n,,,\n", "cells are empty"),
        ("x,y\n1,2\n", "columns="),
        ('#{"t_start": 1.5, "env_id": "CartPole-v1"}\nr,l,t\n9.0,9,0.1\n', "monitor.csv"),
        ('#{"t_start": 1.5, "env_id": "CartPole-v1"}\nr,l,t\n', "monitor.csv"),
    ],
)
def test_a_bad_table_names_its_file_line_and_cause(tmp_path, text, message):
    with pytest.raises(OnlookerError, match=f"log.csv: .*{message}"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    "cell",
    [
        "[{}, {}]",
        "[ {}\n {}]",
        "({}, {})",
        "array([{}, {}], dtype=float32)",
        "[np.float32({}), np.float32({})]",
        "tensor([[{}], [{}]], device='cuda:0')",
        "{} {}",
    ],
)
def test_a_vector_in_one_cell(tmp_path, cell):
    rows = [[0.5, -2e-09], [3.0, 4e09]]
    text = "".join(f'"{cell.format(*row)}",[{i}]\n' for i, row in enumerate(rows, 1))
    demos = read(tmp_path, "State,Act\n" + text)
    np.testing.assert_array_equal(demos.observations, np.float32(rows))
    assert demos.actions.tolist() == [[1], [2]]


def test_a_row_without_an_action_holds_the_final_observation(tmp_path):
    demos = read(tmp_path, "ep,obs,action,reward\n1,1,7,1\n1,2,8,1\n1,3,,\n2,4,9,1\n2,5,,\n")
    assert demos.next_observations.ravel().tolist() == [2, 3, 5] and demos.has_next.all()


def test_steps_and_environments_give_the_episodes(tmp_path):
    rows = [(env, t % 2, 10 * env + t + 1) for t in range(4) for env in range(2)]
    text = "env_id,t,obs_x,action,r\n" + "".join(f"{e},{t},{x},0.5,3\n" for e, t, x in rows)
    demos = read(tmp_path, text)
    assert demos.observations.ravel().tolist() == [1, 2, 11, 12, 3, 4, 13, 14]
    assert demos.episodes == 4 and demos.rewards is None  # r may be anything


def test_named_columns_of_two_files(tmp_path):
    (tmp_path / "states.csv").write_text("s_1,s_0,remark\n1,2,checked\n3,4,checked\n")
    (tmp_path / "actions.txt").write_text("[0.5, 1.5]\n[2.5, 3.5]\n")
    demos = load_demos(tmp_path)
    assert demos.observations.tolist() == [[2, 1], [4, 3]] and "not read: remark" in demos.notes[1]
    assert demos.actions.tolist() == [[0.5, 1.5], [2.5, 3.5]]
    (tmp_path / "states.csv").write_text("#DIV/0!,2\n3,4\n5,6\n")
    with pytest.raises(OnlookerError, match="Line 1, column 1"):
        load_demos(tmp_path)
