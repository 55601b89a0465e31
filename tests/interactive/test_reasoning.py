"""Reasoning is kept apart from the reply, for any provider."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

import harness
from harness.dialogue import Request
from harness.evaluation.chat import Chat
from harness.models.reasoning import ONLY_REASONING, replies, separate
from harness.options import ChatOptions
from harness.provider import Decoding, Reply
from tests.interactive.conftest import simulate
from tests.judges.conftest import write_talks


@pytest.mark.parametrize(
    "text",
    [
        "<think>Be kind.</think>Good day.",
        "\n<Thinking>\nBe kind.\n</Thinking>\n\nGood day.",
        "<reasoning>Be kind.</reasoning> <answer>Good day.</answer>",
        "[THINK]Be kind.[/THINK]Good day.",
        "<think></think><think>Be kind.</think>Good day.",
        "Be kind.\n</think>\n\nGood day.",
        "Be kind.</think>Good day.",
        "Be kind. </think> Good day.",
        "Good day.\n<think>Be kind.</think>",
        "Good day. <think>Be kind.",
        "<|channel>thought\nBe kind.<channel|>Good day.",
        "<|channel|>analysis<|message|>Be kind.<|end|>"
        "<|start|>assistant<|channel|>final<|message|>Good day.<|return|>",
        "Be kind.<|end|><|start|>assistant<|channel|>final<|message|>Good day.",
        "analysisBe kind.assistantfinalGood day.",
    ],
)
def test_each_form_is_separated(text):
    assert separate(text) == ("Good day.", "Be kind.")


@pytest.mark.parametrize(
    "text",
    [
        " I think so. ",
        "Models write <think>like this</think> before they answer.",
        "Close it with </think> and go on.",
        "The last tag is </think>",
        "Use `</think>`\nto close it.",
        'It printed "done.</think>Hi" twice.',
        "For example:\n```\n<think>\nHmm\n</think>\n```",
        "<think> is the tag that opens it.",
        "There are two.\n<think> opens it, and </think> closes it.",
        "A header ends in <|message|>, as in <|channel|>final<|message|>.",
        "analysis is my trade.",
    ],
)
def test_a_mention_is_left_whole(text):
    assert separate(text) == (text, None)


def thinker(needs, window=10_000):
    def reply(requests, decoding):
        if decoding.max_new_tokens > window:
            raise harness.InputError("It does not fit.")
        done = decoding.max_new_tokens >= needs
        said = Reply("<think>Hm.</think>Yes") if done else Reply("<think>Hm", cut_short=True)
        return enumerate([said] * len(requests))

    return SimpleNamespace(reply=reply)


@pytest.mark.parametrize(
    ("model", "text", "failure"),
    [
        (thinker(900), "Yes", None),
        (thinker(9000), "", ONLY_REASONING),
        (thinker(900, window=500), "", ONLY_REASONING),
    ],
)
def test_unfinished_thought_gets_more_room_or_is_unanswered(model, text, failure):
    [(_, reply)] = replies(model, [Request(("1", 1), "", ())], Decoding())
    assert (reply.text, reply.failure) == (text, failure)


def score(lines, **keywords):
    write_talks(["the tide is out", "mind the rocks"])
    Path("said.jsonl").write_text("".join(json.dumps({"response": x}) + "\n" for x in lines))
    keywords = {"data": "talks.jsonl", "metrics": "f1", "out": "out"} | keywords
    return harness.score("custom", "said.jsonl", **keywords)


def test_a_file_is_scored_without_its_reasoning():
    run = score(["<think>A pirate.</think>the tide is out", "Warn them.\n</think>\nmind the rocks"])
    assert run.results.metrics["f1"].value == 1
    assert [sample.reasoning for sample in run.samples.values()] == ["A pirate.", "Warn them."]


def test_stored_reasoning_is_taken_out_before_a_folder_is_scored_again(serve):
    server = serve(lambda call: "3")
    lines = ["<think>A pirate.</think>the tide is out", "mind the rocks"]
    stored = score(lines, judge="openai:critic").samples.values()
    old = [
        s.model_copy(update={"response": x, "reasoning": None})
        for s, x in zip(stored, lines, strict=True)
    ]
    Path("out/samples.jsonl").write_bytes(b"".join(sample.line() for sample in old))
    with pytest.raises(harness.InputError, match="results for f1, judge"):
        score(lines, metrics="bleu1")
    server.answer = lambda call: "9"
    metrics = score(lines, judge="openai:critic").results.metrics
    assert (metrics["f1"].value, metrics["judge"].value) == (1, 6)


def test_neither_speaker_hears_the_others_reasoning(model):
    host = model("host", lambda request: "<think>Secret aim.</think>Hello.")
    guest = model("guest", lambda request: "Secret wish.\n</think>\nGo on.")
    last = list(simulate("host", limit=1).samples.values())[-1]
    assert (last.reasoning, last.user_reasoning) == ("Secret aim.", "Secret wish.")
    heard = {turn.text for request in host.requests + guest.requests for turn in request.history}
    assert {"Hello.", "Go on."} <= heard
    assert not [text for text in heard if "Secret" in text]


def test_a_chat_keeps_only_the_reply(model):
    model("host", lambda request: "<think>Secret aim.</think>Hello.")
    chat = Chat("custom", "host", ChatOptions(sample=True))
    assert chat.answer("Hi").text == chat.turns[-1].text == "Hello."
