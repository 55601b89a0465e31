"""`manifest.json`: which run a folder holds, and how it was made."""

from datetime import datetime

from pydantic import Field, JsonValue

from harness.provider import Decoding, Identity
from harness.task import Origin
from harness.util.record import Key, Record

FORMAT = 2
"""Format 1 had no clusters, no statistics of parts, and another definition of drift."""
MANIFEST = "manifest.json"


class SimulatorKey(Record):
    """Who played the user in a simulated run, and how."""

    user: str
    """The model's name, with the hash of its weights if it is local."""
    user_is_remote: bool
    user_setup: str
    """A hash of its settings and decoding."""
    user_instructions: str
    """A hash of its template, or `adapter` for a model that was trained to play the user."""
    rounds: int

    @property
    def signature(self) -> str:
        return (
            f"user:{self.user}|user-setup:{self.user_setup}"
            f"|user-instructions:{self.user_instructions}|rounds:{self.rounds}"
        )


class RunKey(Key):
    """Everything that decides a run's samples. Two runs with equal keys are the same run."""

    task: str
    model: str
    dialogues: str
    """A hash of the dialogues in use, apart from their instructions' wording."""
    instructions: str
    identity: Identity
    decoding: Decoding | None
    """None for replies that were made elsewhere."""
    simulator: SimulatorKey | None = Field(default=None, exclude_if=lambda key: key is None)

    @property
    def remote(self) -> str | None:
        """The speaker, if any, that has no hash and may change behind its name."""
        if self.identity.weights is None:
            return self.model
        return self.simulator.user if self.simulator and self.simulator.user_is_remote else None


class DataInfo(Record):
    family: str
    origin: Origin
    files: list[str]
    available: int
    """Dialogues in the files, before any limit."""
    dialogues: dict[str, str]
    """The hash of each dialogue in use, by id and in order."""
    instructions: dict[str, str]


class Manifest(Record):
    format: int = FORMAT
    created: datetime
    run: RunKey
    options: dict[str, JsonValue]
    """The options that the user set, from which the command can be repeated."""
    provider: dict[str, JsonValue] = Field(default_factory=dict)
    versions: dict[str, str]
    data: DataInfo
