"""The text metrics on typeset punctuation, and on scripts that are written without spaces."""

import json
import math
from pathlib import Path
from types import SimpleNamespace

import pytest
import sacrebleu

import harness
from harness.dialogue import Dialogue, Turn
from harness.errors import InputError
from harness.metric import Case
from harness.options import ScoringOptions
from harness.plugins import registry
from harness.task import Dataset
from tests.tasks.test_metrics import measure
from tests.tasks.test_readers import first, load

TEXT_METRICS = "f1,word_f1,bleu1,bleu2,sacrebleu,dist1,dist2"
PLAIN = "I'm a well-known baker--it's \"my\" trade... I can't stop, friend!"
TYPESET = (
    "I\u2019m a well\u2011known ba\xadker\u2014it\u02bcs \u201cmy\u201d trade\u2026 "
    "I\xa0can\xb4t stop\uff0c friend\uff01"
)


def values(pairs):
    return {n: (m.value, m.signature) for n, m in measure(pairs, TEXT_METRICS).items()}


def test_typesetting_changes_no_value_and_no_signature():
    plain = values([(PLAIN, PLAIN)] * 2)
    assert plain["f1"] == (1, "f1|case:lower|tok:convai2|avg:turn|v:1")
    assert values([(TYPESET, PLAIN), (PLAIN, TYPESET)]) == plain


@pytest.mark.parametrize(
    ("reference", "close", "unrelated"),
    [
        ("我每天早上都在河边卖鱼。", "我每天早上在河边卖鱼。", "快滚开"),
        ("わたしは毎朝パンを焼きます。", "わたしは朝パンを焼きます。", "消え去れ"),
        ("ฉันขายปลาที่ตลาดทุกวัน", "ฉันขายปลาตลาดทุกวัน", "โง"),
    ],
)
def test_unspaced_scripts_are_compared_by_character(reference, close, unrelated):
    near, far = values([(close, reference)]), values([(unrelated, reference)])
    assert min(near[name][0] for name in ("f1", "word_f1", "bleu1")) > 0.85
    assert (near["bleu2"][0] > 0.75, near["sacrebleu"][0] > 60) == (True, True)
    assert [far[name][0] for name in ("f1", "word_f1", "bleu1", "sacrebleu")] == [0] * 4
    assert all(signature.endswith("|unspaced:chars") for _, signature in near.values())


def test_known_values_for_chinese():
    reply, reference = "好好\uff0c我们明天坐3号船、再去Oslo。", "好\uff0c我们明天坐3号船、去Oslo。"
    found = values([(reply, reference)])
    assert found["f1"][0] == pytest.approx(2 * 11 / (13 + 11))
    assert found["dist1"][0] == pytest.approx(15 / 16)
    expected = sacrebleu.corpus_bleu([reply], [[reference]], tokenize="zh", lowercase=True)
    assert found["sacrebleu"][0] == pytest.approx(expected.score)


def test_other_scripts_punctuation_is_no_part_of_a_word():
    assert values([("\xbfvienes hoy", "vienes hoy"), ("मैं घर हूँ।", "मैं घर हूँ")])["f1"][0] == 1


def test_replies_do_not_decide_the_signature():
    assert "unspaced" not in values([("你好", "hello")])["f1"][1]


def test_perplexity_per_word_counts_characters():
    data = Dataset((Dialogue("a", "", (Turn("agent", "我卖鱼"),)),), "custom")
    metric = registry.METRICS.get("word_ppl")
    prepared = metric.prepare(SimpleNamespace(dataset=data), ScoringOptions())
    sample = SimpleNamespace(candidate_logprobs=[-8.0], candidate_tokens=[2])
    [case] = [Case(round_, sample) for round_ in data.rounds]
    assert prepared.signature.endswith("|unspaced:chars")
    assert metric.reduce(prepared.compute([case]).tally.rows.sum(0)) == pytest.approx(math.exp(2))


@pytest.mark.parametrize(
    ("topic", "reference", "reply"),
    [
        ("Mira's Boat", "Try Mira's Boat.", "Try \u201cMira\u2019s Boat\u201d."),
        ("Mira's Boat", "Try Mira\u2019s Boat.", "Try Mira's Boat."),
        ("Half\u2013Light", "Try Half-Light.", "Try Half-Light."),
        ("盐钟", "看看盐钟吧。", "我推荐《盐钟》。"),
    ],
)
def test_a_target_is_named_however_it_is_typeset(topic, reference, reply):
    talk = [{"system": reference}]
    record = first("topdial.jsonl", target=["Movie recommendation", topic], conversation=talk)
    Path("d.json").write_text(json.dumps([record]))
    Path("p.json").write_text(json.dumps([reply]))
    assert harness.score("topdial", "p.json", data="d.json", metrics="succ").results.metrics[
        "succ"
    ].value == pytest.approx(1)


@pytest.mark.parametrize("name", ["f1", "bleu1", "ppl", "hits@1", "succ", "target_reached"])
def test_a_metric_does_not_apply_to_data_that_lacks_what_it_needs(name):
    data = load("custom", [{"messages": [{"role": "user", "content": "hi"}]}])
    with pytest.raises(InputError):
        registry.METRICS.get(name).prepare(SimpleNamespace(dataset=data), ScoringOptions())
