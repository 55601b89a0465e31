"""Columns of ids and rounds are known by their content, whatever they are called."""

import json
from pathlib import Path

import pytest

from harness import InputError
from harness.data.alignment import align
from harness.data.predictions import read_predictions
from tests.tasks.test_readers import HELLO, HI, load

IDS = {"words": ["x7", "k2", "m5"], "numbers": ["1", "2", "3"], "mixed up": ["3", "1", "2"]}
LENGTHS = [2, 3, 2]


def data(ids, key="id", lengths=LENGTHS, **options):
    records = [{key: i, "messages": [HI, HELLO] * n} for i, n in zip(ids, lengths, strict=True)]
    return load("custom", records, **options)


def rows(ids, make, lengths=LENGTHS):
    keys = [(i, n + 1) for i, length in zip(ids, lengths, strict=True) for n in range(length)]
    return [make(*key) | {"response": f"reply {place}"} for place, key in enumerate(keys)]


def read(records, dataset, name="p.jsonl"):
    lines = list(map(json.dumps, records))
    if name != "p.jsonl":
        lines = [",".join(map(str, row)) for row in [records[0], *(r.values() for r in records)]]
    path = Path(name)
    path.write_text("\n".join(lines))
    return list(align(read_predictions(path), dataset, path).values())


def expected(count=7):
    return [f"reply {place}" for place in range(count)]


@pytest.mark.parametrize("file", ["p.jsonl", "p.csv"])
@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize(
    ("dialogue", "round_", "start"),
    [("conv_id", "step", 1), ("dialogueId", "turnIndex", 0), ("case", "n", 0), ("Chat", "id", 1)],
)
def test_shuffled_rows_find_their_rounds(file, ids, dialogue, round_, start):
    saved = rows(IDS[ids], lambda i, n: {"seed": 1, dialogue: i, round_: n - 1 + start})
    assert read(saved[::-1], data(IDS[ids]), file) == expected()


@pytest.mark.parametrize(
    "make",
    [
        lambda i, n: {"meta": {"source": i, "position": n}},
        lambda i, n: {"key": f"{i}_{n}"},
        lambda i, n: {"id": f"{i}-turn{n - 1}"},
        lambda i, n: {"case": i.upper(), "round": n},
        lambda i, n: {"dialogue": "User: hi", "case": i, "round": n},
    ],
)
def test_ids_may_be_nested_joined_or_recased(make):
    assert read(rows(IDS["words"], make)[::-1], data(IDS["words"])) == expected()


@pytest.mark.parametrize(
    ("ids", "column"),
    [("words", "sessionId"), ("words", "dialogue_id"), ("mixed up", "session_id")],
)
def test_ids_may_be_those_of_another_field_of_the_data(ids, column):
    saved = rows(IDS[ids], lambda i, n: {column: i, "round": n})
    assert read(saved[::-1], data(IDS[ids], key="session_id")) == expected()


def test_under_a_limit_numbers_are_still_known_for_ids():
    saved = rows(IDS["numbers"], lambda i, n: {"case": i, "n": n})
    for part in (saved, saved[:5]):
        assert read(part[::-1], data(IDS["numbers"], limit=2)) == expected(5)


@pytest.mark.parametrize(
    "column",
    [
        {"index": range(7)},
        {"id": range(1, 8)},
        {"rating": [3, 3, 3, 1, 3, 2, 3]},
        {"step": [500] * 7},
        {"session_id": "ppqqqrr"},
        {"conv_id": [0, 0, 1, 1, 1, 2, 2]},
    ],
)
def test_columns_that_name_nothing_leave_the_order_alone(column):
    [(name, cells)] = column.items()
    saved = [{name: cell, "response": reply} for cell, reply in zip(cells, expected(), strict=True)]
    assert read(saved, data(IDS["numbers"])) == expected()


@pytest.mark.parametrize(
    ("ids", "make", "message"),
    [
        ("words", lambda i, n: {"case": i.replace("m5", "m6"), "n": n}, "no dialogue 'm6'"),
        ("numbers", lambda i, n: {"case": i.replace("3", "9"), "n": n}, "no dialogue '9'"),
        ("words", lambda i, n: {"case": i, "n": "n/a" if n == 3 else n}, "line 3: .*not 'n/a'"),
        ("words", lambda i, n: {"step": n}, "round 2 stands where"),
        ("words", lambda i, n: {"n": n}, "round 2 stands where"),
        ("words", lambda i, n: {"case": i, "step": 2 * n}, "no dialogue 'm5', round 4"),
        ("words", lambda i, n: {"case": i, "a": n, "b": [2, 1, 3][n - 1]}, "'a' and 'b'"),
        ("numbers", lambda i, n: {"conv_id": int(i) - 1}, "'conv_id' neither holds"),
    ],
)
def test_shuffled_rows_that_cannot_be_placed_are_refused(ids, make, message):
    with pytest.raises(InputError, match=message):
        read(rows(IDS[ids], make)[::-1], data(IDS[ids]))


def test_numbers_that_may_be_ids_or_a_count_are_refused():
    saved = rows(IDS["numbers"], lambda i, n: {"no": i}, [1, 1, 1])
    assert read(saved, data(IDS["numbers"], lengths=[1, 1, 1])) == expected(3)
    with pytest.raises(InputError, match="'no' may hold the dialogues' ids, or only count"):
        read(saved, data(IDS["mixed up"], lengths=[1, 1, 1]))


def test_a_row_number_does_not_overrule_ids_of_other_data():
    saved = rows(IDS["numbers"], lambda i, n: {"id": i, "dialogue_id": f"z{i}"}, [1, 1, 1])
    with pytest.raises(InputError, match="no dialogue 'z1'"):
        read(saved, data(IDS["numbers"], lengths=[1, 1, 1]))
