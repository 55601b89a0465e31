"""A folder that holds one thing is never written over with another."""

from pathlib import Path

from harness.errors import InputError
from harness.util.atomic import PARTIAL
from harness.util.lock import LOCK
from harness.util.record import Key


def refuse_other(folder: Path, stored: Key | None, wanted: Key, noun: str, foreign: str) -> None:
    """`stored` is the key that the folder has, if any. `foreign` words a folder of other files."""
    if stored is None:
        others = (file for file in folder.glob("*") if file.name != LOCK and file.suffix != PARTIAL)
        if folder.is_file() or any(others):
            raise InputError(f"{folder} {foreign}. Choose another --out.")
    elif differences := stored.differences(wanted):
        raise InputError(
            f"{folder} holds a different {noun} ({'; '.join(differences)}). "
            "It was left as it is: choose another --out."
        )
