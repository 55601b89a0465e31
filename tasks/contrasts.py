"""What each task's consistency estimator learns from: a context, and replies out of character."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from random import Random

from harness.classifier import Contrast, Negatives, Passage
from harness.dialogue import Dialogue, Round, Speaker, Turn

HISTORY = 4


def persona_context(round_: Round) -> Passage:
    return _with_history(_character(round_.dialogue), (), round_)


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


class NegativePool:
    """Lines in groups, from which those outside one group are drawn in constant time each."""

    def __init__(self, lines: Iterable[tuple[Hashable, str]]) -> None:
        groups = defaultdict[Hashable, list[str]](list)
        for group, line in lines:
            groups[group].append(line)
        self.lines: list[str] = []
        self.spans: dict[Hashable, range] = {}
        for group, members in groups.items():
            self.spans[group] = range(len(self.lines), len(self.lines) + len(members))
            self.lines += members

    def outside(self, group: Hashable, random: Random) -> Iterator[str]:
        """The other groups' lines, shuffled lazily: a round takes ten of a hundred thousand."""
        own = self.spans.get(group, range(0))
        moved: dict[int, int] = {}
        for last in reversed(range(len(self.lines) - len(own))):
            pick = random.randint(0, last)
            index, moved[pick] = moved.get(pick, pick), moved.get(last, last)
            yield self.lines[index if index < own.start else index + len(own)]


def persona_negatives(dialogues: Sequence[Dialogue]) -> Negatives:
    """The user's lines, then the agent's under other personas."""
    others = NegativePool(
        (frozenset(_character(d)), line) for d in dialogues for line in _said(d, "agent")
    )

    def offer(round_: Round, count: int, random: Random) -> Iterator[str]:
        yield from _users_lines(round_, count, random)
        yield from others.outside(frozenset(_character(round_.dialogue)), random)

    return offer


def light_negatives(dialogues: Sequence[Dialogue]) -> Negatives:
    """The user's lines, then the same character's in other settings, then other dialogues'."""
    lines = defaultdict[str, list[tuple[str, str]]](list)
    speakers: tuple[Speaker, ...] = ("agent", "user")
    for dialogue in dialogues:
        for speaker in speakers:
            name, setting = _part(dialogue, speaker)
            lines[name] += [(setting, line) for line in _said(dialogue, speaker)]
    elsewhere = {name: NegativePool(said) for name, said in lines.items()}
    others = NegativePool(
        (_part(d, "agent"), line) for d in dialogues for line in _said(d, "agent")
    )

    def offer(round_: Round, count: int, random: Random) -> Iterator[str]:
        name, setting = _part(round_.dialogue, "agent")
        yield from _users_lines(round_, count, random)
        yield from elsewhere.get(name, NegativePool(())).outside(setting, random)
        yield from others.outside((name, setting), random)

    return offer


def topdial_negatives(dialogues: Sequence[Dialogue]) -> Negatives:
    """The agent's lines for the same act and another topic, at the same or a neighbouring round."""
    lines = defaultdict[tuple[str, int], list[tuple[str, str]]](list)
    for dialogue in dialogues:
        act, topic = _goal(dialogue)
        for number, line in enumerate(_said(dialogue, "agent"), start=1):
            for near in (number - 1, number, number + 1):
                lines[act, near].append((topic, line))
    pools = {step: NegativePool(said) for step, said in lines.items()}

    def offer(round_: Round, count: int, random: Random) -> Iterator[str]:
        act, topic = _goal(round_.dialogue)
        return pools.get((act, round_.number), NegativePool(())).outside(topic, random)

    return offer


def _users_lines(round_: Round, count: int, random: Random) -> list[str]:
    """Up to half of `count`. A line that the estimator can see in the history would be too easy."""
    visible = {turn.text for turn in _recent(round_)}
    said = dict.fromkeys(_said(round_.dialogue, "user"))
    lines = [line for line in said if line and line not in visible]
    half = (count + random.randint(0, 1)) // 2
    return random.sample(lines, min(half, len(lines)))


def _said(dialogue: Dialogue, speaker: Speaker) -> list[str]:
    return [turn.text for turn in dialogue.turns if turn.speaker == speaker]


def _part(dialogue: Dialogue, speaker: Speaker) -> tuple[str, str]:
    fields = dialogue.brief.fields
    return fields[speaker]["name"].casefold(), fields["setting"]["name"].casefold()


def _goal(dialogue: Dialogue) -> tuple[str, str]:
    target = dialogue.brief.fields["target"]
    return target["act"].casefold(), target["topic"].casefold()


def _recent(round_: Round) -> list[Turn]:
    turns = round_.dialogue.turns[max(0, round_.position - HISTORY) : round_.position]
    return [turn for turn in turns if turn.text]


def _character(dialogue: Dialogue) -> tuple[str, ...]:
    """Who the agent is meant to be, in data that has no more than a persona or an instruction."""
    return dialogue.brief.persona or (dialogue.instruction,)


def _with_history(facts: Sequence[str], spare: Sequence[int], round_: Round) -> Passage:
    """The facts and the latest turns. The history is cut first, and then the `spare` facts."""
    history = [f"{turn.speaker.title()}: {turn.text}" for turn in _recent(round_)]
    oldest_first = range(len(facts), len(facts) + len(history))
    return Passage((*facts, *history), spare=(*oldest_first, *spare))


def _listed(value: object) -> str:
    return "; ".join(map(str, value)) if isinstance(value, list) else str(value)


PERSONA_CONTRAST = Contrast(persona_context, persona_negatives)
LIGHT_CONTRAST = Contrast(light_context, light_negatives, paper_trains_on_tests=True)
TOPDIAL_CONTRAST = Contrast(topdial_context, topdial_negatives, paper_trains_on_tests=True)
