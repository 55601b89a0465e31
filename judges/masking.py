"""Hides the names by which a model would give itself away to a rater."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from harness.store.reader import Run

MASK = "[model]"

_MODELS_AND_MAKERS = """ChatGPT GPT gpt-oss OpenAI Anthropic DeepMind DeepSeek Qwen Tongyi Alibaba
Mixtral Ministral SmolLM OLMo ChatGLM GLM Zhipu InternLM Baichuan LMSYS xAI Nemotron WizardLM
BlenderBot DialoGPT LaMDA MiniMax 通义千问 通义 阿里云 阿里巴巴 深度求索 文心一言 智谱 月之暗面"""
_ALSO_WORDS = """Claude Gemini Gemma Bard Llama Vicuna Alpaca Mistral Zephyr Phi Grok Kimi Ernie
Copilot Cohere Granite Meta Google Microsoft Nvidia Baidu Moonshot"""
"""Well-known names that are hidden only where they are written as names."""

_START, _END = r"(?<![A-Za-z0-9])", r"(?![A-Za-z])"  # not \b, which Chinese text does not have
_VERSION = r"(?:[- ]?\d+(?:\.\d+)*[a-z]?(?![a-z])(?:-[a-z0-9]+)*)?"
_INTRODUCED = re.compile(
    r"(?:\bI am|\bI['\u2019]m|\bname is|\bcall me|\b(?:made|created|trained|developed) by) \Z", re.I
)
_SENTENCE_START = re.compile(r"(?:\A|[.!?\n])[\s\"'*]*\Z")
_LOOK_BACK = 16
_SHORTEST = 3


class Masker:
    """Replaces names in replies, and counts what it replaced."""

    def __init__(self, runs: Iterable[Run], more: Iterable[str] = ()) -> None:
        """`more` are hidden wherever they stand."""
        own = {name for run in runs for name in _names_of(run) if len(name) >= _SHORTEST}
        self.forced = {name.casefold() for name in more}
        self.famous = set(_ALSO_WORDS.casefold().split())
        sure = self.forced | set(_MODELS_AND_MAKERS.casefold().split())
        # A run may well be called `baseline` or `support`.
        self.words = (self.famous | {name for name in own if name.isalpha()}) - sure
        names = sorted(own | sure | self.words, key=lambda name: (-len(name), name))
        listed = "|".join(map(re.escape, names))
        self.pattern = re.compile(f"{_START}({listed}){_VERSION}{_END}", re.IGNORECASE)
        self.hidden = Counter[str]()

    def mask(self, reply: str, instructions: str) -> str:
        """The reply without names, apart from those that the agent's instructions have too."""

        def replacement(found: re.Match[str]) -> str:
            told = re.search(f"{_START}{re.escape(found[0])}{_END}", instructions, re.IGNORECASE)
            if found[1].casefold() not in self.forced and (told or not self._is_name(found)):
                return found[0]
            self.hidden[found[0]] += 1
            return MASK

        return self.pattern.sub(replacement, reply)

    def _is_name(self, found: re.Match[str]) -> bool:
        name, before = found[1], found.string[max(0, found.start() - _LOOK_BACK) : found.start()]
        if name.casefold() not in self.words or _INTRODUCED.search(before):
            return True
        if name.casefold() in self.famous:
            return not name.islower() or found[0] != name
        return not (name.islower() or _SENTENCE_START.search(before))


def _names_of(run: Run) -> Iterator[str]:
    """What a run's model may call itself, such as `acme2-7b`, `acme2` or `acme`."""
    for given in (run.results.model, str(run.manifest.provider.get("source", ""))):
        pieces = given.casefold().rstrip("/").rpartition("/")[2].split(":")
        name = pieces[0] if "/" in given or len(pieces) == 1 else pieces[1]  # after `openai:`
        family = re.split(r"[-_@ ]", name)[0]
        yield from (name, name.replace("-", " "), family, family.rstrip("0123456789."))
