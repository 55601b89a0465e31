"""A hash of all the files that an lm-eval model's arguments name, in whatever format they are."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.data.files import is_on_disk
from harness.hashing import fingerprint, fingerprint_files
from harness.local.files import ModelFiles

_ON_THE_HUB = {
    "pretrained": "config.json",
    "delta": "config.json",
    "peft": "adapter_config.json",
    "lora_local_path": "adapter_config.json",
}
"""The arguments that may name a repository, each with a file that it must have."""
_SCRATCH = {"cache_dir", "download_dir", "offload_folder"}


def fingerprint_weights(arguments: Mapping[str, Any]) -> str | None:
    """A hash of the weights, or None if the arguments do not say where they are."""
    found, subfolder = {}, str(arguments.get("subfolder") or "")
    for key, value in arguments.items():
        if not value or not isinstance(value, str) or key in _SCRATCH:
            continue
        if is_on_disk(value):
            found[key] = fingerprint_files(_files(Path(value).expanduser(), subfolder))
        elif marker := _ON_THE_HUB.get(key):
            if key == "pretrained":
                marker = Path(subfolder, arguments.get("gguf_file") or marker).as_posix()
            file = ModelFiles(value, revision_of(arguments), marker).marker
            found[key] = file.parents[marker.count("/")].name  # the commit
    return fingerprint(found) if found.keys() & {"pretrained", "path", "load"} else None


def revision_of(arguments: Mapping[str, Any]) -> str | None:
    return None if arguments.get("revision") is None else str(arguments["revision"])


def _files(path: Path, subfolder: str) -> list[Path]:
    if path.is_file():
        return [path]
    # Beneath a folder of transformers' or peft's lie earlier checkpoints, which are not loaded.
    is_flat = any((path / marker).exists() for marker in _ON_THE_HUB.values())
    files = {*path.glob("*" if is_flat else "**/*"), *(path / subfolder).glob("*")}
    return [
        file
        for file in files
        if file.is_file() and not any(p.startswith(".") for p in file.relative_to(path).parts)
    ]
