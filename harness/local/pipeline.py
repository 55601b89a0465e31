"""Gives a Llama-class tokenizer the pipeline that its model was trained with.

SentencePiece puts `▁` before every piece of text between special tokens. transformers 5 rebuilds
these tokenizers from their vocabulary, and by default puts it before the first piece alone.
"""

import json
from copy import deepcopy
from typing import Any

from sentencepiece import SentencePieceProcessor
from tokenizers import AddedToken, Regex, Tokenizer, normalizers, pre_tokenizers
from transformers import LlamaTokenizer

from harness.data.files import read_text
from harness.local.files import ModelFiles

_WORD_START = "▁"
_MATCHING = ("special", "single_word", "lstrip", "rstrip")


def is_rebuilt(tokenizer: Any) -> bool:
    """Whether transformers has replaced this tokenizer's pipeline with one of its own."""
    return isinstance(tokenizer, LlamaTokenizer)


def restored(tokenizer: Any, files: ModelFiles) -> Any:
    """Return the tokenizer with the pipeline that its files describe.

    `tokenizer.json` wins over `legacy`: Llama 2 says `legacy: false`, and yet its pipeline there
    is SentencePiece's, as in Meta's code.
    """
    if path := files.find("tokenizer.json"):
        stored = Tokenizer.from_file(str(path))
        if _steps(stored) == _steps(tokenizer.backend_tokenizer):
            return tokenizer
        return _with(tokenizer, stored.normalizer, stored.pre_tokenizer, stored.decoder)
    path = files.find("tokenizer_config.json")
    settings = json.loads(read_text(path)) if path else {}
    model = files.find("tokenizer.model")
    if not model or False in (settings.get("legacy"), settings.get("add_prefix_space")):
        return tokenizer
    example = SentencePieceProcessor(str(model)).normalize("a  a")
    marks_start, squeezes = example.startswith(_WORD_START), _WORD_START * 2 not in example
    return _as_sentencepiece(tokenizer, marks_start, squeezes)


def marking_every_piece(tokenizer: Any) -> Any:
    """Return a tokenizer that encodes each piece between special tokens as if it stood alone."""
    splitter = getattr(getattr(tokenizer, "backend_tokenizer", None), "pre_tokenizer", None)
    if isinstance(splitter, pre_tokenizers.Metaspace) and splitter.prepend_scheme == "first":
        return _as_sentencepiece(tokenizer)
    return tokenizer


def split_alike(*tokenizers: Any) -> bool:
    """Whether these loadings of one tokenizer all have the same pipeline."""
    backends = (getattr(tokenizer, "backend_tokenizer", None) for tokenizer in tokenizers)
    return len({backend and _steps(backend) for backend in backends}) == 1


def _steps(backend: Tokenizer) -> str:
    """What is done to a text before it is looked up in the vocabulary, in comparable form."""
    return repr((backend.normalizer, backend.pre_tokenizer))


def _as_sentencepiece(tokenizer: Any, marks_start: bool = True, squeezes: bool = False) -> Any:
    steps: list[normalizers.Normalizer] = []
    if squeezes:
        steps.append(normalizers.Replace(Regex(r"\A +| +\z|(?<= ) +"), ""))
    if marks_start:  # Metaspace would leave out the mark before a piece that starts with a space
        steps.append(normalizers.Prepend(_WORD_START))
    steps.append(normalizers.Replace(" ", _WORD_START))
    return _with(tokenizer, normalizers.Sequence(steps), None, tokenizer.backend_tokenizer.decoder)


def _with(tokenizer: Any, normalizer: Any, pre_tokenizer: Any, decoder: Any) -> Any:
    tokenizer = deepcopy(tokenizer)
    backend = tokenizer.backend_tokenizer
    backend.normalizer, backend.pre_tokenizer, backend.decoder = normalizer, pre_tokenizer, decoder
    for token in backend.get_added_tokens_decoder().values():
        kept = {name: getattr(token, name) for name in _MATCHING}
        # A normalised `</s>` would be found only after a space.
        backend.add_tokens([AddedToken(token.content, normalized=False, **kept)])
    return tokenizer
