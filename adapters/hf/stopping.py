"""Where a generated reply ends."""

import re
from collections.abc import Iterable, Sequence

from harness.models.reasoning import separate
from harness.provider import Reply

from .chat import ChatFormat, reply_so_far
from .vocabulary import Vocabulary


class Stops:
    """Generation ends at any of some ids or texts."""

    def __init__(self, vocabulary: Vocabulary, ids: Iterable[int], texts: Iterable[str]) -> None:
        self.vocabulary, self.ids, self.texts = vocabulary, frozenset(ids), tuple(texts)
        self._tail = max((len(text.encode()) for text in self.texts), default=0) + 1

    def reached(self, reply: Sequence[int]) -> bool:
        if reply[-1] in self.ids:
            return True
        tail = self.vocabulary.decode(reply[-self._tail :]) if self.texts else ""
        return any(text in tail for text in self.texts)

    def reply(self, ids: Sequence[int], truncated: bool) -> Reply:
        text = self.vocabulary.decode(ids[:-1] if ids[-1] in self.ids else ids)
        end = min((text.index(stop) for stop in self.texts if stop in text), default=len(text))
        return Reply(text[:end].strip(), truncated, cut_short=not self.reached(ids))


class TurnStops(Stops):
    """A reply ends at an end-of-turn id, or where the next speaker's turn begins.

    Inside a thought, only an end-of-turn id counts. A reply's text keeps the thought, with its
    markers, for `harness.models.reasoning` to take out.
    """

    def __init__(self, chat: ChatFormat, end_ids: Iterable[int | None]) -> None:
        """`end_ids` are the checkpoint's. The tokenizer's and the template's are added."""
        vocabulary, special = chat.vocabulary, chat.vocabulary.special_ids
        ends = {i for i in (*end_ids, vocabulary.tokenizer.eos_token_id) if i is not None}
        super().__init__(vocabulary, ends | {special[t] for t in chat.stop_tokens}, chat.stop_texts)
        self.thought = chat.thought
        self.end_ids = ends | {special[t] for t in chat.stop_tokens if t in chat.end_of_turn}
        """Those of `ids` that also end a thought."""
        self._ends = {token for token, id_ in special.items() if id_ in self.end_ids}
        stops = [*self._ends, *chat.stop_tokens, *self.texts]
        self._stop = re.compile("|".join(map(re.escape, stops)) or "(?!)")

    def reached(self, reply: Sequence[int]) -> bool:
        if reply[-1] in self.end_ids:
            return True
        if not super().reached(reply):
            return False
        text = self._with_thought(reply)
        return text is None or self._end_of(text) is not None

    def reply(self, ids: Sequence[int], truncated: bool) -> Reply:
        text = self._with_thought(ids[:-1] if ids[-1] in self.end_ids else ids)
        if text is None:
            return super().reply(ids, truncated)
        return Reply(self._cut(text), truncated, cut_short=not self.reached(ids))

    def trim(self, generated: str) -> tuple[str, bool]:
        """Return the reply in a text that another library decoded, and whether it has a stop."""
        text = self.thought + generated
        return self._cut(text), self._end_of(text) is not None

    def _with_thought(self, ids: Sequence[int]) -> str | None:
        """Decode with special tokens and the opening marker. Return None without a thought."""
        text = self.thought + self.vocabulary.decode(ids, special=True)
        return None if separate(text).reasoning is None else text

    def _end_of(self, text: str) -> int | None:
        for stop in self._stop.finditer(text):
            before = text[: stop.start()]
            if stop[0] in self._ends or separate(before).reasoning is None:
                return stop.start()
            said = reply_so_far(before)
            # The line breaks between a thought and the reply do not end it.
            if said is not None and (said or stop[0].strip()):
                return stop.start()
        return None

    def _cut(self, text: str) -> str:
        text = text[: self._end_of(text)]
        said, reasoning = separate(text)
        start = 0 if reasoning is None else text.rfind(said)
        if start < 0:  # the reply is in pieces, around a thought
            return text.strip()
        return (text[:start] + self.vocabulary.special.sub("", text[start:])).strip()
