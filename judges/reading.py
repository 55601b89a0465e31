"""Reads a rating of 1 to 10 from a judge's words. What is in any doubt gives none."""

import re

LOWEST, HIGHEST = 1, 10

_NUMBER = r"(?<![\w.,/])[-+\u2212]?\d{1,9}(?:[.,]\d{1,9})?(?!\w)"
_THINKING = re.compile(r"\A.*</think(?:ing)?>", re.DOTALL)
_DECORATION = re.compile(r"""</?(?:score|rating|answer)>|\\boxed|[*_`#"\[\](){}$]""")
_SCALE = re.compile(
    r"(?:on )?(?:an? |the )?(?:scale (?:of|from) |from |between )?"
    r"\b1 ?(?:to|and|-|\u2013) ?10\b(?: scale)?"
)
_OTHER_SCALE = re.compile(rf"{_NUMBER} ?(?:/|out of) ?(?!10\b)\d")
_CHOICE = re.compile(
    rf"{_NUMBER}(?:/10)?,? ?(?:(?:or|to|and|maybe|perhaps|even|an?|,|-|\u2013) ?)+(?<!\d,)\d|\d\?"
)
_LINKS = r"(?:is|of|would|be|it|this|that|the|reply|response|an?|as|at|solid)"
_RATINGS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        # On a line of its own, or before its explanation. "1. " would begin a list.
        rf"^ ?({_NUMBER})(?: ?[.!]? ?$| ?[,:\u2013\u2014-] (?!\d)|(?<!\b1)\. )",
        rf"\b(?:score|rating|rated?|give|verdict|answer|consistency|scale)(?: {_LINKS})*"
        rf" ?[:=]?\s*({_NUMBER})(?= ?(?:$|[^\w %]|(?:out of|because|since|as|for)\b))",
        rf"({_NUMBER}) ?(?:/|out of) ?10\b",
    )
]
_DENIAL = re.compile(r"(?:\b(?:not|cannot|never|unable|refuse)|n['\u2019]t)\b[^.!?:;,\n]*$")


def read_rating(answer: str) -> int | None:
    """A number counts only where it is given as the rating, and all such numbers must agree."""
    text = _DECORATION.sub("", _THINKING.sub("", answer.lower()))
    text = _SCALE.sub(" scale", re.sub(r"[^\S\n]+", " ", text))
    if "<think" in text or _OTHER_SCALE.search(text) or _CHOICE.search(text):
        return None
    found = [match for pattern in _RATINGS for match in pattern.finditer(text)]
    if any(_DENIAL.search(text, max(0, m.start(1) - 80), m.start(1)) for m in found):
        return None
    values = {float(m[1].replace(",", ".").replace("\u2212", "-")) for m in found}
    if len(values) == 1 and (value := values.pop()).is_integer() and LOWEST <= value <= HIGHEST:
        return int(value)
    return None
