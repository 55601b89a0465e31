"""The rating page and the leaderboard, in headless Chromium."""

import json
from pathlib import Path

import pytest

import harness
from tests.interactive.conftest import prefers_splendid, simulate, splendid_side, write_ratings
from tests.leaderboard.test_page import HOSTILE


@pytest.fixture
def visit(browser):
    """Opens a file. Any error, dialog or request fails the test."""
    problems, page = [], browser.new_page(offline=True)
    page.set_default_timeout(10_000)
    page.on("pageerror", problems.append)
    page.on("console", lambda message: problems.append(message.text))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda r: r.url.startswith(("file:", "blob:")) or problems.append(r.url))

    def open_file(name):
        page.goto(Path(name).resolve().as_uri())
        return page

    yield open_file
    page.close()
    assert not problems


def start(page, name):
    page.get_by_label("Your name").fill(name)
    page.keyboard.press("Enter")


def pressed(page):
    return page.locator("[aria-pressed=true]").all_text_contents()


def test_rating_from_the_keyboard_through_a_reload_to_the_merge(rivals, visit, cli):
    assert cli("annotate zephyr quokka --limit 3").code == 0
    page = visit("annotate.html")
    start(page, "rater 1")
    for place in (1, 2, 3):
        assert page.text_content("#place") == f"Pair {place} of 3"
        key, side = ("1", "Left") if "splendid" in page.text_content("#left") else ("3", "Right")
        for stroke in (key, "2", "2", "ArrowUp", key, key):
            page.keyboard.press(stroke)
        page.reload()
        assert pressed(page) == [side, "Tie", side, side]
        page.keyboard.press("ArrowRight")
    assert "All answered" in page.text_content("#progress")
    with page.expect_download() as download:
        page.keyboard.press("s")
    assert download.value.suggested_filename == "ratings-rater-1.json"
    found = cli("annotate zephyr quokka --json", download.value.path()).json
    assert [outcome["win"]["value"] for outcome in found["questions"].values()] == [1, 0, 1, 1]
    assert (found["raters"], found["missing"]) == (["rater 1"], [])

    page.get_by_role("button", name="rater 1").click()
    start(page, "rater 2")
    assert (pressed(page), page.text_content("#progress")) == ([], "0 of 12 answered")
    page.get_by_role("group", name="Coherence").get_by_role("button", name="Tie").click()
    assert pressed(page) == ["Tie"]


def test_transcripts_stay_text(model, visit, cli):
    for name in ("guest", "zephyr", "quokka"):
        model(name, lambda request: f"{HOSTILE}.")
    Path("own.jinja").write_text("<i>{{ user_name }}</i>")
    for name in ("zephyr", "quokka"):
        simulate(name, limit=2, instructions="own.jinja")
    assert cli("annotate zephyr quokka").code == 0
    assert cli("leaderboard zephyr quokka --transcripts 2").code == 0
    page = visit("annotate.html")
    start(page, "<img src=x>")
    assert page.locator("#left p").all_text_contents() == [f"{HOSTILE}."] * 5
    assert page.text_content("#instructions") == "<i>Mira</i>"
    assert page.locator("img").count() == 0
    assert visit("board.html").locator(".reply").last.text_content().count(HOSTILE) == 2


def test_the_board_keeps_simulations_apart_and_draws_the_votes(rivals, serve, visit, cli):
    serve(prefers_splendid)
    harness.run("topdial", "zephyr", sample=True, metrics="f1", out="replayed")
    assert cli("compare zephyr quokka --judge openai:critic").code == 0
    assert cli("annotate quokka zephyr").code == 0
    files = [write_ratings("private", splendid_side), write_ratings("y", lambda *_: "tie")]
    assert cli("annotate quokka zephyr", *files).code == 0
    assert cli("leaderboard . --out board.html --out board.json --out board.md").code == 0

    simulated, replayed = json.loads(Path("board.json").read_text())["tables"]
    assert (simulated["title"], replayed["title"]) == ("TopDial, simulated", "TopDial")
    assert "user:guest@guest-weights" in simulated["columns"][0]["signature"]
    assert simulated["rows"][0]["command"].startswith("harness simulate ")
    assert "Agree with openai" in Path("board.md").read_text()
    assert "private" not in Path("board.json").read_text()

    judged, rated = visit("board.html").locator(".pairwise").all()
    assert judged.locator("p span").all_text_contents() == ["zephyr wins", "Tie", "quokka wins"]
    for chart, shares in ((judged, [0.75, 0, 0.25]), (rated, [0.375, 0.5, 0.125])):
        assert chart.locator(".split").count() == 4
        widths = [part.bounding_box()["width"] for part in chart.locator(".split span").all()[:3]]
        assert sum(widths) > chart.bounding_box()["width"] / 2
        assert [width / sum(widths) for width in widths] == pytest.approx(shares, abs=0.01)
