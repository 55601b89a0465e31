"""The patterns of `forbid` and `accept`: whole words, or a regular expression between slashes."""

import math
import unicodedata
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

import regex

TIME_LIMIT = 1.0
"""Seconds that one pattern may take on one reply."""
MAX_REPEATS = 100_000
"""The most that an expression's counts may multiply to. Compiling writes each repeat out."""

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""The scripts in which no space need mark where a word ends."""
LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]"
"""A character that carries on a word, in the syntax of `regex.VERSION1`."""

_TYPESET = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u2032\u02bc", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f\u00ab\u00bb", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
)
_INVISIBLE = regex.compile(r"\p{Cf}")
_GRAPHEME = regex.compile(r"\X")
_LETTER = regex.compile(LETTER, regex.VERSION1)
_EXPRESSION = regex.compile(r"/(.*)/([gimsu]*)", regex.DOTALL)
_GAP = r"[\s*_-]"
"""What may stand between two words of a phrase: spaces, a hyphen, or Markdown's emphasis."""


class PatternTimeout(Exception):
    """A pattern ran into its time limit, so nobody knows whether it matches."""


@dataclass(frozen=True)
class Pattern:
    """A compiled pattern. It ignores case, and how the text is typeset."""

    text: str
    expression: regex.Pattern[str]

    def search(self, reply: str) -> tuple[int, int] | None:
        """Where the first match starts and ends in the reply. Raises `PatternTimeout`."""
        try:
            found = self.expression.search(fold(reply), timeout=TIME_LIMIT)
        except TimeoutError:
            raise PatternTimeout(f"The pattern {self.text} took over {TIME_LIMIT:g} s.") from None
        return unfolded(reply, *found.span()) if found else None


@lru_cache(maxsize=4096)
def compile_pattern(text: str) -> Pattern:
    """The pattern that whole words or a "/regex/" stand for. Raises `ValueError` for a bad one."""
    slashed = _EXPRESSION.fullmatch(text.strip())
    source = _expression(*slashed.groups()) if slashed else _whole_words(text)
    version = regex.VERSION0 if slashed else regex.VERSION1
    try:
        pattern = Pattern(text, regex.compile(source, regex.IGNORECASE | regex.FULLCASE | version))
        if pattern.search(""):
            raise ValueError(f"The pattern {text!r} matches even an empty reply.")
    except (regex.error, RecursionError, PatternTimeout) as error:
        raise ValueError(f"{text} is not a valid regular expression: {error}.") from None
    return pattern


def fold(text: str) -> str:
    """The text with plain quotes, dashes and letter forms, and without invisible characters."""
    if text.isascii():
        return text
    return _INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).translate(_TYPESET)


def unfolded(text: str, start: int, end: int) -> tuple[int, int]:
    """The place in a text of what lies between `start` and `end` in its folded form."""
    if text.isascii():
        return start, end
    pieces = _GRAPHEME.findall(text)
    folded = [0, *accumulate(len(fold(piece)) for piece in pieces)]
    places = [0, *accumulate(map(len, pieces))]
    last = min(bisect_left(folded, end), len(pieces))
    return places[bisect_right(folded, start) - 1], places[last]


def _expression(source: str, flags: str) -> str:
    counts = regex.findall(r"(?<!\\)\{(\d+)[,}]", source)
    if math.prod(max(int(count), 1) for count in counts) > MAX_REPEATS:
        raise ValueError(f"The counts in /{source}/ multiply to over {MAX_REPEATS:,}.")
    # A full-width question mark is text, and must not become the operator that it folds to.
    pieces = (p if fold(p) == p else regex.escape(fold(p)) for p in _GRAPHEME.findall(source))
    return "".join(f"(?{flag})" for flag in "ms" if flag in flags) + "".join(pieces)


def _whole_words(text: str) -> str:
    phrase = fold(text).strip()
    if not phrase:
        raise ValueError("A pattern cannot be empty.")
    words = regex.split(r"(?<=\w)[\s-]+(?=\w)", phrase)
    source = f"{_GAP}+".join(map(regex.escape, words))
    # The lookarounds for digits keep "58" from matching a part of "58.5" or "1,580".
    before = rf"(?<!{LETTER})(?!(?<=\d[.,])\d)" if _LETTER.match(phrase[0]) else ""
    after = rf"(?!{LETTER})(?!(?<=\d)[.,]\d)" if _LETTER.match(phrase[-1]) else ""
    return before + source + after
