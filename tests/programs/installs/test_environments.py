import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tokaudit.core.errors import Blocked
from tokaudit.programs.installs import environments
from tokaudit.programs.installs.environments import Environments
from tokaudit.programs.installs.installer import one_line
from tokaudit.programs.installs.pip_settings import for_uv, pip_settings


def run():
    return Environments(lambda _: None)


def installed(python):
    script = "import transformers, tiktoken, sentencepiece, jinja2, minijinja; print(transformers.__version__)"
    return subprocess.check_output([python.executable, "-I", "-c", script], text=True).strip()


def test_an_environment_is_built_once_from_the_index_that_pip_uses(index):
    python = run().python("4.57.5", offline=False)
    shutil.rmtree(index.folder)
    assert run().python("4.57.5", offline=False) == python
    assert installed(python) == "4.57.5"


def test_runs_at_once_share_one_build(index, monkeypatch):
    calls, real = [], environments.uv
    monkeypatch.setattr(environments, "uv", lambda *words, **more: calls.append(words[0]) or real(*words, **more))
    with ThreadPoolExecutor() as pool:
        (python,) = set(pool.map(lambda _: run().python("5.1.0", offline=False), range(3)))
    assert calls == ["venv", "pip"] and installed(python) == "5.1.0"


def test_an_interrupted_build_is_not_used(index, monkeypatch, tmp_path):
    def interrupted(*words, real=environments.uv, **more):
        if words[0] == "pip":  # A killed process would leave its folder behind.
            staging = Path(words[words.index("--python") + 1]).parent
            shutil.copytree(staging, f"{staging}-killed", symlinks=True)
            raise KeyboardInterrupt
        return real(*words, **more)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(environments, "uv", interrupted)
        run().python("5.1.0", offline=False)
    assert installed(run().python("5.1.0", offline=False)) == "5.1.0"
    assert not list(tmp_path.glob("cache/environments/*partial*"))


def test_latest_is_looked_up_again_unless_offline(index):
    assert run().release("latest", offline=False) == "5.1.0"
    index.publish("transformers", "5.2.0")
    assert run().release("latest", offline=True) == "5.1.0"
    assert run().release("latest", offline=False) == "5.2.0"
    assert run().release("4.57", offline=False) == "4.57.6"
    shutil.rmtree(index.folder / "transformers")
    with pytest.raises(Blocked, match=r"--offline uses 5\.2\.0"):
        run().release("latest", offline=False)


@pytest.mark.parametrize("file", ["uv.toml", "pyproject.toml"])
def test_the_working_directory_has_no_say(index, tmp_path, monkeypatch, file):
    """Not even where CI keeps the cache and the temporary folder inside the checkout."""
    (repo := tmp_path / "repo").mkdir()
    head = '[project]\nname = "a"\nversion = "1"\n[tool.uv.workspace]\nmembers = ["*"]\n[tool.uv.pip]\n'
    (repo / file).write_text((head if file == "pyproject.toml" else "[pip]\n") + "no-index = true\n")
    monkeypatch.chdir(repo)
    monkeypatch.setenv("TOKAUDIT_CACHE_DIR", ".cache")
    monkeypatch.setattr(tempfile, "tempdir", str(repo))
    assert installed(run().python(run().release("latest", offline=False), offline=False)) == "5.1.0"


def test_the_users_own_uv_settings_count(index, tmp_path):
    (tmp_path / "config/uv").mkdir(parents=True)
    (tmp_path / "config/uv/uv.toml").write_text('constraint-dependencies = ["transformers<5"]')
    assert run().release("latest", offline=False) == "4.57.6"


def test_each_failure_has_its_remedy(index, tmp_path, monkeypatch):
    with pytest.raises(Blocked, match=r"transformers 9\.9\.9 could not be installed: .*this release exists"):
        run().python("9.9.9", offline=False)
    with pytest.raises(Blocked, match="without --offline"):
        run().python("9.9.9", offline=True)
    monkeypatch.setenv("TOKAUDIT_CACHE_DIR", str(tmp_path / "pip.conf"))
    with pytest.raises(Blocked, match="Set TOKAUDIT_CACHE_DIR"):
        run().python("5.1.0", offline=False)


def test_pips_settings_reach_uv_and_uvs_own_win(index, tmp_path, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PIP_CERT", "ca.pem")
    monkeypatch.setenv("PIP_FIND_LINKS", "index absent")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    variables, flags = for_uv(pip_settings())
    assert variables["SSL_CERT_FILE"] == str(tmp_path / "ca.pem") and variables["UV_FIND_LINKS"] == str(index.folder)
    assert flags == ["--no-index"]
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.folder.as_uri())
    variables, flags = for_uv(pip_settings())
    assert "UV_INDEX_URL" not in variables and not flags


def test_a_token_in_an_address_reaches_no_message():
    said = one_line("error: Failed to fetch: `https://me:secret@index.invalid/t/secret/simple?key=secret`\n  Caused")
    assert said == "Failed to fetch: `https://***@index.invalid/***` Caused"
