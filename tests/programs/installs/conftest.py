import os
import sys
import zipfile

import pytest

from tokaudit.core.errors import Blocked
from tokaudit.programs.installs.environments import LIBRARIES, Environments


class Index:
    """A folder of empty wheels, from which the real uv builds an environment in a moment."""

    def __init__(self, folder):
        self.folder = folder

    def publish(self, name, version="1.0"):
        (self.folder / name).mkdir(parents=True, exist_ok=True)
        info = f"{name}-{version}.dist-info"
        with zipfile.ZipFile(self.folder / name / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}.py", f"__version__ = {version!r}")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")
        links = (f'<a href="{each.name}">{each.name}</a>' for each in (self.folder / name).glob("*.whl"))
        (self.folder / name / "index.html").write_text("\n".join(links))


@pytest.fixture
def index(tmp_path, monkeypatch):
    """The only index there is. pip's config file names it."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    index = Index(tmp_path / "index")
    for name in LIBRARIES:
        index.publish(name)
    for version in ("4.57.5", "4.57.6", "5.1.0"):
        index.publish("transformers", version)
    (tmp_path / "pip.conf").write_text(
        f"[global]\nindex_url = {index.folder.as_uri()}\nextra-index-url =\nfind-links ="
    )
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("TOKAUDIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    return index


@pytest.fixture
def lacking():
    def skip(reason):
        if os.environ.get("CI") and sys.platform == "linux":
            pytest.fail(f"{reason} CI must run this test.", pytrace=False)
        pytest.skip(reason)

    return skip


@pytest.fixture
def releases(lacking):
    """Builds real environments, in the user's cache, and gives the value for `--transformers`."""

    def built(*versions):
        try:
            for version in versions:
                Environments(lambda _: None).python(version, offline=False)
        except Blocked as why:
            lacking(str(why))
        return ",".join(versions)

    return built
