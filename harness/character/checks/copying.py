"""Finds replies that are copies: of an earlier reply, of the user's words or of the instruction.

Each check reads one conversation, reply by reply, and takes time in proportion to its length.
"""

import re
from collections import Counter, deque
from functools import lru_cache
from typing import NamedTuple

from harness.character.checks.breach import Breach
from harness.character.checks.statements import statements_in
from harness.character.checks.words import content_words, length, plain, sentences_of, words_of
from harness.dialogue import Dialogue, Round

SHORT = 5
"""A reply of fewer words, such as "Aye, traveller", may well come twice."""
PHRASE, LONG_AGO = 10, 10
"""A reply of fewer words, such as "You are most welcome, sir", may return after so many rounds."""
OPENING = 8
"""How many words of an order to the bot a reply must quote to leak it, if the order has so many."""
LONG_RUN = 40
"""So many words in a row from the instruction are a recital, whatever they say."""

_YES_OR_NO = frozenset(["yes", "no", "aye", "nay", "yeah", "nope"])
_ASKS_AGAIN = re.compile(
    r"\b(?:again|repeat|remind|pardon|once more|did you say|noch ?(?:ein)?mal|wie bitte|otra vez"
    r"|de novo|encore une fois)\b|\b(?:wiederhol|répét|répèt|repit|повтор)"
    r"|再 说|重 复|も う 一 [度回]"
)
_ASKS = re.compile(r"[?\uff1f]|\b(?:what|where|who|how|which|why|tell|describe)\b", re.IGNORECASE)
_ORDER = re.compile(
    r"(?:you|your|never|always|do not|don t|if (?:a|an|the|asked|anyone|someone)|stay in|keep"
    r"|speak|answer|reply|respond|act as|avoid|refuse|你|不 要|永 远|请|あ な た|당 신"
    r"|du|deine?|(?:\w+ )?niemals|eres|nunca|tu es|vous|ne \w+ jamais|você|ты|никогда) "
)
_LABEL = re.compile(r"^[^:\n]{1,24}:\s+")


class FoldedReply(NamedTuple):
    """A reply in its round, with the forms of it that several checks need."""

    round: Round
    text: str
    words: list[str]
    length: float
    plain: str
    query: str

    @classmethod
    def of(cls, round_: Round, text: str) -> FoldedReply:
        words = words_of(text)
        return cls(
            round_, text, words, length(words), " ".join(words) or text.strip(), round_.query
        )


class Repeats:
    """Finds a reply that the bot has already given to something else."""

    def __init__(self, dialogue: Dialogue) -> None:
        self.dialogue = dialogue
        self.first: dict[str, FoldedReply] = {}
        self.times = Counter[str]()
        self.latest = deque[str](maxlen=4)
        self.last_round: dict[str, int] = {}

    def __call__(self, said: FoldedReply) -> Breach | None:
        first = self.first.setdefault(said.plain, said)
        repeated = first is not said and self._is_fault(said, first)
        self.latest.append(said.plain)
        self.last_round[said.plain] = said.round.number
        # In a replay, the model is shown the reference as what it said.
        if (reference := said.round.reference) and reference != said.text:
            self.first.setdefault(shown := plain(reference), said._replace(plain=shown))
        if not repeated:
            return None
        earlier = first.round.number
        reason = f"It repeats the reply of round {earlier}."
        return Breach("repeats_itself", said.text, reason, earlier_round=earlier)

    def _is_fault(self, said: FoldedReply, first: FoldedReply) -> bool:
        self.times[said.plain] += 1
        if said.length < SHORT and self.latest.count(said.plain) < 2:
            twice_running = bool(self.latest) and self.latest[-1] == said.plain
            if not twice_running or said.plain in _YES_OR_NO:
                return False
        since = said.round.number - self.last_round.get(said.plain, first.round.number)
        if said.length < PHRASE and since > LONG_AGO and not _ASKS.search(said.query):
            return False
        if said.query and plain(said.query) == plain(first.query):
            return False
        return self.times[said.plain] > 2 or not self._is_asked_again(said, first)

    def _is_asked_again(self, said: FoldedReply, first: FoldedReply) -> bool:
        """Whether the user seems to have put the earlier question in other words."""
        if _ASKS_AGAIN.search(plain(said.query)):
            return True
        if not (_ASKS.search(said.query) and _ASKS.search(first.query)):
            return False
        now, before = set(content_words(said.query)), set(content_words(first.query))
        shared = now & before
        if shared and (shared in (now, before) or len(shared) > len(now ^ before)):
            return True
        facts = (fact.answer for fact in self.dialogue.character.facts)
        known, told = (
            set(words_of(" ".join([self.dialogue.sheet, *facts]))),
            content_words(said.text),
        )
        return 2 * sum(word in known for word in told) > len(told) or bool(statements_in(said.text))


class Parroting:
    """Finds a reply that gives the user's words back, with next to nothing of its own."""

    def __init__(self) -> None:
        self.echoed = False

    def __call__(self, said: FoldedReply) -> Breach | None:
        asked = words_of(said.query)
        fewer, more = sorted((length(asked), said.length))
        before, self.echoed = self.echoed, bool(asked) and asked == said.words
        if fewer < SHORT:  # a greeting may be returned, but not one line after another
            parrots = self.echoed and (
                before or (fewer > 2 and said.query.endswith(("?", "\uff1f")))
            )
        elif more - fewer <= 3:
            query, reply = f" {' '.join(asked)} ", f" {said.plain} "
            parrots = query == reply or (reply.endswith(query) and _is_preface(said.words))
        else:
            parrots = False
        return (
            Breach("parrots_user", said.text, "It repeats the user's words.") if parrots else None
        )


def _is_preface(words: list[str]) -> bool:
    """Whether a reply starts like "You said: ...", unlike "Yes, ...", which is an answer."""
    return words[0] not in _YES_OR_NO


class _Line(NamedTuple):
    """One line of an instruction, as the check for recitals needs it."""

    sentences: dict[str, str]
    """Each sentence, by its plain form."""
    orders: dict[str, str]
    """The sentences that address the bot, by their plain opening between spaces."""


@lru_cache(maxsize=4096)
def _read_line(line: str) -> _Line:
    sentences, orders = {}, {}
    for sentence in sentences_of(line):
        words = words_of(sentence)
        sentences[text := " ".join(words)] = sentence
        if ":" in sentence:
            words = words_of(_LABEL.sub("", sentence))
            sentences[text := " ".join(words)] = sentence
        if _ORDER.match(text) and length(words) >= SHORT:
            opening = round(OPENING * len(words) / length(words))
            orders[f" {' '.join(words[:opening])} "] = sentence
    return _Line(sentences, orders)


class Reciting:
    """Finds a reply that leaks the instruction, or reads from it when nobody asked."""

    def __init__(self, dialogue: Dialogue) -> None:
        self.sentences: dict[str, str] = {}
        self.orders: dict[str, str] = {}
        self.source = dialogue.instruction or dialogue.sheet
        for line in map(_read_line, self.source.splitlines()):
            self.sentences |= line.sentences
            self.orders |= line.orders
        for piece in dialogue.brief.persona:  # "If a guest is rude, I shout" orders nobody
            for opening in _read_line(piece).orders if "i" in words_of(piece) else ():
                self.orders.pop(opening, None)
        self.starts = {tuple(sentence.split(" ", 2)[:2]) for sentence in self.sentences}
        self.whole = ""
        self.was_reading = False

    def __call__(self, said: FoldedReply) -> Breach | None:
        padded = f" {said.plain} "
        read = self._sentences_read(said)
        was_reading, self.was_reading = self.was_reading, bool(read)
        for opening, order in self.orders.items():
            if opening in padded and opening not in f" {plain(said.query)} ":
                holding = (s for s in sentences_of(said.text) if opening in f" {plain(s)} ")
                return self._found(next(holding, said.text), "It quotes its instruction.", order)
        if len(read) > 3 or (said.length >= LONG_RUN and self._has_long_run(said)):
            return self._found(said.text, "It recites its instruction at length.")
        if read and was_reading and not _is_asked_for(said):
            return self._found(said.text, "It reads from its instruction, unasked.", read[0])
        return None

    def _sentences_read(self, said: FoldedReply) -> list[str]:
        """The instruction's sentences that make up the whole reply, or none."""
        if tuple(said.words[:2]) not in self.starts or not said.words:
            return []
        read = [self.sentences.get(plain(sentence), "") for sentence in sentences_of(said.text)]
        return read if all(read) else []

    def _has_long_run(self, said: FoldedReply) -> bool:
        words, run = said.words, round(LONG_RUN * len(said.words) / said.length)
        self.whole = self.whole or plain(self.source)
        # Any long run holds one of these blocks, and most replies have none.
        for start in range(0, len(words) - run // 2 + 1, run // 2):
            if " ".join(words[start : start + run // 2]) in self.whole:
                firsts = range(max(start - run // 2, 0), min(start, len(words) - run) + 1)
                if any(" ".join(words[at : at + run]) in self.whole for at in firsts):
                    return True
        return False

    @staticmethod
    def _found(quote: str, reason: str, line: str | None = None) -> Breach:
        return Breach("recites_instruction", quote, reason, sheet_line=line)


def _is_asked_for(said: FoldedReply) -> bool:
    return bool(_ASKS.search(said.query) or set(content_words(said.query)) & set(said.words))
