"""Undoes what word processors, phones and models do to punctuation, so that texts compare."""

import unicodedata

_PLAIN = {
    "'": "\u2018\u2019\u201a\u201b\u2039\u203a\u2032\u02bc\xb4",
    '"': "\u201c\u201d\u201e\u201f\xab\xbb\u2033",
    "-": "\u2010\u2011\u2012\u2013\u2212",
    "--": "\u2014\u2015",
    ".": "\u3002\uff61",
    "": "\xad\u200b\u200e\u200f\u2060\ufeff",  # soft hyphens and other marks that do not show
}
_TABLE = {ord(mark): plain for plain, marks in _PLAIN.items() for mark in marks}


def untypeset(text: str) -> str:
    """The text as typed on a plain keyboard: straight quotes, hyphens and no full-width forms."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text.translate(_TABLE))
