import pytest

from harness import hashing


def test_a_file_in_the_hubs_cache_has_its_copys_fingerprint_and_is_not_read(tmp_path, monkeypatch):
    copy, link = tmp_path / "model.safetensors", tmp_path / "snapshot/model.safetensors"
    copy.write_bytes(b"weights")
    blob = tmp_path / "blobs" / hashing.sha256(copy)
    for folder in (blob.parent, link.parent):
        folder.mkdir()
    blob.write_bytes(b"weights")
    link.symlink_to(blob)
    expected = hashing.fingerprint_files([copy])
    monkeypatch.setattr(hashing, "sha256", lambda path: pytest.fail(f"{path} was read"))
    assert hashing.fingerprint_files([link]) == expected
