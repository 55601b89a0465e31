"""ParlAI's world logs. They have no ids and batches reorder them, so they match by content."""

import logging
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from harness.data.files import clean_text, split_lines
from harness.data.records import blame, json_records
from harness.data.rows import Prediction, letters, query
from harness.dialogue import Dialogue, Turn
from harness.errors import InputError

log = logging.getLogger(__name__)

PERSONA = "your persona:"
SILENCE = "__SILENCE__"

_ESCAPES = {"\\t": "\t", "\\n": "\n", "__PIPE__": "|"}
_ESCAPE = re.compile("|".join(map(re.escape, _ESCAPES)))
_TEXT_FORMAT = re.compile(r"\s*(?:id:[^\n\t]*\t)?text:[^\n\t]*\tlabels:")

_Episode = list[Prediction]
"""Its rows' queries are the teacher's whole texts: any context, and then the user's turn."""


def read_world_log(text: str, path: Path, data: Sequence[Dialogue]) -> list[Prediction] | None:
    """A log's rows, or None for any other file. ParlAI gives a log any suffix it is told to."""
    if _TEXT_FORMAT.match(text):
        episodes = _read_text_format(text, path)
    elif _starts_with_episode(text, path):
        episodes = _read_conversations(text, path)
    else:
        return None
    return _identify(episodes, data, path) if data else [row for e in episodes for row in e]


def _starts_with_episode(text: str, path: Path) -> bool:
    with suppress(InputError):
        return '"dialog"' in text and _is_episode(next(json_records(text, path), (0, None))[1])
    return False


def _is_episode(record: Any) -> bool:
    match record:
        case {"dialog": [[dict(), *_], *_]}:
            return True
    return False


def _read_conversations(text: str, path: Path) -> list[_Episode]:
    """Read `--save-format conversations`, the default: an episode a line, as pairs of acts."""
    episodes, picked = list[_Episode](), 0
    for line, record in json_records(text, path):
        episodes.append(rows := [])
        with blame(path, line):
            if not _is_episode(record):
                raise ValueError("expected an episode of a world log")
            for number, acts in enumerate(record["dialog"], start=1):
                match acts:
                    case [dict() as teacher, {"text": str() as reply}]:
                        labels = teacher.get("eval_labels") or teacher.get("labels")
                        label = str(labels[0]) if labels and isinstance(labels, list) else None
                        shown = str(teacher.get("text") or "")
                        rows.append(Prediction(line, clean_text(reply), None, number, label, shown))
                        picked += _is_picked(teacher, acts[1])
                    case _:
                        raise ValueError(f"the agent gave no text in round {number}")
    if picked:
        log.warning(
            "%d replies were picked from candidates that include the reference. Their scores "
            "are not comparable with those of generated replies.",
            picked,
        )
    return episodes


def _is_picked(teacher: dict[str, Any], act: dict[str, Any]) -> bool:
    offered = teacher.get("label_candidates")
    return "text_candidates" in act and isinstance(offered, list) and act["text"] in offered


def _read_text_format(text: str, path: Path) -> list[_Episode]:
    """Read `--save-format parlai`: an exchange a line, with the agent's reply as its label."""
    episodes: list[_Episode] = [[]]
    for line, content in enumerate(split_lines(text, path), start=1):
        if not content.strip():
            continue
        cells = (cell.partition(":") for cell in content.lstrip().split("\t"))
        fields = {key: _ESCAPE.sub(lambda m: _ESCAPES[m[0]], value) for key, _, value in cells}
        with blame(path, line):
            if fields.get("labels", "None") == "None":  # as ParlAI writes an act without text
                raise ValueError("the agent gave no text")
            reply, number = clean_text(fields["labels"]), len(episodes[-1]) + 1
        episodes[-1].append(Prediction(line, reply, round=number, query=fields.get("text", "")))
        if fields.get("episode_done", "").strip() == "True":
            episodes.append([])
    return list(filter(None, episodes))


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


def _identify(episodes: list[_Episode], data: Sequence[Dialogue], path: Path) -> list[Prediction]:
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
    for episode in episodes:
        content = _of_episode(episode)
        tries = product(_views(content, personas), (None, len(episode)))  # or it was cut short
        groups = (index(v, n).get(content.key(v, n)) for v, n in tries)
        with blame(path, episode[0].line):
            dialogue = _choose(next(filter(None, groups), None), _turn(episode[0]), taken)
        taken.add(dialogue.id)
        for row, round_, asked in zip(episode, dialogue.rounds(), content.queries, strict=False):
            # A text that ends in our query is right. Any other is left for the caller to check.
            fits = asked.endswith(_last_line(query(round_) or ""))
            given = None if fits else _turn(row)
            identified.append(row._replace(dialogue=dialogue.id, query=given))
    return identified


def _views(content: _Content, personas: bool) -> Iterator[tuple[str, ...]]:
    """The parts to match by, most first: a teacher may word context and queries in its own way."""
    present = {"persona": personas and content.persona, "references": any(content.references)}
    firm = tuple(part for part in present if present[part])
    if content.context and "persona" not in firm:
        yield (*firm, "queries", "context")
    yield (*firm, "queries")
    if "references" in firm:
        yield firm


def _choose(group: _Group | None, opening: str, taken: set[str]) -> Dialogue:
    opening = opening[:80]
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


def _turn(row: Prediction) -> str:
    return (row.query or "").rpartition("\n")[2]


def _of_episode(rows: _Episode) -> _Content:
    first = rows[0].query or ""
    lines = (line.strip().lower() for line in first.split("\n"))
    return _Content(
        letters(first.rpartition("\n")[0]),
        _persona(line.removeprefix(PERSONA) for line in lines if line.startswith(PERSONA)),
        tuple(_last_line(_turn(row)) for row in rows),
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
