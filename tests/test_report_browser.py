"""The report in a real browser, at the width of a laptop and of a phone."""

import os
import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright
from sample_results import HOSTILE, group, hostile_group, results

from onlooker.irl.reports.page import render_page

SCREENS = {"laptop": {"width": 1280, "height": 720}, "phone": {"width": 360, "height": 640}}
# Without these, Chromium itself calls home.
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        reason = "The pages are not opened, as there is no Chromium: apt install chromium"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    content = results(
        group(),
        hostile_group(),
        group("Hopper-v5", agents=[]),
        name=HOSTILE[0],
        settings={HOSTILE[0]: "path/" * 60},
        failures=[{"job": HOSTILE[0], "cause": HOSTILE[4] + "x" * 300}],
    )
    path = tmp_path_factory.mktemp("page") / "report.html"
    path.write_bytes(render_page(content))
    return path.as_uri()


@pytest.fixture(scope="module", params=SCREENS)
def visit(request, browser, address):
    page = browser.new_page(viewport=SCREENS[request.param], offline=True)
    seen = SimpleNamespace(page=page, requests=[], complaints=[], **SCREENS[request.param])
    page.on("request", lambda sent: seen.requests.append(sent.url))
    # A request that the page's own policy blocks shows only here.
    page.on("console", lambda message: seen.complaints.append(message.text))
    page.goto(address)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    yield seen
    page.close()


def test_the_verdict_comes_first(visit):
    assert visit.page.locator("main > *").first.get_attribute("id") == "verdict"
    box = visit.page.get_by_text("The observer beats the learner.").first.bounding_box()
    assert 0 < box["y"] < box["y"] + box["height"] < visit.height


def test_the_page_does_not_scroll_sideways(visit):
    assert visit.page.evaluate("document.documentElement.scrollWidth") <= visit.width


def test_gap_closed_is_in_view_without_scrolling_the_table(visit):
    cell = visit.page.locator("#group-1 .observer .gap")
    assert cell.inner_text().split() == ["0.75", "0.65", "to", "0.85"]
    box = cell.bounding_box()
    assert box["x"] + box["width"] <= visit.width


def test_figures_load_at_a_readable_size(visit):
    images = visit.page.evaluate("[...document.images].map(i => [i.naturalWidth, i.width, i.alt])")
    assert len(images) == 8
    for natural, shown, description in images:
        assert 0 < 0.7 * natural <= shown and description


def test_nothing_leaves_the_page(visit, address):
    assert [url for url in visit.requests if not url.startswith("data:")] == [address]
    assert visit.complaints == []
    links = visit.page.evaluate("[...document.links].map(link => link.getAttribute('href'))")
    assert links and all(visit.page.locator(link).count() == 1 for link in links)


def test_hostile_names_stay_text(visit):
    page = visit.page
    assert page.locator("script, img[src=x]").count() == 0
    assert page.evaluate("window.hacked") is None
    assert page.locator("h1").inner_text() == HOSTILE[0]
    assert set(HOSTILE) <= set(page.locator("#group-2 .summary .agent").all_text_contents())
    assert set(HOSTILE) <= set(page.locator("#group-2 .terms th").all_text_contents())
    assert page.locator("#failures dd").inner_text().startswith(HOSTILE[4])
