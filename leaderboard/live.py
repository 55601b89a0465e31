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
from .model import Board, Ranking
from .options import BoardOptions
from .page import to_html
from .titles import title

LATEST = 500
BEST = 20
"""The board has the latest jobs, and of the older ones those that are best by some metric."""

_FIRST_PRIORITY = 1_000_000
"""The priority of a challenge's leading metric, which is over any metric's own."""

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
        self._members = {p: known[p] if p in known else self._read(p, runs[p]) for p in shown}
        distinct: dict[object, Member] = {}
        for member in filter(None, self._members.values()):
            distinct.setdefault(_identity(member), member)
        leagues = [*map(self._titled, make_leagues(list(distinct.values())[::-1], options))]
        content = make_board(leagues, options)
        tables = [*map(_as_hidden_test, content.tables)] if self._hidden else content.tables
        content = content.model_copy(update={"reported": [], "tables": tables})
        board = Board.model_validate(self.redact(content.model_dump(mode="json")))
        if form != "html":
            return EXPORTS[f".{form}"](board)
        return to_html(board, leagues, transcripts, False, version)

    def _read(self, path: Path, command: str) -> Member | None:
        """Read a job's run. In a challenge, its metrics lead in the organiser's order."""
        if not (member := read_or_skip(Member.of, Run(path))):
            return None
        challenge, results = self._challenges.get(member.run.results.task), dict(member.results)
        for place, name in enumerate(challenge.metrics if challenge else ()):
            if name in results:
                priority = _FIRST_PRIORITY - place
                results[name] = results[name].model_copy(update={"priority": priority})
        return replace(member, results=results, submitted=command)

    def _titled(self, league: League) -> League:
        task = league.entries[0].run.results.task
        if (challenge := self._challenges.get(task)) and challenge.title:
            return league._replace(title=league.title.replace(title(task), challenge.title, 1))
        return league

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


def _as_hidden_test(table: Ranking) -> Ranking:
    if table.origin == "sample":
        return table
    data = "a hidden test, with one round of each dialogue"
    return table.model_copy(update={"origin_label": "Hidden test", "data": data})


def _identity(member: Member) -> object:
    """Return a key that is equal for jobs that repeat each other. Remote runs never do."""
    run, key = member.run, member.run.manifest.run
    scorings = (Scoring.of(run, name) for name in member.results)
    scored = frozenset((found.signature, *found.served) for found in scorings)
    return run.path if key.remote else (key.hash, scored, str(run.manifest.provider.get("team")))
