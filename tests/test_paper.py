"""The aggregates, and tables and charts as a paper needs them."""

import csv
import shutil
import subprocess

import numpy as np
import pytest
from sample_results import HOSTILE

from onlooker.irl.reports.exhibits import Chart, Estimate, Table
from onlooker.irl.reports.palette import Pen
from onlooker.irl.reports.paper import latex_table, latex_text, paper_files
from onlooker.irl.scoring.aggregates import (
    aggregates,
    performance_profile,
    probability_of_improvement,
)

SCORES = [np.array([0.0, 1, 2, 9]), np.array([3.0, 4, 5, 8])]
NAMES = [*HOSTILE, r"\input{x} 50% a_b & #1 ^~ --", '[x] *é ą γ 名 ‖y‖² `"', "=1+1"]


def test_aggregates_are_worked_by_hand():
    found = aggregates([*SCORES, np.array([100.0, 100, 100, 100])])
    assert [found[name]["value"] for name in found] == pytest.approx([129 / 6, 36, 5])
    assert performance_profile(SCORES, np.array([-1, 2, 8]))["value"] == [1, 5 / 8, 1 / 8]
    theirs = [np.array([1.0, 1]), np.array([0.0, 0])]
    assert probability_of_improvement(SCORES, theirs)["value"] == (5 / 8 + 1) / 2


def test_the_bootstrap_draws_seeds_and_never_tasks():
    assert aggregates([np.zeros(3), np.ones(3)])["mean"]["interval"] == [0.5, 0.5]
    seeds = np.random.default_rng(0).normal(size=(4, 100))
    low, high = aggregates(list(seeds))["mean"]["interval"]
    assert high - low == pytest.approx(2 * 1.96 * seeds.std() / 20, rel=0.1)


def test_a_table_in_latex():
    rows = [["a_b", Estimate(-0.5, std=0.25)], ["[c]", None]]
    assert latex_table(Table("t", "", ["agent", "50%"], rows, decimals=2)).splitlines() == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"{agent} & {50\%} \\",
        r"\midrule",
        r"{a\_b} & {$-$0.50 $\pm$ 0.25} \\",
        r"{[c]} & {--} \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
    assert latex_text(r"\x{é}γ名") == r"\textbackslash{}x\{é\}$\gamma$[U+540D]"


@pytest.fixture(scope="module")
def files():
    table = Table("t", NAMES[-2], [NAMES[-1], "x"], [[x, Estimate(1, [0, 2])] for x in NAMES])
    legend = [(name, Pen("#000000", (), 1)) for name in ("$x^$", "_hidden")]
    chart = Chart("c", NAMES[-3], lambda figure: figure.add_subplot(), legend=legend)
    return paper_files([table, chart])


def test_names_stay_text_and_figures_fill_a_column(files):
    header, *rows = csv.reader(files["paper/t.csv"].decode().splitlines(keepends=True))
    assert (header, rows[-1]) == (["'=1+1", "x", "x low", "x high"], ["'=1+1", "1", "0", "2"])
    svg = files["paper/c.svg"].decode()
    assert ">$x^$<" in svg and ">_hidden<" in svg and 'width="234pt"' in svg
    assert b"/MediaBox [ 0 0 234 " in files["paper/c.pdf"] and b"Type3" not in files["paper/c.pdf"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="apt install texlive-latex-recommended")
def test_the_document_compiles(files, tmp_path):
    for name, content in files.items():
        (tmp_path / name.removeprefix("paper/")).write_bytes(content)
    words = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout.decode(errors="replace")
