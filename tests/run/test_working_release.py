import pytest

from support import tiny
from support.repo import Repo
from tokaudit.facts.working_release import release_advice
from tokaudit.programs.failure import Failure
from tokaudit.source.files.folder import Files

PADDING = "TypeError: Own._pad() got an unexpected keyword argument 'padding_side'"
UNSET = "AttributeError: 'Own' object has no attribute 'table'"
CLASS = """
class Own(Base):
    def __init__(self):
        {}
        {}

    def get_vocab(self):
        return self.table
"""


def advice(repo, error, installed="5.27.1"):
    return release_advice(Failure(error), Files(repo.path), installed, {})


def test_a_changed_signature_names_the_release_before_it(tmp_path):
    assert advice(Repo(tmp_path), PADDING).endswith("may work under 4.44.2: confirm with --transformers 4.44.2.")
    assert not advice(Repo(tmp_path), PADDING, "4.44.2")


def test_a_vocabulary_that_is_set_too_late(tmp_path):
    steps = ["super().__init__()", "self.table = {}"]
    assert "--transformers 4.33.3" in advice(Repo(tmp_path).write("own.py", CLASS.format(*steps)), UNSET)
    assert not advice(Repo(tmp_path).write("own.py", CLASS.format(*reversed(steps))), UNSET)


@pytest.mark.parametrize(
    ("stamp", "release"),
    [("4.51.0", "4.51.0"), ("4.41.0.dev0", "4.41"), ("4.6.1", "4.33.3"), ("5.27.0", ""), ("4.51.0; ls", ""), (4, "")],
)
def test_the_release_that_wrote_the_config(tmp_path, stamp, release):
    repo = tiny.byte_level(tmp_path).set("config.json", transformers_version=stamp)
    assert advice(repo, UNSET).rpartition(" ")[2].rstrip(".") == release
    assert not advice(repo, "JSONDecodeError: Expecting value")


def test_a_config_without_a_type(tmp_path):
    error = "ValueError: Couldn't instantiate the backend tokenizer from one of"
    repo = Repo(tmp_path).set("config.json", vocab_size=30)
    assert "4.57.6" in advice(repo, error)
    assert not advice(repo.set("config.json", model_type="bert"), error)
