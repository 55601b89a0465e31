"""Reads a judge's answer: a JSON object, a fixed last line, or the verdict and nothing else.

Prose is never searched for a verdict, because it may be quoting the text that is being judged.
"""

import json
import re

_FENCED = re.compile(r"```\w*\n(.*)```", re.DOTALL)
_DECORATION = re.compile(r"</?(?:score|rating|answer|verdict)>|\\boxed|[*_#\[\](){}$]")
_ANY_LABEL = r"(?:(?:final |overall )?[^\W\d]+|on a scale of)(?: 1 ?(?:-|to) ?10)? ?[:=] ?"
_RATING = r"(10|[1-9])(?:\.0)?(?: ?(?:/|out of) ?10)?"
_CHOICE = r"(?:conversation )?(a|b|tie)"


def read_rating(answer: str) -> int | None:
    """The rating from 1 to 10 that an answer gives, or None."""
    found = _read(answer, ("rating", "score"), _RATING)
    return int(found) if found else None


def read_choice(answer: str) -> str | None:
    """Which of A, B and Tie an answer gives, or None."""
    found = _read(answer, ("verdict", "answer", "winner"), _CHOICE)
    return found.capitalize() if found else None


def read_reason(answer: str) -> str | None:
    """The `reason` of an answer that is a JSON object, or None."""
    return storable((read_object(answer) or {}).get("reason"))


def read_object(answer: str) -> dict[str, object] | None:
    """The JSON object that is the whole answer, or None."""
    return _as_object(_unfenced(answer))


def storable(value: object) -> str | None:
    """A JSON value if it is text. JSON can spell half a surrogate pair, which no file can store."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else None


def _unfenced(answer: str) -> str:
    fenced = _FENCED.fullmatch(answer.strip())
    return fenced[1] if fenced else answer.strip()


def _read(answer: str, labels: tuple[str, ...], value: str) -> str | None:
    answer = _unfenced(answer.lower())
    if (fields := _as_object(answer)) is not None:
        given = {str(fields[label]) for label in labels if label in fields}
        found = re.fullmatch(value, given.pop()) if len(given) == 1 else None
        return found[1] if found else None
    plain = _DECORATION.sub("", answer)
    lines = [" ".join(line.split()) for line in plain.split("\n") if line.strip()]
    found = re.fullmatch(rf"(?:{_ANY_LABEL})?{value}[.!]?", " ".join(lines).strip('"`'))
    # A line that follows a colon is being quoted.
    if not found and len(lines) > 1 and not lines[-2].endswith(":"):
        label = "|".join(labels)
        found = re.fullmatch(rf"(?:final |overall )?(?:{label}) ?: ?{value}[.!]?", lines[-1])
    return found[1] if found else None


def _as_object(answer: str) -> dict[str, object] | None:
    try:
        parsed = json.loads(answer)
    except ValueError, RecursionError:
        return None
    return parsed if isinstance(parsed, dict) else None
