"""A task's dialogues as examples: each real reply, and replies that would be out of character."""

from collections.abc import Iterable, Iterator, Sequence
from random import Random

from harness.classifier import Contrast
from harness.dialogue import Dialogue, Round

from .spec import LabelledPassage

INCONSISTENT, CONSISTENT = LABELS = ("inconsistent", "consistent")


def contrast_examples(
    contrast: Contrast,
    dialogues: Sequence[Dialogue],
    negatives: int,
    random: Random,
    most_turns: int | None = None,
    reserve: Sequence[Dialogue] = (),
) -> Iterator[LabelledPassage]:
    """Yield each real reply and its negatives, which `reserve` lends if `dialogues` hold none."""
    offers = [contrast.negatives(dialogues), contrast.negatives(reserve)]
    rounds = [(n, r) for n, d in enumerate(dialogues) for r in d.rounds() if r.reference]
    if most_turns and most_turns < len(rounds):
        rounds = random.sample(rounds, most_turns)
    for source, round_ in rounds:
        drawn = (_take(offer(round_, negatives, random), negatives, round_) for offer in offers)
        # A context that only ever came with its real reply would give the answer away.
        if wrong := next(filter(None, drawn), None):
            context = contrast.context(round_)
            yield LabelledPassage(context._replace(second=round_.reference), CONSISTENT, source)
            yield from (
                LabelledPassage(context._replace(second=w), INCONSISTENT, source) for w in wrong
            )


def _take(offered: Iterable[str], count: int, round_: Round) -> list[str]:
    """Up to `count` distinct lines, none of which the agent really says in this dialogue."""
    seen = {"", *(t.text.casefold() for t in round_.dialogue.turns if t.speaker == "agent")}
    taken: list[str] = []
    for line in offered:
        if line.casefold() not in seen:
            seen.add(line.casefold())
            taken.append(line)
            if len(taken) == count:
                break
    return taken
