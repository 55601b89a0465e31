"""A judge's choice between two runs' transcripts, with each question asked in both orders."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import RootModel

from harness.comparison.pairwise.pair import CRITERIA, Item, Pair
from harness.comparison.pairwise.preferences import summarise
from harness.comparison.pairwise.votes import OPPOSITE, Choice, Votes
from harness.data.templating import load_template, read_template
from harness.errors import InputError, RunError
from harness.hashing import fingerprint
from harness.judging.served import Verdict, from_one_judge
from harness.options import ScoreOptions
from harness.plugins.job import load_job
from harness.provider import Remote, Usage
from harness.store.journal import restore
from harness.task import Dataset
from harness.util.lock import hold
from harness.util.progress import Progress

from .asking import Asked, Form, Judge, open_judge, report_problems, schema
from .reading import read_choice
from .rubric import tagged, tagged_turns

log = logging.getLogger(__name__)

RUBRIC = Path(__file__).parent / "assets" / "pairwise.jinja"

_FOR_THE_FIRST: dict[str | None, Choice] = {"A": "win", "Tie": "tie", "B": "loss"}
_ANSWERS = ("A", "B", "Tie")

CHOICE = Form(
    answers=_ANSWERS,
    weigh=lambda chances: _ANSWERS[chances.index(max(chances))],
    read=read_choice,
    schema=schema("verdict", "string", _ANSWERS),
    last_line=(
        "\n\nIf you answer in prose, your last line must be Verdict: X, where X is A, B or Tie."
    ),
    reminder="\n\nYour whole answer must be A, B or Tie, without any other text.",
    unreadable="The answer neither is A, B or Tie nor ends with a line that gives one.",
    unlikely="A, B and Tie",
)


class _VoteLine(RootModel[tuple[str, dict[str, Any]]]):
    """In the journal: a question's hash and its verdict. The last line for a question wins."""


def judge_pair(pair: Pair, options: ScoreOptions, progress: Progress) -> Votes:
    """Each answer is stored as it comes, so that the same command asks for nothing twice."""
    rubric = (options.rubric or RUBRIC).expanduser()
    wording = fingerprint([read_template(rubric), CRITERIA])[:8]
    questions, places = _questions(pair, rubric)
    run = pair.runs[0]
    task, dataset = run.results.task, Dataset(tuple(run.dialogues), run.results.origin)
    job = load_job(task, options, progress, dataset=dataset)
    judge = open_judge(options.judge or "", job)
    signature = f"pairwise|{judge.signature}|rubric:{wording}|orders:both|v:1"
    path = pair.folder / f"judge-{fingerprint(signature)}.json"
    with hold(path.parent):
        reopen = path.exists() and not summarise(Votes.read(path)).complete
        verdicts = _ask(judge, questions, path.with_suffix(".jsonl"), reopen, progress)
        answers: dict[str, dict[str, list[Choice | None]]] = {}
        for (criterion, dialogue), keys in places.items():
            straight, swapped = (_FOR_THE_FIRST.get(verdicts[key]["score"]) for key in keys)
            answers.setdefault(criterion, {})[dialogue] = [straight, OPPOSITE.get(swapped)]
        usage = Usage.total(Usage.model_validate(v.get("usage", {})) for v in verdicts.values())
        votes = Votes(
            runs=pair.digests,
            judge=Path(judge.name).name if judge.weigher else judge.name,
            signature=signature,
            voters=["one order", "the other"],
            answers=answers,
            usage=usage if usage.requests else None,
        )
        votes.write(path)
    report_problems(verdicts.values(), "questions open")
    return votes


def _questions(
    pair: Pair, rubric: Path
) -> tuple[dict[str, Asked], dict[tuple[str, str], list[str]]]:
    """Each question under its hash, and for each criterion and dialogue the hashes of its two."""
    render = load_template(rubric)

    def fields(item: Item, criterion: str, order: int) -> dict[str, str]:
        a, b = (tagged_turns(turns) for turns in item.transcripts[::order])
        return {
            "instruction": "\n".join(tagged("instruction", text) for text in item.instructions),
            "caveat": pair.caveat,
            "question": CRITERIA[criterion].question,
            "a": a,
            "b": b,
        }

    example = fields(pair.items[0], pair.items[0].criteria[0], 1)
    for name in ("a", "b", "question"):
        if pair.id not in render(example | {name: pair.id}):
            raise InputError(f"{rubric} never shows the judge {{{{ {name} }}}}.")
    questions: dict[str, Asked] = {}
    places: dict[tuple[str, str], list[str]] = {}
    for item in pair.items:
        for criterion in item.criteria:
            for order in (1, -1):
                text = render(fields(item, criterion, order))
                questions[key := fingerprint(text)] = (item.id, 1), text
                places.setdefault((criterion, item.id), []).append(key)
    return questions, places


def _ask(
    judge: Judge, questions: Mapping[str, Asked], journal: Path, reopen: bool, progress: Progress
) -> dict[str, dict[str, Any]]:
    """`reopen` asks again what the judge gave up on."""

    def is_open(key: str) -> bool:
        return key not in verdicts or verdicts[key].get("retry") is True

    verdicts = dict(line.root for line in restore(_VoteLine, journal))
    for verdict in verdicts.values() if reopen else ():
        if verdict.get("retry") is False:
            verdict["retry"] = True
    if done := sum(not is_open(key) for key in questions):
        log.info("Using %d of %d answers that are stored in %s.", done, len(questions), journal)

    def ask() -> Iterator[tuple[str, Verdict]]:
        if not (todo := list(filter(is_open, questions))):
            return
        if isinstance(judge.model, Remote):
            judge.model.reach()
        asked, earlier = [questions[key] for key in todo], [verdicts.get(key, {}) for key in todo]
        with progress("Pairs", len(todo)) as advance:
            for index, verdict in judge.verdicts(CHOICE, asked, earlier):
                yield todo[index], verdict
                advance(not is_open(todo[index]))

    with journal.open("ab", buffering=0) as file:
        for key, verdict in from_one_judge({k: verdicts.get(k, {}) for k in questions}, ask):
            verdicts[key] = verdict
            file.write(_VoteLine((key, verdict)).model_dump_json().encode() + b"\n")
    if lost := sum(map(is_open, questions)):
        raise RunError(f"The judge gave nothing back for {lost} questions.")
    return {key: verdicts[key] for key in questions}
