import errno
from pathlib import Path

import pytest

from tokaudit.commands.fix.writing import writable_folder, write_all
from tokaudit.core.errors import TokauditError, UsageError
from tokaudit.core.options import Options
from tokaudit.source.target.spec import parse_target

CHANGES = {"a": (b"1", b"one"), "b": (b"2", b"two")}


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path.resolve() / "model").mkdir()
    for name, (old, _) in CHANGES.items():
        (folder / name).write_bytes(old)
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_modes_are_kept_and_a_hard_link_is_not_written_through(folder):
    (folder / "a").chmod(0o640)
    (twin := folder.parent / "twin").hardlink_to(folder / "b")
    write_all(folder, CHANGES)
    assert contents(folder) == {"a": b"one", "b": b"two"}
    assert ((folder / "a").stat().st_mode & 0o777, twin.read_bytes()) == (0o640, b"2")


def test_a_changed_file_stops_all(folder):
    (folder / "b").write_bytes(b"3")
    with pytest.raises(TokauditError, match="changed while"):
        write_all(folder, CHANGES)
    assert contents(folder) == {"a": b"1", "b": b"3"}


def test_a_link_stops_all(folder):
    (folder / "b").symlink_to((folder / "b").rename(folder.parent / "blob"))
    with pytest.raises(UsageError, match="is a link"):
        write_all(folder, CHANGES)
    assert contents(folder) == {"a": b"1", "b": b"2"}


def test_a_failure_halfway_is_undone(folder, monkeypatch):
    def replace(draft, path, real=Path.replace):
        if path.name == "b":
            raise OSError(errno.EIO, "Input/output error")
        return real(draft, path)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(TokauditError, match="No file was changed"):
        write_all(folder, CHANGES)
    assert contents(folder) == {"a": b"1", "b": b"2"}


def test_only_a_real_local_folder_is_writable(folder):
    (cached := folder / "models--org--name/snapshots/abc").mkdir(parents=True)
    (folder / "alias").symlink_to(cached)
    (folder / "out").symlink_to(folder.parent)
    refused = [
        ("org/name", None, "on this machine"),
        (cached, None, "Hub cache"),
        (folder / "alias", None, "Hub cache"),
    ]
    for target, subfolder, why in [*refused, (folder, "out", "through a link")]:
        with pytest.raises(UsageError, match=why):
            writable_folder(parse_target(str(target), Options(subfolder=subfolder)))
    assert writable_folder(parse_target(str(folder), Options())) == folder
