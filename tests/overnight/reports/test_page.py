"""The report, in real Chromium."""

import statistics
from contextlib import contextmanager

import pytest

from tests.overnight.reports.conftest import MARKUP
from tests.overnight.reports.past import Past

pytestmark = pytest.mark.slow


@contextmanager
def opened(browser, world, width=1200, scheme="light"):
    """Fails on any console message, error, dialog or request, and if the page is wider than its window."""
    path = world.folder / "report é.html"
    world.overnight("report", "--out", path)
    page, noise = browser.new_page(viewport={"width": width, "height": 900}, color_scheme=scheme), []
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda what: noise.append(what))
    page.on("request", lambda request: request.url == path.as_uri() or noise.append(request))
    page.goto(path.as_uri())
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.close()
    assert not noise


def test_a_real_night_is_drawn_and_its_words_stay_words(browser, night):
    with opened(browser, night) as page:
        assert page.locator(".js-plotly-plot").count() == 5
        assert page.locator("#graph .point").count() == 6
        assert {"Plan", "Execute", "Gate", "Verify", "Review"} < set(
            page.locator("#timeline .legendtext").all_text_contents()
        )
        assert f"${sum(map(float, night.trailers('Cost-USD'))):.2f}" in page.inner_text("#totals")
        assert MARKUP in page.inner_text("#needs")
        page.locator("#graph .point").first.hover(force=True)
        assert "<b>One</b>" in page.locator("#graph .hovertext").text_content()
        page.locator("#graph .point").first.click(force=True)
        page.locator("#feature-F001 .diff .added", has_text=MARKUP).wait_for()
        diff = page.inner_text("#feature-F001 .diff")
        assert [each in diff for each in ("deps.lock", "pinned", "features.json")] == [True, False, False]
        assert "Zero is untried" in page.inner_text("#feature-F001")
        assert page.eval_on_selector_all("img", "all => all.map(each => each.naturalWidth)") == [1]
        assert page.locator("a:not([href^='#feature-'])").count() == 0
    assert night.git("status", "--porcelain") == ""


def test_500_features_fit_a_dark_phone_and_outliers_are_marked(browser, world):
    past = Past(world.repo, 500, landed=120, failures=20)
    costs = {}
    for note in past.notes:
        costs[note.feature] = costs.get(note.feature, 0) + note.figures.cost_usd
    usual = statistics.median_low(costs[f.id] for f in past.features if f.passes)
    found = world.overnight("report", "--json").json["measures"]
    assert found["per_feature"]["cost_usd"]["p50"] == pytest.approx(usual)
    dear = {id for id, usd in costs.items() if usd >= 2 * usual}
    assert dear == {each["id"] for each in found["outliers"] if each["measure"] == "cost_usd"} != set()
    with opened(browser, world, 390, "dark") as page:
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(16, 19, 25)"
        assert page.locator("#graph .point").count() == 500
        assert "python -m larder --port 8000" in page.inner_text("#start")
        page.fill("#filter", "Outlier")
        assert dear <= set(page.locator(".feature:visible > summary .id").all_inner_texts()) < set(costs)


def test_an_empty_project_says_so(browser, world):
    Past(world.repo, 0, landed=0, failures=0)
    with opened(browser, world) as page:
        assert "0 of 0 features pass" in page.inner_text("h1")


def test_a_place_that_cannot_be_written_is_named(night):
    assert "can't be written" in night.overnight("report", "--out", "features.json/a.html", status=2).err
