"""What a consistency estimator reads before a reply. The history is the first thing to be cut."""

from collections.abc import Sequence

from harness.classifier import Passage
from harness.dialogue import Dialogue, Round, Turn

HISTORY = 4


def recent(round_: Round) -> list[Turn]:
    turns = round_.dialogue.turns[max(0, round_.position - HISTORY) : round_.position]
    return [turn for turn in turns if turn.text]


def character(dialogue: Dialogue) -> tuple[str, ...]:
    """Who the agent is meant to be, in data that has no more than a persona or an instruction."""
    return dialogue.brief.persona or (dialogue.instruction,)


def persona_context(round_: Round) -> Passage:
    return _with_history(character(round_.dialogue), (), round_)


def light_context(round_: Round) -> Passage:
    setting, agent = (round_.dialogue.brief.fields[name] for name in ("setting", "agent"))
    facts = [
        f"Setting: {setting['name']}.",
        setting["description"],
        f"Agent: {agent['name']}. {agent['persona']}",
    ]
    return _with_history(facts, (1, 0), round_)


def topdial_context(round_: Round) -> Passage:
    target, profile = (round_.dialogue.brief.fields[name] for name in ("target", "profile"))
    facts = [f"Target: {target['act']}, {target['topic']}."]
    facts += [f"{key}: {_listed(value)}." for key, value in profile.items() if value]
    return _with_history(facts, range(len(facts) - 1, 0, -1), round_)


def _with_history(facts: Sequence[str], spare: Sequence[int], round_: Round) -> Passage:
    history = [f"{turn.speaker.title()}: {turn.text}" for turn in recent(round_)]
    oldest_first = range(len(facts), len(facts) + len(history))
    return Passage((*facts, *history), spare=(*oldest_first, *spare))


def _listed(value: object) -> str:
    return "; ".join(map(str, value)) if isinstance(value, list) else str(value)
