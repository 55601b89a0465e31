"""What `--protocol paper` changes in a local model's input."""

from dataclasses import replace

from harness.dialogue import Request, Turn

from .vocabulary import Vocabulary

INSTRUCTION_TOKENS = 256
UTTERANCE_TOKENS = 72

NOTICE = (
    f"Paper protocol: instructions are cut to {INSTRUCTION_TOKENS} tokens and utterances to "
    f"{UTTERANCE_TOKENS}, and 7B weights are NF4 unless --quantize says otherwise. What still "
    "differs: the wording of instructions and rubrics is ours; a cut keeps a text's start, where "
    "the released code keeps its end; DIST-2 divides by bigrams, as that code does; and word "
    "tokens come from NLTK without its trained sentence splitter."
)


def capped(request: Request, vocabulary: Vocabulary) -> Request:
    """The request within the paper's lengths. References and candidates are scored whole."""
    texts = [request.instruction, *(turn.text for turn in request.history)]
    limits = [INSTRUCTION_TOKENS] + [UTTERANCE_TOKENS] * len(request.history)
    encoded = vocabulary.encode([vocabulary.quote(text) for text in texts])
    instruction, *said = (
        # A cut may fall inside a character.
        text if len(ids) <= limit else vocabulary.decode(ids[:limit]).rstrip("\ufffd").strip()
        for text, ids, limit in zip(texts, encoded, limits, strict=True)
    )
    history = (Turn(turn.speaker, text) for turn, text in zip(request.history, said, strict=True))
    return replace(request, instruction=instruction, history=tuple(history))
