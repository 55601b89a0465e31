"""The blind page for human raters. Which run is on which side is known only to the two folders."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from harness.comparison.pairwise.pair import CRITERIA, Item, Pair
from harness.hashing import fingerprint
from harness.report.page import render_page, to_script
from harness.util.atomic import FileKind

log = logging.getLogger(__name__)

FORMAT = 1
KIND = "dialogue-harness ratings"
MASK = "[model]"
PAGE = FileKind("a page for raters", r"<!doctype html>.*<title>Compare conversations</title>")

_TEMPLATE = Path(__file__).parent / "assets" / "annotate.html"
_SHORTEST_NAME = 4


def study_id(pair: Pair) -> str:
    """A hash that ties ratings to their runs, and is no clue to the sides."""
    return fingerprint([pair.id, "study"])


def first_on_left(pair: Pair) -> dict[str, bool]:
    """Whether the first run is on the left, by dialogue. It is in half of them."""
    ids = sorted((item.id for item in pair.items), key=lambda id_: fingerprint([pair.id, id_]))
    turned = pair.digests[0] > pair.digests[1]
    return {id_: bool(place % 2) == turned for place, id_ in enumerate(ids)}


def to_html(pair: Pair, limit: int | None) -> str:
    sides, names = first_on_left(pair), sorted(set(_names(pair)), key=len, reverse=True)
    shown = [_blind(item, sides[item.id], names) for item in pair.items[:limit]]
    data = to_script(
        {
            "header": {"kind": KIND, "format": FORMAT, "study": study_id(pair)},
            "caveat": pair.caveat,
            "criteria": {name: [c.title, c.question] for name, c in CRITERIA.items()},
            "dialogues": shown,
        }
    )
    if MASK in data:
        log.info("A model's name in a transcript is shown as %s.", MASK)
    return render_page(_TEMPLATE, ["annotate"], data=data)


def _blind(item: Item, first_left: bool, names: list[str]) -> dict[str, object]:
    # A name that the instruction has too is an ordinary word there.
    known = " ".join(item.instructions).lower()
    hidden = "|".join(re.escape(name) for name in names if name.lower() not in known) or "(?!)"
    pattern = re.compile(rf"(?<!\w)(?:{hidden})(?!\w)", re.IGNORECASE)
    return {
        "id": item.id,
        "instructions": item.instructions,
        "criteria": item.criteria,
        "sides": [
            [(speaker, pattern.sub(MASK, text)) for speaker, text in transcript]
            for transcript in item.transcripts[:: 1 if first_left else -1]
        ],
    }


def _names(pair: Pair) -> Iterator[str]:
    """What the two models may call themselves: `SmolLM2-135M`, `SmolLM2` or `SmolLM`."""
    for run in pair.runs:
        if source := str(run.manifest.provider.get("source", "")):
            name = Path(source).name.rpartition(":")[2]
            family = name.partition("-")[0]
            forms = (name, family, family.rstrip("0123456789."))
            yield from (form for form in forms if len(form) >= _SHORTEST_NAME)
