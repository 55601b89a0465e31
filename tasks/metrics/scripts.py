"""Prepares any script for the papers' tokenisers, which were made for English in ASCII."""

import re
import unicodedata

from harness.data.typesetting import untypeset
from harness.task import Dataset

_UNSPACED = re.compile(
    "["
    "\u0e00-\u0fff"  # Thai, Lao and Tibetan
    "\u1000-\u109f\u1780-\u17ff"  # Burmese and Khmer
    "\u1950-\u19df\u1a20-\u1aaf\u1b00-\u1b7f\ua980-\ua9df"  # Tai scripts, Balinese and Javanese
    "\u3005-\u3007\u3040-\u312f\u31a0-\u31ff\uff66-\uff9f"  # kana and bopomofo
    "\u2e80-\u2fdf\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
    "\ua000-\ua4cf"  # Yi
    "]"
)
_FOREIGN_SIGN = re.compile(r"[^\x00-\x7f\w\s]")


def split_characters(text: str) -> str:
    """The text with spaces around each character of a script that is written without them."""
    return text if text.isascii() else _UNSPACED.sub(r" \g<0> ", text)


def comparable(text: str, keep_punctuation: bool = True) -> str:
    """The text with plain punctuation, and with spaces between its units. ASCII is unchanged.

    Punctuation that has no ASCII form, such as a danda, is set apart from its word or dropped.
    """
    if text.isascii():
        return text

    def apart(sign: re.Match[str]) -> str:
        if not unicodedata.category(sign[0]).startswith("P"):
            return sign[0]
        return f" {sign[0]} " if keep_punctuation else " "

    return split_characters(_FOREIGN_SIGN.sub(apart, untypeset(text)))


def signed(signature: str, dataset: Dataset) -> str:
    """The signature, with a mark if the data has references that are split into characters.

    The whole file decides, and not the replies or a limit, so runs on it stay comparable.
    """
    split = any(
        not text.isascii() and speaker == "agent" and _UNSPACED.search(text)
        for dialogue in dataset.everything
        for speaker, text in dialogue.recorded
    )
    return f"{signature}|unspaced:chars" if split else signature
