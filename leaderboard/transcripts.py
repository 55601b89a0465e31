"""The dialogues that a page quotes: those with marked replies first, up to a budget of bytes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from harness.comparison.series import Quantity, leading_first
from harness.dialogue import Dialogue, Round, RoundKey
from harness.metric.sample import Sample
from harness.metric.tally import Floats
from harness.metric.violation import Violation
from harness.plugins import registry
from harness.report.marks import FOUND_BY, rule_name
from harness.report.page import to_script
from harness.report.results import caveats
from harness.stats.formatting import format_value
from harness.util.text import clip, counted

from .entries import Entry, Member
from .model import Ranking
from .titles import title

MAX_CHARACTERS = 1_000
MAX_ROUNDS = 100
"""A longer dialogue keeps its marked and unscored rounds, and otherwise this many."""
UNSCORED = "unscored"

_OPENING_ROUNDS = 5
_SCORES_SHOWN = 3

Json = dict[str, Any]


@dataclass(frozen=True)
class _Source:
    """One run of a table's row, as the page quotes it."""

    row: int
    entry: Entry
    member: Member
    shown: Sequence[Quantity]
    """The metrics to show under a reply. The first orders the dialogues."""

    @cached_property
    def marks(self) -> dict[str, dict[int, list[Violation]]]:
        """The marks by dialogue and round."""
        found: dict[str, dict[int, list[Violation]]] = defaultdict(lambda: defaultdict(list))
        for mark in self.entry.marks(self.member):
            found[mark.dialogue_id][mark.round].append(mark)
        return dict(found)

    @cached_property
    def values(self) -> dict[str, Floats]:
        run, scored = self.member.run, self.member.shares
        return {q.base: q.by_turn(run) for q in self.shown if q.base in scored}

    @cached_property
    def unscored(self) -> dict[str, set[int]]:
        run, measured = self.member.run, self.member.results
        return {
            q.base: set(run.unscored(q.base).tolist()) for q in self.shown if q.base in measured
        }

    @cached_property
    def dialogue_scores(self) -> Floats:
        """Each dialogue's score, signed so that lower is worse, or infinity where it has none."""
        run, (name, metric, *_) = self.member.run, self.shown[0]
        scores = np.full(run.results.dialogues, np.inf)
        if name in self.member.shares:
            present, shares = run.tally(name).shares(run.layout.dialogues)
            scores[present] = metric.reduce(shares.parts) * (1 if metric.higher_is_better else -1)
        return scores

    def reply(self, sample: Sample, position: int) -> Json:
        """A reply with its scores and marks. What is empty is left out, to keep the page small."""
        marks = self.marks.get(sample.dialogue_id, {}).get(sample.round, [])
        found = {
            "row": self.row,
            "seed": self.member.seed if len(self.entry.members) > 1 else None,
            "user": sample.user and _clip(sample.user),
            "text": sample.response and _excerpt(sample.response, marks),
            "scores": [self._score(quantity, position) for quantity in self.shown],
            "marks": [self._mark(mark) for mark in marks] or None,
        }
        return {name: value for name, value in found.items() if value is not None}

    def _score(self, quantity: Quantity, position: int) -> str | None:
        if position in self.unscored.get(quantity.base, ()):
            return UNSCORED
        values = self.values.get(quantity.base)
        if values is None or np.isnan(values[position]):
            return None
        return format_value(float(values[position]), quantity.metric)

    def _mark(self, mark: Violation) -> Json:
        texts = mark.model_dump(
            include={"quote", "reason", "sheet_line", "probe"}, exclude_none=True
        )
        found: Json = {name: _clip(text) for name, text in texts.items()}
        found |= {"rule": rule_name(mark), "by": FOUND_BY[mark.found_by]}
        if mark.earlier_round:
            found["earlier_round"] = mark.earlier_round
        if mark.found_by == "nli":
            result = self.entry.result(self.member, mark.metric)
            found["trust"] = " ".join(caveats(registry.METRICS.get(mark.metric), result))
        return found | {"suspected": mark.suspected}


def transcripts(table: Ranking, entries: Sequence[Entry], most: int, budget: int) -> Json:
    """Return at most `most` of a table's dialogues, in `budget` bytes. `entries` are its rows."""
    shown = _shown_metrics(entries)
    sources = [
        _Source(row, entry, member, shown)
        for row, entry in enumerate(entries)
        for member in entry.members
    ]
    run = entries[0].run
    chosen = _by_urgency(sources, list(run.manifest.data.dialogues))[:most]
    positions = np.flatnonzero(np.isin(run.layout.dialogues, chosen)).tolist()
    samples = [
        {s.key: (s, at) for s, at in zip(found, positions, strict=True)}
        for found in (source.member.run.samples_at(set(positions)) for source in sources)
    ]
    prompts: dict[str, list[_Source]] = {}
    for source in sources:
        prompts.setdefault(source.entry.run.manifest.run.instructions, []).append(source)
    kept: list[Json] = []
    for number in chosen:
        dialogue = run.dialogues[number]
        found = {
            "id": dialogue.id,
            "instructions": [_instruction(alike, number) for alike in prompts.values()],
            "rounds": list(_rounds(dialogue, sources, samples)),
        }
        if (budget := budget - len(to_script(found).encode())) < 0:
            break
        kept.append(found)
    note = _note(table, sources, {dialogue["id"] for dialogue in kept}, most)
    return {"note": note, "metrics": [title(q.base, q.metric) for q in shown], "dialogues": kept}


def _shown_metrics(entries: Sequence[Entry]) -> list[Quantity]:
    names = leading_first({name: found[0] for e in entries for name, found in e.results.items()})
    every = list(map(Quantity.named, names))
    # One reply's DIST says nothing, and a metric of whole dialogues has no score for one reply.
    usable = [q for q in every if not (q.base.startswith("dist") or q.metric.as_of_round)] or every
    about_character = [quantity for quantity in usable if quantity.metric.about_character]
    others = [quantity for quantity in usable if not quantity.metric.about_character]
    return [*about_character, *others][: max(_SCORES_SHOWN, len(about_character))]


def _by_urgency(sources: Sequence[_Source], ids: Sequence[str]) -> list[int]:
    """The dialogues' numbers: those with a violation, then with a suspicion, then the rest.

    Within each kind the runs take turns to add their worst. A run with fewer of that kind gets more
    turns, so that the few breaks of a good model are not crowded out by the many of a bad one.
    """
    places, models = [], [s for s in sources if not s.entry.references] or sources
    for source in models:
        suspected = {
            id_: all(mark.suspected for marks in rounds.values() for mark in marks)
            for id_, rounds in source.marks.items()
        }
        kinds = np.array([suspected.get(id_, 2) for id_ in ids], np.int64)
        order, counts = np.lexsort((source.dialogue_scores, kinds)), np.bincount(kinds, minlength=3)
        within = np.argsort(order) - (counts.cumsum() - counts)[kinds]
        places.append(kinds * len(ids) ** 2 + within * counts[kinds])
    scores = np.sum([source.dialogue_scores for source in models], axis=0)
    return list(map(int, np.lexsort((scores, np.min(places, axis=0)))))


def _instruction(alike: Sequence[_Source], number: int) -> Json:
    text = clip(alike[0].entry.run.dialogues[number].instruction, 4 * MAX_CHARACTERS)
    return {"rows": sorted({source.row for source in alike}), "text": text}


def _rounds(
    dialogue: Dialogue,
    sources: Sequence[_Source],
    samples: Sequence[dict[RoundKey, tuple[Sample, int]]],
) -> Iterator[Json]:
    # Of a row's seeds, those with a mark in this dialogue are shown, or else the first.
    marked = {source.row for source in sources if dialogue.id in source.marks}
    readers = [
        (source, own)
        for source, own in zip(sources, samples, strict=True)
        if dialogue.id in source.marks
        or (source.row not in marked and source.member is source.entry.members[0])
    ]
    keys = [key for key in samples[0] if key[0] == dialogue.id]
    replies = [[source.reply(*own[key]) for source, own in readers] for key in keys]
    kept = _rounds_to_keep(replies)
    recorded = {} if dialogue.live else {round_.number: round_ for round_ in dialogue.rounds()}
    for (_, number), found in zip(keys, replies, strict=True):
        if number not in kept:
            continue
        said = list(_before(recorded[number])) if number in recorded else []
        if dialogue.live and dialogue.live.script:  # every model heard the same
            said = [("User", _clip(dialogue.live.script[number - 1]))]
            found = [{key: item for key, item in reply.items() if key != "user"} for reply in found]
        yield {"round": number, "said": said, "replies": found}


def _rounds_to_keep(replies: Sequence[Sequence[Json]]) -> set[int]:
    """Every marked or unscored round with its neighbours, the opening, and others spread evenly."""
    kept = set(range(1, _OPENING_ROUNDS + 1))
    for number, found in enumerate(replies, start=1):
        marks = [mark for reply in found for mark in reply.get("marks", ())]
        if marks or any(UNSCORED in reply["scores"] for reply in found):
            kept |= {number - 1, number, *(mark.get("earlier_round", number) for mark in marks)}
    others = [number for number in range(len(replies), 0, -1) if number not in kept]
    room = MAX_ROUNDS - (len(replies) - len(others))
    return kept | set(others[:: -(-len(others) // room)] if others and room > 0 else ())


def _before(round_: Round) -> Iterator[tuple[str, str]]:
    """Who said what since the agent last spoke, and then the reference."""
    history = round_.history
    start = next((i + 1 for i in reversed(range(len(history))) if history[i].speaker == "agent"), 0)
    yield from ((who.capitalize(), _clip(text)) for who, text in history[start:] if text)
    if round_.reference:
        yield "Reference", _clip(round_.reference)


def _note(table: Ranking, sources: Sequence[_Source], ids: set[str], most: int) -> str:
    by = sources[0].shown[0]
    worst = "least consistent" if by.metric.about_character else "lowest scoring"
    first = f"each model's {worst} first ({title(by.base)})"
    if any(source.marks for source in sources):
        first = f"those with marked replies first, then {first.replace(' first', '')}"
    note = f"{len(ids):,} of {counted(table.dialogues, 'dialogue')}, {first}."
    dialogue = sources[0].entry.run.dialogues[0]
    if not (dialogue.live or dialogue.logged or table.user):
        note += " Every model answers the reference history."
    marks = [mark for source in sources for mark in source.entry.marks(source.member)]
    if missing := sum(mark.dialogue_id not in ids for mark in marks):
        remedy = "A higher --transcripts" if len(ids) == most else "A board of fewer runs"
        note += f" The other dialogues have {counted(missing, 'more mark')}. {remedy} shows them."
    return note


def _excerpt(text: str, marks: Sequence[Violation]) -> str:
    """The reply within the limit: its beginning, or else the part that a mark quotes."""
    quote = next((mark.quote for mark in marks if mark.quote and mark.quote in text), "")
    start = text.find(quote) - MAX_CHARACTERS // 4
    fits = text.find(quote) + len(quote) < MAX_CHARACTERS or len(text) <= MAX_CHARACTERS
    return _clip(text if fits or start <= 0 else f"…{text[start:]}")


def _clip(text: str) -> str:
    return clip(text, MAX_CHARACTERS)
