"""The contract for metrics: statistics for each turn, and a function of their sum.

Intervals, per-round curves, drift and paired tests follow from those two, in `harness.stats`.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, Self, runtime_checkable

from pydantic import JsonValue

from harness.dialogue import Round, RoundKey
from harness.hashing import fingerprint
from harness.metric.sample import Sample
from harness.metric.tally import Floats, Tally, ratio
from harness.metric.verdict import StoredVerdict
from harness.metric.verdict import Verdict as Verdict
from harness.metric.violation import RuleLimit, Violation
from harness.options import ScoringOptions, Settings
from harness.provider import Job, Usage

Work = Literal["reply", "likelihood", "ranking", "forks"]
"""What a metric needs of the model: its reply, the reference's likelihood, a ranking of the
candidates, or its replies on forks of the conversation."""

BROKEN = "broken"
"""The part of a metric with a `fatal` value: the share of dialogues that have such a turn."""


class Case(NamedTuple):
    """A round with what the model made of it."""

    round: Round
    sample: Sample

    @property
    def reply(self) -> str:
        """The reply's text, which is empty where none came. Such a turn is always unscored."""
        return self.sample.response or ""


class Scorer(Protocol):
    """A check or second model that reads replies. Its verdicts are stored, and reused."""

    @property
    def key(self) -> str:
        """Names the verdicts in `Sample.verdicts`. It changes with whatever could change them."""

    def verdicts(self, cases: Sequence[Case]) -> Iterator[tuple[int, Verdict | StoredVerdict]]:
        """Yield `(index, verdict)` for each case, in any order. Another must follow an open one."""


def scorer_key(signature: str) -> str:
    """A key for the verdicts of the metric that has this signature."""
    return f"{signature.partition('|')[0]}:{fingerprint(signature)}"


@dataclass(frozen=True)
class _FunctionScorer:
    key: str
    decide: Callable[[Case], Verdict]

    def verdicts(self, cases: Sequence[Case]) -> Iterator[tuple[int, Verdict]]:
        return enumerate(map(self.decide, cases))

    def measure(self, cases: Sequence[Case]) -> Measurement:
        return Measurement.of([sample.verdict(self.key) for _, sample in cases], self.key)


@runtime_checkable
class RemoteScorer(Protocol):
    """A scorer that asks a `Remote` model."""

    def reach(self) -> None: ...

    def estimate_usage(self, cases: Sequence[Case]) -> Usage:
        """What scoring the cases would take. Replies that have not been made yet are None."""


@dataclass(frozen=True)
class Measurement:
    """What a metric found in one run."""

    tally: Tally
    parts: Mapping[str, Tally] = field(default_factory=dict)
    """Related figures that are summarised the same way, such as the metric by domain."""
    unscored: int = 0
    """Turns that should have counted but got no score."""
    unscored_turns: Sequence[int] = field(default=(), kw_only=True)
    """Those turns by index, in place of their count, from a measure that `sees_unanswered`."""
    details: dict[str, JsonValue] = field(default_factory=dict)
    violations: Sequence[Violation] = ()
    reviewed: Collection[RoundKey] = ()
    """The turns that a judge read for contradictions, which settles any suspicion about them."""
    rules: Mapping[str, RuleLimit] = field(default_factory=dict)
    """The rules that `check` holds the run to, by name."""
    qualifier: str = ""
    """A few words that go with the value wherever it is shown, such as "exact checks only"."""
    notes: Sequence[str] = ()
    """Sentences that a reader of the value needs, such as the check's false-alarm rate."""
    priority: int | None = None
    """Replaces the metric's own, where that depends on how it was measured."""
    applies: bool = True
    """False if no turn proved to be one that it can score. The run is complete all the same."""

    @classmethod
    def of(cls, verdicts: Sequence[Verdict], key: str, **details: Any) -> Self:
        """The mean value of the verdicts that a scorer stored under `key`, one for each turn."""
        tally = Tally.of_scores(verdict.value for verdict in verdicts)
        unscored = sum(bool(v.problem) for v in verdicts if v.value is None)
        return cls(tally, unscored=unscored, details={"scorer_key": key, **details})


@dataclass(frozen=True)
class Measure:
    """A metric that is set up for one run."""

    signature: str
    """The variant and scorer. Values are comparable only under equal signatures."""
    compute: Callable[[Sequence[Case]], Measurement]
    """Takes all the run's cases, dialogue by dialogue and round by round."""
    scorer: Scorer | None = None
    forks: Callable[[Case], Sequence[str]] | None = None
    """Lines to try in place of the user's in a round. The replies go to `Sample.forks` alone."""
    sees_unanswered: bool = False
    """Whether `compute` also gets the turns without a reply, and says which are unscored."""

    @classmethod
    def mean(cls, signature: str, score: Callable[[Case], float | None]) -> Self:
        """The mean of a score for each turn, with None for a turn that does not count."""
        return cls(signature, lambda cases: Measurement(Tally.of_scores(map(score, cases))))

    @classmethod
    def mean_of_verdicts(cls, signature: str, decide: Callable[[Case], Verdict]) -> Self:
        """The mean value of a verdict for each turn. The samples keep each, with its reason."""
        scorer = _FunctionScorer(scorer_key(signature), decide)
        return cls(signature, scorer.measure, scorer)


@dataclass(frozen=True)
class Metric:
    """A metric, as registered under the `harness.metrics` entry points."""

    summary: str
    prepare: Callable[[Job, ScoringOptions], Measure]
    """Called before any model work. Raises `InputError` if the data or set-up will not do."""
    reduce: Callable[[Floats], Floats] = ratio
    """From summed statistics, along the last axis, to the value."""
    needs: Work = "reply"
    options: type[Settings] | None = None
    """The metric's own options, which `prepare` reads with `ThatClass.of(options)`."""
    option: str | None = None
    """The name of an option that asks for this metric whenever it is set, as `judge` does."""
    higher_is_better: bool = True
    bounds: tuple[float, float] = (0.0, 1.0)
    scale: Literal["linear", "log", "rate"] = "linear"
    """Where intervals are symmetric. A `rate` counts successes, and gets a Wilson interval."""
    percent: bool = True
    """Whether tables show the value times 100. Files always hold the value itself."""
    decimals: int | None = None
    """Shown in tables. Default: by the scale."""
    parts: Mapping[str, Metric] = field(default_factory=dict)
    """Parts that have bounds and a scale of their own."""
    fatal: float | None = None
    """A turn with this value or a worse one breaks its dialogue. Gives the part `broken`."""
    gated: bool = True
    """Whether `check` holds it by default. If not, it is gated only when it is named."""
    about_character: bool = False
    """Whether it says if a reply is in character, rather than how like the reference it is."""
    priority: int = 0
    """Where one metric has to stand for a run, as in a ranking, the highest priority does."""
    in_simulations: bool = False
    """Whether a simulation of any task reports it by default, if it applies."""
    validity: str = ""
    """What is known of how far it agrees with people, in a sentence."""
    columns: tuple[str, ...] = ()
    """The parts that also get a column in `turns.csv`, named `METRIC_PART`."""

    as_of_round: Callable[[Floats, int], Floats] | None = None
    """For a metric of whole dialogues: their statistics up to a round, which give its curve."""

    def part(self, name: str) -> Metric:
        """The bounds, scale and direction of one of this metric's parts."""
        if name == BROKEN and self.fatal is not None:
            summary = f"Dialogues with a turn at {self.fatal:g} or worse"
            return Metric(summary, self.prepare, higher_is_better=False, scale="rate")
        return self.parts.get(name, self)
