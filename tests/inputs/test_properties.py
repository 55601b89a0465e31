"""The readers, on generated files. The examples are derived from each test, so runs repeat."""

import csv
import io
import json
import unicodedata
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from harness import InputError
from harness.data.alignment import align
from harness.data.records import json_records
from harness.dialogue import Brief, Dialogue, Turn
from harness.models.replay import read_replies
from harness.options import DataOptions
from harness.plugins import registry
from harness.task import Dataset

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)

AWKWARD = [*"\"',;|\t\n\\ =-{}[]#:\u2028\x85\xa0", '""', "é", "e\u0301", "response", "1", "a", "😀"]
LETTERS = st.characters(codec="utf-8", exclude_characters="\0\r\ufeff\x1f")
TEXTS = st.lists(st.sampled_from(AWKWARD) | LETTERS, max_size=8).map("".join)
SHAPES = st.lists(st.integers(1, 3), min_size=1, max_size=4)
"""Each dialogue's number of rounds."""
SAVES = st.tuples(st.sampled_from(["", "\ufeff"]), st.sampled_from(["\n", "\r\n", "\r"]))


def cleaned(text):
    return unicodedata.normalize("NFC", text).strip()


def save(name, text, how=("", "\n")):
    Path(name).write_bytes((how[0] + text.replace("\n", how[1])).encode())
    return Path(name)


def dataset(shape):
    def turns(d, rounds):
        return tuple(
            Turn(who, f"{who} {d} {n}") for n in range(rounds) for who in ("user", "agent")
        )

    dialogues = (Dialogue(f"d{d}", "", turns(d, rounds)) for d, rounds in enumerate(shape))
    return Dataset(tuple(dialogues), "custom")


def read(path, data):
    return list(align(read_replies(path, data.everything), data, path).values())


def as_table(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n", **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_lines(rows, **options):
    return "".join(json.dumps(row, **options) + "\n" for row in rows)


WRITERS = {
    "p.jsonl": as_lines,
    "raw.jsonl": lambda rows: as_lines(rows, ensure_ascii=False),
    "p.json": lambda rows: json.dumps(rows, indent=1),
    "p.csv": as_table,
    "quoted.csv": lambda rows: as_table(rows, quoting=csv.QUOTE_ALL),
    "semicolons.csv": lambda rows: as_table(rows, delimiter=";"),
    "p.tsv": lambda rows: as_table(rows, delimiter="\t"),
    "quoted.txt": lambda rows: as_table(rows, delimiter="\t", quoting=csv.QUOTE_ALL),
}


@pytest.mark.parametrize("name", WRITERS)
@seeded
@given(SHAPES, SAVES, st.data())
def test_any_replies_come_back_whatever_the_order_of_rows_and_columns(name, shape, how, draws):
    data = dataset(shape)
    replies = [draws.draw(TEXTS) for _ in data.rounds]
    columns = draws.draw(st.permutations(["dialogue_id", "round", "response"]))
    rows = [
        {c: {"dialogue_id": r.key[0], "round": r.number, "response": reply}[c] for c in columns}
        for r, reply in zip(data.rounds, replies, strict=True)
    ]
    path = save(name, WRITERS[name](draws.draw(st.permutations(rows))), how)
    assert read(path, data) == list(map(cleaned, replies))


@seeded
@given(st.lists(TEXTS.map(lambda t: t.replace("\n", "")), min_size=1, max_size=5), SAVES)
def test_plain_lines_are_read_rightly_or_refused(replies, how):
    path = save("p.txt", "".join(f"{reply}\n" for reply in replies), how)
    with suppress(InputError):
        assert read(path, dataset([len(replies)])) == list(map(cleaned, replies))


@seeded
@given(SHAPES, st.sampled_from(sorted(WRITERS)), st.booleans(), st.data())
def test_a_lost_repeated_or_moved_row_is_never_misread(shape, name, with_ids, draws):
    data = dataset(shape)
    rows = [
        ({"dialogue": r.key[0]} if with_ids else {})
        | {"reference": r.reference, "reply": r.reference}
        for r in data.rounds
    ]
    changed = draws.draw(st.lists(st.sampled_from(rows), min_size=1, max_size=len(rows) + 1))
    path = save(name, WRITERS[name](changed))
    try:
        replies = read(path, data)
    except InputError:
        assert changed != rows
    else:
        assert (replies, len(changed)) == ([r.reference for r in data.rounds], len(rows))


@seeded
@given(st.lists(st.lists(st.sampled_from("ab"), min_size=1, max_size=2), min_size=1), st.data())
def test_a_world_log_finds_its_dialogues_however_alike_they_are(labels, draws):
    dialogues = [
        Dialogue(
            str(d),
            f"Be number {d}.",
            tuple(turn for text in texts for turn in (Turn("user", "hi"), Turn("agent", text))),
            Brief(persona=(f"i am {d}.",)),
        )
        for d, texts in enumerate(labels)
    ]
    data = Dataset(tuple(dialogues), "custom")
    context = draws.draw(st.sampled_from(["your persona: i am {}.\n", "Be number {}.\n"]))

    def acts(round_):
        text = context.format(round_.dialogue.id) * (round_.number == 1) + "hi"
        return [{"text": text, "eval_labels": [round_.reference]}, {"text": str(round_.key)}]

    episodes = [{"dialog": list(map(acts, dialogue.rounds()))} for dialogue in dialogues]
    path = save("log.jsonl", as_lines(draws.draw(st.permutations(episodes))))
    assert read(path, data) == [str(round_.key) for round_ in data.rounds]


@seeded
@given(
    st.lists(st.lists(st.tuples(TEXTS, TEXTS.filter(str.strip)), min_size=1), min_size=1),
    st.sampled_from(["p.jsonl", "raw.jsonl", "p.json"]),
    st.sampled_from([("role", "content", "user", "assistant"), ("from", "value", "human", "gpt")]),
    SAVES,
)
def test_any_custom_dialogues_come_back(dialogues, name, words, how):
    role, content, *speakers = words
    records = [
        {"messages": [{role: s, content: t} for p in d for s, t in zip(speakers, p, strict=True)]}
        for d in dialogues
    ]
    options = DataOptions(data=save(name, WRITERS[name](records), how))
    found = registry.TASKS.get("custom").load(options).dialogues
    assert [[turn.text for turn in dialogue.turns] for dialogue in found] == [
        [cleaned(text) for pair in pairs for text in pair] for pairs in dialogues
    ]


KEYS = st.sampled_from(
    "response round dialogue id dialog text eval_labels messages role content persona".split()  # noqa: SIM905
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=10,
)


@seeded
@given(st.lists(VALUES), st.sampled_from([None, 0, 2]))
def test_an_arrays_items_are_the_standard_librarys_and_name_their_lines(values, indent):
    text = json.dumps(values, indent=indent)
    records = list(json_records(text, Path("file")))
    assert [value for _, value in records] == values
    for line, value in records:
        assert json.dumps(value)[0] in text.split("\n")[line - 1]


VALID = {
    "custom": '{"id": 1, "messages": [{"role": "user", "content": "a"}], "persona": ["p"]}\n',
    "personachat": "1 your persona: p\n2 a\tb\t\tc|b\n",
    "p.csv": 'dialogue,round,reply\nd0,1,"a, b"\n',
    "p.txt": "text:user 0 0\tlabels:a\tepisode_done:True\n",
    "p.jsonl": '{"dialog": [[{"text": "user 0 0", "eval_labels": ["agent 0 0"]}, {"text": "a"}]]}',
}


@pytest.mark.parametrize("kind", VALID)
@seeded
@given(st.data())
def test_a_damaged_file_is_read_or_named_and_never_crashes_a_reader(kind, draws):
    text = VALID[kind]
    start = draws.draw(st.integers(0, len(text)))
    end = draws.draw(st.integers(start, len(text)))
    path = save(kind, text[:start] + draws.draw(TEXTS | VALUES.map(json.dumps)) + text[end:])
    try:
        if path.suffix:
            found = read(path, dataset([1]))
        else:
            found = registry.TASKS.get(kind).load(DataOptions(data=path)).rounds
    except InputError as error:
        found = str(error).startswith(kind)
    assert found
