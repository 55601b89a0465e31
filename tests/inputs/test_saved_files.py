"""Templates, baselines and `harness.toml`, as editors and Windows leave them."""

import json
import unicodedata
from importlib.resources import files
from pathlib import Path

import pytest

from harness import InputError
from harness.adapters.hf.chat import BUILT_IN
from harness.comparison.baseline import Baseline
from harness.data.templating import load_template, read_template
from harness.judges.rubric import Rubric
from harness.models.names import resolve
from harness.options import DataOptions
from harness.plugins import registry

TASK = registry.TASKS.get("personachat")
WINDOWS = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no last line end": str.rstrip,
    "blank lines at the end": lambda text: text + "\n \n\n",
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
}
PASTED = WINDOWS | {
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
}


def save(name, text):
    Path(name).write_bytes(text.encode())
    return Path(name)


@pytest.mark.parametrize("how", PASTED)
def test_an_instruction_template_gives_the_same_instructions(how):
    text = "Café.\n" + (files("harness.tasks") / "instructions" / "personachat.jinja").read_text()
    clean, saved = (
        TASK.load(DataOptions(sample=True, instructions=save("t.jinja", source))).dialogues
        for source in (text, PASTED[how](text))
    )
    assert saved == clean


@pytest.mark.parametrize("how", PASTED)
def test_a_rubric_gives_the_same_question_and_signature(how):
    data = TASK.load(DataOptions(sample=True, limit=1))
    saved = Rubric(save("r.jinja", PASTED[how](TASK.rubric.read_text())), data)
    clean = Rubric(TASK.rubric, data)
    assert saved.question(data.rounds[1], "hi") == clean.question(data.rounds[1], "hi")
    assert saved.hash == clean.hash


@pytest.mark.parametrize("how", WINDOWS)
def test_a_chat_template_gives_the_same_prompts(how, tiny_model, cli):
    text = (
        "Café{% for m in messages %}\n{{ m.role + ': ' + m.content + eos_token -}}\n{% endfor %}\n"
        "{% if add_generation_prompt %}assistant:{% endif %}\n"
    )
    command = "prompts --task personachat --sample --limit 1 --template t.jinja --model"

    def prompts(source):
        save("t.jinja", source)
        return cli(command, tiny_model).out

    assert prompts(WINDOWS[how](text)) == prompts(text) != ""


def test_a_chat_templates_own_spaces_stay():
    assert read_template(save("t.jinja", "A: \n{{ x }} \nB: \n\n"), exact=True).count(" \n") == 3
    for path in BUILT_IN.values():
        assert read_template(path, exact=True) == path.read_text()


def test_a_list_is_shown_as_lines():
    assert load_template(save("t.jinja", "{{ persona }}"))({"persona": ["a", "b"]}) == "a\nb"


@pytest.mark.parametrize("how", WINDOWS)
def test_a_baseline_reads_the_same_after_a_formatter(how):
    path = Path(__file__).parents[2] / ".ci" / "baseline.json"
    text = json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True)
    assert Baseline.read(save("b.json", WINDOWS[how](text))) == Baseline.read(path)


@pytest.mark.parametrize("how", WINDOWS)
def test_the_project_file_reads_the_same(how):
    save("harness.toml", WINDOWS[how]("[models.bot]  # café\nmodel = 'C:\\new\\bot'\n"))
    assert resolve("bot").model == "C:\\new\\bot"


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("harness.toml", '"C:\\Users\\bot"', "line 2.*single quotes"),
        ("harness.toml", '"C:\\new\\bot"', "single quotes"),
        ("harness.toml", "\u201cgold\u201d", r"line 2.*\\u201c"),
        ("harness.toml", '\xa0"gold"', r"line 2.*\\xa0"),
        ("harness.toml.txt", '"gold"', "Rename harness.toml.txt to harness.toml"),
    ],
)
def test_a_slip_in_the_project_file_is_named(name, value, message):
    save(name, f"[models.bot]\nmodel = {value}\n")
    with pytest.raises(InputError, match=message):
        resolve("bot")
