"""Small runs whose scores are known: each reply keeps a chosen share of its reference's words."""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import harness
from harness.metric import Measure, Measurement, Metric
from harness.metric.tally import Tally
from harness.plugins import registry
from harness.provider import Backend, Identity, Likelihoods, Reply

WORDS = 10
ROUNDS = 4


def reference(dialogue, round_):
    return [f"said{dialogue}x{round_}x{word}" for word in range(WORDS)]


def write_data(path="data.jsonl", dialogues=30, system="Be a beekeeper.", start=0):
    records = []
    for number in range(start, start + dialogues):
        messages = [{"role": "system", "content": system}]
        for round_ in range(ROUNDS):
            messages += [
                {"role": "user", "content": f"question {number} {round_}"},
                {"role": "assistant", "content": " ".join(reference(number, round_))},
            ]
        records.append({"id": f"d{number}", "persona": [system], "messages": messages})
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def noisy(seed, dialogues=30, mean=5):
    """How many of its ten words each reply gets right, which is ten times its F1."""
    return np.random.default_rng(seed).binomial(WORDS, mean / WORDS, (dialogues, ROUNDS))


def replies(kept):
    return [
        " ".join(reference(dialogue, round_)[:count] + ["wrong"] * (WORDS - count))
        for (dialogue, round_), count in np.ndenumerate(kept)
    ]


def score(folder, kept, *, texts=None, data=None, metrics="f1", **options):
    """A run in `folder`. `texts` replaces replies, by position."""
    data = data or write_data(dialogues=len(kept))
    lines = dict(enumerate(replies(kept))) | (texts or {})
    file = Path("replies.jsonl")
    file.write_text("".join(json.dumps({"response": text}) + "\n" for text in lines.values()))
    options.setdefault("name", Path(folder).name)
    return harness.score("custom", file, data=data, metrics=metrics, out=folder, **options)


def _read_ratings(cases):
    ratings = [None if case.reply == "nan" else float(case.reply) for case in cases]
    late = [r if c.round.number > 2 else None for r, c in zip(ratings, cases, strict=True)]
    return Measurement(
        Tally.of_scores(ratings), {"late": Tally.of_scores(late)}, ratings.count(None)
    )


RATING = Metric(
    "A judge that reads the rating off the reply, and refuses a NaN",
    lambda job, options: Measure("rating|v:1", _read_ratings),
    bounds=(1.0, 10.0),
    percent=False,
    fatal=3.0,
)


def rated(folder, ratings, metrics="rating", topics=None, groups=None):
    """A run with these ratings, a list for each dialogue. Dialogues of one topic are copies."""
    records, answers = [], []
    for number, talk in enumerate(ratings):
        topic, messages = topics[number] if topics else number, []
        for round_, rating in enumerate(talk):
            messages.append({"role": "user", "content": f"question {topic} {round_}"})
            messages.append({"role": "assistant", "content": "about 9.0 or so"})
            answers.append({"response": str(float(rating))})
        record = {"id": f"d{number}", "system": f"Be character {topic}.", "messages": messages}
        records.append(record | ({"group": groups[number]} if groups else {}))
    for file, lines in {"rated.jsonl": records, "answers.jsonl": answers}.items():
        Path(file).write_text("".join(json.dumps(line) + "\n" for line in lines))
    options = {"data": "rated.jsonl", "metrics": metrics, "name": folder, "out": folder}
    return harness.score("custom", "answers.jsonl", **options)


def edit(file, change):
    content = json.loads(Path(file).read_text())
    change(content)
    Path(file).write_text(json.dumps(content))


@dataclass
class Scripted:
    """A model with given replies, and a given loss for each dialogue's references."""

    kept: np.ndarray
    loss: np.ndarray
    tokens: int = 12
    about: dict = field(default_factory=dict)

    def identity(self):
        return Identity(weights=str(hash((self.kept.tobytes(), self.loss.tobytes()))))

    def describe(self):
        return self.about

    def reply(self, requests, decoding):
        return enumerate(map(Reply, replies(self.kept)))

    def likelihoods(self, questions, decoding):
        for index in range(len(questions)):
            yield index, Likelihoods([-float(self.loss[index // ROUNDS]) * 12], [self.tokens])

    def run(self, register, folder, metrics="f1,ppl,word_ppl", **options):
        backend = Backend({}, lambda name: name == "scripted", lambda spec, job: self)
        register(registry.BACKENDS, "scripted", backend)
        options.setdefault("name", Path(folder).name)
        data = write_data(dialogues=len(self.kept))
        return harness.run("custom", "scripted", data=data, metrics=metrics, out=folder, **options)


def _halve(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


DAMAGE = {
    "cut manifest": lambda run: _halve(run / "manifest.json"),
    "cut results": lambda run: _halve(run / "results.json"),
    "cut statistics": lambda run: _halve(run / "statistics.npz"),
    "cut samples": lambda run: _halve(run / "samples.jsonl"),
    "cut dialogues": lambda run: _halve(run / "dialogues.jsonl"),
    "no manifest": lambda run: (run / "manifest.json").unlink(),
    "no samples": lambda run: (run / "samples.jsonl").unlink(),
    "no statistics": lambda run: (run / "statistics.npz").unlink(),
    "garbled samples": lambda run: (run / "samples.jsonl").write_text("{\n" * 120),
    "foreign statistics": lambda run: shutil.copy(
        score("other", noisy(99)).path / "statistics.npz", run
    ),
    "edited value": lambda run: edit(
        run / "results.json", lambda found: found["metrics"]["f1"].update(value=0.99)
    ),
    "later format": lambda run: edit(run / "manifest.json", lambda found: found.update(format=99)),
}
