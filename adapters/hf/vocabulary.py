"""A tokenizer for prompts in which only the template may write special tokens."""

import re
from collections.abc import Sequence
from typing import Any

from harness.hashing import fingerprint

_GUARD = "\ufdd0"
"""A Unicode noncharacter. Set inside a special token's text, it marks that text as literal."""


class Vocabulary:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder
        self.special_ids: dict[str, int] = {t.content: i for i, t in added.items() if t.special}
        longest_first = sorted(self.special_ids, key=len, reverse=True)
        self.special = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

    def fingerprint(self) -> str:
        backend = getattr(self.tokenizer, "backend_tokenizer", None)
        return fingerprint(backend.to_str() if backend else self.tokenizer.get_vocab())

    @property
    def start_token(self) -> str:
        """The start token, if this tokenizer puts one before every text."""
        adds_one = self.tokenizer("a")["input_ids"][0] == self.tokenizer.bos_token_id
        return self.tokenizer.bos_token if adds_one else ""

    def quote(self, text: str) -> str:
        """Keep a user's or model's text from being read as special tokens."""
        return self.special.sub(lambda match: match[0][0] + _GUARD + match[0][1:], text)

    def unquote(self, text: str) -> str:
        return text.replace(_GUARD, "")

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Adds no special tokens: the template has written all that belong."""
        encoded = self._tokenize(texts)
        return [self._quoted(t) if _GUARD in t else i for t, i in zip(texts, encoded, strict=True)]

    def decode(self, ids: Sequence[int], special: bool = False) -> str:
        """The text of `ids`, in which special tokens are spelt out only with `special`."""
        return str(
            self.tokenizer.decode(
                ids, skip_special_tokens=not special, clean_up_tokenization_spaces=False
            )
        )

    def _quoted(self, text: str) -> list[int]:
        ids = []
        for piece in self.special.split(text):
            if piece in self.special_ids:
                ids.append(self.special_ids[piece])
            else:
                ids += self._literal(self.unquote(piece))
        return ids

    def _literal(self, text: str) -> list[int]:
        [ids] = self._tokenize([text], literal=True)
        found = self.special.search(text)
        if found and len(found[0]) > 1 and self.special_ids[found[0]] in ids:
            # Some vocabularies also have the special token as an ordinary piece.
            cut = found.start() + 1
            return self._literal(text[:cut]) + self._literal(text[cut:])
        return ids

    def _tokenize(self, texts: Sequence[str], literal: bool = False) -> list[list[int]]:
        encoded = self.tokenizer(
            list(texts),
            add_special_tokens=False,
            split_special_tokens=literal,
            return_attention_mask=False,
            verbose=False,
        )
        return list(encoded["input_ids"])
