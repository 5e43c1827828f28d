"""Test data that may be absent. A test that needs it skips with a reason, except in CI, where it fails."""

import os
from contextlib import suppress
from pathlib import Path

import pytest

from tokaudit.programs.installs.store import cache_folder

_ENVIRONMENTS = cache_folder() / "environments"
_QUICK = (
    "checks/chat/",
    "checks/ids/",
    "checks/model/",
    "checks/text/",
    "source/files/",
    "report/test_",
    "test_docs.py",
)


def _unavailable(reason):
    if os.environ.get("CI"):
        pytest.fail(f"{reason} CI must run this test.", pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def shared():
    """The folder of real tokenizers and planted defects."""
    folder = os.environ.get("TOKAUDIT_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        _unavailable("TOKAUDIT_TEST_DATA does not name the folder of test data.")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def _reachable_hub():
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        get_hf_file_metadata(hf_hub_url("openai-community/gpt2", "config.json"), timeout=10)
    except Exception as error:  # each release of the client has its own HTTP library and errors
        _unavailable(f"The Hugging Face Hub cannot be reached ({type(error).__name__}).")


@pytest.fixture(autouse=True)
def _hub_marker(request):
    if request.node.get_closest_marker("hub"):
        request.getfixturevalue("_reachable_hub")


def _use_new_cache(patch, tmp_path_factory):
    """Audits are kept apart from the user's. Environments take minutes to build, so those are shared."""
    folder = tmp_path_factory.mktemp("cache")
    with suppress(OSError):
        _ENVIRONMENTS.mkdir(parents=True, exist_ok=True)
        (folder / "environments").symlink_to(_ENVIRONMENTS, target_is_directory=True)
    patch.setenv("TOKAUDIT_CACHE_DIR", str(folder))
    return folder


@pytest.fixture(scope="session", autouse=True)
def _cache_of_wider_fixtures(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        yield _use_new_cache(patch, tmp_path_factory)


@pytest.fixture(autouse=True)
def audit_cache(tmp_path_factory):
    """The folder of cached audits, which each test finds empty."""
    with pytest.MonkeyPatch.context() as patch:
        yield _use_new_cache(patch, tmp_path_factory) / "audits"


def pytest_configure(config):
    config.addinivalue_line("markers", "hub: downloads from the Hugging Face Hub")
    config.addinivalue_line("markers", "runtime: installs an inference runtime from a registry, and runs it")
    config.addinivalue_line("markers", "quick: the subset that runs in two minutes")


def pytest_collection_modifyitems(items):
    for item in items:
        path = item.path.relative_to(Path(__file__).parent).as_posix()
        if path.startswith(_QUICK) and not item.get_closest_marker("hub") and "shared" not in item.fixturenames:
            item.add_marker(pytest.mark.quick)
