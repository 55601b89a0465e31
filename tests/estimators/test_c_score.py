from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import api
from harness.classifier import Passage
from harness.errors import InputError
from harness.estimators import nli, score_cache
from harness.estimators.probe import PAIRS, probe
from harness.estimators.screening import Screener
from harness.options import ScoringOptions

from .conftest import chat, verdicts, write_lines
from .encoders import relabelled

RUN = (
    "run --task personachat --model gold --sample --limit 2 --metrics c_score --protocol paper "
    "--json --nli"
)


def scripted(decide):
    def predict(passages):
        return [(label := decide(p.first(), p.second)) and {label: 1.0} for p in passages]

    return SimpleNamespace(predict=predict, signature="scripted", name="scripted")


@pytest.fixture
def asked(monkeypatch):
    """Stands in for the NLI model: `+x` in a premise entails x, and `-x` contradicts it."""
    pairs = []

    def decide(premise, hypothesis):
        pairs.append((premise, hypothesis))
        calls = {f"+{hypothesis}": "entailment", f"-{hypothesis}": "contradiction"}
        found = next((calls[word] for word in premise.split() if word in calls), "neutral")
        return None if premise == "endless" else found

    monkeypatch.setattr(nli, "open_nli", lambda *_: scripted(decide))
    return pairs


def score(dialogues, replies):
    predictions = write_lines("replies.jsonl", [{"response": reply} for reply in replies])
    data = write_lines("data.jsonl", dialogues)
    return api.score("custom", predictions, data=data, metrics="c_score", protocol="paper")


def test_references_are_scored_once_for_all_runs(asked):
    talk = chat("?", "+a", persona=["a"])
    score([talk], ["-a"])
    asked.clear()
    run = score([talk, chat("?", "+a", persona=["b"])], ["so", "so"])
    assert sorted(asked) == [("+a", "b"), ("so", "a"), ("so", "b")]
    assert [verdict["reference_score"] for verdict in verdicts(run, "c_score")] == [1, 0]


def test_another_model_does_not_get_those_scores(asked, monkeypatch):
    score([chat("?", "+a", persona=["a"])], ["so"])
    other = SimpleNamespace(**vars(scripted(lambda *_: "contradiction")) | {"signature": "other"})
    monkeypatch.setattr(nli, "open_nli", lambda *_: other)
    run = score([chat("?", "+a", persona=["a"])], ["no"])
    assert run.results.metrics["c_score"].parts["references"].value == -1


def test_a_damaged_cache_changes_nothing(asked):
    score_cache.location().write_text("not a database" * 100)
    run = score([chat("?", "+a", persona=["a"])], ["so"])
    assert run.results.metrics["c_score"].parts["references"].value == 1


def test_the_sum_over_sentences_with_the_reply_as_premise(asked):
    talk = chat("?", "+a", "?", "+a", "?", "-c", "?", "so", persona=["a", "b", "c"])
    run = score([talk, chat("?", "no persona")], ["+a +b", "+a -b", "-a -b -c", "", "-a"])
    assert verdicts(run, "c_score")[:4] == [
        {"score": 2, "reference_score": 1, "entailed": ["a", "b"], "contradicted": []},
        {"score": 0, "reference_score": 1, "entailed": ["a"], "contradicted": ["b"]},
        {"score": -3, "reference_score": -1, "entailed": [], "contradicted": ["a", "b", "c"]},
        {"score": 0, "reference_score": 0, "entailed": [], "contradicted": []},
    ]
    found = run.results.metrics["c_score"]
    assert (found.value, found.turns, found.unscored) == (-0.25, 4, 0)
    assert found.parts["references"].value == 0.25
    assert found.parts["contradiction_rate"].value == 0.5
    assert all(premise for premise, _ in asked)


def test_the_contradiction_rate_has_the_interval_of_a_rate(asked):
    talks = [chat(f"{n}?", "so", persona=["a", "b"]) for n in range(5)]
    run = score(talks, ["-a", "so", "so", "so", "so"])
    rate = run.results.metrics["c_score"].parts["contradiction_rate"]
    assert 0 < rate.low < rate.value == 0.2 < rate.high < 1


def test_a_pair_that_is_too_long_leaves_its_turn_unscored(asked):
    run = score([chat("?", "so", "?", "so", persona=["a", "b"])], ["+a", "endless"])
    found = run.results.metrics["c_score"]
    assert (found.value, found.unscored, run.results.complete) == (1, 1, False)


@pytest.mark.parametrize(
    ("persona", "sentences"),
    [
        ("I am king. I rule! Do I?", ["I am king.", "I rule!", "Do I?"]),
        (["i live in st . louis .", "i ski ."], ["i live in st . louis .", "i ski ."]),
    ],
)
def test_a_paragraph_is_split_into_sentences_and_a_list_is_not(asked, persona, sentences):
    score([chat("?", persona=persona)], ["so"])
    assert [hypothesis for _, hypothesis in asked] == sentences


def test_data_without_personas_is_refused_before_a_model_is_fetched(cli):
    outcome = cli("run --task topdial --model gold --sample --metrics c_score --nli absent/model")
    assert outcome.code == 2
    assert "needs the agent's persona" in outcome.err


@pytest.mark.parametrize(
    ("mistakes", "reason"),
    [
        ({"entailment": "contradiction", "contradiction": "entailment"}, "may be swapped"),
        ({"neutral": "contradiction", "contradiction": "neutral"}, "may be swapped"),
        ({"neutral": "contradiction"}, "24 of 24 pairs of unrelated sentences contradictions"),
        ({"neutral": "entailment"}, "only 0 of 24 pairs of unrelated sentences neutral"),
        ({"entailment": None}, "only 0 of 8 plain entailments"),
    ],
)
def test_the_probe_names_the_fault(mistakes, reason):
    truth = {(reply, sentence): label for label, reply, sentence in PAIRS}
    assert probe(scripted(lambda *pair: truth[pair])) is None
    assert reason in probe(scripted(lambda *pair: mistakes.get(truth[pair], truth[pair])))


def test_labels_are_mapped_by_name_in_any_order(cli, nli_model, tmp_path):
    from safetensors.torch import load_file, save_file

    turned = relabelled(nli_model, tmp_path / "turned", ["CONTRADICTION", "Neutral", "entailed"])
    weights = load_file(nli_model / "model.safetensors")
    weights |= {name: weights[name].flip(0) for name in ("classifier.weight", "classifier.bias")}
    save_file(weights, turned / "model.safetensors")
    first, second = (cli(RUN, model).json["metrics"]["c_score"] for model in (nli_model, turned))
    assert first["by_round"] == second["by_round"]
    assert any(point["value"] for point in first["by_round"])


def test_unnamed_labels_are_refused_without_a_mapping(cli, nli_model, tmp_path):
    bare = relabelled(nli_model, tmp_path / "bare", ["LABEL_0", "LABEL_1", "LABEL_2"])
    refused = cli(RUN, bare)
    assert refused.code == 2
    assert "LABEL_0, LABEL_1, LABEL_2, which does not say which is which" in refused.err
    assert "in the model's order" in cli(RUN, bare, "--nli-labels", "entailment,neutral").err
    mapped = cli(RUN, bare, "--nli-labels", "entailment,neutral,contradiction").json["metrics"]
    assert mapped["c_score"]["value"] == cli(RUN, nli_model).json["metrics"]["c_score"]["value"]


def test_a_model_that_fails_the_probe_runs_only_if_the_user_insists(cli, nli_model, tmp_path):
    swapped = relabelled(nli_model, tmp_path / "bad", ["contradiction", "neutral", "entailment"])
    refused = cli(RUN, swapped)
    assert refused.code == 2
    assert "labels may be swapped" in refused.err
    assert not Path("runs").exists()
    forced = cli(RUN, swapped, "--force-nli").json["metrics"]["c_score"]
    assert "probe:failed" in forced["signature"]
    assert forced["value"] == -cli(RUN, nli_model).json["metrics"]["c_score"]["value"]


def test_what_is_no_nli_model_is_refused(cli, encoder):
    assert "it has 2 labels, not three" in cli(RUN, encoder).err
    assert "harness train-estimator --kind nli" in cli(RUN, "dnli").err


@pytest.mark.pretrained
def test_the_default_model_reproduces_the_known_scores(real_data):
    replies = real_data / "outputs/lmedr_persona_original.tsv"
    run = api.score("personachat", replies, limit=20, metrics="c_score", protocol="paper")
    found = run.results.metrics["c_score"]
    assert found.signature == (
        f"c_score|nli:{nli.DEFAULT}|weights:{nli.TESTED}|dtype:float32|labels:enc|premise:reply|v:1"
    )
    assert found.value == pytest.approx(28 / 152)
    assert found.parts["references"].value == pytest.approx(17 / 152)


@pytest.mark.pretrained
def test_the_default_model_passes_the_probe_that_runs_spare_it():
    assert probe(nli.open_nli(nli.DEFAULT, ScoringOptions()).load()) is None


@pytest.mark.pretrained
def test_a_model_that_sees_contradictions_everywhere_is_refused():
    with pytest.raises(InputError, match="unrelated sentences contradictions"):
        nli.open_nli("cross-encoder/nli-MiniLM2-L6-H768", ScoringOptions())


def test_only_close_calls_of_the_half_precision_copy_are_made_again():
    def model(close_call, asked):
        def predict(passages):
            asked.extend(passages)
            return [close_call if p.second == "0" else {"a": 0.9, "b": 0.1} for p in passages]

        return SimpleNamespace(predict=predict)

    pairs, exact, rough = [Passage(("so",), str(number)) for number in range(200)], [], []
    screener = Screener(model({"a": 0.49, "b": 0.51}, exact), tested=True)
    screener._rough = model({"a": 0.51, "b": 0.49}, rough)
    assert [screener.label(pairs)[pair] for pair in pairs[:2]] == ["b", "a"]
    assert ({*exact}, {*rough}) == ({pairs[0]}, {*pairs})
