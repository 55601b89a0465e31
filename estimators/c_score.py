"""The C-score: the persona sentences that a reply entails, less those that it contradicts."""

from collections.abc import Iterator, Mapping, Sequence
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

from .checker import FOREIGN, Checker, Suspicion
from .contradiction import characters, require_english, unchecked, with_language
from .models import Models
from .scorer import TOO_LONG, ClassifierScorer, ReferenceScorer, Said
from .screening import Screener
from .sentences import spoken_passages, stems

_NEAR, _IF_NEAREST, _IF_WORD_SHARED = 0.45, 0.3, 0.2
"""The cosines over which a pair is read."""


class CheckedScorer(ReferenceScorer):
    """The default C-score. It skips unrelated pairs, and has the check confirm contradictions."""

    def __init__(self, job: Job, checker: Checker) -> None:
        signature = f"c_score|{checker.models.signature}|premise:reply|contradictions:checked|v:2"
        super().__init__(signature, characters(job))
        self.checker = checker
        self.screener = Screener(checker.models.nli, tested=checker.models.are_default)

    def score_window(self, cases: Sequence[Case]) -> list[Verdict]:
        self.checker.recall(case.round.dialogue for case in cases)
        return super().score_window(cases)

    def reads(self, said: Said) -> object:
        return self.checker.memory(said).digest(said), _persona(said.round)

    def score(self, said: Sequence[Said]) -> list[Verdict]:
        memory = self.checker.memory
        due = [at for at, each in enumerate(said) if _persona(each.round)]
        read = {at: said[at] for at in due if memory(said[at]).covers(said[at])}
        self.checker.embed((memory(s), [*_persona(s.round), *_premises(s)]) for s in read.values())
        pairs = {at: list(self._related(each)) for at, each in read.items()}
        labels = self.screener.label(pair for each in pairs.values() for pair in each)
        suspects = [at for at in read if CONTRADICTION in map(labels.get, pairs[at])]
        found = dict(zip(suspects, self.checker.check([said[at] for at in suspects]), strict=True))
        verdicts = dict.fromkeys(due, unchecked(FOREIGN))
        for at in read:
            verdicts[at] = _checked_verdict(pairs[at], labels, found.get(at, Suspicion(0.0)))
        return [verdicts.get(at, Verdict()) for at in range(len(said))]

    def _related(self, said: Said) -> Iterator[Passage]:
        """The pairs of a passage and a persona sentence that are near enough to read."""
        vectors, persona = self.checker.memory(said).vectors, _persona(said.round)
        for premise in _premises(said):
            cosines = np.stack([vectors[sentence] for sentence in persona]) @ vectors[premise]
            for sentence, cosine in zip(persona, cosines, strict=True):
                if (
                    cosine > _NEAR
                    or (cosine > _IF_NEAREST and cosine == cosines.max())
                    or (cosine > _IF_WORD_SHARED and stems(sentence) & stems(premise))
                ):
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


def _checked_verdict(
    pairs: Sequence[Passage], labels: Mapping[Passage, str], finding: Suspicion
) -> Verdict:
    if finding.probability is None or not all(pair in labels for pair in pairs):
        return Verdict(problem=TOO_LONG)
    entailed = (pair.second for pair in pairs if labels[pair] == ENTAILMENT)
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
