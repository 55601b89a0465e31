"""A task's dialogues as examples: each real reply, and replies that would be out of character."""

from collections.abc import Iterable, Iterator, Sequence
from random import Random

from harness.classifier import Contrast
from harness.dialogue import Dialogue, Round

from .sentences import sentences
from .spec import LabelledPassage

INCONSISTENT, CONSISTENT = LABELS = ("inconsistent", "consistent")
COPIED = "copied"
"""The label of a line from the reply's own context.

It is a class of its own because a real reply lies between the two kinds of negative: it shares
more with its context than a stranger's line does, and less than a copy. With both kinds under one
label, that cue cancels out and training stalls.
"""
_COPIED_SHARE = 0.4


def contrast_examples(
    contrast: Contrast,
    dialogues: Sequence[Dialogue],
    negatives: int,
    random: Random,
    most_turns: int | None = None,
    reserve: Sequence[Dialogue] = (),
    copies: bool = False,
) -> Iterator[LabelledPassage]:
    """Yield each real reply and its negatives, which `reserve` lends if `dialogues` hold none.

    With `copies`, some of the task's negatives give way to recited, parroted and repeated lines.
    Without them an estimator learns that whatever shares words with its context is in character.
    """
    offers = [contrast.negatives(dialogues), contrast.negatives(reserve)]
    rounds = [(n, r) for n, d in enumerate(dialogues) for r in d.rounds() if r.reference]
    if most_turns and most_turns < len(rounds):
        rounds = random.sample(rounds, most_turns)
    for source, round_ in rounds:
        drawn = (_take(offer(round_, negatives, random), negatives, round_) for offer in offers)
        # A context that only ever came with its real reply would give the answer away.
        if wrong := next(filter(None, drawn), None):
            labels = dict.fromkeys(wrong, INCONSISTENT)
            if copies:
                labels = _copies(round_, random.choice(dialogues), negatives, random)
                for line in random.sample(wrong, len(wrong)):
                    labels.setdefault(line, INCONSISTENT)
            context = contrast.context(round_)
            yield LabelledPassage(context._replace(second=round_.reference), CONSISTENT, source)
            for line, label in list(labels.items())[:negatives]:
                yield LabelledPassage(context._replace(second=line), label, source)


def _copies(round_: Round, other: Dialogue, negatives: int, random: Random) -> dict[str, str]:
    """Labelled lines from the round's own sheet and history, and from an `other` sheet."""
    sheet, other_sheet = sentences(round_.dialogue.sheet), sentences(other.sheet)
    recent = round_.dialogue.turns[max(0, round_.position - 2) : round_.position]
    kinds = [
        sheet,
        [" ".join(sheet[start : start + random.randint(1, 5)]) for start in range(len(sheet))],
        other_sheet,
        [round_.query],
        [turn.text for turn in recent if turn.speaker == "agent"],
    ]
    real = {"", (round_.reference or "").casefold()}
    lines = [line for k in kinds if k and (line := random.choice(k)).casefold() not in real]
    count = sum(random.random() < _COPIED_SHARE for _ in range(negatives))
    foreign = set(other_sheet) - set(sheet)
    chosen = random.sample(lines, min(count, len(lines)))
    return {line: INCONSISTENT if line in foreign else COPIED for line in chosen}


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
