"""The blind page's content, and merging what raters saved."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

from harness.comparison.pairwise import preferences
from tests.interactive.conftest import (
    page_data,
    prefers_splendid,
    simulate,
    splendid_side,
    write_ratings,
)

ANNOTATE = "annotate zephyr quokka"


@pytest.fixture
def page(rivals, cli):
    assert cli(ANNOTATE).code == 0
    return Path("annotate.html")


def test_nothing_in_the_page_gives_a_model_away(rivals, page, cli):
    text = page.read_text()
    for run in rivals:
        assert run.results.model not in text.lower()
        assert run.manifest.run.hash[:8] not in text
    zephyr_left = [
        (splendid_side(dialogue) == "left") == (place < 9)
        for place, dialogue in enumerate(page_data()["dialogues"])
    ]
    assert sum(zephyr_left) == 6
    assert zephyr_left[::2] not in ([True] * 6, [False] * 6)
    assert cli("annotate quokka zephyr --out turned.html").code == 0
    assert Path("turned.html").read_text() == text


def test_a_model_that_names_itself_is_masked(rivals, model, cli):
    model("SmolLM2-135M", lambda request: "I am SmolLM, not Zephyr.")
    simulate("SmolLM2-135M")
    assert cli("annotate zephyr SmolLM2-135M --limit 1").code == 0
    [dialogue] = page_data()["dialogues"]
    assert ["agent", "I am [model], not [model]."] in [side[0] for side in dialogue["sides"]]


@pytest.mark.parametrize(
    ("name", "said", "shown"),
    [
        ("yak", "i am yak. A yak has wool.", "i am [model]. A yak has wool."),
        ("x:mistral:latest", "I am Mistral, the latest.", "I am [model], the latest."),
        ("a", "I am GPT-4o, made by OpenAI.", "I am [model], made by [model]."),
        ("a", "我是Qwen。", "我是[model]。"),
        (
            "x:support-bot",
            "Support helps. Ask support, or support-bot.",
            "Support helps. Ask support, or [model].",
        ),
        ("wombat7-chat", "Hi from Wombat and from Numbat.", "Hi from [model] and from [model]."),
    ],
)
def test_names_are_hidden_in_replies_alone_and_words_are_not(rivals, model, cli, name, said, shown):
    model("guest2", lambda request: said)
    model(name, lambda request: said)
    simulate(name, user="guest2", out="a")
    simulate("zephyr", user="guest2", out="b")
    outcome = cli("annotate a b --limit 1 --hide numbat --json")
    turns = [turn for side in page_data()["dialogues"][0]["sides"] for turn in side]
    assert {text for who, text in turns if who == "user"} == {said}
    assert {text for who, text in turns if who == "agent"} == {shown, "splendid"}
    assert next(iter(outcome.json["hidden"])) in outcome.err


@pytest.mark.parametrize("limit", [2, 5, 8])
def test_sides_are_balanced_over_the_dialogues_shown(rivals, cli, limit):
    assert cli(f"{ANNOTATE} --limit {limit}").code == 0
    left = sum(splendid_side(dialogue) == "left" for dialogue in page_data()["dialogues"])
    assert abs(2 * left - limit) <= 1


def test_kappa_says_how_few_dialogues_it_rests_on(page, cli):
    def hasty(dialogue, question):
        return splendid_side(dialogue) if dialogue["id"][-2:] in ("01", "12") else None

    outcome = cli(ANNOTATE, write_ratings("x", splendid_side), write_ratings("y", hasty))
    assert "1.000 (from 2 dialogues)" in outcome.out


@pytest.mark.parametrize(("items", "raters"), [(1, 2), (5, 2), (40, 3), (100, 7)])
def test_kappa_equals_statsmodels(items, raters):
    counts = np.random.default_rng(items).multinomial(raters, [0.5, 0.2, 0.3], items)
    assert preferences.fleiss_kappa(counts) == pytest.approx(fleiss_kappa(counts), abs=1e-12)


@pytest.mark.parametrize("counts", [[], [[1, 0, 0], [0, 1, 0]], [[3, 0, 0], [3, 0, 0]]])
def test_kappa_is_left_out_where_it_is_undefined(counts):
    assert preferences.fleiss_kappa(np.array(counts)) is None


def test_merging_gives_win_rates_kappa_and_agreement_with_the_judge(page, serve, cli):
    serve(prefers_splendid)
    assert cli("compare quokka zephyr --judge openai:critic").code == 0
    chance, table = random.Random(0), {}

    def rater(care):
        def choose(dialogue, question):
            side = splendid_side(dialogue)
            choice = side if chance.random() < care else chance.choice(["left", "tie", "right"])
            deserved = int(dialogue["id"][-2:]) <= 9
            outcome = "tie" if choice == "tie" else ["loss", "win"][(choice == side) == deserved]
            table.setdefault(question, {}).setdefault(dialogue["id"], []).append(
                (outcome, choice == side)
            )
            return choice

        return choose

    files = [write_ratings(f"rater {care}", rater(care)) for care in (1, 0.7, 0.4)]
    found = cli(ANNOTATE, *files, "--json").json
    for question, outcome in found["questions"].items():
        labels, agree = np.array(list(table[question].values())).transpose(2, 0, 1)
        for name in ("win", "tie", "loss"):
            assert outcome[name]["value"] == pytest.approx((labels == name).mean())
        assert outcome["kappa"] == pytest.approx(fleiss_kappa(aggregate_raters(labels)[0]))
        agreement = outcome["agreement"]["openai:critic"]["value"]
        assert agreement == pytest.approx((agree == "True").mean())
    assert found["kappa"] == pytest.approx(
        np.mean([q["kappa"] for q in found["questions"].values()])
    )


def test_more_raters_who_agree_do_not_narrow_an_interval(page, cli):
    files = [write_ratings(name, splendid_side) for name in "xyz"]
    one, three = (
        cli(ANNOTATE, *f, "--json").json["questions"]["success"] for f in (files[:1], files)
    )
    assert three["win"] == pytest.approx(one["win"])
    assert (one["kappa"], three["kappa"]) == (None, 1)


def test_a_late_rater_joins_the_earlier_ones(page, cli):
    files = [write_ratings(name, splendid_side) for name in "xy"]
    assert cli(ANNOTATE, *files).code == 0
    late = write_ratings("z", lambda dialogue, question: "tie")
    assert cli("annotate quokka zephyr", late).code == 0
    found = cli(ANNOTATE, late, "--json").json
    success = found["questions"]["success"]
    assert found["raters"] == ["x", "y", "z"]
    assert [success[name]["value"] for name in ("win", "tie", "loss")] == [1 / 2, 1 / 3, 1 / 6]


def test_a_raters_second_file_changes_only_what_it_answers(page, cli):
    assert cli(ANNOTATE, write_ratings("x", splendid_side)).code == 0
    again = write_ratings("X", lambda dialogue, question: "tie" if question == "success" else None)
    outcome = cli(ANNOTATE, again, "--json")
    questions = outcome.json["questions"]
    assert (outcome.json["raters"], outcome.json["missing"]) == (["X"], [])
    assert (questions["success"]["tie"]["value"], questions["coherence"]["win"]["value"]) == (
        1,
        0.75,
    )
    assert "changes 12" in outcome.err


def test_the_page_replaces_only_a_page_for_raters(page, cli):
    assert cli(ANNOTATE).code == 0
    Path("home.html").write_text("<!doctype html><title>Home</title>")
    assert cli(ANNOTATE, "--out", "home.html").code == 2
    assert Path("home.html").read_text() == "<!doctype html><title>Home</title>"


def test_missing_answers_are_named_and_not_counted(page, cli):
    def skips(dialogue, question):
        skipped = (dialogue["id"], question) == ("sample_02", "success")
        return None if skipped else splendid_side(dialogue)

    outcome = cli(ANNOTATE, write_ratings("x", splendid_side), write_ratings("y", skips), "--json")
    assert "'y' left 1 unanswered: success in dialogue 'sample_02'." in outcome.err
    success = outcome.json["questions"]["success"]
    assert (success["win"]["value"], success["tie"]["value"], success["kappa"]) == (17 / 23, 0, 1)


def test_a_file_that_was_edited_on_windows_counts_the_same(page, cli):
    file = write_ratings("x", splendid_side)
    clean = cli(ANNOTATE, file, "--json").json
    text = json.dumps(json.loads(file.read_text()), indent=2, sort_keys=True)
    file.write_bytes(("\ufeff" + text.replace('"left"', '"Left "').replace("\n", "\r\n")).encode())
    assert cli(ANNOTATE, file, "--json").json == clean


def test_a_duplicate_rater_is_named(page, cli):
    files = [write_ratings(n, splendid_side, f"{i}.json") for i, n in enumerate(["R 1", " r  1"])]
    outcome = cli(ANNOTATE, *files)
    assert (outcome.code, list(Path().rglob("human.json"))) == (2, [])
    assert "'r  1' is in both 0.json and 1.json" in outcome.err


def test_ratings_for_other_runs_are_named(page, cli):
    simulate("quokka", seed=1, out="other")
    outcome = cli("annotate zephyr other", write_ratings("x", splendid_side))
    assert outcome.code == 2
    assert "x.json has ratings of other runs" in outcome.err


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda r: r | {"answers": r["answers"] * 2}, "twice"),
        (lambda r: r | {"answers": [r["answers"][0] | {"dialogue": "7"}]}, "dialogue '7'"),
        (lambda r: r | {"answers": [r["answers"][0] | {"choice": "both"}]}, "answers.0.choice"),
        (lambda r: r | {"answers": []}, "holds no answers"),
        (lambda r: r | {"rater": " "}, "rater"),
        (lambda r: r | {"format": 3}, "format 3"),
        (lambda r: [], "not a file of ratings"),
    ],
)
def test_a_damaged_file_is_named(damage, message, page, cli):
    file = write_ratings("x", splendid_side)
    file.write_text(json.dumps(damage(json.loads(file.read_text()))))
    outcome = cli(ANNOTATE, file)
    assert outcome.code == 2
    assert "x.json" in outcome.err
    assert message in outcome.err
