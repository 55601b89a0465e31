"""Lays out a conversation as text, in a model's own chat template or in one of ours.

What a template accepts, and how it ends a turn, is found out by rendering small examples.
"""

import re
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from jinja2 import TemplateError

from harness.data.templating import read_template
from harness.dialogue import Turn
from harness.errors import InputError, unknown
from harness.models.reasoning import separate

from .vocabulary import Vocabulary

BUILT_IN = {
    name: Path(__file__).parent / "templates" / f"{name}.jinja" for name in ("plain", "vicuna")
}

_ROLES = {"user": "user", "agent": "assistant"}
# A template that prints today's date would change every prompt daily.
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_FIXED_DAY = date(2025, 1, 1)
_LAST_TAG = re.compile(r"(<[^<>]+>\w*|\[\w+\]|◁\w+▷)(\s*)\Z")
_PROBE = "R1R"

Messages = list[tuple[str, str]]


class ChatFormat:
    def __init__(self, vocabulary: Vocabulary, template: str | None, stock: bool = False) -> None:
        """With `stock`, a reply comes straight after the template's generation prompt."""
        self.vocabulary, self._start_token = vocabulary, vocabulary.start_token
        self.name, source = _choose(vocabulary, template)
        self.source = _TODAY.sub(lambda call: repr(_FIXED_DAY.strftime(call[2])), source)
        self.header = ""
        """What must stand between the template's generation prompt and a reply."""
        self.thought = ""
        """The opening of the thought, if the generation prompt ends inside one."""
        try:
            self._read_turn_ends()
            if not stock:
                self._read_finished_reply()
        except (TemplateError, ValueError, TypeError) as error:
            raise InputError(
                f"The {self.name} chat template cannot lay out a conversation: {error}. "
                "Choose another with --template."
            ) from None
        self._takes_system = self._shows("system", "user")
        self._takes_any_order = self._takes_system and all(
            self._shows("system", *roles)
            for roles in ((), ("assistant", "assistant"), ("user", "user"))
        )

    def prompt(self, instruction: str, history: Sequence[Turn], may_think: bool = False) -> str:
        """Return the text up to where the agent's reply begins, with speakers' text quoted.

        With `may_think`, a thought that the template opens is left for the model to finish.
        """
        messages = [(_ROLES[speaker], self._content(text)) for speaker, text in history]
        instruction = self.vocabulary.quote(instruction)
        if instruction and not self._takes_system:
            messages.insert(0, ("user", instruction))
        if not self._takes_any_order or not (messages or instruction):
            messages = alternating(messages)
        if instruction and self._takes_system:
            messages.insert(0, ("system", instruction))
        return self._render(messages) + ("" if may_think and self.thought else self.header)

    @property
    def is_amended(self) -> bool:
        """Whether a reply is laid out otherwise than with `stock`."""
        return bool(self.header) or self.end_of_turn != self.end_of_past_turn

    def fix_reply(self, lead: str, end: str) -> None:
        """Put each reply between `lead` and `end`, whatever the template says."""
        self.lead, self.header, self.thought = lead, "", ""
        self.end_of_turn = self.end_of_past_turn = end

    def continuation(self, reply: str) -> str:
        """What follows the prompt if the agent says `reply` and ends its turn."""
        return self.lead + self._content(reply) + self.end_of_turn

    def _content(self, text: str) -> str:
        # The plain layout has a turn on each line, so a line break could forge one.
        if self.name == "plain":
            text = re.sub(r"\s*\n\s*", " ", text)
        return self.vocabulary.quote(text)

    def _read_turn_ends(self) -> None:
        prompt = self._render([("user", "Q1Q")])
        exchange = self._render([("user", "Q1Q"), ("assistant", "A1A"), ("user", "Q2Q")])
        before, _, after = exchange.partition("A1A")
        between = after[: after.index("Q2Q")]
        lead = before.removeprefix(prompt)
        self.lead = lead if lead.isspace() else ""
        """The space, if any, that the template puts between the prompt and the reply."""

        special = self.vocabulary.special
        text, *rest = special.split(between)
        self.stop_tokens: list[str] = special.findall(between)
        self.stop_texts: list[str] = []
        """Text that shows that the model has gone on to the next speaker."""
        if rest and not text.strip():
            self.end_of_turn = text + rest[0]
            marker = rest[-1].strip()
            if marker and not marker.isalpha():  # a bare "user" could be part of a reply
                self.stop_texts.append(marker)
        else:
            self.end_of_turn = "\n" if "\n" in text else self.vocabulary.tokenizer.eos_token
            if marker := "\n" if self.name == "plain" else text.rstrip():
                self.stop_texts.append(marker)
        self.end_of_past_turn = self.end_of_turn

    def _read_finished_reply(self) -> None:
        """Find what stands between the generation prompt and a reply, and how a last turn ends."""
        asked = self._render([("user", "Q1Q")]).partition("Q1Q")[2]
        finished = self._render([("user", "Q1Q"), ("assistant", "A1A")], generation_prompt=False)
        before, shown, after = finished.partition("Q1Q")[2].partition("A1A")
        self.thought, closing = _open_thought(asked, self.vocabulary)
        rest = before.removeprefix(asked)
        if shown and before.startswith(asked) and rest.strip() and closing.strip() in rest:
            self.header = rest.rstrip(" ")  # a space merges with the reply's first word
            self.lead = rest.removeprefix(self.header)
        else:
            self.header = closing
        special = self.vocabulary.special
        if (end := special.match(after)) and special.fullmatch(self.end_of_turn):
            self.end_of_turn = end[0]
            self.stop_tokens.append(end[0])
        self.stop_tokens = [token for token in self.stop_tokens if token not in self.header]

    def _shows(self, *roles: str) -> bool:
        """Whether the template takes turns in this order, and leaves none of them out."""
        messages = [(role, f"M{index}M") for index, role in enumerate(roles)]
        try:
            text = self._render(messages)
        except TemplateError, TypeError:
            return False
        return all(content in text for _, content in messages)

    def _render(self, messages: Messages, generation_prompt: bool = True) -> str:
        return str(
            self.vocabulary.tokenizer.apply_chat_template(
                [{"role": role, "content": content} for role, content in messages],
                chat_template=self.source,
                add_generation_prompt=generation_prompt,
                tokenize=False,
                start_token=self._start_token,
                enable_thinking=False,
            )
        )


def _choose(vocabulary: Vocabulary, template: str | None) -> tuple[str, str]:
    if template is None and vocabulary.tokenizer.chat_template:
        return "model's own", vocabulary.tokenizer.get_chat_template()
    name = template or "plain"
    path = BUILT_IN.get(name, Path(name).expanduser())
    if not path.suffix and not path.exists():
        raise unknown("template", name, BUILT_IN)
    return name if name in BUILT_IN else "user's", read_template(path, exact=True)


def alternating(messages: Messages) -> Messages:
    """Start and end with the user, and take turns: join a user's turns, and add empty ones."""
    result: Messages = []
    for role, content in [*messages, ("assistant", "")]:
        last = result[-1][0] if result else "assistant"
        if role == last == "user":
            result[-1] = role, f"{result[-1][1]}\n\n{content}"
            continue
        if role == last:
            result.append(("user", ""))
        result.append((role, content))
    return result[:-1]


def reply_so_far(text: str) -> str | None:
    """Return the reply in an unfinished text, or None if the text ends inside a thought."""
    reply = separate(text + _PROBE).reply
    return reply.removesuffix(_PROBE) if reply.endswith(_PROBE) else None


def _open_thought(prompt: str, vocabulary: Vocabulary) -> tuple[str, str]:
    """Return the opening and closing of the thought that a prompt ends in, or two empty texts."""
    found = _LAST_TAG.search(prompt)
    if not found or reply_so_far(found[0]) is not None:
        return "", ""
    opening, (tag, space) = found[0], found.groups()
    closers = [f"{tag[0]}/{tag[1:]}", *vocabulary.tokenizer.get_added_vocab()]
    closer = next((c for c in closers if reply_so_far(opening + c) == ""), "")
    # A tag on a line of its own is closed likewise, with a blank line before the reply.
    return opening, f"\n{closer}\n\n" if "\n" in space and closer.startswith("</") else closer
