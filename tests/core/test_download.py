"""Downloads, from a server on loopback."""

import hashlib
import subprocess
import tarfile
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path

import pytest

import harness
from harness.data import corpus as corpus_module
from harness.data.corpus import Corpus, Official, Source
from harness.data.download import fetch
from harness.plugins import registry

NAME = "light_test.jsonl"
CONTENT = (files("harness.tasks") / "samples/light.jsonl").read_bytes()


def sha256(name):
    return "sha256:" + hashlib.sha256(Path("www", name).read_bytes()).hexdigest()


@pytest.fixture
def url(isolated, tmp_path, monkeypatch):
    www = tmp_path / "www"
    www.mkdir()
    (www / NAME).write_bytes(CONTENT)
    (www / "page").write_text("<html>Quota exceeded</html>")
    with zipfile.ZipFile(www / "a.zip", "w") as archive:
        archive.writestr(f"deep/er/{NAME}", CONTENT)
        archive.writestr("../../escaped", "x")
    with tarfile.open(www / "a.tgz", "w:gz") as archive:
        archive.add(www / NAME, f"../../{NAME}")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=www))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


def corpus(*sources, official=None):
    return Corpus("light", "Credit", {NAME: official or Official(dialogues=12)}, sources)


@pytest.mark.parametrize("archive", ["a.zip", "a.tgz"])
def test_files_from_a_verified_archive_are_official_until_they_change(url, archive):
    light = corpus(Source(f"{url}/{archive}", sha256(archive)))
    [path] = fetch(light, [NAME], Path("root"))
    assert (path, path.read_bytes()) == (Path("root/light", NAME), CONTENT)
    assert sorted(p.name for p in Path().iterdir()) == ["root", "www"]
    assert light.origin(NAME, path) == "official"
    path.write_bytes(b"\xef\xbb\xbf" + CONTENT.replace(b"\n", b"\r\n"))
    assert light.origin(NAME, path) == "official"
    path.write_bytes(CONTENT.replace(b"wizard", b"lizard"))
    assert light.origin(NAME, path, dialogues=12) == "unofficial"


def test_single_files_are_checked_by_git_blob_id(url):
    blob = subprocess.check_output(["git", "hash-object", f"www/{NAME}"], text=True).strip()
    source = Source(url + "/{file}")
    assert fetch(corpus(source, official=Official(f"git:{blob}")), [NAME], Path("a"))[0].is_file()
    with pytest.raises(harness.InputError, match="expected checksum"):
        fetch(corpus(source, official=Official("git:" + "0" * 40)), [NAME], Path("b"))


def test_a_later_source_without_a_checksum_is_used_but_not_called_official(url):
    light = corpus(Source(f"{url}/gone"), Source(f"{url}/a.zip"))
    [path] = fetch(light, [NAME], Path("root"))
    assert light.origin(NAME, path, dialogues=12) == "unverified"


def test_when_all_sources_fail_the_error_says_what_to_put_where(url):
    sources = Source(f"{url}/gone"), Source(f"{url}/page"), Source(f"{url}/a.zip", sha256("a.tgz"))
    light = corpus(*sources, Source(f"{url}/a.tgz"), official=Official(dialogues=99))
    reasons = "404.*not send an archive.*expected checksum.*number of dialogues"
    with pytest.raises(harness.InputError, match=f"(?s){reasons}.*Get {NAME} .* root/light"):
        fetch(light, [NAME], Path("root"))
    assert not Path("root/light", NAME).exists()


def test_a_run_downloads_once_to_the_cache(url, register, monkeypatch):
    light = corpus(Source(f"{url}/a.zip", sha256("a.zip")))
    register(registry.TASKS, "light_seen", replace(registry.TASKS.get("light_seen"), corpus=light))
    monkeypatch.delenv("HARNESS_DATA")
    monkeypatch.setattr(corpus_module, "cache_root", lambda: Path("cache"))
    assert harness.run("light_seen", "gold", metrics="f1").results.origin == "official"
    Path("www/a.zip").unlink()
    assert harness.run("light_seen", "gold", metrics="f1", limit=1).results.origin == "official"


def test_the_data_commands(cli, url, register):
    register(registry.CORPORA, "light", corpus(Source(f"{url}/a.zip", sha256("a.zip"))))
    assert "missing" in cli("data info light --data root").out
    assert cli("data fetch light_unseen --data root").code == 0
    assert " official" in cli("data info light --data root").out
    assert "Did you mean light" in cli("data info ligth").err
