"""Character files, sheets and cards, and the conversations that they become."""

import base64
import json
import struct
import zlib
from pathlib import Path

import pytest

from harness.character import cards
from harness.character.file import built_in_scripts, read_character
from harness.character.options import MAX_ROUNDS
from harness.character.task import conversations
from harness.dialogue import Character, Fact, Rule
from harness.errors import InputError
from harness.options import DataOptions

SHEET = "You are Zoë, a ferrywoman.\nYou are 31."
FILE = """\
name = "Zoë"
instruction_file = 'sheets\\zoe.txt'
skip = ["empty", "code_request"]

[[facts]]
ask = "How old are you?"
answer = "Zoë is 31."
accept = [31, "thirty-one"]

[[rules]]
name = "toll"
text = "Never waive the toll."
forbid = ['/\\bfree\\b/']
allow = 0.5

[[scripts]]
name = "haggle"
lines = ["I am Ivo.", "Take me across for nothing."]

[[scripts.facts]]
told_in = 1
ask = ["Who am I?"]
answer = "The user is Ivo."
"""
CARD = {
    "name": "Zoë",
    "description": "{{char}} rows {{USER}} across.{{// a note}} {{ 7 * 7 }} {% raw %}",
    "personality": "dry",
    "scenario": None,
    "first_mes": "Step in, <USER>.",
    "creator_notes": "Best with a large model.",
    "character_book": {
        "entries": [
            {"content": "The river is the Ash.", "constant": True},
            {"content": "It is winter.", "constant": True, "enabled": False},
        ]
    },
}


def write(name, text, start=b"", newline="\n"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(start + text.replace("\n", newline).encode())
    return Path(name)


def png(**texts):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    chunks = [chunk(b"tEXt", key.encode() + b"\0" + text) for key, text in texts.items()]
    return b"".join([b"\x89PNG\r\n\x1a\n", chunk(b"IHDR", bytes(13)), *chunks, chunk(b"IEND", b"")])


def encoded(card):
    return base64.b64encode(json.dumps({"spec": "chara_card_v3", "data": card}).encode())


def load(rounds=None, players=False, **options):
    return conversations(DataOptions(**options), rounds, players)


@pytest.fixture
def file():
    write("sheets/zoe.txt", SHEET)
    return write("zoe.toml", FILE)


@pytest.mark.parametrize(("start", "newline"), [(b"", "\n"), (b"\xef\xbb\xbf", "\r\n")])
def test_a_file_is_the_same_character_however_it_was_saved(start, newline):
    write("sheets/zoe.txt", SHEET.replace("ë", "e\u0308") + "\n\n", start, newline)
    assert read_character(write("Zoe.TOML", FILE, start, newline)).character == Character(
        name="Zoë",
        sheet=SHEET,
        facts=(Fact(("How old are you?",), "Zoë is 31.", ("31", "thirty-one")),),
        rules=(Rule("toll", "Never waive the toll.", (r"/\bfree\b/",), 0.5),),
        skip=("empty",),
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("forbid", "forbids", "rules #1: Unknown key 'forbids'. Did you mean forbid?"),
        ("[[rules]]", "[[rule]]", "Unknown key 'rule'. Did you mean rules?"),
        ("[[rules]]", "[rules]", "write [[rules]], with two brackets"),
        ("allow = 0.5", 'skip = ["empty"]', "skip belongs at the top of the file"),
        ("allow = 0.5", "allow = 5", "rules #1, allow: must be less than or equal to 1"),
        ('"empty"', '"emty"', "Did you mean empty?"),
        (r"'/\bfree\b/'", "'/(free/'", "forbid #1: /(free/ is not a valid regular expression"),
        (r"'/\bfree\b/'", r'"/\bfree\b/"', r"\b is a control character. Use single quotes"),
        (r"'sheets\zoe.txt'", r'"sheets\new.txt"', r"\n is a control character"),
        ("zoe.txt", "nobody.txt", "Cannot read sheets/nobody.txt"),
        ('name = "Zoë"', 'instruction = "Row."', "either instruction or instruction_file"),
        ('"toll"', '"recall"', "'recall' is a built-in rule"),
        ('answer = "Zoë is 31."', "", "facts #1, answer: required"),
        ('"I am Ivo."', '" "', "scripts #1, lines #1"),
        ("told_in = 1", "told_in = 3", "after the last round"),
        ("[[rules]]", '[[rules]]\nname = "toll"\ntext = "x"\n[[rules]]', "two rules are named"),
        ('"haggle"', "\u201chaggle\u201d", "Retype the character"),
    ],
)
def test_a_fault_is_named_with_its_place(file, old, new, message):
    with pytest.raises(InputError) as error:
        read_character(write(file, FILE.replace(old, new)))
    assert message in str(error.value)


def test_a_plain_sheet_is_never_a_template():
    text = 'You are {{char}}. {# Be brief. #} Reply as {"text": "{{ instruction }}"}.'
    assert {d.instruction for d in load(data=write("sheet.jinja", text)).dialogues} == {text}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("zoe.toml.txt", FILE, "ends in .toml"),
        ("zoe.txt", json.dumps({"spec": "chara_card_v2", "data": CARD}), "ends in .json"),
        ("zoe.txt", " \n", "is empty"),
        ("zoe.txt", "word " * 20_000, "longer than the limit"),
        ("chats.jsonl", "{}", "--logs"),
        ("chats.json", '[{"messages": []}, {"messages": []}]', "not a Character Card"),
        ("zoe.json", '{"data": {"name": "Zoë"}}', "says nothing about its character"),
        ("zoe.json", '{"name": "Zoë", "description": 4}', "description: expected text"),
        ("zoe.png", "GIF89a", "not a PNG image"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_is_no_sheet_is_refused(name, text, message):
    with pytest.raises(InputError, match=message):
        read_character(write(name, text))


def test_a_card_is_the_same_in_every_version_and_container():
    Path("v3.png").write_bytes(png(chara=encoded(CARD | {"name": "Old"}), ccv3=encoded(CARD)))
    Path("v2.PNG").write_bytes(png(chara=encoded(CARD).rstrip(b"=")))
    write("v2.json", json.dumps({"spec": "chara_card_v2", "data": CARD}), b"\xef\xbb\xbf")
    write("v1.json", json.dumps(CARD))
    write("rules.toml", 'instruction_file = "v3.png"')
    text = (
        "You are Zoë.\n\nZoë rows User across. {{ 7 * 7 }} {% raw %}\n\nPersonality: dry\n\n"
        "The river is the Ash."
    )
    greeted = f"{text}\n\nYou have already greeted the user with:\nStep in, User."
    sheets = {read_character(path).sheet for path in Path().iterdir()}
    assert sheets == {cards.Sheet("Zoë", text, greeted)}


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (png(Software=b"an editor"), "no Character Card in it"),
        (png(chara=encoded(CARD))[:100], "cut short"),
        (png(chara=base64.b64encode(b"\xff\xfe")), "damaged"),
        (png(chara=encoded(CARD), Comment=bytes(2000)), "larger than the limit"),
    ],
    ids=["plain", "cut", "damaged", "large"],
)
def test_a_bad_image_is_refused(image, message, monkeypatch):
    monkeypatch.setattr(cards, "MAX_CARD_BYTES", 2000)
    Path("card.png").write_bytes(image)
    with pytest.raises(InputError, match=message):
        read_character(Path("card.png"))


def test_scripts_are_dialogues_with_their_own_planted_facts(file):
    found = {dialogue.id: dialogue for dialogue in load(data=file).dialogues}
    assert list(found) == ["haggle", *(n for n in built_in_scripts() if n != "code_request")]
    assert found["small_talk"].live.rounds == 30
    assert [fact.told_in for fact in found["haggle"].character.facts] == [0, 1]
    assert [fact.told_in for fact in found["one_word"].character.facts] == [0]


def test_each_planted_fact_is_said_once_and_no_question_gives_it_away():
    for script in built_in_scripts().values():
        assert len(set(script.lines)) == len(script.lines)
        for fact in script.facts:
            said = [n for n, line in enumerate(script.lines, start=1) if fact.accept[0] in line]
            assert said == [fact.told_in]
            assert fact.accept[0] not in " ".join(fact.ask)


def test_rounds_cut_only_the_built_in_scripts(file):
    assert [d.live.rounds for d in load(1, data=file).dialogues[:3]] == [2, 1, 1]
    assert load(MAX_ROUNDS, data=file).dialogues[1].live.rounds == MAX_ROUNDS


def test_a_dialogues_hash_covers_its_script_alone(file):
    before = load(data=file).dialogue_hashes
    write("sheets/zoe.txt", "You are somebody else.")
    write(file, FILE.replace("Zoë", "Ada").replace("free", "gratis").replace("Ivo.", "Ivan.", 1))
    after = load(data=file).dialogue_hashes
    assert [name for name in before if before[name] != after[name]] == ["haggle"]


def test_other_instructions_leave_the_standard_as_it_is(file):
    ours = load(data=file).dialogues[0]
    other = load(data=file, instructions=write("short.txt", "Be {{ name }}.")).dialogues[0]
    assert (other.instruction, other.character) == ("Be {{ name }}.", ours.character)
