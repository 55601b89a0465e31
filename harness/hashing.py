"""Fingerprints of values and files."""

import hashlib
import json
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
        digests = list(pool.map(sha256, files))
    return fingerprint([[path.name, digest] for path, digest in zip(files, digests, strict=True)])


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
