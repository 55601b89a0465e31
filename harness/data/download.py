"""Downloads a corpus from the first source that passes its checks."""

import hashlib
import json
import logging
import tarfile
import tempfile
import zipfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

import pooch

from harness.data.corpus import VERIFIED, Corpus, Source, matches, read_verified
from harness.data.files import MAX_FILE_BYTES
from harness.errors import InputError
from harness.util.atomic import write_atomically
from harness.util.lock import hold

log = logging.getLogger(__name__)


def fetch(corpus: Corpus, names: Sequence[str], root: Path) -> list[Path]:
    """The named files under `root`. Missing ones are downloaded; none is ever replaced."""
    folder = root / corpus.folder
    paths = [folder / name for name in names]
    if all(path.is_file() for path in paths):
        return paths
    failures = []
    with hold(folder, wait=True):
        for source in corpus.sources:
            if missing := [path.name for path in paths if not path.is_file()]:
                try:
                    _install(corpus, source, missing, folder)
                except (OSError, ValueError, EOFError, tarfile.TarError, zipfile.BadZipFile) as e:
                    failures.append(f"\n  {source.url}: {e}")
    if missing := [path.name for path in paths if not path.is_file()]:
        raise InputError(
            f"Could not download {corpus.folder}:{''.join(failures)}\n"
            f"Get {', '.join(missing)} another way and put the data in {folder}, or try --sample."
        )
    return paths


def _install(corpus: Corpus, source: Source, names: Sequence[str], folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        if "{file}" in source.url:
            files = {n: _download(source.url.format(file=n), scratch).read_bytes() for n in names}
        else:
            archive = _download(source.url, scratch)
            if source.checksum and not matches(archive.read_bytes(), source.checksum):
                raise ValueError("the archive does not have the expected checksum")
            files = dict(_unpack(archive, corpus.files))
    if absent := [name for name in names if name not in files]:
        raise ValueError(f"the archive lacks {', '.join(absent)}")
    for name, content in files.items():
        _verify(corpus, name, content, trusted=source.checksum is not None)
    if source.checksum:
        sums = {name: f"sha256:{hashlib.sha256(data).hexdigest()}" for name, data in files.items()}
        write_atomically(folder / VERIFIED, [json.dumps(read_verified(folder) | sums).encode()])
    for name, content in files.items():
        if not (folder / name).exists():
            write_atomically(folder / name, [content])


def _verify(corpus: Corpus, name: str, content: bytes, trusted: bool) -> None:
    official = corpus.files[name]
    if official.checksum:
        if not matches(content, official.checksum):
            raise ValueError(f"{name} does not have the expected checksum")
    elif not trusted and len(content.strip().split(b"\n")) != official.dialogues:
        raise ValueError(f"{name} does not have the expected number of dialogues")


def _download(url: str, folder: str) -> Path:
    log.info("Downloading %s", url)
    pooch.get_logger().setLevel(logging.WARNING)
    downloader = pooch.HTTPDownloader(timeout=30, chunk_size=1 << 20)
    return Path(pooch.retrieve(url, known_hash=None, path=folder, downloader=downloader))


def _unpack(archive: Path, names: Collection[str]) -> Iterator[tuple[str, bytes]]:
    """Read the wanted members by their base names, so that no path in an archive is followed."""
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for path in zipped.namelist():
                if (name := PurePosixPath(path).name) in names:
                    yield name, _read(zipped.open(path))
    elif tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            for member in tar:
                name = PurePosixPath(member.name).name
                if name in names and member.isfile() and (file := tar.extractfile(member)):
                    yield name, _read(file)
    else:
        raise ValueError("the server did not send an archive")


def _read(file: IO[bytes]) -> bytes:
    content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError("a file in the archive is larger than the limit")
    return content
