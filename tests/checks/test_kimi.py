"""Kimi-K3's vocabulary and configs with a stand-in class: seven default tokens land past the embedding table."""

import re
import shutil

import pytest
import transformers

from support.auditing import audit
from support.repo import Repo

NAMES = ("im_end", "im_user", "im_assistant", "start_header_id", "end_header_id", "im_system", "im_middle")
SEVEN = {f"<|{name}|>": id for id, name in enumerate(NAMES, 163840)}


@pytest.fixture(scope="module")
def k3(shared):
    return shared / "tokenizers" / "kimi-k3"


@pytest.fixture(scope="module")
def result(k3):
    return audit(k3, select=("load", "id-range", "path-agreement"))


def the_seven(result):
    (finding,) = result.check("id-range").findings
    assert result.verdict == "fail"
    assert (finding.kind, finding.severity, finding.subjects) == ("default-past-table", "error", tuple(SEVEN))
    assert all(f"{text} ({id})" in finding.message for text, id in SEVEN.items())
    assert "transformers 5.1.0 to 5.17.0" in finding.message
    assert 'Delete "extra_special_tokens": {} at tokenizer_config.json:146' in finding.fix
    assert re.search(r"replace the default list .* tokenization_kimi\.py:\d+", finding.fix)
    assert str(finding.location) == "tokenizer_config.json:146"
    assert [(edit.keys, {*edit.drops}) for edit in finding.edits] == [(("extra_special_tokens",), {*SEVEN})]
    return finding


def test_it_names_the_seven_and_says_whether_this_version_is_hit(result):
    version = transformers.__version__
    hit = (5, 1) <= tuple(map(int, version.split(".")[:2])) <= (5, 17)
    assert f"the installed {version} is {'hit' if hit else 'not hit'}" in the_seven(result).message


def test_encode_and_call_disagree_on_one_of_them(result):
    stray, long = result.check("path-agreement").findings
    for finding in (stray, the_seven(result)):
        assert (finding.severity, finding.witness.text) == ("error", "<|im_end|>")
        assert finding.witness.results == {"encode": [27, 91, 348, 11129, 91, 29], "call": [163840]}
    assert (long.severity, len(long.witness.text)) == ("warning", 25_001)


@pytest.mark.parametrize("option", ["no_remote_code", "static"])
def test_the_syntax_tree_shows_the_same_finding(k3, result, option):
    finding = the_seven(audit(k3, select=("id-range",), **{option: True}))
    assert finding.fingerprint == the_seven(result).fingerprint


def test_it_passes_once_the_fix_is_made(k3, tmp_path):
    for file in k3.iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    repo = Repo(tmp_path).replace("tokenizer_config.json", '  "extra_special_tokens": {},\n', "")
    code = repo.read("tokenization_kimi.py")
    repo.write("tokenization_kimi.py", re.sub(r'"<\|im_end\|>",.*?"<\|im_middle\|>",', '"[EOT]",', code, flags=re.S))
    fixed = audit(repo)
    assert (fixed.verdict, fixed.check("id-range").findings) == ("pass", ())
