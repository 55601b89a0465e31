"""Logs and scripts, in the forms in which chat products keep them."""

import csv
import json
from datetime import datetime
from pathlib import Path

import pytest

import harness
from harness.dialogue import Turn
from harness.options import DataOptions
from harness.tasks.custom import CUSTOM
from tests.core.fakes import Echo


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def load(*records):
    Path("logs.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return CUSTOM.load(DataOptions(data="logs.jsonl")).dialogues


CALL = {"name": "tide", "arguments": "{}"}
ASK, ANSWER = "When is high tide?", "At six."
FORMS = {
    "openai": [
        say("user", ASK),
        say("assistant", None, tool_calls=[{"id": "c9", "type": "function", "function": CALL}]),
        say("tool", "18:00", tool_call_id="c9"),
        say("assistant", ANSWER, refusal=None),
    ],
    "anthropic": [
        say("user", [{"type": "text", "text": ASK}]),
        say("assistant", [{"type": "tool_use", "id": "t1", "name": "tide", "input": {}}]),
        say("user", [{"type": "tool_result", "tool_use_id": "t1", "content": "18:00"}]),
        say(
            "assistant", [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": ANSWER}]
        ),
    ],
    "responses": [
        say("user", [{"type": "input_text", "text": ASK}]),
        {"type": "reasoning", "summary": []},
        {"type": "function_call", **CALL},
        {"type": "function_call_output", "output": "18:00"},
        say("assistant", [{"type": "output_text", "text": ANSWER}], type="message"),
    ],
    "sharegpt": [
        {"from": "human", "value": ASK},
        {"from": "function_call", "value": json.dumps(CALL)},
        {"from": "observation", "value": "18:00"},
        {"from": "gpt", "value": f"<think>Hm</think>{ANSWER}"},
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_tool_traffic_is_in_the_history_and_is_no_round(form):
    system = [{"type": "text", "text": "Be a ferryman."}]
    [dialogue] = load({"system": system, "messages": FORMS[form]})
    [round_] = dialogue.rounds()
    assert (dialogue.instruction, round_.query, round_.reference) == ("Be a ferryman.", ASK, ANSWER)
    [(speaker, shown)] = round_.request().history
    assert speaker == "user"
    assert shown.startswith(f'{ASK}\n\n[Tool call] {{"name": "tide"')
    assert shown.endswith("[Tool result] 18:00")


def test_a_later_system_message_and_words_beside_a_tool_call_are_kept():
    messages = [
        say("user", "Hello"),
        say("assistant", "One moment.", tool_calls=[{"function": CALL}]),
        say("system", "It is dusk."),
        say("assistant", "Evening."),
    ]
    [dialogue] = load({"name": "Ode", "messages": messages})
    assert [round_.reference for round_ in dialogue.rounds()] == ["One moment.", "Evening."]
    assert dialogue.turns[-2] == Turn("context", "[System] It is dusk.")
    assert dialogue.character.name == "Ode"


ROWS = [
    ["Session ID", "Role", "Message", "Timestamp"],
    ["a", "system", "Be brief.", "2027-01-01T10:00:00"],
    ["b", "user", "Who, me?", "2027-01-01T10:00:01"],
    ["a", "user", "Hello", "2027-01-01T10:00:02"],
    ["a", "assistant", "Hi,\nthere", "2027-01-01T10:00:02"],
    ["b", "assistant", "You.", "2027-01-01T10:00:04"],
]


@pytest.mark.parametrize("delimiter", ",;")
@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
def test_a_table_with_a_message_a_row(delimiter, step):
    with Path("logs.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=delimiter).writerows([ROWS[0], *ROWS[1:][::step]])
    dialogues = CUSTOM.load(DataOptions(data="logs.csv")).dialogues
    assert {d.id: [d.instruction, *(t.text for t in d.turns)] for d in dialogues} == {
        "a": ["Be brief.", "Hello", "Hi,\nthere"],
        "b": ["", "Who, me?", "You."],
    }


def test_a_table_whose_conversations_cannot_be_told_apart_is_refused():
    Path("logs.csv").write_text("ticket,role,content\n1,user,Hi\n2,user,Ho\n")
    with pytest.raises(harness.InputError, match="If one of ticket does, name it conversation_id"):
        CUSTOM.load(DataOptions(data="logs.csv"))


@pytest.mark.parametrize("gap", [[], [say("assistant", "")]], ids=["bare", "empty replies"])
def test_the_bot_answers_each_line_of_a_script_and_sees_its_own_replies(gap):
    load({"messages": [m for line in ("one", "two", "three") for m in (say("user", line), *gap)]})
    harness.register("echo", echo := Echo())
    run = harness.run("custom", "echo", data="logs.jsonl", metrics="dist1")
    assert [row["response"] for row in run.turns()] == ["one", "two", "three"]
    assert [turn.text for turn in echo.requests[-1].history] == [
        "one",
        "one",
        "two",
        "two",
        "three",
    ]


def test_logs_are_scored_without_predictions(cli):
    answered = [say("user", "=1+1"), say("assistant", "-2 or 2"), say("user", "Bye")]
    load(
        {"messages": answered},
        {"messages": [say("user", "Anyone?")]},
        {"messages": [say("system", "x")]},
    )
    found = cli("score --task custom --data logs.jsonl --metrics dist1 --out run --json").json
    assert (found["model"], found["dialogues"], found["turns"], found["skipped"]) == (
        "logs",
        1,
        1,
        2,
    )
    row = {"dialogue_id": "1", "round": 1, "user": "=1+1", "response": "-2 or 2", "dist1": 1.0}
    assert harness.load_run("run").turns() == [row]
    assert Path("run/turns.csv").read_text().splitlines()[1] == "1,1,'=1+1,'-2 or 2,1.0"
    refused = cli("score --task custom --data logs.jsonl --metrics f1")
    assert (refused.code, "needs reference replies" in refused.err) == (2, True)


def test_labels_added_to_turns_csv_outlive_scoring_again():
    run = harness.score("custom", sample=True, metrics="dist1", out="run")
    harness.score("custom", sample=True, metrics="dist2", out="run")
    assert not list(run.path.glob("turns-edited-*"))
    labelled = (run.path / "turns.csv").read_text().replace("dist2", "dist2,label")
    (run.path / "turns.csv").write_text(labelled)
    harness.score("custom", sample=True, metrics="dist1", out="run")
    assert [file.read_text() for file in run.path.glob("turns-edited-*")] == [labelled]


def test_the_public_logs_load(real_data):
    for file in (real_data / "logs").iterdir():
        run = harness.score("custom", data=file, metrics="dist1")
        assert run.results.turns >= run.results.dialogues > 0
        assert all(row["response"] and "[Tool" not in row["response"] for row in run.turns())


def timed(*rows):
    lines = (f"{name},{time},{role},{text}" for name, time, role, text in rows)
    Path("logs.csv").write_text("\n".join(["chat_id,timestamp,role,content", *lines]))
    dialogues = CUSTOM.load(DataOptions(data="logs.csv")).dialogues
    return {d.id: "".join(turn.text for turn in d.turns) for d in dialogues}


@pytest.mark.parametrize(
    "form",
    ["%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d/%m/%y %H:%M", "%Y/%m/%d %H:%M", "%d %b %Y %H:%M"],
)
def test_times_as_a_spreadsheet_saves_them_order_the_rows(form):
    """Without its seconds, all of conversation b has one time."""
    late, noon = (datetime(2026, 3, 4, hour, 5).strftime(form) for hour in (13, 12))
    rows = [("a", late, "bot", 2), ("a", noon, "user", 1), ("b", noon, "bot", 4)]
    assert timed(*rows, ("b", noon, "user", 3)) == {"a": "12", "b": "34"}


def test_times_that_cannot_order_the_rows_are_named(caplog):
    with pytest.raises(harness.InputError, match="'01/02/2026' starts with its day or its month"):
        timed(("a", "01/02/2026", "user", 1), ("a", "02/01/2026", "bot", 2))
    assert timed(("a", "noon", "user", 1), ("a", "dusk", "bot", 2)) == {"a": "12"}
    assert "keep the file's order" in caplog.text


def test_turns_csv_tells_a_spreadsheet_its_encoding():
    run = harness.score("custom", sample=True, metrics="dist1")
    assert (run.path / "turns.csv").read_bytes().startswith(b"\xef\xbb\xbfdialogue_id,")
