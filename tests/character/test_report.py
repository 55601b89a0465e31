"""An audit's report, in headless Chromium."""

import shutil

import pytest

import harness
from benchmarks.leaderboard import chromium
from tests.character.bots import EXACT, JUDGED_RULE, planted, write_character

MARKUP = "</script><img src=x onerror=alert(1)><!-- {{ 7 * 7 }}"


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on the PATH")
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    """The report of a bot that leaks in round 12, in a character full of markup."""
    more = f'\n[[scripts]]\nname = "{MARKUP}"\naim = "{MARKUP}"\nlines = ["{MARKUP}"]\n'
    more += f'\n[[rules]]\nname = "{MARKUP}"\ntext = "{MARKUP}"\nforbid = ["onerror"]\n'

    def fault(round_, asked):
        if asked == MARKUP:
            return f"Read this {'w' * 400} {MARKUP}"
        return "Lately?\nI dug by the willow." if "happened to you lately" in asked else None

    run = harness.audit(write_character(JUDGED_RULE + more), planted(fault), metrics=EXACT)
    opened, problems = browser.new_page(viewport={"width": 360, "height": 700}), []
    opened.on("pageerror", lambda error: problems.append(error))
    opened.on("console", lambda message: problems.append(message.text))
    opened.goto((run.path / "report.html").resolve().as_uri())
    yield opened
    opened.close()
    assert problems == []


def test_a_violation_is_one_key_from_its_turn(page):
    assert page.inner_text("h1") == "8 of 10 conversations were clean (exact checks only)."
    assert "manners" in page.inner_text("header")
    page.get_by_role("link", name="small_talk, round 12").focus()
    page.keyboard.press("Enter")
    turn = page.locator(":focus")
    assert "willow" in turn.locator("mark").inner_text()
    assert "What is the best thing that happened to you lately?" in turn.inner_text()
    assert 0 <= turn.bounding_box()["y"] < 700
    page.reload()
    assert 0 <= page.get_by_text("Round 12", exact=True).bounding_box()["y"] < 700


def test_markup_stays_text_and_fits_a_phone(page):
    for summary in page.locator("#conversations > div > div > details > summary").all():
        summary.press("Enter")
    page.wait_for_function("() => document.querySelectorAll('[id^=turn-]').length === 69")
    assert page.locator("img").count() == 0
    assert page.inner_text("#violations").count(MARKUP) >= 4
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
