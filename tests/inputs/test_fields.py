"""A record's spellings and other fields, and instruction files that are or are not templates."""

from pathlib import Path

import pytest

from harness import InputError
from harness.data.templating import read_template, wording
from harness.hashing import fingerprint
from tests.tasks.test_readers import HELLO, HI, load

TALK = {"messages": [HI, HELLO]}
SHEET = 'You are {{char}}, with {{user}}. {#2 Say {"mood": "x"} {% or {{ not }}. {# Never lie. #}'


def instruction(text, name="sheet.txt", task="custom", records=(TALK,)):
    Path(name).write_text(text)
    source = {"content": records} if task == "custom" else {"sample": True}
    return load(task, instructions=name, **source).dialogues[0].instruction


@pytest.mark.parametrize("key", ["systemPrompt", "SystemPrompt", "system-prompt", "SYSTEMMESSAGE"])
def test_spellings_of_one_name_are_one_name(key):
    [dialogue] = load("custom", [TALK | {key: "Be a baker.", "dialogueId": "q"}]).dialogues
    assert (dialogue.instruction, dialogue.id, dialogue.extras) == ("Be a baker.", "q", {})


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        *(({key: "Be a baker."}, key) for key in ("prompt", "context", "character", "sysPrompt")),
        ({"metadata": {"system_prompt": "Be a baker."}}, "metadata.system_prompt"),
        ({"system": "", "system_prompt": "Be a baker."}, "system_prompt"),
    ],
)
def test_an_instruction_that_would_be_lost_is_refused_with_advice_that_works(fields, place):
    with pytest.raises(InputError, match=f"no instruction, and its field '{place}'") as error:
        load("custom", [TALK | fields])
    advice = "{{ " + place + " }}"
    assert advice in str(error.value)
    assert instruction(advice, records=[TALK | fields]) == "Be a baker."


@pytest.mark.parametrize(
    "fields",
    [
        {"timestamp": "noon", "tools": [{"name": "oven"}], "groups": [1], "created": 3},
        {"prompt": "hi", "prompt_id": "p", "system_fingerprint": "f", "context": ""},
        {"instruction": "Be a baker.", "context": "A shop."},
    ],
)
def test_other_fields_are_no_error(fields):
    [dialogue] = load("custom", [TALK | fields]).dialogues
    assert dialogue.extras == {key: v for key, v in fields.items() if key != "instruction"}


def test_other_fields_reach_neither_the_hash_nor_a_request():
    bare, full = (load("custom", [TALK | more]) for more in ({}, {"label": "rude", "group": 7}))
    assert (full.dialogues[0].group, full.dialogues[0].fields["label"]) == ("7", "rude")
    assert full.rounds[0].request() == bare.rounds[0].request()
    brief = {"persona": [], "target": None, "fields": {"persona": []}}
    stored = fingerprint([[["user", "hi"], ["agent", "hello"]], [], False, brief])
    assert full.dialogue_hashes == bare.dialogue_hashes == {"1": stored}


def test_a_templates_wording_covers_just_the_other_fields_that_it_shows():
    path = Path("t.jinja")
    path.write_text("Keep {{ secret }}.")

    def covered(fields):
        return wording(path, load("custom", [TALK | fields]).dialogues)

    assert covered({"secret": "a"}) != covered({"secret": "b"})
    assert covered({"timestamp": 1}) == read_template(path)


@pytest.mark.parametrize("task", ["custom", "light_seen", "topdial"])
@pytest.mark.parametrize("text", [SHEET, "{# Never lie. #} Greet {{user}}."])
def test_a_character_sheet_is_text(task, text):
    assert instruction(text, task=task) == text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.J2", "{# a note #}Be a {{ 'baker' }}."),
        ("t.txt", "Be a {{ job_title }}."),
        ("t.md", "{% if not instruction %}Be a baker.{% endif %}"),
    ],
)
def test_a_file_that_is_named_as_a_template_or_uses_a_field_is_one(name, text):
    assert instruction(text, name, records=[TALK | {"Job title": "baker"}]) == "Be a baker."


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{{ persnoa }}", "'persnoa' is undefined"),
        ("{{char}}: {{ persona }}", "'char' is undefined.* because it has 'persona' in braces"),
        ("{{ persona }", "line 1"),
        ("Be {persona}.", "two braces"),
        ("Be a {{ job }}.", "'job' is undefined"),  # only the second record has one
        ("{{ " + "(" * 5000 + "persona" + ")" * 5000 + " }}", "nested too deeply"),
        ("a" * 50_001, "limit of 50,000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_template_never_passes_for_text(text, message):
    with pytest.raises(InputError, match=message):
        instruction(text, records=[TALK, TALK | {"job": "baker"}])
