"""The board that `harness serve` shows. Each run is read once, however often it is drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness.comparison.scope import Scoring
from harness.plugins import registry
from harness.service.boards import Redact
from harness.service.schema import Challenge
from harness.store.reader import Run

from .board import make_board
from .entries import Member, read_or_skip
from .exports import EXPORTS
from .grouping import League, make_leagues
from .model import Board
from .options import BoardOptions
from .page import to_html
from .titles import title

LATEST = 500
BEST = 20
"""The board has the latest jobs, and of the older ones those that are best by some metric."""

Scores = dict[tuple[str, ...], float]
"""A run's values, signed so that more is better, each under what makes it comparable."""


class LiveBoard:
    """The built-in `BoardRenderer`."""

    def __init__(self, redact: Redact) -> None:
        self.redact = redact
        self._members: dict[Path, Member | None] = {}
        self._scores: dict[Path, Scores] = {}
        self._challenges: Mapping[str, Challenge] = {}
        self._hidden = False

    def set_challenges(self, challenges: Mapping[str, Challenge], hidden: bool) -> None:
        self._challenges, self._hidden = challenges, hidden

    def render(
        self, runs: Mapping[Path, str], form: str, transcripts: int | None, version: str
    ) -> str:
        known, options = self._members, BoardOptions(transcripts=transcripts)
        paths = list(runs)
        shown = paths[:LATEST] + self._best(paths[LATEST:])
        self._members = {p: known[p] if p in known else _read(p, runs[p]) for p in shown}
        distinct: dict[object, Member] = {}
        for member in filter(None, self._members.values()):
            distinct.setdefault(_identity(member), member)
        leagues = [*map(self._as_organised, make_leagues(list(distinct.values())[::-1], options))]
        content = make_board(leagues, options).model_copy(update={"reported": []})
        board = Board.model_validate(self.redact(content.model_dump(mode="json")))
        if form != "html":
            return EXPORTS[f".{form}"](board)
        return to_html(board, leagues, transcripts, False, version)

    def _as_organised(self, league: League) -> League:
        """Give a table its challenge's title, and rank it by the organiser's metrics."""
        results = league.entries[0].run.results
        league = league._replace(hidden=self._hidden and results.origin != "sample")
        if (challenge := self._challenges.get(results.task)) is None:
            return league
        usual = title(results.task)
        named = league.title.replace(usual, challenge.title or usual, 1)
        return league._replace(title=named, preferred=list(challenge.metrics))

    def _best(self, paths: Sequence[Path]) -> list[Path]:
        known = self._scores
        self._scores = {
            p: known[p] if p in known else read_or_skip(_scores, Run(p)) or {} for p in paths
        }
        leaders: dict[tuple[str, ...], dict[float, Path]] = {}
        for path, scores in self._scores.items():
            for key, score in scores.items():
                leaders.setdefault(key, {})[score] = path  # of equals, the first to get there
        best = {found[score] for found in leaders.values() for score in sorted(found)[-BEST:]}
        return [path for path in paths if path in best]


def _scores(run: Run) -> Scores:
    key, results, known = run.manifest.run, run.results.metrics, registry.METRICS.all()
    return {
        (key.task, key.dialogues, key.instructions, result.signature): (
            result.value if known[name].higher_is_better else -result.value
        )
        for name, result in results.items()
        if name in known and result.value is not None
    }


def _read(path: Path, command: str) -> Member | None:
    member = read_or_skip(Member.of, Run(path))
    return member and replace(member, submitted=command)


def _identity(member: Member) -> object:
    """Return a key that is equal for jobs that repeat each other. Remote runs never do."""
    run, key = member.run, member.run.manifest.run
    scorings = (Scoring.of(run, name) for name in member.results)
    scored = frozenset((found.signature, *found.served) for found in scorings)
    return run.path if key.remote else (key.hash, scored, str(run.manifest.provider.get("team")))
