"""Words each dialogue's instruction, and refuses data whose instruction would be lost."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import Field

from harness.data.files import canonical, clean_text
from harness.data.records import spelling
from harness.data.templating import load_template
from harness.dialogue import Dialogue
from harness.errors import InputError
from harness.options import DataOptions, Settings

_SUGGESTS = re.compile(
    r"^sys|prompt|instruct|context|charact|^char(?:$|desc|def|card|sheet)|persona(?!l$)|^role"
    r"|scenario|preamble|backstory|background|profile|guideline|^(?:rules|card|bio|developer)$"
)
_ONLY_ABOUT = re.compile(
    r"^user|(?:ids?|tokens|count|length|window|version|hash|fingerprint|type|file|path|url)$"
)
"""Names that instruct nobody, such as `prompt_id`, `system_fingerprint` or `user_profile`."""


class KnowledgeOptions(Settings):
    """Data"""

    knowledge: bool = Field(False, description="Add TopDial's knowledge to the instruction.")


def instruct(dialogues: Sequence[Dialogue], path: Path, options: DataOptions) -> Iterator[Dialogue]:
    """The dialogues, instructed by the file at `path`.

    A dialogue keeps an instruction of its own, unless the user named the file.
    """
    with_knowledge = KnowledgeOptions.of(options).knowledge
    render = load_template(path, {name for dialogue in dialogues for name in dialogue.extras})
    for dialogue in dialogues:
        if dialogue.instruction and not options.instructions:
            yield dialogue
            continue
        given = {"instruction": dialogue.instruction, "with_knowledge": with_knowledge}
        try:
            text = render(dialogue.fields | given)
            instruction = clean_text(text) if options.instructions else canonical(text)
        except ValueError as error:
            raise InputError(f"{path}, for dialogue {dialogue.id!r}: {error}.") from None
        if not instruction and not options.instructions:
            _require_none_lost(dialogue)
        yield replace(dialogue, instruction=instruction)


def _require_none_lost(dialogue: Dialogue) -> None:
    said = {turn.text for turn in dialogue.turns}  # some data repeats the first query as `prompt`
    for key, value in dialogue.extras.items():
        inner = value.items() if isinstance(value, dict) else ()
        places = [(key, key, value), *((f"{key}.{name}", name, item) for name, item in inner)]
        for place, name, content in places:
            if _suggests_instruction(name) and _has_words(content, said):
                raise InputError(
                    f"Dialogue {dialogue.id!r} has no instruction, and its field {place!r} is not "
                    "read as one. If the model should be told it, name it `instruction`, or pass "
                    f"--instructions with a file that has {{{{ {place} }}}}. "
                    "If not, rename the field."
                )


def _suggests_instruction(name: str) -> bool:
    return bool(_SUGGESTS.search(spelling(name))) and not _ONLY_ABOUT.search(spelling(name))


def _has_words(value: object, said: set[str]) -> bool:
    if isinstance(value, str):
        return bool(value.strip()) and canonical(value).strip() not in said
    return isinstance(value, list | dict) and bool(value)
