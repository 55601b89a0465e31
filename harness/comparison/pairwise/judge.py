"""A judge's choice between two runs' transcripts, with each question asked in both orders."""

import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from pydantic import RootModel

from harness.comparison.pairwise.pair import CRITERIA, Item, Pair
from harness.comparison.pairwise.preferences import summarise
from harness.comparison.pairwise.votes import OPPOSITE, Choice, Votes
from harness.data.templating import load_template, read_template
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.judging.asking import keep_to_one_judge
from harness.judging.judge import (
    AnswerForm,
    Judge,
    Question,
    Verdicts,
    open_judge,
    report_problems,
    schema,
    tagged,
    tagged_turns,
)
from harness.judging.reading import read_choice
from harness.metric.verdict import StoredVerdict, Verdict, reopen
from harness.options import ScoreOptions
from harness.plugins.job import load_job
from harness.provider import Remote, Usage
from harness.store.journal import Journal, ask_for_missing
from harness.task import Dataset
from harness.util.lock import hold
from harness.util.progress import Progress

log = logging.getLogger(__name__)

RUBRIC = Path(__file__).with_name("pairwise.jinja")

_FOR_THE_FIRST: dict[str | None, Choice] = {"A": "win", "Tie": "tie", "B": "loss"}
_ANSWERS = ("A", "B", "Tie")

CHOICE = AnswerForm(
    answers=_ANSWERS,
    from_probabilities=lambda chances: _ANSWERS[chances.index(max(chances))],
    from_text=read_choice,
    schema=schema("verdict", "string", _ANSWERS),
    last_line=(
        "\n\nIf you answer in prose, your last line must be Verdict: X, where X is A, B or Tie."
    ),
    reminder="\n\nYour whole answer must be A, B or Tie, without any other text.",
    unreadable="The answer neither is A, B or Tie nor ends with a line that gives one.",
    answers_name="A, B and Tie",
)


class _VoteLine(RootModel[tuple[str, StoredVerdict]]):
    """A line of the journal: a question's hash, and its verdict."""


def judge_pair(pair: Pair, options: ScoreOptions, progress: Progress) -> Votes:
    """The judge's votes. Each answer is stored as it comes, so none is asked for twice."""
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
        retry = path.exists() and not summarise(Votes.read(path)).complete
        verdicts = _ask(judge, questions, path.with_suffix(".jsonl"), retry, progress)
        answers: dict[str, dict[str, list[Choice | None]]] = {}
        for (criterion, dialogue), keys in places.items():
            straight, swapped = (_FOR_THE_FIRST.get(verdicts[key].value) for key in keys)
            answers.setdefault(criterion, {})[dialogue] = [straight, OPPOSITE.get(swapped)]
        usage = Usage.total(verdict.usage for verdict in verdicts.values())
        votes = Votes(
            runs=pair.digests,
            judge=Path(judge.name).name if judge.local else judge.name,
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
) -> tuple[dict[str, Question], dict[tuple[str, str], list[str]]]:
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
    questions: dict[str, Question] = {}
    places: dict[tuple[str, str], list[str]] = {}
    for item in pair.items:
        for criterion in item.criteria:
            for order in (1, -1):
                text = render(fields(item, criterion, order))
                questions[key := fingerprint(text)] = Question((item.id, 1), text, CHOICE)
                places.setdefault((criterion, item.id), []).append(key)
    return questions, places


def _ask(
    judge: Judge, questions: Mapping[str, Question], file: Path, retry: bool, progress: Progress
) -> dict[str, Verdict]:
    """Each question's verdict, by its hash. `retry` asks again what the judge gave up on."""
    journal = Journal(file, _VoteLine, lambda line: line.root[0])
    stored = dict(line.root for line in journal.latest.values())
    for verdict in stored.values() if retry else ():
        reopen(verdict)
    verdicts = {key: Verdict.of(stored.get(key)) for key in questions}

    def is_open(key: str) -> bool:
        return verdicts[key].state == "open"

    def store(key: str, verdict: Verdict) -> None:
        verdicts[key] = verdict
        journal.append(_VoteLine((key, verdict.stored())))

    def ask(keys: list[str]) -> Verdicts:
        if isinstance(judge.model, Remote):
            judge.model.reach()
        return judge.verdicts([questions[key] for key in keys], [verdicts[key] for key in keys])

    if done := sum(not is_open(key) for key in questions):
        log.info("Using %d of %d answers that are stored in %s.", done, len(questions), file)
    ask_open = partial(ask_for_missing, "Pairs", questions, is_open, ask, progress)
    keep_to_one_judge(questions, ask_open, verdicts.__getitem__, store)
    return verdicts
