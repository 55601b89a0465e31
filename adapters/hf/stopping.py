"""Where a generated reply ends."""

from collections.abc import Iterable, Sequence

from harness.provider import Reply

from .chat import ChatFormat
from .vocabulary import Vocabulary


class Stops:
    """A reply ends at any end-of-turn id, or at text that begins the next speaker's turn."""

    def __init__(self, vocabulary: Vocabulary, ids: Iterable[int], texts: Iterable[str]) -> None:
        self.vocabulary, self.ids, self.texts = vocabulary, frozenset(ids), tuple(texts)
        self._tail = max((len(text.encode()) for text in self.texts), default=0) + 1

    @classmethod
    def of(cls, chat: ChatFormat, end_ids: Iterable[int | None]) -> "Stops":
        """`end_ids` are the checkpoint's. The tokenizer's and the template's are added."""
        vocabulary = chat.vocabulary
        ids = [*end_ids, vocabulary.tokenizer.eos_token_id]
        ids += [vocabulary.special_ids[token] for token in chat.stop_tokens]
        return cls(vocabulary, (i for i in ids if i is not None), chat.stop_texts)

    def reached(self, reply: Sequence[int]) -> bool:
        if reply[-1] in self.ids:
            return True
        tail = self.vocabulary.decode(reply[-self._tail :]) if self.texts else ""
        return any(text in tail for text in self.texts)

    def reply(self, ids: Sequence[int], truncated: bool) -> Reply:
        text = self.vocabulary.decode(ids[:-1] if ids[-1] in self.ids else ids)
        end = min((text.index(stop) for stop in self.texts if stop in text), default=len(text))
        return Reply(text[:end].strip(), truncated, cut_short=not self.reached(ids))
