"""A language model as a judge, read by its words or, if it is local, by its probabilities."""

import logging
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pydantic import JsonValue

from harness.dialogue import Request, RoundKey, Turn, describe
from harness.errors import InputError, RunError
from harness.hashing import fingerprint
from harness.judging.asking import ask_until_valid
from harness.judging.reading import read_reason
from harness.metric.verdict import Verdict
from harness.models.names import open_second_model, signed_name
from harness.models.reasoning import replies
from harness.models.replay import Replay
from harness.provider import (
    Decoding,
    Job,
    LikelihoodRequest,
    LikelihoodScorer,
    Remote,
    Replier,
    Reply,
    StructuredRequest,
    Usage,
)

log = logging.getLogger(__name__)

Verdicts = Iterator[tuple[int, Verdict]]

ATTEMPTS = 3
TOKENS = 256
"""The limit on a first answer. A judge that explains itself at length gets four times that next."""
MIN_MASS = 0.5
"""The share of a judge's probability that the possible answers must hold between them."""

_TAG = re.compile(r"<(?=\s*/?\s*(?:reply|history|user|agent|instruction)\b)", re.IGNORECASE)
_TOO_LONG = "The question does not fit the judge's window."


class AnswerForm(NamedTuple):
    """What counts as an answer, and how it becomes a verdict's value.

    A form that only a local judge gets needs the first three fields, and any other the rest.
    """

    answers: tuple[str, ...] = ()
    from_probabilities: Callable[[Sequence[float]], JsonValue] = list
    answers_name: str = ""
    from_text: Callable[[str], JsonValue] = str
    """Returns None for an invalid answer, which is asked for again."""
    schema: Mapping[str, JsonValue] = {}
    last_line: str = ""
    """Follows the question, for a judge whose server cannot enforce the schema."""
    reminder: str = ""
    """Follows the question on a retry."""
    unreadable: str = ""
    """The problem of an invalid answer."""
    tokens: tuple[int, int] = (TOKENS, 4 * TOKENS)
    """The limits on a first answer, and on a later one."""


class Question(NamedTuple):
    """A question for a judge. Each has its own form, which can thus check an answer against it."""

    key: RoundKey
    text: str
    form: AnswerForm

    def request(self, ending: str = "") -> Request:
        """The whole question as one turn, which every chat template takes."""
        return Request(self.key, "", (Turn("user", self.text + ending),))

    def request_in_words(self, attempt: int = 1) -> Request:
        """The request for a written answer. A retry has no schema, in case that was the trouble."""
        if attempt > 1:
            return self.request(self.form.reminder)
        history = self.request(self.form.last_line).history
        return StructuredRequest(self.key, "", history, schema=dict(self.form.schema))


class Judge(NamedTuple):
    name: str
    model: Replier
    local: LikelihoodScorer | None
    """The same model, if it is read by its probabilities."""
    signature: str

    def verdicts(self, questions: Sequence[Question], earlier: Iterable[Verdict]) -> Verdicts:
        """Yield each try's verdict, by index. `earlier` has each question's last, open one."""

        def ask(due: list[int], attempt: int) -> Verdicts:
            requests = [questions[index].request_in_words(attempt) for index in due]
            decoding = _decoding(questions, attempt)
            for place, reply in replies(self.model, requests, decoding):
                yield due[place], _by_words(questions[due[place]].form, reply)

        if self.local:
            return _by_probability(self.local, questions)
        return ask_until_valid(dict(enumerate(earlier)), ATTEMPTS, ask)

    def estimate_usage(self, questions: Sequence[Question]) -> Usage:
        """What the first try at each question would take of a remote judge."""
        requests = [LikelihoodRequest(question.request_in_words(), ()) for question in questions]
        remote = self.model if isinstance(self.model, Remote) else None
        return remote.estimate_usage(requests, _decoding(questions)) if remote else Usage()


class RemoteJudging:
    """Gives a scorer whose judge is behind an API the `reach` of a `RemoteScorer`."""

    judge: Judge

    def reach(self) -> None:
        if isinstance(self.judge.model, Remote):
            self.judge.model.reach()


def open_judge(name: str, job: Job) -> Judge:
    spec, model = open_second_model(name, job)
    if isinstance(model, Replay) or not isinstance(model, Replier):
        raise InputError(f"{name} cannot answer a question, so it cannot judge.")
    identity = model.identity()
    local = model if identity.weights and isinstance(model, LikelihoodScorer) else None
    signature = (
        f"model:{signed_name(spec, identity)}|setup:{fingerprint(identity.settings)[:8]}"
        f"|read:{f'probabilities,mass>={MIN_MASS}' if local else 'structured'}"
    )
    return Judge(spec.model, model, local, signature)


def tagged(tag: str, text: str) -> str:
    """Set text apart from a question, in a tag that it can neither close nor forge."""
    return f"<{tag}>\n{_TAG.sub('&lt;', text)}\n</{tag}>"


def tagged_turns(turns: Iterable[Turn]) -> str:
    lines = (f"<{who}>{_TAG.sub('&lt;', text)}</{who}>" for who, text in turns)
    return "\n".join(["<history>", *lines, "</history>"])


def schema(name: str, kind: str, values: Iterable[JsonValue]) -> dict[str, JsonValue]:
    """The JSON schema of a short reason, followed by one of `values` under `name`."""
    reason: JsonValue = {"type": "string", "description": "One short sentence."}
    value: JsonValue = {"type": kind, "enum": list(values)}
    return object_schema(reason=reason, **{name: value})


def object_schema(**properties: JsonValue) -> dict[str, JsonValue]:
    """The JSON schema of an object that has exactly these properties."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def report_problems(verdicts: Collection[Verdict], left: str) -> Counter[str]:
    """Count why verdicts have no value, and warn of the commonest reasons."""
    problems = Counter(verdict.problem for verdict in verdicts if verdict.problem)
    for problem, count in problems.most_common(3):
        log.warning("The judge left %d of %d %s. %s", count, len(verdicts), left, problem)
    return problems


def _decoding(questions: Sequence[Question], attempt: int = 1) -> Decoding:
    limits = (question.form.tokens[attempt > 1] for question in questions)
    return Decoding(max_new_tokens=max(limits, default=TOKENS))


def _by_words(form: AnswerForm, reply: Reply) -> Verdict:
    evidence = {"text": reply.text} | ({"reasoning": reply.reasoning} if reply.reasoning else {})
    verdict = Verdict(evidence=evidence, problem=_problem(reply), usage=reply.usage)
    if verdict.problem:
        return verdict
    if (value := form.from_text(reply.text)) is None:
        return replace(verdict, problem=form.unreadable)
    return replace(verdict, value=value, reason=read_reason(reply.text))


def _problem(reply: Reply) -> str | None:
    if reply.failure:
        return reply.failure
    if reply.refused:
        return "The judge refused."
    if reply.cut_short:  # "1" may be half of "10", and a first thought may not be the last
        return "The answer ran into the token limit."
    return _TOO_LONG if reply.truncated else None


def _by_probability(model: LikelihoodScorer, questions: Sequence[Question]) -> Verdicts:
    # Each answer is scored with the end of the turn, or "1" would take in the chance of "10".
    asked = [LikelihoodRequest(q.request(), q.form.answers) for q in questions]
    for index, found in model.likelihoods(asked, Decoding(max_new_tokens=1)):
        key, _, form = questions[index]
        if found.truncated:
            yield index, Verdict(evidence={"text": ""}, problem=_TOO_LONG)
            continue
        chances = [math.exp(logprob) for logprob in found.logprobs]
        if not math.isfinite(mass := sum(chances)):
            raise RunError(
                f"The judge gave no finite probabilities for {describe(key)}. "
                'If it overflowed, set dtype = "float32" in its alias.'
            )
        evidence = {
            "text": form.answers[chances.index(max(chances))],
            "mass": mass,
            "probabilities": [round(chance, 6) for chance in chances],
        }
        if mass >= MIN_MASS:
            value = form.from_probabilities([chance / mass for chance in chances])
            yield index, Verdict(value, evidence=evidence)
        else:
            problem = f"{form.answers_name} hold under {MIN_MASS:.0%} of the probability."
            yield index, Verdict(evidence=evidence, problem=problem)
