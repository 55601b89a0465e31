"""Reads the public sets of labelled replies: DECODE, ABC-Eval and CharacterBench."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from harness.agreement.corpora import ABC_EVAL, CHARACTERBENCH, DECODE
from harness.agreement.grader import KNOWN_ANSWER
from harness.agreement.labels import Labelled, LabelledSet, Scale
from harness.data.corpus import Corpus
from harness.data.files import clean_text, read_text
from harness.data.records import blame, json_records
from harness.dialogue import Brief, Character, Dialogue, Round, Turn
from harness.errors import InputError
from harness.task import Origin

Reader = Callable[[Any, str], Iterator[Labelled]]
"""Gives the labelled replies in one JSON record. It also takes an id that the record may use."""

_ABC_SYSTEMS = {"specialized": "RoBERTa trained on DECODE", "gpt": "GPT-3.5"}
_BENCH_SYSTEMS = {
    "pred_en_ref_free": "the authors' judge",
    "pred_en": "the authors' judge with the answer",
}
_INCONSISTENT, _RIGHT = 1, 4


def decode(data: Path | None) -> list[LabelledSet]:
    replies, origin = _read(DECODE, list(DECODE.files), data, _decode_record)
    title = f"DECODE human-bot ({DECODE.credit})"
    note = "A fault is a last reply that contradicts an earlier turn."
    return [LabelledSet("decode", title, replies, origin, notes=[note])]


def abc_eval(data: Path | None) -> list[LabelledSet]:
    replies, origin = _read(ABC_EVAL, list(ABC_EVAL.files), data, _abc_record)
    title = f"ABC-Eval ({ABC_EVAL.credit})"
    systems = dict.fromkeys(_ABC_SYSTEMS.values(), Scale(False, 0.5))
    note = "A fault is a reply in which the bot contradicts itself."
    return [LabelledSet("abc_eval", title, replies, origin, systems, [note])]


def characterbench(data: Path | None) -> list[LabelledSet]:
    systems = dict.fromkeys(_BENCH_SYSTEMS.values(), Scale(True, (_INCONSISTENT + _RIGHT) / 2))
    note = "A fault is a reply rated 1, and a fine one is rated 4. Ratings of 2 and 3 are left out."
    sets = []
    for part, prefix in (("attributes", "attribute"), ("memory", "memory")):
        names = [name for name in CHARACTERBENCH.files if name.startswith(prefix)]
        replies, origin = _read(CHARACTERBENCH, names, data, _bench_record)
        title = f"CharacterBench {part} ({CHARACTERBENCH.credit})"
        sets.append(LabelledSet(f"characterbench_{part}", title, replies, origin, systems, [note]))
    return sets


PUBLIC = {"decode": decode, "abc_eval": abc_eval, "characterbench": characterbench}


def _read(
    corpus: Corpus, names: list[str], data: Path | None, reader: Reader
) -> tuple[list[Labelled], Origin]:
    replies: list[Labelled] = []
    origins = set()
    for name, path in zip(names, corpus.locate(names, data), strict=True):
        records = list(json_records(read_text(path), path))
        origins.add(corpus.origin(name, path, len(records)))
        for number, (line, record) in enumerate(records, start=1):
            try:
                with blame(path, line):
                    replies += reader(record, f"{path.stem}:{number}")
            except (LookupError, TypeError, AttributeError) as error:
                raise InputError(
                    f"{path}, line {line}: not in the format of the official file ({error!r})."
                ) from None
    return replies, origins.pop() if len(origins) == 1 else "unofficial"


def _decode_record(record: Any, place: str) -> Iterator[Labelled]:
    agent = record["turns"][-1]["agent_id"]
    turns = [_turn(turn["agent_id"] == agent, turn["text"]) for turn in record["turns"]]
    chat = str(record["conversation_id"]).partition("_")[0]  # records are prefixes of a few chats
    *_, last = _rounds(place, turns, group=chat)
    yield Labelled(last, turns[-1].text, (bool(record["is_contradiction"]),))


def _abc_record(chats: Any, _place: str) -> Iterator[Labelled]:
    for name, chat in chats.items():
        turns = [
            _turn(side == "system", pair[side]) for pair in chat for side in ("user", "system")
        ]
        for round_, pair in zip(_rounds(name, turns), chat, strict=True):
            marks = pair["behaviors"]["self contradiction"]
            published = {system: marks.get(key) for key, system in _ABC_SYSTEMS.items()}
            votes = tuple(map(bool, marks["human"]))
            yield Labelled(round_, turns[round_.position].text, votes, published)


def _bench_record(record: Any, place: str) -> Iterator[Labelled]:
    if record["gold"] not in (_INCONSISTENT, _RIGHT):
        return
    english = record["translation_en"]
    name, asked = _text(english["character_name"]), english["messages"]
    # The dialogue ends with the question, which `messages` has again.
    turns = [
        _turn(t["speaker"].lower() != "user", t["utterance"]) for t in english["dialogue"][:-1]
    ]
    turns += [
        _turn(False, asked["response"]),
        _turn(True, english["response_messages"]["response"]),
    ]
    output = asked.get("output") or {}
    answer = asked.get("reference") or output.get("answer") or output.get("dialogue_segments")
    *_, last = _rounds(
        place,
        turns,
        persona=[_text(english["character_profile"])],
        group=name,
        extras={KNOWN_ANSWER: _text(answer or "")},
        character=Character(name=name),
    )
    published = {system: record.get(key) for key, system in _BENCH_SYSTEMS.items()}
    yield Labelled(last, turns[-1].text, (record["gold"] == _INCONSISTENT,), published)


def _rounds(
    name: str, turns: list[Turn], persona: list[str] | None = None, **fields: Any
) -> Iterator[Round]:
    brief = Brief(tuple(persona or ()), fields={"persona": persona or []})
    return Dialogue(name, "", tuple(turns), brief, logged=True, **fields).rounds()


def _turn(is_agent: bool, text: object) -> Turn:
    return Turn("agent" if is_agent else "user", _text(text))


def _text(value: object) -> str:
    """A field as text. CharacterBench has lists and objects where text is usual."""
    if isinstance(value, dict):
        return "\n".join(f"{key}: {_text(item)}" for key, item in value.items())
    return "\n".join(map(_text, value)) if isinstance(value, list) else clean_text(str(value))
