"""The C-score: the persona sentences that a reply entails, less those that it contradicts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from harness.classifier import Passage, Probabilities, likeliest
from harness.data.pairs import CONTRADICTION, ENTAILMENT
from harness.dialogue import Round
from harness.errors import InputError
from harness.metric import Case, Measure, Measurement, Verdict
from harness.metric.tally import Tally
from harness.options import ScoringOptions
from harness.provider import Job

from .checker import Checker, Finding
from .contradiction import characters, require_english, unchecked, with_language
from .models import Models
from .scorer import TOO_LONG, Answers, ClassifierScorer, ReferenceScorer, Said
from .sentences import spoken_passages, stems

_NEAR, _FAR = 0.45, 0.2
"""Cosines. A pair between the two is read only if something else speaks for it."""


class CheckedScorer(ReferenceScorer):
    """The default C-score. It skips unrelated pairs, and takes contradictions from the check."""

    def __init__(self, job: Job, checker: Checker) -> None:
        signature = f"c_score|{checker.models.signature}|premise:reply|contradictions:checked|v:2"
        super().__init__(signature, characters(job))
        self.checker = checker

    def score_window(self, cases: Sequence[Case]) -> list[Verdict]:
        self.checker.recall(case.round.dialogue for case in cases)
        return super().score_window(cases)

    def reads(self, said: Said) -> object:
        return self.checker.memory(said).digest(said), _persona(said.round)

    def score(self, said: Sequence[Said], references: bool) -> list[Verdict]:
        due = {at: each for at, each in enumerate(said) if _persona(each.round)}
        found = dict(zip(due, self.checker.check([*due.values()], references), strict=True))
        read = {at: each for at, each in due.items() if found[at].probability is not None}
        self.checker.embed(
            (self.checker.memory(each), [*_persona(each.round), *_premises(each)])
            for each in read.values()
        )
        pairs = {at: list(self._may_entail(each)) for at, each in read.items()}
        answers = self.checker.models.infer(pair for each in pairs.values() for pair in each)
        verdicts = {at: _checked_verdict(found[at], pairs.get(at, []), answers) for at in due}
        return [verdicts.get(at, Verdict()) for at in range(len(said))]

    def _may_entail(self, said: Said) -> Iterator[Passage]:
        vectors, persona = self.checker.memory(said).vectors, _persona(said.round)
        for premise in _premises(said):
            cosines = np.stack([vectors[sentence] for sentence in persona]) @ vectors[premise]
            for sentence, cosine in zip(persona, cosines, strict=True):
                likely = cosine == cosines.max() or stems(sentence) & stems(premise)
                if cosine > (_FAR if likely else _NEAR):
                    yield Passage((premise,), sentence)


def prepare(job: Job, options: ScoringOptions) -> Measure:
    if not any(map(_persona, job.dataset.rounds)):
        raise InputError("it needs the agent's persona, and the data has none.")
    models = Models.shared(options)
    scorer: ReferenceScorer
    if options.protocol == "paper":
        signature = f"c_score|{models.nli.signature}|premise:reply|v:1"
        scorer = ClassifierScorer(signature, models.nli, _all_pairs, _count_relations)
    else:
        require_english(job, options)
        scorer = CheckedScorer(job, Checker.shared(options))

    def compute(cases: Sequence[Case]) -> Measurement:
        found = scorer.measure(cases, nli=models.nli.name)
        verdicts = [sample.verdict(scorer.key) for _, sample in cases]
        rate = Tally.of_scores(
            None if v.value is None else bool(v.evidence["contradicted"]) for v in verdicts
        )
        found = replace(found, parts={**found.parts, "contradiction_rate": rate})
        return with_language(found, verdicts, "The C-score")

    return Measure(scorer.signature, compute, scorer)


def _premises(said: Said) -> list[str]:
    return [passage.text for passage in spoken_passages(said.text)]


def _checked_verdict(finding: Finding, pairs: Sequence[Passage], answers: Answers) -> Verdict:
    if finding.probability is None:
        return unchecked(finding)
    if not all(pair in answers for pair in pairs):
        return Verdict(problem=TOO_LONG)
    entailed = (pair.second for pair in pairs if likeliest(answers[pair]) == ENTAILMENT)
    contradicted = (conflict.against for conflict in finding.marked if conflict.round is None)
    return _verdict(list(dict.fromkeys(entailed)), list(dict.fromkeys(contradicted)))


def _all_pairs(round_: Round, reply: str) -> list[Passage] | None:
    if not (sentences := _persona(round_)):
        return None
    # Silence asserts nothing, but a model that never saw an empty premise might say otherwise.
    return [Passage((reply,), sentence) for sentence in sentences if reply.strip()]


def _count_relations(answers: list[tuple[Passage, Probabilities]]) -> Verdict:
    calls = [(passage.second, likeliest(found)) for passage, found in answers]
    entailed = [sentence for sentence, call in calls if call == ENTAILMENT]
    return _verdict(entailed, [sentence for sentence, call in calls if call == CONTRADICTION])


def _verdict(entailed: Sequence[str | None], contradicted: Sequence[str | None]) -> Verdict:
    score = len(entailed) - len(contradicted)
    return Verdict(score, evidence={"entailed": entailed, "contradicted": contradicted})


def _persona(round_: Round) -> Sequence[str]:
    """The persona's sentences. One in one piece is a paragraph, and a list is already split."""
    pieces = [piece for piece in round_.dialogue.brief.persona if piece]
    return _sentences(pieces[0]) if len(pieces) == 1 else pieces


@lru_cache(maxsize=256)
def _sentences(paragraph: str) -> tuple[str, ...]:
    from nltk.tokenize import PunktSentenceTokenizer

    return tuple(PunktSentenceTokenizer().tokenize(paragraph))
