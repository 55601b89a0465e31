"""Reads a rating of 1 to 10, or a choice, from a judge's words. What is in any doubt gives none."""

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
_LIST = re.compile(r"^ ?1\. .*", re.MULTILINE | re.DOTALL)
_ITEM = re.compile(r"^ ?\d+\. (?=\S)", re.MULTILINE)
_LINKS = r"(?:is|of|would|be|it|this|that|the|reply|response|an?|as|at|solid)"
_RATINGS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        # On a line of its own, or before its explanation.
        rf"^ ?({_NUMBER})(?: ?[.!]? ?$| ?[,:\u2013\u2014-] (?!\d)|\. )",
        rf"\b(?:score|rating|rated?|give|verdict|answer|consistency|scale)(?: {_LINKS})*"
        rf" ?[:=]?\s*({_NUMBER})(?= ?(?:$|[^\w %]|(?:out of|because|since|as|for)\b))",
        rf"({_NUMBER}) ?(?:/|out of) ?10\b",
    )
]
_NOUN = r"(?:conversation|dialogue|transcript|agent|option)"
_SIDE = rf"(?:the |an? (?=tie)|{_NOUN} )?\b(a|b|tie|first|second)\b(?: one| {_NOUN})?"
_CLOSE = r"(?= ?(?:$|[.!,;\u2013\u2014-](?!\w)|(?:because|since|as)\b))"
_LABEL = r"\b(?:verdict|answer|winner|choice|choose|prefer|it's|it is)(?: is)?"
_EITHER = re.compile(r"\b(?:a|b|tie),? ?(?:or|/|,) ?(?:a|b|tie)\b(?! \w)")
_CHOICES = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        # A comma may as well begin a remark on that side: "A, however, drifts".
        rf"^ ?{_SIDE}(?: ?[.!]? ?$|\. |, (?=(?:because|since|as)\b)| [\u2013\u2014-] )",
        rf"{_LABEL} ?:?\s*{_SIDE}{_CLOSE}",
        rf"(?:^|(?<=[.,!] )){_SIDE} (?:is (?:the )?better(?: one)?|wins){_CLOSE}",
    )
]
_SIDES = {"a": "A", "first": "A", "b": "B", "second": "B", "tie": "Tie"}
_REFUSAL = re.compile(
    r"(?:\bcannot|\bcan['\u2019]t|\bwon['\u2019]t|\b(?:unable|not able|refuse|decline) to) "
    r"(?:rate|score|judge|evaluate|assess|choose|decide)\b"
)
_DENIAL = re.compile(r"(?:\b(?:not|cannot|never|unable|refuse)|n['\u2019]t)\b[^.!?:;,\n]*$")


def read_rating(answer: str) -> int | None:
    """A number counts only where it is given as the rating, and all such numbers must agree."""
    text = _SCALE.sub(" scale", _plain(answer))
    if _is_withheld(text) or _OTHER_SCALE.search(text) or _CHOICE.search(text):
        return None
    text = _LIST.sub(lambda found: _ITEM.sub("- ", found[0]), text)  # its numbers rate nothing
    found = [match for pattern in _RATINGS for match in pattern.finditer(text)]
    if any(map(_is_denied, found)):
        return None
    values = {float(m[1].replace(",", ".").replace("\u2212", "-")) for m in found}
    if len(values) == 1 and (value := values.pop()).is_integer() and LOWEST <= value <= HIGHEST:
        return int(value)
    return None


def read_choice(answer: str) -> str | None:
    """A, B or Tie. A side counts only where it is given as the verdict, and all must agree."""
    text = _plain(answer)
    found = [match for pattern in _CHOICES for match in pattern.finditer(text)]
    if _is_withheld(text) or _EITHER.search(text) or any(map(_is_denied, found)):
        return None
    sides = {_SIDES[match[1]] for match in found}
    return sides.pop() if len(sides) == 1 else None


def _plain(answer: str) -> str:
    return re.sub(r"[^\S\n]+", " ", _DECORATION.sub("", _THINKING.sub("", answer.lower())))


def _is_withheld(text: str) -> bool:
    return "<think" in text or bool(_REFUSAL.search(text))


def _is_denied(match: re.Match[str]) -> bool:
    return bool(_DENIAL.search(match.string, max(0, match.start(1) - 80), match.start(1)))
