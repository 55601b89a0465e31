"""The service's options: those that an operator sets, and the few that are left to clients."""

import os
from pathlib import Path
from typing import Self

from pydantic import Field

from harness.data import config
from harness.errors import InputError
from harness.options import DecodingOptions, Names, ProtocolOptions, Settings
from harness.plugins.options import with_plugins

TOKEN = "HARNESS_TOKEN"
ONE_LINE = r"^[^\x00-\x1f\x7f]*$"


def token_from_environment() -> str | None:
    token = os.environ.get(TOKEN, "").strip()
    if not (token.isascii() and token.isprintable()):
        raise InputError(f"{TOKEN} must be printable ASCII, since it travels in a header.")
    return token or None


class ServeOptions(Settings):
    """Service"""

    host: str = Field("127.0.0.1", min_length=1, description="The address to listen on.")
    port: int = Field(8000, ge=0, le=65535, description="0 takes any free port.")
    models: Names | None = Field(
        None, description="What clients may run. Default: gold and harness.toml's local models."
    )
    judges: Names | None = Field(None, description="The judges they may name. Default: none.")
    board: str = Field("live", description="The plugin that draws the leaderboard.")
    public_leaderboard: bool = Field(
        False, description="Show the leaderboard, without transcripts, to those without a token."
    )
    transcripts: int | None = Field(
        None,
        ge=0,
        description="Most dialogues in a table of the owner's board. Default: 100 of public data.",
    )
    hidden_test: bool = Field(
        False, description="Hand out one round of each dialogue, and show totals only."
    )
    workers: int = Field(2, ge=1, le=64, description="Jobs at once. One is kept for predictions.")
    max_upload_mb: int = Field(32, ge=1, le=512, description="The largest file, in MiB.")
    max_upload_rows: int = Field(250_000, ge=1, description="Most lines or records in a file.")
    max_queue: int = Field(1000, ge=1, description="Most jobs of a team that wait or run.")
    max_daily: int = Field(
        100, ge=1, description="In a hidden test, most jobs of a team in 24 hours."
    )


class TaskSetup(Settings):
    """`[service.tasks.NAME]`: the options that name files or scorers, so are not for clients."""

    open_to = frozenset({"task", "metric"})

    data: Path | None = None
    instructions: Path | None = None
    metrics: Names | None = Field(None, min_length=1)
    rubric: Path | None = None


class ChallengeSetup(TaskSetup):
    """`[[service.challenges]]`: a task on which the organiser fixes how all entries are scored."""

    title: str = Field(min_length=1, max_length=200, pattern=ONE_LINE)
    task: str
    metrics: Names = Field(min_length=1)
    rank_by: str | None = None
    """Default: the first of the metrics."""
    max_daily: int | None = Field(None, ge=1)
    judge: str | None = None
    description: str = ""


class ServiceConfig(ServeOptions):
    """All of `[service]`."""

    tasks: dict[str, TaskSetup] = Field(default_factory=dict)
    challenges: tuple[ChallengeSetup, ...] = ()
    characters: dict[str, Path] = Field(default_factory=dict)

    @classmethod
    def load(cls, flags: ServeOptions) -> Self:
        """Read `[service]`, and lay the command line's options over it."""
        table = config.section("service")
        if isinstance(tasks := table.get("tasks"), dict):
            table["tasks"] = {
                name: _setup(TaskSetup, f"[service.tasks.{name}]", setup)
                for name, setup in tasks.items()
            }
        if challenges := table.get("challenges"):
            where = "[[service.challenges]]"
            if not isinstance(challenges, list):
                raise InputError(f"{config.CONFIG_FILE}: start each challenge with {where}.")
            table["challenges"] = [_setup(ChallengeSetup, where, setup) for setup in challenges]
            table.setdefault("hidden_test", True)  # or its prompts would hold its answers
        stored = cls.parse(table, f"{config.CONFIG_FILE}, [service]")
        return stored.model_copy(update=ServeOptions.given_in(flags))


def _setup(kind: type[TaskSetup], heading: str, table: object) -> object:
    where = f"{config.CONFIG_FILE}, {heading}"
    return with_plugins(kind).parse(table, where) if isinstance(table, dict) else table


class JobOptions(DecodingOptions, ProtocolOptions):
    """Job"""

    name: str | None = Field(
        None, min_length=1, max_length=100, pattern=ONE_LINE, description="Its name in results."
    )
    metrics: str | None = Field(
        None, max_length=1000, description="Names, separated by commas. Default: the task's."
    )
    limit: int | None = Field(None, ge=1, description="Use only the first N dialogues.")
    sample: bool = Field(False, description="Use the bundled, model-written dialogues.")
    judge: str | None = Field(None, max_length=1000, description="One that the service offers.")
