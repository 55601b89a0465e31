"""Tiny models with the kinds of chat template that reasoning models have, and scripted replies."""

from tokenizers import AddedToken

from harness.adapters.engine import Sampler
from tests.tiny import CHATML, VOCABULARY, make_model, make_tokenizer

MARKERS = [
    *("<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|return|>"),
    *("<think>", "</think>", "<|channel>", "<channel|>"),
]
FINAL = "<|channel|>final<|message|>"
HARMONY = (
    "{% for m in messages %}<|start|>{{ m.role }}"
    "{{ '<|channel|>final' if m.role == 'assistant' }}<|message|>{{ m.content }}"
    "{{ '<|return|>' if loop.last and not add_generation_prompt else '<|end|>' }}{% endfor %}"
    "{{ '<|start|>assistant' if add_generation_prompt }}"
)
EMPTY = "<think>\n\n</think>\n\n"


def chatml(asked="", finished=""):
    """ChatML with `asked` after its generation prompt, and `finished` before a last reply."""
    last = f"{{{{ {finished!r} if loop.last and m.role == 'assistant' }}}}"
    template = CHATML.replace("{{ m.content }}", last + "{{ m.content }}")
    return template.replace("{% endif %}", f"{{{{ {asked!r} }}}}{{% endif %}}")


OPENED = chatml(asked="<think>\n")
OPENED_TRANSCRIPT = (
    "{% for m in messages %}{{ m.role | title }}: {{ m.content }}{{ '\n\n' }}{% endfor %}"
    "{{ 'Assistant: <think>\n' if add_generation_prompt }}"
)


def save_thinker(folder, template, **overrides):
    """Its reasoning markers are special tokens."""
    tokenizer = make_tokenizer(template)
    tokenizer.add_tokens([AddedToken(marker, special=True) for marker in MARKERS], True)
    tokenizer.save_pretrained(folder)
    make_model(vocab_size=VOCABULARY + len(MARKERS), **overrides).save_pretrained(folder)
    return tokenizer


def script(monkeypatch, tokenizer, text):
    """Make every reply be drawn as `text`, and then as full stops."""
    ids, [filler] = tokenizer(text).input_ids, tokenizer(".").input_ids
    left = {}

    def choose(_, logits, sources):
        return [next(left.setdefault(source, iter(ids)), filler) for source in sources]

    monkeypatch.setattr(Sampler, "choose", choose)
