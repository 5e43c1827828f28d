import os
from contextlib import ExitStack, closing
from unittest import mock

import pytest

from support.workers import Workers
from tokaudit.programs.launcher import Launcher


@pytest.fixture(scope="session")
def workers(tmp_path_factory):
    """One launcher for all tests, since importing transformers is most of their cost."""
    folder = tmp_path_factory.mktemp("workers").resolve()
    with mock.patch.dict(os.environ, HF_TOKEN="hf_made_up"):
        launcher = Launcher(["transformers", "tokenizers", "sentencepiece", "tiktoken"], folder)
    with closing(launcher):
        yield Workers(launcher, folder)


@pytest.fixture
def launch(tmp_path):
    """Starts a launcher of the test's own, which is quick without transformers."""
    with ExitStack() as stack:

        def start(*libraries):
            launcher = stack.enter_context(closing(Launcher(libraries or ["tokenizers"], tmp_path)))
            return Workers(launcher, tmp_path)

        yield start
