"""Results, demos and rewards in Jupyter and in pandas."""

import pickle
from dataclasses import replace
from pathlib import Path

import nbformat
import yaml
from builders import walks
from nbclient import NotebookClient
from sample_results import HOSTILE, group, results

import onlooker
from onlooker.irl.command import Results

TUTORIAL = Path(__file__).parents[1] / "examples" / "tutorial.ipynb"


def test_the_tutorial_runs_and_shows_tables_and_plots(tmp_path):
    notebook = nbformat.reads(TUTORIAL.read_text().replace("131072", "32768"), as_version=4)
    options = {"resources": {"metadata": {"path": tmp_path}}, "timeout": 300}
    NotebookClient(notebook, **options).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [x["data"]["text/html"] for x in outputs if x["output_type"] == "execute_result"]
    assert len(shown) == 7 and all("<table" in html for html in shown)
    assert "<img" in shown[0] and "cos(angle)" in shown[2] and "epic" in shown[-1]


def test_a_study_shows_its_scores_and_gives_the_rows_of_its_csv():
    result = Results(results(group()))
    assert "The observer beats the learner." in result._repr_html_()
    frame = result.to_dataframe()
    assert frame.query("metric == 'gap_closed' and role == 'observer'")["value"].iloc[0] == 0.75


def test_names_stay_text():
    demos = replace(walks(), observation_names=(HOSTILE[0],))
    assert "&lt;" in demos._repr_html_() and HOSTILE[0] not in demos._repr_html_()
    assert demos.to_dataframe()[HOSTILE[0]].tolist() == demos.observations[:, 0].tolist()


def test_a_result_is_stored_as_the_dict_that_it_is(target_demos):
    result = onlooker.inspect(target_demos)
    assert yaml.safe_load(yaml.safe_dump(result)) == result
    assert b"Results" not in pickle.dumps(result) and pickle.loads(pickle.dumps(result)) == result
