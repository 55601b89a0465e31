"""The blind page for human raters. Which run is on which side is known only to the two folders."""

from pathlib import Path

from harness.comparison.pairwise.pair import CRITERIA, Item, Pair
from harness.hashing import fingerprint
from harness.report.page import render_page, to_script
from harness.util.atomic import FileKind

from .masking import Masker

FORMAT = 2
"""In format 1, sides were balanced over all the dialogues, whichever of them a page showed."""
KIND = "dialogue-harness ratings"
PAGE = FileKind("a page for raters", r"<!doctype html>.*<title>Compare conversations</title>")

_TEMPLATE = Path(__file__).parent / "assets" / "annotate.html"


def study_id(pair: Pair) -> str:
    """A hash that ties ratings to their runs, and is no clue to the sides."""
    return fingerprint([pair.id, "study"])


def first_on_left(pair: Pair, format_: int = FORMAT) -> dict[str, bool]:
    """Whether the first run is on the left, by dialogue. It is in half of any page's dialogues."""
    ids, turned = [item.id for item in pair.items], pair.digests[0] > pair.digests[1]
    block = len(ids) if format_ == 1 else 2
    sides: dict[str, bool] = {}
    for start in range(0, len(ids), block):
        places = ids[start : start + block] + ([""] if start + block > len(ids) else [])
        shuffled = sorted(places, key=lambda id_: fingerprint([pair.id, id_]))
        sides |= {id_: bool(place % 2) == turned for place, id_ in enumerate(shuffled)}
    return sides


def to_html(pair: Pair, limit: int | None, masker: Masker) -> str:
    sides = first_on_left(pair)
    data = {
        "header": {"kind": KIND, "format": FORMAT, "study": study_id(pair)},
        "caveat": pair.caveat,
        "criteria": {name: [c.title, c.question] for name, c in CRITERIA.items()},
        "dialogues": [_blind(item, sides[item.id], masker) for item in pair.items[:limit]],
    }
    return render_page(_TEMPLATE, ["annotate"], data=to_script(data))


def _blind(item: Item, first_left: bool, masker: Masker) -> dict[str, object]:
    told = "\n".join(item.instructions)
    return {
        "id": item.id,
        "instructions": item.instructions,
        "criteria": item.criteria,
        "sides": [
            [(who, masker.mask(text, told) if who == "agent" else text) for who, text in transcript]
            for transcript in item.transcripts[:: 1 if first_left else -1]
        ],
    }
