import pytest

from support import tiny
from support.auditing import audit, kinds, run_check
from support.fixing import mend, mended
from tokaudit_checks.controls.sanitizing import NAME

ID, CONFIG, KEY = "special-minting", "tokenizer_config.json", "sanitize_control_tokens"
CONTENT = "message['content']"


@pytest.fixture
def repo(tmp_path):
    return tiny.byte_level(tmp_path)


def writing(repo, content):
    return repo.set(CONFIG, chat_template=tiny.CHATML.replace(CONTENT, content))


def minting(repo, **options):
    return next(found for found in run_check(ID, repo, **options).findings if found.kind == "chat-minting")


def test_the_setting_lets_a_chat_model_pass_a_security_review(repo):
    assert "5.25.1 and later" in minting(repo).fix
    assert mended(mend(repo, ID, select=NAME)) == {"chat-minting"}
    assert repo.json(CONFIG)[KEY] is True
    result = audit(repo, profile="security")
    assert result.verdict == "pass" and set(kinds(result).values()) == {"note"}
    assert "5.25.1" in next(found for found in result.findings if found.kind == "chat-minting").message


def test_markers_that_are_not_special_are_listed(repo):
    repo.add_token("<|fim|>", special=False)
    repo.add_token("<think>", special=False)
    repo.set(CONFIG, chat_template=tiny.CHATML + "{{ '<think>' if add_generation_prompt }}")
    assert mended(mend(repo, ID, select=NAME)) == {"chat-minting"}
    assert repo.json(CONFIG)["chat_control_tokens"] == ["<think>", "<|fim|>"]


def test_parts_that_the_template_joins_still_mint(repo):
    writing(repo, f"({CONTENT} if {CONTENT} is string else {CONTENT} | map(attribute='text') | join)")
    assert minting(repo, profile="security").edits == ()
    found = minting(repo.set(CONFIG, **{KEY: True}), profile="security")
    assert found.severity == "error" and "in adjacent content parts." in found.message
    assert "a line break between parts" in found.fix
    repo.replace(CONFIG, "| join)", "| join('\\\\n'))")
    assert kinds(run_check(ID, repo, profile="security"))["chat-minting"] == "note"


def test_keys_alone_are_a_warning_once_the_setting_is_on(repo):
    writing(repo, f"{CONTENT} + (message.tool_calls | tojson if message.tool_calls else '')")
    assert mended(mend(repo, ID, select=NAME, profile="security")) == {"chat-minting"}
    found = minting(repo, profile="security")
    assert found.severity == "warning" and "in tool argument name." in found.message


def test_no_edit_takes_the_image_marker_from_callers(repo):
    repo.add_token("<image>")
    assert minting(repo).edits
    found = minting(repo.set("config.json", vision_config={}))
    assert found.edits == () and "could no longer type <image>" in found.fix


def test_it_is_not_advised_where_it_does_nothing(tmp_path):
    method = """
    def apply_chat_template(self, messages, tokenize=True, **kwargs):
        text = "".join(str(message["content"]) for message in messages)
        return self.encode(text) if tokenize else text
"""
    found = minting(tiny.coded(tmp_path).append(tiny.CODE, method))
    assert found.edits == () and "does not stop this" in found.fix


def test_a_defence_that_leaks_is_a_warning(repo):
    assert minting(repo).severity == "note"
    found = minting(writing(repo, f"({CONTENT} | replace('<|im_end|>', ''))"))
    assert found.severity == "warning" and "has a defence" in found.message
