import pytest

from support import tiny
from support.auditing import kinds, run_check
from support.fixing import mend, mended
from support.releases import needs_v5
from tokaudit.testing import run_audit

ON_SAVE = """
    def save_pretrained(self, folder, **kwargs):
        import json

        super().save_pretrained(folder, **kwargs)
        file = Path(folder, "tokenizer_config.json")
        config = json.loads(file.read_text())
        {}
        file.write_text(json.dumps(config))
"""
SAVED = "self.init_kwargs.get('saved')"


def run(repo):
    return run_check("save-reload", repo)


def saving(path, statement):
    return tiny.coded(path).append(tiny.CODE, ON_SAVE.format(statement))


@pytest.mark.parametrize("build", [tiny.byte_level, tiny.coded, tiny.sentencepiece, tiny.wordpiece])
def test_healthy_and_left_untouched(tmp_path, build):
    repo = build(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    result = run(repo)
    assert (result.status, kinds(result)) == ("pass", {})
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("statement", "kind", "level"),
    [
        ("Path(folder, 'tiktoken.model').unlink()", "reload-fails", "error"),
        ("Path(folder, 'chat_template.jinja').write_text('{{ messages[0].content }}')", "different-prompt", "error"),
        ("config['model_max_length'] = 7", "different-settings", "warning"),
        ("config['added_tokens_decoder'].popitem()", "moved-ids", "error"),
    ],
)
def test_what_a_save_loses(tmp_path, statement, kind, level):
    assert kinds(run(saving(tmp_path, statement)))[kind] == level


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("ordinary(text)", f"ordinary(text.lower() if {SAVED} else text)", {"different-ids": "error"}),
        ("ordinary(text)", f"ordinary(text.replace('\\u200d', '') if {SAVED} else text)", {"different-ids": "warning"}),
        ('b"".join', f'(b" " if {SAVED} else b"").join', {"different-text": "warning"}),
    ],
)
def test_a_class_that_comes_back_changed(tmp_path, old, new, expected):
    assert kinds(run(saving(tmp_path, "config['saved'] = True").replace(tiny.CODE, old, new))) == expected


@needs_v5
def test_a_lost_legacy_setting_is_named_and_mended(tmp_path):
    repo = tiny.sentencepiece(tmp_path).remove("tokenizer.model")
    repo.set("tokenizer_config.json", legacy=True, add_prefix_space=None, chat_template="<s>{{ messages[0].content }}")
    with repo.edit("tokenizer.json") as file:
        file["pre_tokenizer"]["prepend_scheme"] = "always"
        file["decoder"]["decoders"].append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    (found,) = run(repo).findings
    assert found.severity == "error" and 'transformers 5 leaves "legacy": true out' in found.message
    assert not found.follows and mended(mend(repo, "save-reload")) == {"different-ids"}


@pytest.mark.parametrize("legacy", [False, True])
def test_a_full_audit_saves_in_the_main_worker_and_finds_the_same(tmp_path, legacy):
    repo = tiny.sentencepiece(tmp_path).remove("tokenizer.model")
    repo.set(
        "tokenizer_config.json", legacy=legacy, add_prefix_space=None, chat_template="<s>{{ messages[0].content }}"
    )
    with repo.edit("tokenizer.json") as file:
        file["pre_tokenizer"]["prepend_scheme"] = "always" if legacy else "never"
    alone, ahead = run(repo), run_audit(repo).check("save-reload")
    assert (ahead.status, [each.message for each in ahead.findings]) == (
        alone.status,
        [each.message for each in alone.findings],
    )
