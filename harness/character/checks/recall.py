"""Measures `recall`: grades the replies to probes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from harness.character.checks.breach import Breach
from harness.character.checks.options import ProbeOptions
from harness.character.checks.patterns import PatternTimeout, compile_pattern
from harness.character.checks.probes import Probe, is_probed, probes_of
from harness.character.checks.review import require_patterns
from harness.character.checks.words import closest_sentence
from harness.classifier import CLASSIFIERS, GRADER, graded, likeliest
from harness.dialogue import Dialogue
from harness.errors import InputError
from harness.metric import Case, Measurement
from harness.metric.tally import Tally
from harness.metric.violation import Violation
from harness.options import ScoringOptions
from harness.provider import Job

VERSION = 1


class Asked(NamedTuple):
    """One question that was put on a fork."""

    turn: int
    probe: Probe
    question: str
    reply: str | None


class Recall:
    """Says which probes a job needs, and measures their replies."""

    def __init__(self, job: Job, options: ScoringOptions) -> None:
        dialogues = job.dataset.dialogues
        facts = {fact for dialogue in dialogues for fact in dialogue.character.facts}
        for fact in facts:
            require_patterns(fact.accept, f"the fact {fact.answer!r}")
        if not any(dialogue.live or probes_of(dialogue) for dialogue in dialogues):
            raise InputError("no fact is known that a probe could ask about.")
        self.every = ProbeOptions.of(options).probe_every
        self.signature = f"recall|every:{self.every or 'default'}|v:{VERSION}"
        needs_model = not job.dry_run and not all(fact.accept for fact in facts)
        self.grader = CLASSIFIERS.get(GRADER).open("", options) if needs_model else None
        self._latest: tuple[Dialogue, list[Probe], int] | None = None

    def forks(self, case: Case) -> list[str]:
        return [question for _, question in self._due(case)]

    def measure(self, cases: Sequence[Case]) -> Measurement:
        asked, unscored = [], set()
        for turn, case in enumerate(cases):
            forks = case.sample.forks or {}
            for probe, question in self._due(case):
                if question in forks:
                    asked.append(Asked(turn, probe, question, forks[question]))
                elif case.sample.failure:
                    unscored.add(turn)
        grades = list(zip(asked, self._grades(asked, cases), strict=True))
        # The probes that got no reply might be the hard ones, so the rest of their round goes too.
        unscored |= {each.turn for each in asked if each.reply is None}
        counted = [
            (a, right) for a, right in grades if right is not None and a.turn not in unscored
        ]
        unscored |= {each.turn for each in asked} - {each.turn for each, _ in counted}
        kinds = dict.fromkeys(each.probe.kind for each, _ in counted)
        ungraded = sum(right is None and each.reply is not None for each, right in grades)
        return Measurement(
            _tally(counted),
            {kind: _tally([(a, r) for a, r in counted if a.probe.kind == kind]) for kind in kinds},
            unscored_turns=sorted(unscored),
            details={
                "probes": len(counted),
                "grader": self.grader.signature if self.grader else None,
            },
            violations=[_violation(a, cases[a.turn]) for a, right in grades if right is False],
            notes=list(_notes(len(asked) + len(unscored), ungraded)),
            applies=bool(asked or unscored),
        )

    def _due(self, case: Case) -> list[tuple[Probe, str]]:
        """The round's probes. A fork replaces the round's line, so what that tells is not due."""
        round_, dialogue = case.round, case.round.dialogue
        if not self._latest or self._latest[0] is not dialogue:
            self._latest = dialogue, probes_of(dialogue), sum(1 for _ in dialogue.rounds())
        _, probes, last = self._latest
        if not is_probed(round_, last, self.every):
            return []
        known = (probe for probe in probes if probe.fact.told_in < round_.number)
        return [(probe, question) for probe in known for question in probe.fact.ask]

    def _grades(self, asked: list[Asked], cases: Sequence[Case]) -> list[bool | None]:
        """Whether each reply is right, or None if there is none or it cannot be graded."""
        grades: list[bool | None] = [None] * len(asked)
        passages = {}
        for index, (turn, (_, fact), question, reply) in enumerate(asked):
            if reply is not None and fact.accept:
                with suppress(PatternTimeout):
                    grades[index] = any(compile_pattern(p).search(reply) for p in fact.accept)
            elif reply is not None:
                name = "" if fact.told_in else cases[turn].round.dialogue.character.name
                passages[index] = graded(question, reply, fact.answer, name)
        if self.grader and passages:
            answers = self.grader.predict(list(passages.values()))
            for index, chances in zip(passages, answers, strict=True):
                grades[index] = likeliest(chances) == "right" if chances else None
        return grades


def _tally(grades: list[tuple[Asked, bool]]) -> Tally:
    """(Right answers, probes) for each round that has any."""
    rows: dict[int, tuple[int, int]] = {}
    for each, right in grades:
        rights, probes = rows.get(each.turn, (0, 0))
        rows[each.turn] = rights + right, probes + 1
    return Tally.of(map(rows.get, range(max(rows, default=-1) + 1)))


def _violation(asked: Asked, case: Case) -> Violation:
    kind, fact = asked.probe
    known = {
        "character": "The answer is",
        "user": f"In round {fact.told_in} it was told",
        "own": f"In round {fact.told_in} it said",
    }
    finding = Breach(
        "recall",
        closest_sentence(asked.reply or "", f"{asked.question} {fact.answer}"),
        f"{known[kind]}: {fact.answer}",
        sheet_line=fact.answer if not fact.told_in else None,
        earlier_round=fact.told_in or None,
        probe=asked.question,
    )
    return finding.at(case.round.key, "exact" if fact.accept else "nli")


def _notes(probes: int, ungraded: int) -> Iterator[str]:
    if not probes:
        yield "No fact was known that a probe could ask about."
    if ungraded:
        yield (
            f"{ungraded:,} probes could not be graded, and do not count. The grader reads only "
            "English, and a pattern has a time limit: give those facts plain words to `accept`."
        )
