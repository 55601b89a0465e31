import json
from importlib.resources import files
from pathlib import Path

import pytest

from harness import InputError
from harness.dialogue import Turn
from harness.options import DataOptions
from harness.plugins import registry
from harness.plugins.options import with_plugins

SAMPLES = files("harness.tasks") / "samples"
SPLITS = ("train", "valid")
HI = {"role": "user", "content": "hi"}
HELLO = {"role": "assistant", "content": "hello"}


def load(task, content=None, split="test", **options):
    if content is not None:
        text = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
        Path("file").write_bytes(text.encode())
        options["data"] = "file"
    return registry.TASKS.get(task).load(with_plugins(DataOptions).parse(options), split)


def first(name, **changes):
    return json.loads((SAMPLES / name).read_text().splitlines()[0]) | changes


@pytest.mark.parametrize("task", [name for name in registry.TASKS.names() if name != "character"])
def test_every_sample_loads_and_reads_the_same_when_saved_on_windows(task):
    sample = load(task, sample=True)
    assert (len(sample.dialogues), sample.origin) == (12, "sample")
    assert all(dialogue.instruction for dialogue in sample.dialogues)
    text = (SAMPLES / sample.files[0]).read_text()
    assert load(task, "\ufeff\r\n" + text.replace("\n", "\r\n\r\n")).dialogues == sample.dialogues


@pytest.mark.parametrize(
    ("task", "split", "dialogues", "origin"),
    [
        ("light_seen", "test", 4, "unofficial"),
        ("light_unseen", "test", 24, "unofficial"),
        ("light_unseen", "train", 14, "unofficial"),
        ("topdial", "test", 150, "unofficial"),
        ("topdial_unseen", "test", 70, "unofficial"),
        ("personachat", "test", 1000, "official"),
        ("personachat_revised", "test", 50, "unofficial"),
    ],
)
def test_real_data(real_data, task, split, dialogues, origin):
    dataset = load(task, split=split)
    assert (len(dataset.dialogues), dataset.origin) == (dialogues, origin)
    assert all(turn.text == turn.text.strip() for d in dataset.dialogues for turn in d.turns)


def test_the_authors_custom_format_keeps_its_own_instruction(real_data):
    path = real_data / "light/instruction_format.json"
    expected = [record["instruction"] for record in json.loads(path.read_text())]
    assert [d.instruction for d in load("custom", data=path).dialogues] == expected


def test_light_follows_the_speakers_names_and_gives_both_personas():
    record = first("light.jsonl", character=["ferrywoman", "pilgrim"], conversation=["a ", " b"])
    [dialogue] = load("light_seen", [record]).dialogues
    assert dialogue.turns == (Turn("agent", "a"), Turn("user", "b"))
    parts = [record["agents"][1]["persona"], record["agents"][0]["persona"], "Greywater Landing"]
    places = [dialogue.instruction.index(part) for part in parts]
    assert places == sorted(places)


def test_light_characters_of_one_name_take_turns():
    agents = [{"name": "guard", "persona": "x"}] * 2
    record = first("light.jsonl", agents=agents, character=["guard"] * 2, conversation=["a", "b"])
    assert [r.reference for r in load("light_seen", [record]).rounds] == ["b"]


def test_topdial_opens_with_the_greeting_and_adds_knowledge_on_request():
    plain, informed = (load("topdial", sample=True, knowledge=flag) for flag in (False, True))
    assert (plain.rounds[0].number, plain.rounds[0].history) == (1, ())
    assert "Genre" not in plain.dialogues[0].instruction
    assert "The Salt Clock | Genre | mystery" in informed.dialogues[0].instruction
    assert plain.dialogue_hashes == informed.dialogue_hashes
    assert plain.instruction_hashes != informed.instruction_hashes


def test_personachat_silence_is_an_empty_query():
    [round_] = load("personachat", "1 your persona: i sing.\n2 __SILENCE__\thi \t\tno|hi \n").rounds
    assert (round_.history, round_.candidates) == ((Turn("user", ""),), ("no", "hi"))
    assert round_.dialogue.brief.persona == ("i sing.",)


def test_both_custom_formats_read_alike():
    messages = [{"role": "system", "content": "Be kind."}, HI, HELLO, HI]
    conversations = [{"From": "Human", "Value": "hi"}, {"from": "gpt", "value": "hello"}]
    conversations.append({"role": "user", "content": [{"type": "text", "text": "hi"}]})
    one = load("custom", [{"messages": messages, "persona": None}])
    other = load(
        "custom", json.dumps([{"Instruction": "Be kind.", "Conversations": conversations}])
    )
    assert one.dialogues == other.dialogues
    assert [round_.reference for round_ in one.rounds] == ["hello", None]


@pytest.mark.parametrize(
    "record",
    [
        {"system_prompt": "Be caf\u00e9.", "instruction": "", "messages": [HI, HELLO]},
        {"Instructions": "Be cafe\u0301.", "conversation": [HI, HELLO], "persona": [""]},
        {"messages": [{"role": "system", "text": "Be caf\u00e9."}, HI, HELLO | {"role": "Bot"}]},
    ],
)
def test_other_tools_names_for_the_same_things_are_read(record):
    clean = {"instruction": "Be caf\u00e9.", "messages": [HI, HELLO]}
    assert load("custom", [record]).dialogues == load("custom", [clean]).dialogues


def test_nothing_that_a_record_says_is_lost():
    messages = [HI | {"content": "a\r\nb"}, HELLO | {"content": " "}]
    record = {"system": "One.", "instruction": "Two.", "personas": "x\r\ny", "messages": messages}
    [round_] = load("custom", [record]).rounds
    assert (round_.history[0].text, round_.reference) == ("a\nb", None)
    assert round_.dialogue.instruction == "One.\n\nTwo."
    assert round_.dialogue.brief.persona == ("x", "y")


def test_repeated_ids_are_told_apart_and_nothing_is_dropped_silently(caplog):
    records = [{"id": name, "messages": [HI, HELLO]} for name in ("a", "a", "a#2")]
    assert [d.id for d in load("custom", records).dialogues] == ["a", "a#3", "a#2"]
    mute = first("topdial.jsonl", conversation=[{"user": "hi"}])
    assert len(load("topdial", [first("topdial.jsonl"), mute]).dialogues) == 1
    assert "repeated dialogue ids" in caplog.text
    assert "line 2: left out" in caplog.text


def test_one_file_is_split_for_training():
    train, valid = ({d.id for d in load("custom", split=s, sample=True).dialogues} for s in SPLITS)
    assert (len(train), len(valid), len(train | valid)) == (11, 1, 12)


def test_a_users_template_words_the_instruction_and_data_stays_text():
    Path("t.jinja").write_text("{{ instruction }} Also: {{ persona | join(' ') }}\r\n")
    record = {"instruction": "Hi.", "persona": ["{{ 7 * 7 }}"], "messages": [HI]}
    [dialogue] = load("custom", [record], instructions="t.jinja").dialogues
    assert dialogue.instruction == "Hi. Also: {{ 7 * 7 }}"


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ agnet }}", "'agnet' is undefined. The fields are: agent"),
        ("\n{% if %}", "t.jinja, line 2"),
        ("You are {agent.name}.", "two braces, as in {{ agent }}"),
        (" \n", "t.jinja is empty"),
        ("{{ agent.__class__.__mro__ }}", "unsafe"),
    ],
)
def test_a_bad_template_is_named(template, message):
    Path("t.jinja").write_text(template)
    with pytest.raises(InputError, match=message):
        load("light_seen", sample=True, instructions="t.jinja")


@pytest.mark.parametrize(
    ("task", "content", "message"),
    [
        ("light_seen", [first("light.jsonl"), {"dialog_id": 2}], "line 2: agents: required"),
        ("light_seen", [first("light.jsonl", character=["x"])], "line 1: 1 speakers for 8"),
        ("light_seen", [first("light.jsonl", character=["x"] * 8)], "line 1: the speaker 'x'"),
        ("topdial", [first("topdial.jsonl", target=["Chat", "x"])], "line 1: the act 'Chat'"),
        (
            "topdial",
            [first("topdial.jsonl", conversation=[{"bot": "x"}])],
            "line 1: each utterance",
        ),
        ("personachat", "1 a\tb\n3 c\td\n", "line 2: expected the line to start with 1 or 2"),
        ("personachat", "1 no tab\n", "line 1: expected a persona sentence"),
        ("personachat", "1 a\tb\t\tb|c\n", "line 1: the last candidate"),
        ("custom", "[\n\n[]]", "line 3: expected a JSON object"),
        ("custom", [{"messages": []}], "line 1: the dialogue has no turns"),
        ("custom", [{"messages": [{"role": "crow", "content": ""}]}], "line 1: the role 'crow'"),
        (
            "custom",
            [{"messages": [HI | {"content": None}]}],
            "line 1: messages.0: it has no content",
        ),
        ("custom", [{"messages": [HI, HELLO] * 1001}], "line 1: over the limit of 2,000 turns"),
        ("custom", [{"instuction": "x", "messages": [HI]}], "line 1: 'instuction' is not read"),
        ("custom", [{"messages": [HI | {"Role": "gpt"}]}], "line 1: .*'role' twice"),
        (
            "custom",
            '{"messages": [{"role": "user", "content": "a", "role": "gpt", "content": "b"}]}',
            "line 1: an object has 'role' twice",
        ),
        ("custom", "\n", "holds no dialogues"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_malformed_record_names_its_file_and_line(task, content, message):
    with pytest.raises(InputError, match=f"^file,? {message}"):
        load(task, content)
