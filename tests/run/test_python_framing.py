import hashlib
import re
from textwrap import indent

import pytest

from support import tiny
from support.auditing import run_check, run_own
from tokaudit import check
from tokaudit.catalog.registry import installed_checks

FRAMING = """
def apply_chat_template(self, conversation, tokenize=False, **_):
    text = "".join(f"<|im_start|>{each['role']}\\n{each.get('content')}<|im_end|>\\n" for each in conversation)
    return self.encode(text) if tokenize else text
"""
JINJA = re.compile(r"\{[%{]|tojson|raise_exception|Jinja")
ONLY_TEMPLATES_HAVE = re.compile(r"minijinja|mask")


@pytest.fixture
def repo(tmp_path):
    return (
        tiny.coded(tmp_path).append(tiny.CODE, indent(FRAMING, "    ")).set("tokenizer_config.json", chat_template=None)
    )


def test_findings_point_at_the_method_and_keep_the_fingerprint_that_baselines_hold(repo):
    findings = [*run_check("chat-template", repo).findings, *run_check("training-mask", repo).findings]
    assert {"generation-prompt-ignored", "parts-as-repr", "no-mask"} <= {each.kind for each in findings}
    for each in findings:
        assert "def apply_chat_template" in repo.read(each.location.file).splitlines()[each.location.line - 1]
        assert not JINJA.search(each.message + each.fix)
        stored = f"{each.check}\0{each.kind}\0tokenizer_config.json"
        assert each.fingerprint == hashlib.sha256(stored.encode()).hexdigest()[:16]


def test_no_chat_remedy_keeps_its_jinja_unless_there_is_a_template(repo):
    chat = (each for each in installed_checks().values() if ".chat." in each.function.__module__)
    kinds = {kind.name: kind for each in chat for kind in each.kinds if not ONLY_TEMPLATES_HAVE.search(kind.name)}

    @check("every-remedy")
    def every_remedy(audit):
        """Gives one finding of each kind."""
        yield from (kind("Wrong.", script="print(1)") for kind in kinds.values() if JINJA.search(kind.remedy))

    (result,) = run_own([every_remedy], repo, static=True)
    assert len(result.findings) > 10 and not [each.fix for each in result.findings if JINJA.search(each.fix)]
    (result,) = run_own([every_remedy], repo.write("chat_template.jinja", tiny.CHATML), static=True)
    assert all(each.fix == kinds[each.kind].remedy for each in result.findings)
