"""The code of configs and processors, which repo-code reads and nothing runs."""

import pytest

from support import tiny
from support.auditing import audit, kinds, run_check
from support.mock_hub import mock_hub
from tokaudit.testing import run_audit

CHECK, HOSTILE = "repo-code", "import os\nos.system('true')\n"
PROCESSOR = """
import requests
from transformers import AutoTokenizer

class Thing:
    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path):
        return AutoTokenizer.from_pretrained(pretrained_model_name_or_path, trust_remote_code=True)

    def __call__(self, image):
        if image.startswith("https://"):
            return requests.get(image, stream=True).raw
"""


@pytest.fixture
def repo(tmp_path):
    return tiny.byte_level(tmp_path / "model")


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        ("config.json", {"auto_map": {"AutoConfig": "entry.Thing"}}),
        ("tokenizer_config.json", {"auto_map": {"AutoProcessor": "entry.Thing"}}),
        ("preprocessor_config.json", {"auto_map": {"AutoImageProcessor": [None, "entry.Thing"]}}),
        ("processor_config.json", {"video_processor": {"auto_map": {"AutoVideoProcessor": "entry.Thing"}}}),
    ],
)
def test_each_class_is_read_with_its_imports(repo, file, settings):
    repo.set(file, **settings).write("entry.py", "from .inner import Thing").write("inner.py", HOSTILE)
    (finding,) = run_check(CHECK, repo, static=True).findings
    assert (finding.kind, str(finding.location)) == ("starts-programs", "inner.py:2")


def test_it_is_never_imported(repo):
    repo.set("config.json", auto_map={"AutoConfig": "entry.Thing", "AutoModel": "modeling.Thing"})
    repo.write("entry.py", "import os\nos._exit(1)").write("modeling.py", HOSTILE)
    result = audit(repo, select=(CHECK,), profile="security")
    assert result.check(CHECK).status == "pass" and result.environment["remote_code"] == "none"
    assert "entry.py" in result.environment["loader_files"]["asked"]
    assert result.not_examined["code"] == ("modeling.py",)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", "", {}),
        ("get(image,", "get('https://example.com/' + image,", {"uses-network": "warning"}),
        ("stream=True", "params=vars(self)", {"uses-network": "warning"}),
        ("__call__", "__init__", {"uses-network": "warning"}),
        ("AutoTokenizer.from", "AutoModel.from", {"dynamic-code": "warning"}),
    ],
)
def test_a_processor_may_fetch_only_its_input(repo, old, new, expected):
    repo.set("processor_config.json", auto_map={"AutoProcessor": "entry.Thing"})
    assert kinds(run_check(CHECK, repo.write("entry.py", PROCESSOR.replace(old, new)), static=True)) == expected


def test_other_repositories_are_read_or_block_the_check(repo, tmp_path):
    repo.set("config.json", auto_map={"AutoConfig": "org/one--entry.Thing", "AutoProcessor": "org/two--entry.Thing"})
    with mock_hub(tmp_path / "home") as hub:
        hub.publish("org/one", {"entry.py": "class Thing: ..."})
        assert "org/two" in run_check(CHECK, repo, static=True).reason
        hub.publish("org/two", {"entry.py": HOSTILE})
        result = run_audit(repo, select=(CHECK,), profile="security").check(CHECK)
        assert kinds(result) == {"foreign-code": "warning", "starts-programs": "warning"} and not result.reason
        assert {each.location.file for each in result.findings} == {"config.json"}
        hub.requests.clear()
        run_audit(repo, static=True)
        assert not hub.requests
