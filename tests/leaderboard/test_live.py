"""The board as the service draws it."""

import json

import harness
from harness.leaderboard import live
from tests.comparison.runs import noisy, score


def test_the_best_job_stays_however_many_come_after_it(monkeypatch):
    monkeypatch.setattr(live, "LATEST", 1)
    monkeypatch.setattr(live, "BEST", 1)
    means = {"newest": 4, "weak": 2, "best": 8}
    runs = {score(name, noisy(0, mean=mean)).path: "submit" for name, mean in means.items()}
    [table] = json.loads(live.LiveBoard(lambda board: board).render(runs, "json", 0, ""))["tables"]
    assert [row["name"] for row in table["rows"]] == ["best", "newest"]


def test_own_dialogues_are_quoted_only_when_the_operator_asks():
    runs, board = {score("a", noisy(0)).path: "submit"}, live.LiveBoard(lambda board: board)
    assert "beekeeper" not in board.render(runs, "html", None, "1")
    assert "beekeeper" in board.render(runs, "html", 5, "2")


def test_new_runs_appear_in_place(browser):
    board = live.LiveBoard(lambda board: board)
    runs = {score(name, noisy(0, mean=mean)).path: "submit" for name, mean in [("b", 3), ("c", 5)]}

    def serve(route):
        version = str(len(runs))
        if route.request.headers.get("if-none-match") == version:
            return route.fulfill(status=304)
        newest_first = dict(reversed(runs.items()))
        return route.fulfill(
            content_type="text/html", body=board.render(newest_first, "html", 5, version)
        )

    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.route("**/*", serve)
        page.clock.install()
        page.goto("http://localhost/leaderboard")
        page.click("#sort-f1"), page.click("#open-made-c")
        page.get_by_label("Filter models").fill(" ")
        top = page.evaluate("scrollTo(0, 300), scrollY")
        runs[score("a", noisy(0, mean=8)).path] = "submit"
        for name in "wxyz":  # a larger table, which comes first
            other = harness.run("personachat", "gold", sample=True, metrics="f1", name=name)
            runs[other.path] = "submit"
        page.clock.fast_forward(3000)
        page.get_by_text("7 runs").wait_for()
        assert page.locator(".ranking tbody b").all_text_contents() == ["b", "c", "a"]
        assert page.locator("#filter:focus, #made-c[open] code").count() == 2
        assert page.evaluate("scrollY") >= top > 0
