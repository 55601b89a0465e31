"""`harness chat`."""

import io

import pytest

from harness.provider import Reply


@pytest.fixture
def chat(cli, monkeypatch):
    def talk(typed, *arguments):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        return cli("chat --sample --task", *arguments)

    return talk


def test_the_model_sees_its_instruction_and_the_conversation(model, chat):
    host = model("host", lambda request: f"reply {request.key[1]}\x1b[2J")
    typed = "one\n\n/undo\ntwo\n/oops\n/reset\n/quit\nnever\n"
    outcome = chat(typed, "topdial", "--model", "host", "--dialogue", "sample_02")
    assert outcome.code == 0
    assert outcome.out.splitlines() == [f"host: reply {n}\\x1b[2J" for n in (1, 2, 2, 1)]
    assert [[t.text for t in r.history[1:]] for r in host.requests] == [[], ["one"], ["two"], []]
    assert "Uncle Overboard" in host.requests[0].instruction
    assert host.requests[0].instruction in outcome.err


def test_a_local_model_answers_until_the_input_ends(tiny_model, chat):
    outcome = chat("hi\nbye\n", "light_seen", "--model", tiny_model, "--max-new-tokens", 3)
    assert (outcome.code, outcome.out.count(f"{tiny_model}: ")) == (0, 2)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("gold", 2, "cannot write new replies"),
        ("host --dialogue 99", 2, "no dialogue '99'"),
        ("host", 3, "Filtered."),
    ],
)
def test_errors(arguments, code, message, model, chat):
    model("host", lambda request: Reply("", failure="Filtered."))
    outcome = chat("hi\n", "light_seen", "--model", *arguments.split())
    assert (outcome.code, outcome.out) == (code, "")
    assert message in outcome.err
