"""Reads a Character Card, as JSON or inside a PNG image. Its text is only ever text."""

import base64
import logging
import re
import struct
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError, model_validator

from harness.character.schema import Name
from harness.data.files import clean_text, read_text
from harness.data.records import Text, json_records
from harness.errors import InputError, explain

log = logging.getLogger(__name__)

MAX_CARD_BYTES = 32 << 20

_PNG = b"\x89PNG\r\n\x1a\n"
_CHUNK_HEAD = struct.Struct(">I4s")
_CHECKSUM_BYTES = 4
_KEYWORDS = (b"ccv3", b"chara")
"""Those of the text chunks that hold a card. A V3 image keeps a V2 copy for older programs."""
_MACRO = re.compile(
    r"(?P<char>\{\{char\}\}|<bot>|<char>)|(?P<user>\{\{user\}\}|<user>)"
    r"|\{\{(?:original|(?://|comment:|hidden_key:)[^{}]*)\}\}|<start>",
    re.IGNORECASE,
)


class Sheet(NamedTuple):
    """What a file says of a character in prose."""

    name: str
    text: str
    """Who the character is."""
    instruction: str
    """What the bot is told: the text, and a card's examples of speech."""


class _CardPart(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value not in (None, "")}


class _Entry(_CardPart):
    content: Text = ""
    enabled: bool = True
    constant: bool = False


class _Lorebook(_CardPart):
    entries: list[_Entry] = Field(default_factory=list)


class _Card(_CardPart):
    name: Name
    nickname: Name = ""
    system_prompt: Text = ""
    description: Text = ""
    personality: Text = ""
    scenario: Text = ""
    post_history_instructions: Text = ""
    first_mes: Text = ""
    mes_example: Text = ""
    character_book: _Lorebook = Field(default_factory=_Lorebook)

    def filled(self, *sections: tuple[str, str]) -> str:
        """The sections that have text, each after its label, with the macros filled in."""
        names = {"char": self.nickname or self.name, "user": "User"}

        def fill(text: str) -> str:
            return clean_text(_MACRO.sub(lambda found: names.get(found.lastgroup or "", ""), text))

        texts = ((label, fill(text)) for label, text in sections)
        return "\n\n".join(label + text for label, text in texts if text)


def read_card(path: Path) -> Sheet:
    """The character in a card of version 1, 2 or 3."""
    if path.is_file() and path.stat().st_size > MAX_CARD_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_CARD_BYTES >> 20} MiB.")
    source = _embedded(path) if path.suffix.lower() == ".png" else read_text(path)
    match [record for _, record in json_records(source, path)]:
        case [{"data": {"name": _} as fields}] | [{"name": _, "description": _} as fields]:
            try:
                return _sheet(_Card.model_validate(fields), path)
            except ValueError as error:
                problem = explain(error) if isinstance(error, ValidationError) else error
                raise InputError(f"{path}: {problem}.") from None
    raise InputError(
        f"{path} is not a Character Card, which is one object with a name and a description. "
        "Write facts, rules and scripts in a .toml file, and name conversations with --logs."
    )


def _sheet(card: _Card, path: Path) -> Sheet:
    lore = [entry for entry in card.character_book.entries if entry.enabled]
    about = card.filled(
        ("", card.system_prompt),
        ("", card.description),
        ("Personality: ", card.personality),
        ("Scenario: ", card.scenario),
        *(("", entry.content) for entry in lore if entry.constant),
        ("", card.post_history_instructions),
    )
    speech = card.filled(
        ("Examples of how you speak:\n", card.mes_example),
        ("You have already greeted the user with:\n", card.first_mes),
    )
    if not about and not speech:
        raise ValueError("the card says nothing about its character")
    if keyed := sum(not entry.constant for entry in lore):
        log.warning("%s: lorebook entries that wait for a keyword are left out (%d).", path, keyed)
    text = f"You are {card.name}.\n\n{about}".strip()
    return Sheet(card.name, text, clean_text(f"{text}\n\n{speech}"))


def _embedded(path: Path) -> str:
    """The JSON in an image's text chunks. The picture itself is never decoded."""
    try:
        image = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if not image.startswith(_PNG):
        raise InputError(f"{path} is not a PNG image. Export the card again, as PNG or JSON.")
    texts, position = {}, len(_PNG)
    while position + _CHUNK_HEAD.size <= len(image):
        length, kind = _CHUNK_HEAD.unpack_from(image, position)
        start = position + _CHUNK_HEAD.size
        position = start + length + _CHECKSUM_BYTES
        if position > len(image):
            raise InputError(f"{path} is cut short. Download or export the card again.")
        if kind == b"IEND" or not kind.isalpha():
            break
        if kind == b"tEXt":
            keyword, _, text = image[start : start + length].partition(b"\0")
            texts[keyword.lower()] = text
    encoded = next((texts[keyword] for keyword in _KEYWORDS if keyword in texts), None)
    if encoded is None:
        raise InputError(
            f"{path} is an image with no Character Card in it. Editors and chat programs strip "
            "the card out, so use the original file or its JSON."
        )
    try:
        return base64.b64decode(encoded + b"==").decode("utf-8-sig")  # some writers do not pad
    except ValueError:
        raise InputError(f"The card in {path} is damaged: it is not text in Base64.") from None
