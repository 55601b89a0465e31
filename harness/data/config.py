"""Where things are kept, and the project file `harness.toml`."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from harness.data.files import read_text
from harness.errors import TOO_DEEP, InputError, unknown

CONFIG_FILE = Path("harness.toml")
SECTIONS = ("models", "train", "estimator", "check", "service")

_MISNAMED = ("harness.toml.txt", "harness.TOML", "Harness.toml")
_WINDOWS_PATH = re.compile(r"""[^#'"]*=\s*"(?:[A-Za-z]:|\.\.?|~)\\(?!\\)""")


def home() -> Path:
    """The folder that holds runs and checkpoints by default."""
    return Path(os.environ.get("HARNESS_HOME") or ".").expanduser()


def section(name: str) -> dict[str, Any]:
    """One table of the working directory's `harness.toml`. Whoever reads it validates it."""
    tables = _tables()
    for key, table in tables.items():
        if key not in SECTIONS:
            raise InputError(f"{CONFIG_FILE}: {unknown('section', key, SECTIONS)}")
        if not isinstance(table, dict):
            raise InputError(f"{CONFIG_FILE}: {key} must be a table, written [{key}].")
    return dict(tables.get(name, {}))


def _tables() -> dict[str, Any]:
    if not CONFIG_FILE.exists():
        # Passing over it would lose a check's floors in silence.
        if misnamed := next(filter(Path.exists, map(Path, _MISNAMED)), None):
            raise InputError(f"Rename {misnamed} to {CONFIG_FILE}, or it is not read.")
        return {}
    return read_toml(CONFIG_FILE)


def read_toml(path: Path) -> dict[str, Any]:
    """A TOML file's keys and tables."""
    text = read_text(path)
    for number, line in enumerate(text.split("\n"), start=1):
        if _WINDOWS_PATH.match(line):
            raise InputError(
                f"{path}, line {number}: between double quotes, a backslash is an escape. "
                "Put a Windows path in single quotes."
            )
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # The line itself may hold a key, so only a character that pasting left there is shown.
        place = re.search(r"line (\d+), column (\d+)", str(error))
        found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1] if place else ""
        hint = "" if found.isascii() else f" Retype the character {found!a} there."
        raise InputError(f"{path}: {error}.{hint}") from None
    except RecursionError:
        raise InputError(f"{path}: {TOO_DEEP}.") from None
    except ValueError:
        raise InputError(f"{path}: a number has too many digits.") from None
