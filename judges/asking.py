"""The two ways to get an answer out of a model: from its words, or from its probabilities."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import JsonValue

from harness.dialogue import Request, RoundKey, Turn, describe
from harness.errors import InputError, RunError
from harness.hashing import fingerprint
from harness.models.names import open_second_model, signed_name
from harness.models.reasoning import replies
from harness.models.replay import Replay
from harness.provider import (
    Decoding,
    Job,
    LikelihoodRequest,
    LikelihoodScorer,
    Replier,
    Reply,
    StructuredRequest,
    Usage,
)

log = logging.getLogger(__name__)

Verdicts = Iterator[tuple[int, dict[str, JsonValue]]]
Asked = tuple[RoundKey, str]

ATTEMPTS = 3
TOKENS = 256
"""For the first answer. A judge that explains itself at length gets four times as many next."""
MIN_MASS = 0.5
"""The share of a judge's probability that the possible answers must hold between them."""

_TOO_LONG = "The question does not fit the judge's window."


class Form(NamedTuple):
    """What counts as an answer, and how it becomes a verdict's `score`."""

    answers: tuple[str, ...]
    weigh: Callable[[Sequence[float]], JsonValue]
    """Takes the answers' probabilities."""
    read: Callable[[str], JsonValue]
    schema: dict[str, JsonValue]
    last_line: str
    """Follows the rubric, for a judge whose server cannot enforce the schema."""
    reminder: str
    unreadable: str
    unlikely: str


class Judge(NamedTuple):
    name: str
    model: Replier
    weigher: LikelihoodScorer | None
    """The same model, if it is read by its probabilities."""
    signature: str

    def verdicts(
        self, form: Form, questions: Sequence[Asked], earlier: Sequence[Mapping[str, Any]]
    ) -> Verdicts:
        """`earlier` has each question's last verdict, or an empty one."""
        if self.weigher:
            return _by_probability(self.weigher, form, questions)
        return _in_words(self.model, form, questions, list(earlier))


def open_judge(name: str, job: Job) -> Judge:
    spec, model = open_second_model(name, job)
    if isinstance(model, Replay) or not isinstance(model, Replier):
        raise InputError(f"{name} cannot answer a question, so it cannot judge.")
    identity = model.identity()
    weigher = model if identity.weights and isinstance(model, LikelihoodScorer) else None
    signature = (
        f"model:{signed_name(spec, identity)}|setup:{fingerprint(identity.settings)[:8]}"
        f"|read:{f'probabilities,mass>={MIN_MASS}' if weigher else 'structured'}"
    )
    return Judge(spec.model, model, weigher, signature)


def schema(name: str, kind: str, values: Iterable[JsonValue]) -> dict[str, JsonValue]:
    """The JSON schema of a short reason, followed by one of `values` under `name`."""
    return {
        "type": "object",
        "properties": {
            "reason": {"type": "string", "description": "One short sentence."},
            name: {"type": kind, "enum": list(values)},
        },
        "required": ["reason", name],
        "additionalProperties": False,
    }


def request(question: Asked, ending: str = "") -> Request:
    """The whole question is one turn, which every chat template takes."""
    key, text = question
    return Request(key, "", (Turn("user", text + ending),))


def request_in_words(form: Form, question: Asked, again: bool = False) -> Request:
    """A second try has no schema, in case that is what the judge stumbled over."""
    if again:
        return request(question, form.reminder)
    plain = request(question, form.last_line)
    return StructuredRequest(plain.key, plain.instruction, plain.history, schema=form.schema)


def report_problems(verdicts: Collection[Mapping[str, Any]], left: str) -> Counter[str]:
    """Count why verdicts have no score, and warn of the commonest reasons."""
    problems = Counter(v["problem"] for v in verdicts if v["score"] is None)
    for problem, count in problems.most_common(3):
        log.warning("The judge left %d of %d %s. %s", count, len(verdicts), left, problem)
    return problems


def _in_words(
    model: Replier, form: Form, questions: Sequence[Asked], latest: list[Mapping[str, Any]]
) -> Verdicts:
    """Each answer is yielded, readable or not, so that a resumed run goes on from it."""
    for attempt in range(ATTEMPTS):
        todo = [
            index
            for index, verdict in enumerate(latest)
            if verdict.get("retry", not verdict)
            and verdict.get("attempts", 0) % ATTEMPTS == attempt
        ]
        requests = [request_in_words(form, questions[i], attempt > 0) for i in todo]
        decoding = Decoding(max_new_tokens=TOKENS * (4 if attempt else 1))
        for number, reply in replies(model, requests, decoding):
            index = todo[number]
            latest[index] = verdict = _verdict(form, reply, latest[index])
            yield index, verdict


def _verdict(form: Form, reply: Reply, earlier: Mapping[str, Any]) -> dict[str, Any]:
    problem = _problem(reply)
    score, attempts = None if problem else form.read(reply.text), earlier.get("attempts", 0) + 1
    verdict = {"score": score, "text": reply.text, "attempts": attempts}
    if reply.reasoning:
        verdict["reasoning"] = reply.reasoning
    if score is None:
        verdict["problem"] = problem or form.unreadable
        verdict["retry"] = attempts % ATTEMPTS > 0
    if reply.usage:
        spent = Usage.total([Usage.model_validate(earlier.get("usage", {})), reply.usage])
        spent = spent.model_copy(update={"served": reply.usage.served})  # who gave this verdict
        verdict["usage"] = spent.model_dump(exclude_defaults=True)
    return verdict


def _problem(reply: Reply) -> str | None:
    if reply.failure:
        return reply.failure
    if reply.refused:
        return "The judge refused."
    if reply.cut_short:  # "1" may be half of "10", and a first thought may not be the last
        return "The answer ran into the token limit."
    return _TOO_LONG if reply.truncated else None


def _by_probability(model: LikelihoodScorer, form: Form, questions: Sequence[Asked]) -> Verdicts:
    """Each answer is scored with the end of the turn, or "1" would take in the chance of "10"."""
    asked = [LikelihoodRequest(request(question), form.answers) for question in questions]
    for index, found in model.likelihoods(asked, Decoding(max_new_tokens=1)):
        if found.truncated:
            yield index, {"score": None, "text": "", "problem": _TOO_LONG}
            continue
        chances = [math.exp(logprob) for logprob in found.logprobs]
        if not math.isfinite(mass := sum(chances)):
            raise RunError(
                f"The judge gave no finite probabilities for {describe(questions[index][0])}"
                '. If it overflowed, set dtype = "float32" in its alias.'
            )
        verdict: dict[str, JsonValue] = {
            "score": None,
            "text": form.answers[chances.index(max(chances))],
            "mass": mass,
            "probabilities": [round(chance, 6) for chance in chances],
        }
        if mass >= MIN_MASS:
            verdict["score"] = form.weigh([chance / mass for chance in chances])
        else:
            verdict["problem"] = f"{form.unlikely} hold under {MIN_MASS:.0%} of the probability."
        yield index, verdict
