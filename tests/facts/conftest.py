import json

import pytest

from tokaudit import Audit, Files, Options
from tokaudit.source.snapshot.model import Snapshot


@pytest.fixture
def audit_of(tmp_path):
    """A static Audit of a new folder, from name -> a value to write as JSON."""

    def write(contents):
        (folder := tmp_path / "model").mkdir()
        for name, content in contents.items():
            (folder / name).write_text(json.dumps(content))
        return Audit(Snapshot(tmp_path, "model", {}, (), {}, None), Files(folder), Options(static=True), None, list)

    return write
