"""ParlAI's world logs. They have no ids and batches reorder them, so they match by content."""

import logging
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby, product
from pathlib import Path
from typing import Any, NamedTuple

from harness.data.files import clean_text, split_lines
from harness.data.records import blame
from harness.data.rows import Prediction, letters, query
from harness.dialogue import Dialogue, Turn

log = logging.getLogger(__name__)

PERSONA = "your persona:"
SILENCE = "__SILENCE__"

_ESCAPES = {"\\t": "\t", "\\n": "\n", "__PIPE__": "|"}
_ESCAPE = re.compile("|".join(map(re.escape, _ESCAPES)))


def is_episode(record: Any) -> bool:
    match record:
        case {"dialog": [[dict(), *_], *_]}:
            return True
    return False


def is_text_format(text: str) -> bool:
    return bool(re.match(r"\s*(?:id:[^\n\t]*\t)?text:[^\n\t]*\tlabels:", text))


def read_conversations(records: Iterable[tuple[int, Any]], path: Path) -> list[Prediction]:
    """`--save-format conversations`, the default: an episode a line, as pairs of acts."""
    rows, picked = [], 0
    for episode, (line, record) in enumerate(records):
        with blame(path, line):
            if not is_episode(record):
                raise ValueError("expected an episode of a world log")
            for number, acts in enumerate(record["dialog"], start=1):
                match acts:
                    case [dict() as teacher, {"text": str() as reply}]:
                        labels = teacher.get("eval_labels") or teacher.get("labels")
                        label = str(labels[0]) if labels and isinstance(labels, list) else None
                        text = str(teacher.get("text") or "")
                        rows.append(_row(line, episode, number, text, reply, label))
                        picked += _is_picked(teacher, acts[1])
                    case _:
                        raise ValueError(f"the agent gave no text in round {number}")
    if picked:
        log.warning(
            "%d replies were picked from candidates that include the reference. Their scores "
            "are not comparable with those of generated replies.",
            picked,
        )
    return rows


def _is_picked(teacher: dict[str, Any], act: dict[str, Any]) -> bool:
    offered = teacher.get("label_candidates")
    return "text_candidates" in act and isinstance(offered, list) and act["text"] in offered


def read_text_format(text: str, path: Path) -> list[Prediction]:
    """`--save-format parlai`: an exchange a line, with the agent's reply as its label."""
    rows, episode, number = [], 0, 0
    for line, content in enumerate(split_lines(text, path), start=1):
        if not content.strip():
            continue
        cells = (cell.partition(":") for cell in content.lstrip().split("\t"))
        fields = {key: _ESCAPE.sub(lambda m: _ESCAPES[m[0]], value) for key, _, value in cells}
        with blame(path, line):
            if fields.get("labels", "None") == "None":  # as ParlAI writes an act without text
                raise ValueError("the agent gave no text")
            number += 1
            rows.append(_row(line, episode, number, fields.get("text", ""), fields["labels"]))
        if fields.get("episode_done", "").strip() == "True":
            episode, number = episode + 1, 0
    return rows


def _row(
    line: int, episode: int, number: int, text: str, reply: str, label: str | None = None
) -> Prediction:
    return Prediction(line, clean_text(reply), None, number, label, episode=episode, shown=text)


class _Content(NamedTuple):
    """What a log and the data both say of a dialogue, as letters alone."""

    context: str
    persona: tuple[str, ...]
    queries: tuple[str, ...]
    references: tuple[str, ...]

    def key(self, parts: tuple[str, ...], rounds: int | None) -> tuple[object, ...]:
        cut = self._replace(queries=self.queries[:rounds], references=self.references[:rounds])
        return tuple(getattr(cut, part) for part in parts)


_Group = dict[tuple[str, tuple[Turn, ...]], deque[Dialogue]]
"""Dialogues that a log's episode could be. Copies, with one instruction and turns, share a key."""


def identify(rows: Sequence[Prediction], data: Sequence[Dialogue], path: Path) -> list[Prediction]:
    """The rows, each with the id of the dialogue that has its episode's content."""
    contents = [_of_dialogue(dialogue) for dialogue in data]
    personas = any(content.persona for content in contents)

    @cache
    def index(parts: tuple[str, ...], rounds: int | None) -> dict[object, _Group]:
        found: dict[object, _Group] = {}
        for dialogue, content in zip(data, contents, strict=True):
            group = found.setdefault(content.key(parts, rounds), {})
            group.setdefault((dialogue.instruction, dialogue.turns), deque()).append(dialogue)
        return found

    taken: set[str] = set()
    identified = []
    for episode in _episodes(rows):
        content = _of_episode(episode)
        tries = product(_views(content, personas), (None, len(episode)))  # or it was cut short
        groups = (index(v, n).get(content.key(v, n)) for v, n in tries)
        with blame(path, episode[0].line):
            dialogue = _choose(next(filter(None, groups), None), episode[0].shown, taken)
        taken.add(dialogue.id)
        for row, round_, asked in zip(episode, dialogue.rounds(), content.queries, strict=False):
            # A text that ends in our query is right. Any other is left for the caller to check.
            fits = asked.endswith(_last_line(query(round_) or ""))
            given = None if fits else row.shown.rpartition("\n")[2]
            identified.append(row._replace(dialogue=dialogue.id, query=given))
    return identified


def _views(content: _Content, personas: bool) -> Iterator[tuple[str, ...]]:
    """The parts to match by, most first: a teacher may word context and queries in its own way."""
    firm = ("persona",) * bool(personas and content.persona)
    firm += ("references",) * any(content.references)
    if content.context and "persona" not in firm:
        yield (*firm, "queries", "context")
    yield (*firm, "queries")
    if "references" in firm:
        yield firm


def _choose(group: _Group | None, shown: str, taken: set[str]) -> Dialogue:
    opening = shown.rpartition("\n")[2][:80]
    if group is None:
        raise ValueError(
            f"no dialogue has the persona and turns of the episode that opens with {opening!r}. "
            "The log may have been made for other data"
        )
    free = []
    for copies in group.values():
        while copies and copies[0].id in taken:
            copies.popleft()
        if copies:
            free.append(copies[0])
    if not free:
        raise ValueError(f"the episode that opens with {opening!r} is there a second time")
    if len(free) > 1:
        raise ValueError(f"the episode could be dialogue {free[0].id!r} or {free[1].id!r}")
    return free[0]


def _episodes(rows: Sequence[Prediction]) -> Iterator[list[Prediction]]:
    return (list(episode) for _, episode in groupby(rows, key=lambda row: row.episode))


def _of_episode(rows: Sequence[Prediction]) -> _Content:
    lines = (line.strip().lower() for line in rows[0].shown.split("\n"))
    return _Content(
        letters(rows[0].shown.rpartition("\n")[0]),
        _persona(line.removeprefix(PERSONA) for line in lines if line.startswith(PERSONA)),
        tuple(_last_line(row.shown) for row in rows),
        tuple(letters(row.reference or "") for row in rows),
    )


def _of_dialogue(dialogue: Dialogue) -> _Content:
    rounds = list(dialogue.rounds())
    return _Content(
        letters(dialogue.instruction),
        _persona(dialogue.brief.persona),
        tuple(_last_line(query(round_) or "") for round_ in rounds),
        tuple(letters(round_.reference or "") for round_ in rounds),
    )


def _persona(sentences: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(map(letters, sentences)))


def _last_line(text: str) -> str:
    return letters(text.rpartition("\n")[2].replace(SILENCE, ""))
