"""A challenge, as its organiser writes it and as teams enter it."""

import re

import pytest

from harness.service.deployment import Deployment
from harness.service.options import ServeOptions, ServiceConfig
from tests.service.conftest import answers, ended, lines, post

CHALLENGE = '[[service.challenges]]\ntitle = "Cup"\ntask = "topdial"\n'


def entry(client, right, **fields):
    asked = [
        (p["dialogue_id"], p["round"]) for p in lines(client.http.get("/tasks/custom/prompts"))
    ]
    return post(client, answers(asked, right), task="custom", **fields)


def test_a_team_is_offered_the_challenge_alone(contest, team):
    own = team(contest)
    offer = own.http.get("/service").json()
    assert (offer["tasks"], offer["models"], offer["hidden_test"]) == (["custom"], ["bot"], True)
    (challenge,) = offer["challenges"]
    assert (challenge["title"], list(challenge["metrics"])) == ("Spring Cup", ["bleu1", "f1"])
    assert post(own, task="topdial", sample=True, model="bot").status_code == 422
    assert own.http.get("/tasks/topdial/prompts?sample=true").status_code == 422


@pytest.mark.parametrize(
    "choice", [{"metrics": "dist1"}, {"metrics": "f1"}, {"sample": True}, {"protocol": "paper"}]
)
def test_no_entry_chooses_how_it_is_scored(contest, team, choice):
    for client in (contest, team(contest)):
        response = entry(client, 1, **choice)
        assert (response.status_code, "organiser has fixed" in response.text) == (422, True)


def test_the_board_has_the_title_the_teams_and_the_organisers_ranking(contest, team):
    teams = [team(contest), team(contest)]
    jobs = [ended(one, entry(one, n).json()["id"]) for one, n in zip(teams, (10, 29), strict=True)]
    (table,) = teams[0].http.get("/leaderboard?format=json").json()["tables"]
    assert (table["title"], table["ranked_by"]) == ("Spring Cup", "bleu1")
    assert "hidden test" in table["data"]
    assert table["rows"][0]["team"] == teams[1].name
    (row,) = (row for row in table["rows"] if row["team"] == teams[0].name)
    figures = teams[0].http.get(f"/jobs/{jobs[0]['id']}/summary").json()["figures"]
    cells = [row["cells"][name] for name in ("bleu1", "f1")]
    assert [(f["value"], f["interval"]) for f in figures] == [
        (cell["text"], cell["interval"]) for cell in cells
    ]


def test_each_team_has_its_own_cap_which_deleting_does_not_reset(contest, team):
    eager, other, favoured = team(contest), team(contest), team(contest, max_daily=9)
    failed = ended(eager, post(eager, ("a.txt", "one line"), task="custom").json()["id"])
    assert failed["state"] == "failed"
    assert not re.search("--[a-z]", failed["outcome"]["error"])
    for right in (1, 2):
        job = ended(eager, entry(eager, right).json()["id"])
        assert eager.http.delete(f"/jobs/{job['id']}").status_code == 204
    refused = entry(eager, 3)
    assert (refused.status_code, "cap of 2 in 24 hours" in refused.text) == (429, True)
    assert 86_000 < int(refused.headers["retry-after"]) <= 86_400
    offers = [one.http.get("/service").json() for one in (eager, other, favoured)]
    assert [offer["challenges"][0]["left_today"] for offer in offers] == [0, 2, 9]
    assert entry(other, 3).status_code == 202


def test_a_challenge_is_hidden_unless_the_organiser_says_otherwise(tmp_path):
    for heading, hidden in (("", True), ("[service]\nhidden_test = false\n", False)):
        (tmp_path / "harness.toml").write_text(f'{heading}{CHALLENGE}metrics = ["f1", "bleu1"]')
        settings = ServiceConfig.load(ServeOptions())
        assert settings.hidden_test == hidden
        assert Deployment(settings).challenges["topdial"].rank_by == "f1"


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (CHALLENGE, "metrics: required"),
        (f"{CHALLENGE}metrics = 'f1'\nrank_by = 'bleu1'", "not among its metrics"),
        (f"{CHALLENGE}metrics = 'blue1'", "Did you mean bleu1"),
        (f"{CHALLENGE}metrics = 'judge'", "needs judge"),
        (f"{CHALLENGE}metrics = 'f1'\ndata = 'absent.jsonl'", "absent.jsonl does not exist"),
        (f"{CHALLENGE}metrics = 'f1'\n" * 2, "one challenge for each task"),
        ("[service.challenges]\ntitle = 'Cup'", "start each challenge with [[service.challenges]]"),
        ("[service.characters]\nborin = 'absent.toml'", "absent.toml does not exist"),
    ],
)
def test_a_bad_challenge_stops_the_start(cli, tmp_path, config, message):
    (tmp_path / "harness.toml").write_text(config)
    outcome = cli("serve --port 0")
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err
