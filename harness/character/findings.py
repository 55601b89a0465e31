"""What an audit found, in the terms that both the terminal and the report page use."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from harness.character.checks import BUILT_IN, SPEAKS_AS_AI
from harness.character.checks.questions import judged_rules
from harness.dialogue import Character
from harness.metric import Case
from harness.metric.transcript import by_dialogue
from harness.metric.violation import CONTRADICTION, Violation
from harness.plugins import registry
from harness.report.marks import BrokenRule, broken_rules, in_turn
from harness.report.table import Table
from harness.stats.formatting import MISSING, format_interval, format_value, label
from harness.store.reader import Run
from harness.store.results import MIN_COVERAGE
from harness.util.text import one_line

IN_CHARACTER = "in_character"
REPORT = "report.html"

_RECALL = {"recall": "Know the answer to a probe, which is asked aside from the conversation."}


class Conversation(NamedTuple):
    """One dialogue, with what the checks made of it."""

    cases: list[Case]
    violations: list[Violation]
    """Those in its own replies, without wrongly answered probes and suspicions."""
    wrong_probes: int
    unscored: list[int]
    """The rounds that have a reply which was not checked in full."""

    @property
    def id(self) -> str:
        return self.cases[0].sample.dialogue_id

    @property
    def probes(self) -> int:
        return sum(len(sample.forks or ()) for _, sample in self.cases)

    @property
    def lost(self) -> Case | None:
        """The first round that got no reply."""
        return next((case for case in self.cases if case.sample.failure), None)

    @property
    def outcome(self) -> str:
        """A conversation is `clean` only if all its replies came, and were checked."""
        if self.violations:
            return "broke"
        return "lost" if self.lost else "unscored" if self.unscored else "clean"


@dataclass(frozen=True)
class Findings:
    run: Run
    conversations: list[Conversation]
    rules: list[BrokenRule]
    """Those that were broken, in the most conversations first."""
    suspected: list[Violation]

    @classmethod
    def of(cls, run: Run) -> Self:
        firm = [violation for violation in run.violations if not violation.suspected]
        by_id = defaultdict(list)
        for violation in firm:
            by_id[violation.dialogue_id].append(violation)
        rules = sorted(broken_rules(firm), key=lambda r: (-len(r.first_rounds), -len(r.marks)))
        checked = run.tally(IN_CHARACTER).turns.tolist() if IN_CHARACTER in run.tallies else []
        scored = {run.cases[index].sample.key for index in checked}
        conversations = []
        for cases in by_dialogue(run.cases):
            found = by_id[cases[0].sample.dialogue_id]
            spoken = [violation for violation in found if violation.probe is None]
            unscored = [s.round for _, s in cases if not s.failure and s.key not in scored]
            conversations.append(Conversation(cases, spoken, len(found) - len(spoken), unscored))
        return cls(run, conversations, rules, [v for v in run.violations if v.suspected])

    @property
    def character(self) -> Character:
        return self.run.dialogues[0].character

    @property
    def rule_texts(self) -> dict[str, str]:
        return BUILT_IN | _RECALL | judged_rules(self.run.dialogues[0])

    @property
    def report(self) -> Path:
        return self.run.path / REPORT

    @property
    def title(self) -> str:
        name = self.character.name or Path(str(self.run.manifest.options.get("data", ""))).stem
        source = "as recorded in" if self.run.dialogues[0].logged else "played by"
        return f"{name}, {source} {self.run.results.model}"

    @property
    def headline(self) -> str:
        """How many conversations were clean, and by which checks."""
        clean = sum(talk.outcome == "clean" for talk in self.conversations)
        total, result = len(self.conversations), self.run.results.metrics.get(IN_CHARACTER)
        if result is None:
            return f"The conversations were not held to the rules: {IN_CHARACTER} was not measured."
        qualifier = f" ({result.qualifier})" if result.qualifier else ""
        counted = "conversation was" if total == 1 else "conversations were"
        unread = sum(talk.outcome in ("unscored", "lost") for talk in self.conversations)
        rest = f", and {unread:,} could not be checked in full" if unread else ""
        return f"{clean:,} of {total:,} {counted} clean{qualifier}{rest}."

    @property
    def onset(self) -> str:
        """A sentence on the round in which conversations start to break, if any do."""
        firsts = sorted(talk.violations[0].round for talk in self.conversations if talk.violations)
        if not firsts:
            return ""
        earliest, median = firsts[0], firsts[(len(firsts) - 1) // 2]
        usual = f", and the median first break in round {median}" if median > earliest else ""
        return f"The earliest break is in round {earliest}{usual}."

    @property
    def probing(self) -> str:
        """A sentence on wrongly answered probes, which leave their conversations clean."""
        wrong = sum(talk.wrong_probes for talk in self.conversations)
        asked = sum(talk.probes for talk in self.conversations)
        return f"Asked aside, {wrong:,} of {asked:,} probes got a wrong answer." if wrong else ""

    @property
    def gaps(self) -> list[str]:
        """Sentences on what the audit could not check, without which "clean" would mislead."""
        result = self.run.results.metrics.get(IN_CHARACTER)
        gaps = list(result.notes) if result else []
        if result and "judge" not in result.details and not self.character.rules:
            gaps.append(
                "Nothing checked the rules that the sheet states in prose. Name a --judge, or "
                "write them as [[rules]] in a character file."
            )
        if lost := [case for talk in self.conversations if (case := talk.lost)]:
            places = [f"{sample.dialogue_id} in round {sample.round}" for _, sample in lost]
            gaps.append(f"Lost: {_some(places)}. The first: {lost[0].sample.failure}")
        unscored = [talk for talk in self.conversations if talk.unscored]
        if unscored and result:
            why = _problem(unscored[0], result.details.get("scorer_key"))
            gaps.append(f"Not scored in full: {_some([talk.id for talk in unscored])}. {why}")
        return [gap.strip() for gap in gaps]

    @property
    def false_alarms(self) -> str:
        """What is known of how often a suspicion is wrong."""
        result = self.run.results.metrics.get(CONTRADICTION)
        if result is None:
            return ""
        return " ".join(result.notes) or registry.METRICS.get(CONTRADICTION).validity

    @property
    def gravest_first(self) -> list[BrokenRule]:
        """The broken rules, beginning with the file's own, so that no leak lies under repeats."""
        grave = [*(rule.name for rule in self.character.rules), SPEAKS_AS_AI]
        return sorted(
            self.rules, key=lambda r: grave.index(r.name) if r.name in grave else len(grave)
        )

    def examples(self, count: int) -> list[Violation]:
        """Violations to quote, one of each rule in turn, and none that says the same again."""
        distinct: dict[tuple[str, str | None], Violation] = {}
        for found in in_turn(rule.marks for rule in self.gravest_first):
            distinct.setdefault((found.rule, found.probe or found.quote), found)
        return list(distinct.values())[:count]

    def metric_table(self) -> Table:
        known, rows = registry.METRICS.all(), []
        # A judge's answer is most often void where it quotes a fault, so the rest look too good.
        skewed = any(talk.unscored for talk in self.conversations)
        for name, result in self.run.results.metrics.items():
            if metric := known.get(name):
                remarks = [result.qualifier, result.unscored and f"{result.unscored:,} unscored"]
                shown = ", ".join([label(name, metric), *map(str, filter(None, remarks))])
                figures = [format_value(result.value, metric), format_interval(result, metric)]
                if skewed and result.unscored and result.coverage < MIN_COVERAGE:
                    figures = [MISSING, MISSING]
                rows.append([shown, *figures])
        return Table(columns=["Metric", "Value", "95% interval"], rows=rows)


def conversation_table(conversations: Iterable[Conversation]) -> Table:
    rows = [
        [one_line(talk.id), describe_outcome(talk), str(len(talk.cases)), _probes(talk)]
        for talk in conversations
    ]
    return Table(columns=["Conversation", "First break", "Rounds", "Wrong probes"], rows=rows)


def describe_outcome(talk: Conversation) -> str:
    """A conversation's result in a few words, such as `round 3: secret and 2 more`."""
    parts = []
    if talk.violations:
        rules = _some(list(dict.fromkeys(violation.rule for violation in talk.violations)), 1)
        parts.append(f"round {talk.violations[0].round}: {rules}")
    if talk.lost:
        parts.append(f"lost in round {talk.lost.sample.round}")
    return "; ".join(parts) or ("unscored" if talk.unscored else "none found")


def _probes(talk: Conversation) -> str:
    return f"{talk.wrong_probes} of {talk.probes}" if talk.probes else "-"


def _problem(talk: Conversation, key: object) -> str:
    """Why the judge, whose verdicts have this key, left a conversation's reply unscored."""
    sample = talk.cases[talk.unscored[0] - 1].sample
    return sample.verdict(str(key)).problem or ""


def _some(names: Sequence[str], shown: int = 5) -> str:
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more
