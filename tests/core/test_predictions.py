"""Saved replies, in the forms that people save them."""

import json
import unicodedata
from pathlib import Path

import pytest

import harness
from harness.data import files

REPLIES = ['Yes, "really"; ok', "Ünïcode\u2028line", "=1+1", "last"]
KEYS = [("007", 1), ("007", 2), ("b", 1), ("b", 2)]
QUOTED = ['"Yes, ""really""; ok"', *REPLIES[1:]]


@pytest.fixture(autouse=True)
def data(isolated):
    def record(name):
        texts = [(role, f"{role[0]}{name}{n}") for n in (1, 2) for role in ("user", "assistant")]
        return {"id": name, "messages": [{"role": r, "content": text} for r, text in texts]}

    Path("data.json").write_text(json.dumps([record("007"), record("b")]))


def score(name, content, **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    run = harness.score("custom", name, data="data.json", metrics="f1", **options)
    return [sample.response for sample in run.samples.values()]


def objects(first_round=1):
    return [
        {"dialog_id": d, "turn_id": n - 1 + first_round, "gold_response": f"a{d}{n}", "response": r}
        for (d, n), r in zip(KEYS, REPLIES, strict=True)
    ]


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def table(header, row):
    rows = (row.format(d=d, n=n, r=r) for (d, n), r in zip(KEYS, QUOTED, strict=True))
    return "\n".join([header, *rows]) + "\n"


FORMS = {
    "ids.jsonl": lines(objects()),
    "shuffled.jsonl": lines(objects()[::-1]),
    "from_zero.jsonl": lines(objects(first_round=0)),
    "cased.jsonl": lines({"Response": reply} for reply in REPLIES),
    "array.json": json.dumps(objects(), indent=2),
    "strings.json": json.dumps(REPLIES),
    "json_in.txt": lines(objects()),
    "plain.txt": "\n".join(REPLIES),
    "ids.csv": table("dialogue_id,round,response", "{d},{n},{r}"),
    "semicolons.CSV": table("Dialogue ID;ROUND; Response;;", "{d};{n},0;{r};;"),
    "lost_zeros.csv": table("dialogue,reply", "{d},{r}").replace("007", "7"),
    "titled.csv": "My replies,\n,\n" + table(",prediction", "{n},{r}"),
    "query.tsv": table("query\tresponse", " U{d}{n} \t{r}"),
    "spreadsheet.txt": table("query\tresponse", "u{d}{n}\t{r}"),
    "full_width.tsv": table("query\tresponse", "\uff55{d}{n}\t{r}"),
    "one_column.csv": table("response", "{r}"),
    "strings_in.txt": json.dumps(REPLIES),
    "commas_in.txt": table("dialogue_id,round,response", "{d},{n},{r}"),
    "titled.txt": "My replies\n" + table("round\tresponse", "{n}\t{r}"),
    "data_frame.csv": table("dialogue,turn,reply", "{d},{n}.00E+00,{r}").replace("007", "7.0"),
    "row_ids.jsonl": lines({"id": n, "response": reply} for n, reply in enumerate(REPLIES)),
    "sorted_by_id.jsonl": lines(
        {"id": o["dialog_id"], "reply": o["response"]} for o in objects()[2:] + objects()[:2]
    ),
    "lists.jsonl": lines(
        {"dialog": ["hi", "ho"], "ref": [o["gold_response"]], "responses": [o["response"]]}
        for o in objects()
    ),
    "joined.jsonl": lines(objects()[:2]) + "\ufeff" + lines(objects()[2:]),
    "joined.csv": table("dialogue,reply", "{d},{r}").replace("b,=", "\ufeffdialogue,reply\nb,="),
    "decomposed.txt": unicodedata.normalize("NFD", "\n".join(REPLIES)),
}
SAVED_AS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n") + "\n\n",
}


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_the_same(name, saved):
    assert score(name, SAVED_AS[saved](FORMS[name])) == REPLIES


def test_a_tsv_without_quoting_keeps_its_quotation_marks():
    replies = ['"Hi," I said.', '"b"', "c", '"d']
    assert score("p.tsv", "\n".join(["response", *replies])) == replies


@pytest.mark.parametrize(
    ("name", "replies"),
    [
        ("p.tsv", ['"Halt!"', "b", '"Who goes there?"', "d"]),
        ("p.csv", ["well, no", "b; c", "yes", "d"]),  # as saved where the delimiter is a semicolon
    ],
)
def test_a_lone_column_that_was_written_without_quoting_stays_as_it_is(name, replies):
    assert score(name, "\n".join(["response", *replies])) == replies


@pytest.mark.parametrize(
    "replies",
    [
        ['"Halt!"', '"Well, no."', '"c"', '"d"'],
        ['"Well, no."', "b, c", "c", "d"],
        ["1. First, this", "b", "3. c", "d"],
        ['["sighs" loudly]', "b\tc", "c", "d"],
    ],
)
def test_replies_that_only_resemble_another_form_are_kept(replies):
    assert score("p.txt", "\n".join(replies)) == replies


def test_a_reference_may_have_been_through_a_word_processor():
    Path("data.json").write_text(Path("data.json").read_text().replace("a0071", "it's - so"))
    text = lines(objects()).replace("a0071", "It\u2019s\xa0\u2013 so")
    assert score("p.jsonl", text) == REPLIES


def test_a_first_reply_that_looks_like_a_header_is_kept():
    assert score("p.txt", "Reply, please\nb\nc\nd\n")[0] == "Reply, please"


@pytest.mark.parametrize("ending", ["", "\n", "\n\n\n"])
def test_a_blank_line_is_an_empty_reply_where_the_count_says_so(ending):
    assert score("p.txt", "a\n\nc\nd" + ending) == ["a", "", "c", "d"]


@pytest.mark.parametrize("rows", [2, 4])
@pytest.mark.parametrize("form", ["ids.jsonl", "plain.txt"])
def test_under_a_limit_the_file_may_cover_that_part_or_everything(form, rows):
    assert score(form, "\n".join(FORMS[form].split("\n")[:rows]), limit=1) == REPLIES[:2]


def without_ids(records):
    return [{key: r[key] for key in ("gold_response", "response")} for r in records]


O = objects()  # noqa: E741


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.jsonl", lines(O[:1] + O[2:]), "no reply for dialogue '007', round 2"),
        ("p.jsonl", lines(O + O[1:2]), "line 5: a second reply .* on line 2"),
        ("p.jsonl", lines([*O, O[3] | {"turn_id": 3}]), "line 5: .* no dialogue 'b', round 3"),
        ("p.jsonl", lines([O[0] | {"dialog_id": "z"}]), "line 1: the data has no dialogue 'z'"),
        ("p.jsonl", lines(without_ids(O[:1] + O[2:])), "line 2: the reference is 'ab1'"),
        ("p.jsonl", lines(without_ids(O[:1] + O)), "line 2: the reference is 'a0071'"),
        ("p.jsonl", lines([O[0] | {"response": None}]), "line 1: the reply must be text, not null"),
        ("p.jsonl", lines([O[0] | {"turn_id": 1.5}]), "line 1: the round must be a whole number"),
        ("p.jsonl", lines([O[0] | {"output": "x"}]), "could each be the reply"),
        ("p.jsonl", lines([{"answer": "x"}]), "line 1: no reply here"),
        ("p.jsonl", '"a"\n{}\n"c"\n"d"\n', "line 2: no reply here"),
        ("p.jsonl", '"a"\n{"response": "b"\n"c"\n', "line 2: not valid JSON"),
        ("p.jsonl", '"\\ud83d"', "line 1: .*surrogate"),
        ("p.json", '[\n"a",\n3]', "line 3: expected a reply"),
        ("p.json", '["a", "b", "c", "d"', "not valid JSON"),
        ("p.json", "[" * 100_000, "too deep"),
        ("p.txt", "a\nb\nc\n", "no reply for dialogue 'b', round 2"),
        ("p.txt", "a\nb\nc\nd\ne\n", "5 replies for 4 rounds.* line 5"),
        ("p.txt", "", "covers 0 of 4"),
        ("p.txt", "a\ncafé".encode("cp1252"), "line 2: not UTF-8"),
        ("p.txt", "a\nb".encode("utf-16"), "line 1: not UTF-8"),
        ("p.txt", "a" * 50_001, "line 1: .* limit of 50,000"),
        ("p.txt", "a" * 4_000_001, "line 1: .* limit of 4,000,000"),
        ("p.tsv", "query\tresponse\nu0072\ta\n", "line 2: the query is 'u0072'"),
        ("p.csv", "round,response\n1,a\n1,b\n", "line 3: round 1 stands where"),
        ("p.csv", "response\n0,a\n1,b\n", "line 2: 2 cells.*'0,a'"),
        ("p.csv", "round,response\n1,well, no\n", "line 2: 3 cells"),
        ("p.csv", "round,response\n1.000,a\n", "line 2: the round must be a whole number"),
        ("p.csv", "dialogue,response\n007,a\n,b\n", "line 3: other rows name their dialogue"),
        ("p.csv", "response\na\n#NAME?\nc\nd\n", "line 3: .*a spreadsheet's error"),
        ("p.txt", "a\nb\nErr:509\nd\n", "line 3: .*a spreadsheet's error"),
        ("p.txt", "q\ta\nq\tb\nq\tc\nq\td\n", "every line has a tab"),
        ("p.txt", "1. a\n2. b\n3. c\n4. d\n", "the lines are numbered"),
        ("p.txt", "0,a\n1,b\n2,c\n3,d\n", "the lines are numbered"),
        ("p.txt", "{'response': 'a'}\n" * 4, "a Python value"),
        ("p.txt", 'a\n"well, no"\nc\nd\n', "quoted as a spreadsheet's cells"),
        ("p.txt", 'a, b\n"say ""hi"""\nc\nd\n', "quoted as a spreadsheet's cells"),
        ("p.txt", "{\\rtf1 a\nb\nc\nd}", "rich text"),
        ("p.xlsx", b"PK\3\4\0", "a workbook. Save its sheet as CSV"),
        ("p.jsonl", '```json\n"a"\n```', "line 1: not valid JSON.*```json"),
        ("p.jsonl", '{"reply": "a", "reply": "b"}', "line 1: an object has 'reply' twice"),
        ("p.csv", 'response\na\n"open\nb\n', "line 3: .*quotation mark"),
        ("p.csv", "response,Response\na,b\n", "two columns are named"),
        ("p.csv", "a\nb\nc\nd\n", "no header"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_file_is_an_error_that_names_the_first_bad_row(name, content, message):
    with pytest.raises(harness.InputError, match=message):
        score(name, content)
    assert not Path("runs").exists()


def test_a_file_past_the_limit_is_refused_unread():
    with Path("huge.txt").open("wb") as file:
        file.truncate(files.MAX_FILE_BYTES + 1)
    with pytest.raises(harness.InputError, match="larger than the limit"):
        harness.score("custom", "huge.txt", data="data.json")


def test_a_runs_own_samples_can_be_scored():
    gold = harness.run("custom", "gold", data="data.json", metrics="f1")
    again = harness.score("custom", gold.path / "samples.jsonl", data="data.json", metrics="f1")
    assert again.results.metrics == gold.results.metrics
