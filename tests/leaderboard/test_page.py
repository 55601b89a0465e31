"""The page in headless Chromium."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import harness
from harness.plugins import registry
from harness.provider import Backend, Identity, Reply
from tests.comparison.runs import noisy, score, write_data
from tests.leaderboard.marked import RATE, VALIDITY, talk

HOSTILE = "</script><!--<script><img src=x onerror=alert(1)><b>{{ 1 + 1 }}\u2028"


@pytest.fixture
def visit(browser, cli):
    """Opens the board of the stored runs. Any error, dialog or request fails the test."""
    problems, pages = [], []

    def open_board(*arguments, **context):
        assert cli("leaderboard --transcripts 100", *arguments).code == 0
        address = Path("board.html").resolve().as_uri()
        page = browser.new_page(offline=True, **context)
        pages.append(page)
        page.on("pageerror", problems.append)
        page.on("console", lambda message: problems.append(message.text))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda r: r.url.startswith(address) or problems.append(r.url))
        page.goto(address)
        page.wait_for_selector(".plot svg")
        return page

    yield open_board
    for page in pages:
        page.close()
    assert not problems


@pytest.fixture
def three(scorers):
    worst = noisy(2, mean=3)
    worst[11] = 0
    for name, kept in {"beta": noisy(0, mean=7), "gamma": noisy(1, mean=7), "alpha": worst}.items():
        score(f"runs/{name}", kept, metrics=scorers)


def names(page):
    return page.locator(".ranking tbody b").all_text_contents()


def test_sorting_and_filtering_from_the_keyboard(visit, three):
    page = visit()
    assert page.locator("td.rank").all_text_contents() == ["=1", "=1", "3"]
    page.focus("#sort-consistency")
    page.keyboard.press("Enter")
    assert names(page)[0] == "alpha"
    assert page.locator("[aria-sort=ascending] :focus").count() == 1
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Space")
    assert names(page) == ["alpha", "beta", "gamma"]
    page.get_by_label("Filter models").fill("GAM")
    assert names(page) == ["gamma"]
    page.get_by_label("Filter models").fill("zeta")
    assert page.get_by_text("No model matches").is_visible()


def test_the_plot_has_bands_the_ceiling_and_a_shape_for_each_model(visit, three):
    page = visit()
    assert [page.locator(f".plot {part}").count() for part in (".band", ".ceiling")] == [4, 1]
    shapes = page.locator(".plot .point").evaluate_all("all => all.map(p => p.getAttribute('d'))")
    assert (len(shapes), len(set(shapes))) == (12, 3)
    first = harness.load_run("runs/alpha").results.metrics["consistency"].by_round[0]
    tip = (
        f"alpha, round 1: {100 * first.value:.2f} ({100 * first.low:.2f} to {100 * first.high:.2f})"
    )
    assert f"{tip}, 30 turns" in page.locator(".plot title").all_text_contents()
    page.get_by_role("checkbox", name="alpha").uncheck()
    page.get_by_label("Metric").select_option("F1 (%)")
    assert [page.locator(f".plot {part}").count() for part in (".band", ".ceiling")] == [2, 0]


def test_transcripts_open_on_the_least_consistent_dialogue(visit, three):
    page = visit()
    replies = page.locator(".round").first.locator(".reply")
    assert "question 11 0" in page.locator(".round").first.inner_text()
    assert len({reply.bounding_box()["y"] for reply in replies.all()}) == 1 < replies.count()
    assert "Consistency (%) 0.00" in replies.last.inner_text()
    page.get_by_label("Next dialogue").click()
    assert "question 11 0" not in page.locator(".round").first.inner_text()


def test_names_replies_and_data_stay_text(visit, scorers):
    data = write_data(system=HOSTILE)
    score(
        "runs/a",
        noisy(0),
        data=data,
        name=HOSTILE,
        metrics=scorers,
        texts=dict.fromkeys(range(120), HOSTILE),
    )
    page = visit("--title", HOSTILE)
    page.locator("summary").last.click()
    assert page.locator("img").count() == 0
    for selector in ("h1", ".ranking tbody b", ".reply p", ".instruction", "code"):
        assert HOSTILE.strip() in page.locator(selector).first.text_content()


def test_tabs_labels_and_reported_figures(visit):
    score("runs/custom/one", np.full((1, 4), 5))
    harness.run("personachat", "gold", sample=True, metrics="f1")
    page = visit("--reported")
    page.get_by_role("tab").first.focus()
    page.keyboard.press("ArrowRight")
    page.get_by_role("heading", name="PersonaChat", exact=True).wait_for()
    assert page.locator(".about .badge").inner_text() == "Sample data"
    assert page.locator(".reported").get_by_text("21.99").is_visible()
    assert names(page) == ["gold"]


def test_a_simulation_has_its_own_table_command_and_user_turns(visit, register):
    parrot = SimpleNamespace(
        identity=lambda: Identity(weights="parrot"),
        reply=lambda requests, _: enumerate(Reply(f"turn {len(r.history)}") for r in requests),
    )
    register(registry.BACKENDS, "parrot", Backend({}, "parrot".__eq__, lambda *_: parrot))
    score("runs/z", noisy(0))
    run = harness.simulate(
        "custom", "parrot", user="parrot", data="data.jsonl", metrics="dist1", rounds=2
    )
    page = visit()
    assert page.get_by_role("tab").count() == 2
    assert page.locator("h2").inner_text() == "Custom dialogues, simulated"
    page.locator("summary").last.click()
    assert page.locator("code").text_content().startswith("harness simulate --task custom")
    last = run.samples["d0", 2]
    assert f"User {last.user}\n\n{last.response}" in page.locator(".reply").last.inner_text()


def test_light_dark_and_a_phone(visit, three):
    score("runs/long", noisy(3), name="x" * 200)
    page = visit(color_scheme="dark", viewport={"width": 360, "height": 740})
    page.evaluate("document.querySelectorAll('details').forEach((one) => (one.open = true))")
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    def brightness():
        return page.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")

    assert brightness() < 40
    page.get_by_role("button", name="Light theme").click()
    assert brightness() > 230


def test_a_mark_is_listed_with_its_reason_and_leads_to_its_turn(visit, checks):
    talk("runs/a", rounds=60, rude=[(4, 50)], doubt=[(1, 7)], lost=[(4, 51)])
    talk("runs/b", rounds=60, leak=[(2, 3)])
    page = visit()
    listed = page.get_by_role("region", name="Marked replies").get_by_role("button")
    assert (listed.count(), RATE in listed.last.inner_text()) == (3, True)
    listed.filter(has_text="It insults the guest.").focus()
    page.keyboard.press("Enter")
    turn = page.locator(".round:focus")
    assert "question 4 50" in turn.inner_text()
    assert 0 <= turn.bounding_box()["y"] < 400
    assert "rated 3 or worse: It insults the guest." in turn.locator(".broken").inner_text()
    assert "grade unscored" in page.locator("#round-51").inner_text()

    page.get_by_label("Marked only").check()
    assert (page.locator(".round").count(), page.locator("#dialogue option").count()) == (1, 3)
    listed.last.click()
    assert page.locator("mark").all_text_contents() == ["Be a beekeeper.", "never kept bees"]
    assert (RATE in page.inner_text(".suspected"), page.locator(".broken").count()) == (True, 0)


def test_definitions_are_in_reach_of_the_keyboard(visit, checks):
    talk("runs/a", metrics="manners,dist2")
    page = visit()
    assert VALIDITY in page.inner_text(".definition")
    page.get_by_text("What the columns mean").focus()
    page.keyboard.press("Enter")
    assert page.locator(".definitions").get_by_text("Distinct word pairs over all").text_content()
    assert page.locator(".ranking [title]").count() == 0


def test_the_view_outlasts_a_reload_back_and_another_table(visit, three):
    harness.run("personachat", "gold", sample=True, metrics="f1")
    page = visit()

    def view():
        ticked = page.locator(".ranking label:has(:checked) b").all_text_contents()
        theme = page.get_attribute("html", "data-theme")
        return (
            page.inner_text("h2"),
            page.inner_text("[aria-sort] span"),
            names(page),
            ticked,
            theme,
        )

    page.click("#sort-f1"), page.click("#sort-f1"), page.click("#theme")
    page.get_by_role("button", name="Clear ticks").click()
    page.get_by_role("checkbox", name="gamma").check()
    chosen = view()
    assert (chosen[1], chosen[2][0], *chosen[3:]) == ("F1 (%)", "alpha", ["gamma"], "dark")
    page.get_by_role("tab", name="PersonaChat").click()
    assert names(page) == ["gold"]
    page.go_back()
    page.get_by_role("heading", name="Custom dialogues").wait_for()
    assert view() == chosen
    for name in "wxyz":  # these put another table first
        harness.run("personachat", "gold", sample=True, metrics="f1", name=name)
    visit()
    page.reload()
    assert (view(), "PersonaChat" in page.get_by_role("tab").first.inner_text()) == (chosen, True)


def test_a_phone_shows_every_tab_and_the_rank_beside_the_sorted_value(visit, three):
    for task in ("personachat", "light_seen", "topdial"):
        harness.run(task, "gold", sample=True, metrics="f1")
    page = visit(viewport={"width": 390, "height": 844})
    page.get_by_label("Rank by").select_option("F1 (%)")
    parts = page.locator("[role=tab], td.rank, td.sorted, td.gap:not(:empty), td.others").all()
    boxes = [part.bounding_box() for part in parts]
    assert len(boxes) == 15
    assert all(0 <= box["x"] < box["x"] + box["width"] <= 390 for box in boxes)
