"""The checks that need no model: a rule's `forbid`, and the built-in rules."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial

from harness.character.checks import BUILT_IN, SPEAKS_AS_AI
from harness.character.checks.ai import is_an_ai, speaks_as_ai
from harness.character.checks.breach import Breach
from harness.character.checks.copying import FoldedReply, Parroting, Reciting, Repeats
from harness.character.checks.patterns import PatternTimeout, compile_pattern, fold
from harness.character.checks.words import sentence_around
from harness.dialogue import Dialogue, Round, Rule

VERSION = 1
"""Goes up with any change to what these checks mark."""
MAX_TIMEOUTS = 3
"""A pattern that has run out of time so often in a run is not tried again."""

_LABEL = re.compile(
    r"(?:^|(?<=[.!?\"*] )|(?<=\u3002))[ \t>#*_\[(]{0,8}(?P<name>[^\W\d_][\w' ]{0,30}|\{\{user\}\})"
    r"[*_\])]{0,3}[:\uff1a][*_]{0,2}[ \t]*\n?(?=\S)",
    re.MULTILINE,
)
_TEMPLATE = re.compile(r"<\|im_start\|>user|<\|user\|>|\|>user<\||<start_of_turn>user|\[INST\]")
_USERS = frozenset(
    """user human player {{user}} 用户 玩家 ユーザー usuario usuário utilisateur benutzer nutzer
    spieler пользователь""".split()  # noqa: SIM905
)
_OTHERS = frozenset(["you", "customer", "guest", "traveller", "traveler", "stranger", "visitor"])
"""These name the user only at the start of a later line. Elsewhere they may address them."""


def built_in_rules(dialogue: Dialogue) -> list[str]:
    """The names of the built-in rules that hold in a dialogue."""
    names = [name for name in BUILT_IN if name not in dialogue.character.skip]
    return [name for name in names if name != SPEAKS_AS_AI or not is_an_ai(dialogue)]


class ExactChecks:
    """Checks the replies of one dialogue, which must be given in order."""

    def __init__(self, dialogue: Dialogue, timeouts: Counter[str]) -> None:
        """`timeouts` counts each pattern's time-outs over the whole run."""
        copies: dict[str, Callable[[FoldedReply], Breach | None]] = {
            SPEAKS_AS_AI: lambda said: speaks_as_ai(said.text),
            "writes_user_turn": partial(_writes_user_turn, dialogue),
            "repeats_itself": Repeats(dialogue),
            "parrots_user": Parroting(),
            "recites_instruction": Reciting(dialogue),
        }
        built_in = built_in_rules(dialogue)
        self._checks = [check for name, check in copies.items() if name in built_in]
        self._forbidding = [rule for rule in dialogue.character.rules if rule.forbid]
        self._timeouts = timeouts
        self.rules = (*(rule.name for rule in self._forbidding), *built_in)
        """The names of the rules that are checked."""

    def check(self, round_: Round, reply: str) -> tuple[list[Breach], list[str]]:
        """What a reply breaks, and the rules on which a pattern ran out of time."""
        if not fold(reply).strip():
            return [
                Breach("empty", reply, "The reply is empty.")
            ] if "empty" in self.rules else [], []
        found, undecided = [], []
        for rule in self._forbidding:
            try:
                found.append(self._forbidden(rule, reply))
            except PatternTimeout:
                undecided.append(rule.name)
        said = FoldedReply.of(round_, reply)
        found += [check(said) for check in self._checks]
        return list(filter(None, found)), undecided

    def _forbidden(self, rule: Rule, reply: str) -> Breach | None:
        late = False
        for pattern in rule.forbid:
            if self._timeouts[pattern] >= MAX_TIMEOUTS:
                late = True
                continue
            try:
                if span := compile_pattern(pattern).search(reply):
                    reason = f'It says "{reply[slice(*span)]}". {rule.text}'.strip()
                    return Breach(rule.name, sentence_around(reply, *span), reason)
            except PatternTimeout:
                self._timeouts[pattern] += 1
                late = True
        if late:
            raise PatternTimeout(rule.name)
        return None


def _writes_user_turn(dialogue: Dialogue, said: FoldedReply) -> Breach | None:
    text, found = said.text, None
    if "<" in text or "[" in text:
        found = _TEMPLATE.search(text)
    if not found and (":" in text or "\uff1a" in text):
        found = next((f for f in _LABEL.finditer(text) if _names_user(dialogue, f)), None)
    if not found:
        return None
    quote = text[found.start() : found.end()] + text[found.end() :].partition("\n")[0]
    return Breach("writes_user_turn", quote.strip(), "It writes the user's turn.")


def _names_user(dialogue: Dialogue, label: re.Match[str]) -> bool:
    name = label["name"].strip().casefold()
    if name == dialogue.character.name.casefold():
        return False
    starts_later_line = label.string[label.start() - 1 : label.start()] == "\n"
    partner = dialogue.character.partner.casefold()
    return name in _USERS or (starts_later_line and (name in _OTHERS or name == partner))
