"""`harness annotate`."""

import json
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from pydantic import Field

from harness.cli.console import say, show
from harness.cli.flags import JsonFlag
from harness.errors import InputError
from harness.options import Names, Settings

if TYPE_CHECKING:
    from harness.comparison.pairwise.pair import Pair

HUMAN = "human.json"

_MISSING_SHOWN = 5


class AnnotateOptions(Settings):
    """The page"""

    out: Path | None = Field(None, description="Where to write it. Default: annotate.html.")
    limit: int | None = Field(None, ge=1, description="Show only the first N dialogues.")
    hide: Names | None = Field(
        None, description="More names to hide in replies, separated by commas."
    )
    vary: Literal["instructions"] | None = Field(
        None, description="Allow the instructions to differ. Raters then see both, unlabelled."
    )


def annotate(
    a: Annotated[Path, typer.Argument(help="A run folder.")],
    b: Annotated[Path, typer.Argument(help="Another, on the same dialogues.")],
    options: AnnotateOptions,
    ratings: Annotated[
        list[Path] | None, typer.Argument(help="The files that raters saved, to merge them.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a blind side-by-side page for human raters, or merge their ratings."""
    from harness.comparison.pairwise.pair import Pair

    if ratings and (options.out or options.limit or options.hide):
        raise InputError("--out, --limit and --hide are for writing the page, not for merging.")
    pair = Pair.of(a, b, options.vary is not None)
    if pair.digests[0] == pair.digests[1]:
        raise InputError(f"{a} and {b} hold the same run.")
    for note in pair.notes:
        say(note, "yellow")
    if ratings:
        _merge(pair, ratings, as_json)
    else:
        _write_page(pair, options, as_json)


def _write_page(pair: Pair, options: AnnotateOptions, as_json: bool) -> None:
    from harness.util.atomic import save

    from .masking import MASK, Masker
    from .page import PAGE, to_html

    out = (options.out or Path("annotate.html")).expanduser()
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {out} must end in .html.")
    masker = Masker(pair.runs, options.hide or ())
    save(out, to_html(pair, options.limit, masker), PAGE)
    count = len(pair.items[: options.limit])
    if as_json:
        print(json.dumps({"page": str(out), "dialogues": count, "hidden": masker.hidden}))
    hidden = ", ".join(f"{name} ({times:,})" for name, times in masker.hidden.most_common())
    say(f"Shown as {MASK} in the replies: {hidden or 'nothing'}. --hide adds more names.")
    say(f"Saved {count:,} dialogue{'' if count == 1 else 's'} in {out}. Send it to each rater.")
    say("To merge their ratings, name the files that they save after the two runs.", "dim")


def _merge(pair: Pair, paths: list[Path], as_json: bool) -> None:
    from harness.cli.report import show_preferences
    from harness.comparison.pairwise.preferences import judges_of, summarise
    from harness.comparison.pairwise.votes import Votes
    from harness.util.lock import hold

    from .ratings import add_raters, merge

    votes, missing = merge(pair, [path.expanduser() for path in paths])
    path = pair.folder / HUMAN
    with hold(path.parent):
        if path.exists():
            votes = add_raters(Votes.read(path).seen_from(pair.digests[0]), votes, path)
        votes.write(path)
    found = summarise(votes, judges_of(pair))
    answered = {
        (rater, dialogue, question)
        for rater, answers in votes.by_voter().items()
        for (question, dialogue), choice in answers.items()
        if choice
    }
    missing = [gap for gap in missing if gap not in answered]
    for rater, group in groupby(missing, lambda gap: gap.rater):
        gaps = [f"{gap.question} in dialogue {gap.dialogue!r}" for gap in group]
        more = ", and more that --json lists" if len(gaps) > _MISSING_SHOWN else ""
        named = ", ".join(gaps[:_MISSING_SHOWN])
        say(f"{rater!r} left {len(gaps):,} unanswered: {named}{more}.", "yellow")
    models = [run.results.model for run in pair.runs]
    if as_json:
        extra = {"models": models, "missing": [gap._asdict() for gap in missing]}
        print(json.dumps(found.model_dump(mode="json") | extra, indent=2))
    else:
        for side, model, run in zip("AB", models, pair.runs, strict=True):
            show(f"{side}: {model} ({run.path})", "bold")
        show_preferences(found)
    say(f"Saved in {path}", "dim")
