"""Where things are kept, and the project file `harness.toml`."""

import os
import tomllib
from pathlib import Path
from typing import Any

from harness.data.files import read_text
from harness.errors import InputError, unknown

CONFIG_FILE = Path("harness.toml")
SECTIONS = ("models", "train", "estimator", "check", "service")


def home() -> Path:
    """The folder that holds runs and checkpoints by default."""
    return Path(os.environ.get("HARNESS_HOME") or ".").expanduser()


def section(name: str) -> dict[str, Any]:
    """One table of the working directory's `harness.toml`. Whoever reads it validates it."""
    if not CONFIG_FILE.exists():
        return {}
    try:
        tables = tomllib.loads(read_text(CONFIG_FILE))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{CONFIG_FILE}: {error}.") from None
    for key, table in tables.items():
        if key not in SECTIONS:
            raise InputError(f"{CONFIG_FILE}: {unknown('section', key, SECTIONS)}")
        if not isinstance(table, dict):
            raise InputError(f"{CONFIG_FILE}: {key} must be a table, written [{key}].")
    return dict(tables.get(name, {}))
