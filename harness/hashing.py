"""Fingerprints of values and files."""

import hashlib
import json
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

DIGITS = 16


def fingerprint(value: object) -> str:
    """A short hash of anything that JSON can hold. The order of keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:DIGITS]


def fingerprint_files(paths: Iterable[Path]) -> str:
    """A short hash of the files' names and contents, wherever they are kept."""
    files = sorted(paths)
    with ThreadPoolExecutor() as pool:
        digests = list(pool.map(_digest, files))
    return fingerprint([[path.name, digest] for path, digest in zip(files, digests, strict=True)])


def _digest(path: Path) -> str:
    """The Hub's cache names a large file by its SHA-256, which saves reading gigabytes."""
    target = path.resolve()
    is_named = target.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", target.name)
    return target.name if is_named else sha256(path)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
