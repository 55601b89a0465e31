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
        False, description="Show the leaderboard, without transcripts, to those without the token."
    )
    transcripts: int | None = Field(
        None,
        ge=0,
        description="Most dialogues in a board table. Default: 100 of public data, 0 of yours.",
    )
    hidden_test: bool = Field(
        False, description="Hand out one round of each dialogue, and show totals only."
    )
    workers: int = Field(2, ge=1, le=64, description="Jobs at once. One is kept for predictions.")
    max_upload_mb: int = Field(32, ge=1, le=512, description="The largest file, in MiB.")
    max_queue: int = Field(1000, ge=1, description="Most jobs that are waiting or running.")
    max_daily: int = Field(100, ge=1, description="In a hidden test, most jobs in 24 hours.")


class TaskSetup(Settings):
    """`[service.tasks.NAME]`: the options that name files or scorers, so are not for clients."""

    open_to = frozenset({"task", "metric"})

    data: Path | None = None
    instructions: Path | None = None
    metrics: Names | None = Field(None, min_length=1)
    rubric: Path | None = None


class ServiceConfig(ServeOptions):
    tasks: dict[str, TaskSetup] = Field(default_factory=dict)

    @classmethod
    def load(cls, flags: ServeOptions) -> Self:
        """Read `[service]`, and lay the command line's options over it."""
        table = config.section("service")
        if isinstance(tasks := table.get("tasks"), dict):
            table["tasks"] = {name: _task_setup(name, setup) for name, setup in tasks.items()}
        stored = cls.parse(table, f"{config.CONFIG_FILE}, [service]")
        return stored.model_copy(update=ServeOptions.given_in(flags))


def _task_setup(name: str, table: object) -> object:
    where = f"{config.CONFIG_FILE}, [service.tasks.{name}]"
    return with_plugins(TaskSetup).parse(table, where) if isinstance(table, dict) else table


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
