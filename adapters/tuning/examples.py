"""From dialogues to training examples: the tokens to predict, and what each one counts for."""

import logging
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from harness.dialogue import Dialogue, Request
from harness.errors import InputError
from harness.provider import LikelihoodRequest

from ..engine import Continuation
from ..hf.encoding import PromptEncoder
from ..hf.provider import LocalModel
from .settings import Tuning
from .spans import SpanEncoder

log = logging.getLogger(__name__)


class TuningExample(NamedTuple):
    """One dialogue. The engine's tree computes its tokens once, however many targets share them."""

    targets: list[Continuation]
    weights: list[float]
    """What each token of each target counts for in the summed loss."""
    terms: int
    """What it adds to the sum's divisor: FT's predicted tokens, or MIDI's utterances."""


def require_both_speakers(dialogues: Sequence[Dialogue]) -> None:
    heard = {turn.speaker for dialogue in dialogues for turn in dialogue.turns if turn.text}
    if silent := sorted({"agent", "user"} - heard):
        raise InputError(
            f"The training data is {'one-sided' if heard else 'empty'}: in none of its "
            f"{len(dialogues)} dialogues does the {' or the '.join(silent)} say anything."
        )


def make_examples(
    dialogues: Sequence[Dialogue], model: LocalModel, tuning: Tuning
) -> list[TuningExample]:
    examples, cut = [], 0
    for dialogue in dialogues:
        whole = model.shown(Request((dialogue.id, 0), dialogue.instruction, dialogue.turns))
        kept = replace(dialogue, instruction=whole.instruction, turns=whole.history)
        if replies := _replies(kept):
            start = replies[-tuning.max_rounds - 1] + 1 if len(replies) > tuning.max_rounds else 0
            example, dropped = _fit(kept, start, model.encoder, tuning)
            examples.append(example)
            cut += dropped
    if cut:
        log.warning("%d dialogues lost early turns to fit %d tokens.", cut, model.encoder.window)
    return examples


def _fit(
    dialogue: Dialogue, start: int, encoder: PromptEncoder, tuning: Tuning
) -> tuple[TuningExample, bool]:
    """Drop the oldest turns until the dialogue fits, and say whether any had to go."""

    def attempt(first: int, stop: int | None = None) -> TuningExample | None:
        part = replace(dialogue, turns=dialogue.turns[first:stop], open_ended=False)
        if isinstance(encoder, SpanEncoder):
            return _midi(part, encoder, tuning.beta)
        return _ft(part, encoder)

    if example := attempt(start):
        return example, False
    *_, last = (round_ for round_ in dialogue.rounds() if round_.reference is not None)
    # This raises, with a clear message, if even the last reply alone can never fit.
    encoder.fit(LikelihoodRequest(last.request(), (last.reference or "",)), 0)
    firsts, stop = range(start, last.position + 1), last.position + 1
    example = attempt(start + bisect_left(firsts, True, key=lambda n: bool(attempt(n, stop))), stop)
    assert example
    return example, True


def _ft(dialogue: Dialogue, encoder: PromptEncoder) -> TuningExample | None:
    """Return FT's example, with each reply after its evaluation prompt, or None if too long."""
    targets = [
        encoder.encode(dialogue.instruction, r.history, [r.reference or ""], False).continuations[0]
        for r in dialogue.rounds()
    ]
    if max(len(target.tokens) for target in targets) > encoder.window:
        return None
    return TuningExample(targets, [1.0] * len(targets), sum(t.length for t in targets))


def _midi(dialogue: Dialogue, encoder: SpanEncoder, beta: float) -> TuningExample | None:
    targets = encoder.utterances(dialogue.instruction, dialogue.turns)
    if len(targets[-1].tokens) > encoder.window:
        return None
    weights = [
        (beta if turn.speaker == "user" else 1.0) / target.length
        for turn, target in zip(dialogue.turns, targets, strict=True)
    ]
    return TuningExample(targets, weights, len(targets))


def _replies(dialogue: Dialogue) -> list[int]:
    return [place for place, turn in enumerate(dialogue.turns) if turn.speaker == "agent"]
