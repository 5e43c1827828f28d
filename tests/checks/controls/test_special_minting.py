import pytest

from support import tiny
from support.auditing import kinds, run_check
from support.fixing import mend, mended

ID = "special-minting"
CONFIG = "tokenizer_config.json"


def template(repo, content, role="'user'"):
    body = "{{ '<|im_start|>' + ROLE + '\\n' + TEXT + '<|im_end|>' }}".replace("ROLE", role).replace("TEXT", content)
    return repo.set(CONFIG, chat_template="{% for m in messages %}" + body + "{% endfor %}")


def of_kind(result, kind):
    return next(found for found in result.findings if found.kind == kind)


def test_a_jinja_template_mints(tmp_path):
    result = run_check(ID, tiny.byte_level(tmp_path))
    assert kinds(result) == {"chat-minting": "note", "raw-minting": "note"}
    assert result.measures["mintable"] == {"encode": 3, "call": 3, "chat": 3, "chat-text": 3}
    assert result.headline == "typed text can produce all of the 3 control tokens"
    assert {"content", "role", "tool result"} <= {*result.measures["chat_fields"]}
    assert "name" not in result.measures["chat_fields"]
    assert "split_special_tokens=True" in of_kind(result, "raw-minting").fix


@pytest.mark.parametrize(("role", "fields"), [("'user'", []), ("m.role", ["role"])])
def test_the_markers_of_an_escaping_template_are_not_counted(tmp_path, role, fields):
    result = run_check(ID, template(tiny.byte_level(tmp_path), "m.content | replace('<|', '< |')", role))
    assert result.measures["chat_fields"] == fields
    assert ("chat-minting" in kinds(result)) == bool(fields)


def test_deleting_a_marker_once_is_no_defence(tmp_path):
    result = run_check(ID, template(tiny.byte_level(tmp_path), "m.content | replace('<|im_end|>', '')"))
    assert result.measures["mintable"]["chat"] == 3


def test_a_safe_chat_path_whose_text_is_not(tmp_path):
    method = """
    def apply_chat_template(self, messages, tokenize=True, **kwargs):
        text = "".join(str(message["content"]) for message in messages)
        return [*self.model.encode_ordinary(text), self.eos_token_id] if tokenize else text + self.eos_token
"""
    result = run_check(ID, tiny.coded(tmp_path).append(tiny.CODE, method))
    assert kinds(result) == {"rendered-minting": "note", "raw-minting": "note"}
    assert result.measures["mintable"]["chat"] == 0


def test_a_class_that_ignores_splitting(tmp_path):
    repo = tiny.coded(tmp_path).replace(tiny.CODE, "encode_ordinary(text)", "encode(text, allowed_special='all')")
    result = run_check(ID, repo)
    assert kinds(result)["split-ineffective"] == "warning"
    assert result.measures["mintable_when_split"] == 8
    assert "split_special_tokens" not in of_kind(result, "raw-minting").fix


@pytest.mark.parametrize(("role", "severity"), [("'user'", "note"), ("'<|user|>'", "warning")])
def test_a_marker_that_is_not_special_escapes_splitting(tmp_path, role, severity):
    repo = template(tiny.byte_level(tmp_path), "m.content", role)
    id = repo.add_token("<|user|>", special=False)
    result = run_check(ID, repo)
    assert (result.measures["mintable_ids"]["split"], result.measures["mintable_ids"]["lookalike"]) == ([[id, id]], [])
    assert result.measures["control_names"][str(id)] == "<|user|>"
    found = of_kind(result, "split-ineffective")
    assert (found.severity, found.subjects) == (severity, ("<|user|>",))
    repo.add_token("<|user|>", special=True)
    assert "split-ineffective" not in kinds(run_check(ID, repo))


@pytest.mark.parametrize(
    "normalizer",
    [{"type": "NFKC"}, {"type": "Lowercase"}, {"type": "Replace", "pattern": {"String": "~~"}, "content": ""}],
)
def test_lookalikes_and_their_fix(tmp_path, normalizer):
    repo = tiny.byte_level(tmp_path).set("tokenizer.json", normalizer=normalizer)
    repo.add_token("<|im_start|>", normalized=True)
    found = of_kind(run_check(ID, repo), "lookalike")
    assert (found.severity, found.subjects) == ("warning", ("<|im_start|>",))
    assert "<|im_start|>" not in found.witness.text
    assert '"normalized": false' in found.fix
    assert "lookalike" in mended(mend(repo, ID))
    assert "lookalike" not in kinds(run_check(ID, repo))


def test_without_a_chat_format_minting_is_a_note(tmp_path):
    repo = tiny.coded(tmp_path).replace(tiny.CODE, "encode_ordinary(text)", "encode(text, allowed_special='all')")
    assert kinds(run_check(ID, repo.set(CONFIG, chat_template=None)))["split-ineffective"] == "note"


def test_a_parsers_marker_is_not_to_be_made_special(tmp_path):
    repo = tiny.byte_level(tmp_path)
    repo.add_token("<|tool_call|>", special=False)
    assert '"special": true' not in of_kind(run_check(ID, repo), "split-ineffective").fix


@pytest.mark.parametrize("check", [ID, "special-atomicity", "prefix-stability"])
def test_nothing_is_measured_where_every_call_raises(tmp_path, check):
    method = "\n    def _pad(self, encoded_inputs):\n        return encoded_inputs\n"
    result = run_check(check, tiny.coded(tmp_path).append(tiny.CODE, method))
    assert result.status in ("blocked", "fail") and not result.measures


def test_unk_and_plain_characters_raise_no_alarm(tmp_path):
    repo = tiny.wordpiece(tmp_path).set(CONFIG, pad_token="!")
    assert kinds(run_check(ID, repo)) == {"raw-minting": "note"}


def test_media_placeholders_are_listed_apart(tmp_path):
    repo = tiny.byte_level(tmp_path)
    repo.add_token("<|image_pad|>")
    repo.add_token("<|revision|>")
    assert of_kind(run_check(ID, repo), "media-placeholder").subjects == ("<|image_pad|>",)


def test_a_broken_template_blocks_after_the_other_paths(tmp_path):
    result = run_check(ID, tiny.byte_level(tmp_path).set(CONFIG, chat_template="{% for"))
    assert (result.status, kinds(result)) == ("blocked", {"raw-minting": "note"})
    assert result.measures["mintable"] == {"encode": 3, "call": 3}


def test_kimi_k3(shared):
    measures = run_check(ID, shared / "tokenizers" / "kimi-k3").measures
    assert measures["control_ids"] == 256
    assert measures["mintable"] == {"encode": 256, "call": 256, "chat": 0, "chat-text": 256}
    assert (measures["mintable_ids"]["call"], measures["mintable_ids"]["chat"]) == ([[163584, 163839]], [])
