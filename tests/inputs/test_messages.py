"""Files and values that cannot be used are refused in their owner's words."""

import bz2
import gzip
import lzma
import pickle
from pathlib import Path

import pytest

import harness
from harness import InputError
from harness.data.predictions import read_predictions
from harness.models.names import resolve
from harness.options import DataOptions
from tests.tasks.test_readers import HI, first, load


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("d.jsonl.gz", gzip.compress(b"{}"), "compressed with gzip. Unpack"),
        ("d.jsonl", bz2.compress(b"{}"), "compressed with bzip2"),
        ("d.xz", lzma.compress(b"{}"), "compressed with xz"),
        ("d.parquet", b"PAR1\x15\0PAR1", "a Parquet file. Export it as JSON Lines"),
        ("d.zip", b"PK\3\4\0", "a zip archive"),
        ("d.docx", b"PK\3\4\0", "a word processor's document"),
        ("d.pkl", pickle.dumps([]), "a Python pickle"),
        ("d.jsonl", b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_text_is_called_what_it_is(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load("custom", data=name)
    with pytest.raises(InputError, match=message):
        read_predictions(Path(name))


@pytest.mark.parametrize(
    ("name", "message"),
    [("bot.Q4.gguf", "a GGUF file.*openai:NAME"), ("model.safetensors", "Name the folder")],
)
def test_a_single_file_is_no_model(name, message):
    Path(name).write_bytes(b"GGUF")
    with pytest.raises(InputError, match=message):
        harness.run("custom", name, sample=True, metrics="f1")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"persona": {"name": "Ode"}}, "persona: expected a list or text, not an object"),
        ({"persona": [["a"]]}, "persona.0: expected text, not a list"),
        (
            {"persona": "a" * 50_001},
            "persona: a text is longer than the limit of 50,000 characters",
        ),
        ({"messages": "hi"}, "messages: expected a list, not text"),
        ({"messages": [{"role": "user"}]}, "messages.0: it has no content"),
        ({"group": ["a"]}, "group: expected text or a number"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_value_of_the_wrong_kind_is_named(fields, message):
    with pytest.raises(InputError) as error:
        load("custom", [{"messages": [HI]} | fields])
    assert str(error.value) == f"file, line 1: {message}."


def test_pydantics_terms_stay_out_of_other_messages():
    with pytest.raises(InputError, match=r"target: expected at most 2 items\.$"):
        load("topdial", [first("topdial.jsonl", target=["a", "b", "c"])])
    with pytest.raises(InputError, match=r"^Invalid data: expected a path, not a list\.$"):
        DataOptions.parse({"data": ["a"]})


@pytest.mark.parametrize(
    "value", ["[" * 5000 + "]" * 5000, "{a=" * 5000 + "1" + "}" * 5000], ids=len
)
def test_deep_toml_is_refused(value):
    Path("harness.toml").write_text(f"[models]\nbot = {value}\n")
    with pytest.raises(InputError, match=r"harness\.toml: .*nested too deeply"):
        resolve("bot")


@pytest.mark.parametrize("depth", [300, 900, 1400, 100_000])
def test_deep_json_is_refused(depth):
    Path("p.jsonl").write_text('{"reply": ' + "[1," * depth + "1" + "]" * depth + "}")
    with pytest.raises(InputError, match=r"line 1: .*(nested too deeply|must be text)"):
        read_predictions(Path("p.jsonl"))
