"""The board as the service draws it."""

import json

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
