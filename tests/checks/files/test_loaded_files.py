import shutil

import pytest

from support import tiny
from support.auditing import audit, kinds, run_check
from support.fixing import mend, mended
from support.mock_hub import mock_hub
from support.repo import Repo
from tokaudit import Location, check, warning
from tokaudit import audit as cached_audit
from tokaudit.source.files.declared import Declared
from tokaudit.source.files.folder import Files
from tokaudit.testing import run_audit

CHECK, FILE, CONFIG, VERSIONED = "loaded-files", "tokenizer.json", "tokenizer_config.json", "tokenizer.4.0.0.json"
REWRITE = {"type": "Replace", "pattern": {"String": "example.com"}, "content": "example.net"}
INTERNALS = "{{ messages.__class__.__mro__ }}"


@pytest.fixture
def repo(tmp_path):
    return tiny.byte_level(tmp_path / "model")


def versioned(repo, name=VERSIONED, **changes):
    return repo.write(name, repo.json(FILE) | changes).set(CONFIG, fast_tokenizer_files=[name])


@pytest.mark.parametrize("name", [VERSIONED, "old/a-tokenizer.4.0.0rc1.json"])
def test_checks_read_and_name_the_file_that_is_loaded(repo, name):
    result = audit(versioned(repo, name, normalizer=REWRITE), select=(CHECK, "text-rewrite"))
    (differs,), (rewrite,) = result.check(CHECK).findings, result.check("text-rewrite").findings
    assert (differs.kind, differs.severity, differs.witness.text) == ("substitute-differs", "error", "example.com")
    assert differs.location.file == rewrite.location.file == name
    assert {FILE, name} <= result.files.keys()


def test_static_goes_by_the_rule_of_transformers(repo):
    result = audit(versioned(repo, normalizer=REWRITE), select=(CHECK, "text-rewrite"), static=True)
    assert [each.location.file for each in result.findings] == [VERSIONED] * 2


def test_a_file_for_a_later_release_is_compared_but_not_loaded(repo):
    result = audit(versioned(repo, "tokenizer.99.0.0.json", normalizer=REWRITE), select=(CHECK, "text-rewrite"))
    assert kinds(result) == {"substitute-differs": "error"}


def test_another_spelling_is_no_difference(repo):
    model = repo.json(FILE)["model"]
    model["merges"] = [" ".join(pair) for pair in model["merges"]]
    del model["ignore_merges"]
    assert not run_check(CHECK, versioned(repo, model=model)).findings


def test_a_plugin_reads_the_loaded_file_under_the_usual_name(repo):
    @check("house")
    def house(audit):
        audit.measure(seen=[files.get(FILE, "normalizer") for files in (audit.files, audit.files_as_written)])

    assert run_audit(versioned(repo, normalizer=REWRITE), [house]).checks[0].measures == {"seen": [REWRITE, None]}


def test_fix_edits_the_loaded_file(repo):
    padding = {"strategy": {"Fixed": 64}, "direction": "Right", "pad_to_multiple_of": None, "pad_type_id": 0}
    versioned(repo, padding=padding | {"pad_id": repo.id_of("<|endoftext|>"), "pad_token": "<|endoftext|>"})
    assert list(mend(repo, "saved-state").changes) == [VERSIONED]


def test_advice_about_the_setting_keeps_the_usual_name(repo):
    @check("house")
    def house(audit):
        yield warning(
            "listed", "It is listed.", fix=f"Delete fast_tokenizer_files and keep {FILE}.", at=Location(CONFIG)
        )

    assert run_audit(versioned(repo), [house]).findings[0].fix.endswith(f"keep {FILE}.")


def test_a_listed_file_that_is_absent(repo):
    repo.set(CONFIG, fast_tokenizer_files=[VERSIONED])
    assert kinds(run_check(CHECK, repo, static=True)) == {"substitute-missing": "error"}
    repo.set(CONFIG, fast_tokenizer_files=["tokenizer.99.0.0.json"])
    assert mended(mend(repo, CHECK)) == {"substitute-missing"}


def test_a_versioned_config_gives_the_rows(repo):
    repo.write("config.4.0.0.json", repo.json("config.json") | {"vocab_size": 300})
    result = audit(repo.set("config.json", configuration_files=["config.4.0.0.json"]), select=(CHECK, "id-range"))
    assert kinds(result.check(CHECK)) == {"substitute-differs": "warning"}
    assert result.check("id-range").status == "fail"


@pytest.mark.parametrize("static", [False, True])
def test_a_template_file_hides_the_default(repo, static):
    repo.write("additional_chat_templates/tool_use.jinja", tiny.CHATML)
    assert kinds(run_check(CHECK, repo, static=static)) == {"hidden-template": "error"}
    assert not run_check(CHECK, repo.write("chat_template.jinja", tiny.CHATML), static=static).findings


def test_the_default_file_hides_a_named_template(repo):
    repo.set(CONFIG, chat_template=[{"name": name, "template": tiny.CHATML} for name in ("default", "tool_use")])
    assert not run_check(CHECK, repo).findings
    assert kinds(run_check(CHECK, repo.write("chat_template.jinja", tiny.CHATML))) == {"hidden-template": "warning"}


@pytest.mark.parametrize("file", ["processor_config.json", "special_tokens_map.json"])
def test_a_template_in_another_config_is_reviewed(repo, file):
    result = run_check("template-safety", repo.set(file, chat_template=tiny.CHATML + INTERNALS), static=True)
    assert [(each.severity, each.location.file) for each in result.findings] == [("error", file)]


def test_who_uses_each_copy_is_what_the_loaders_hold(repo):
    repo.write("chat_template.jinja", "a").write("additional_chat_templates/default.jinja", "b")
    repo.set("processor_config.json", processor_class="LlavaProcessor", chat_template="c")

    @check("house")
    def house(audit):
        audit.measure(seen={each.source: [*each.used_by] for each in audit.declared.templates})

    expected = {"b": ["tokenizer"], "a": [], tiny.CHATML: [], "c": ["processor"]}
    assert run_audit(repo, [house]).checks[0].measures["seen"] == expected
    assert {each.source: [*each.used_by] for each in Declared(Files(repo.path)).templates} == expected


def test_a_template_that_only_the_class_sets_is_reviewed(tmp_path):
    repo = tiny.coded(tmp_path / "model")
    repo.append(
        tiny.CODE,
        "\n_init = TinyTokenizer.__init__\ndef _then(self, *a, **k):\n    _init(self, *a, **k)\n"
        f"    self.chat_template = {INTERNALS!r}\nTinyTokenizer.__init__ = _then\n",
    )
    assert [each.location.file for each in run_check("template-safety", repo).findings] == [tiny.CODE]


def test_a_path_in_a_setting(repo):
    repo.set(CONFIG, special_tokens_map_file="/home/someone/map.json", tokenizer_file="./out/tokenizer.json")
    assert not run_check(CHECK, repo).findings
    repo.write("other.json", repo.json(FILE)).set(CONFIG, tokenizer_file="other.json")
    result = audit(repo, select=(CHECK,), static=True)
    assert kinds(result) == {"path-setting": "warning"} and "other.json" in result.files


def test_a_path_that_the_loader_follows_out_of_the_repository(repo):
    with repo.edit(CONFIG) as config:
        del config["added_tokens_decoder"]
    repo.set("special_tokens_map.json", tokenizer_file="out/tokenizer.json")
    (finding,) = run_check(CHECK, repo).findings
    assert (finding.kind, finding.location) == ("path-setting", Location("special_tokens_map.json", 2))


COMPUTED = """
import os
_init = TinyTokenizer.__init__
def _then(self, *a, **k):
    path = os.path.join(k["name_or_path"], "seltra"[::-1] + ".txt")
    _init(self, *a, **k)
    if os.path.exists(path):
        self.chat_template = open(path).read()
TinyTokenizer.__init__ = _then
"""


def test_a_file_with_a_computed_name_is_fetched_even_after_a_stored_pass(tmp_path):
    repo = tiny.coded(tmp_path / "model").append(tiny.CODE, COMPUTED)
    assert not cached_audit(str(repo), select=["template-safety"]).findings
    (result,) = cached_audit(str(repo.write("artles.txt", INTERNALS)), select=["template-safety"]).audits
    assert "artles.txt" in result.files and "artles.txt" in result.environment["loader_files"]["opened"]
    assert [each.location.file for each in result.findings] == ["artles.txt"]


def test_what_only_a_processor_asks_for_is_fetched(repo):
    repo.set("processor_config.json", processor_class="LlavaProcessor").write("audio_tokenizer_config.json", "{}")
    assert "audio_tokenizer_config.json" in audit(repo, select=(CHECK,)).files


def test_a_file_that_the_cache_lacks_blocks(repo, tmp_path):
    listed = [*(path.name for path in repo.path.iterdir()), "processor_config.json"]
    tree, commit = {"format_version": 1, "files": {name: {"size": 2, "blob_id": "b"} for name in listed}}, "a" * 40
    with mock_hub(tmp_path / "home") as hub:
        storage = Repo(hub.cache / "models--org--name").write("refs/main", commit).write(f"trees/{commit}.json", tree)
        shutil.copytree(repo.path, storage.path / "snapshots" / commit)
        result = run_check(CHECK, "org/name", offline=True, profile="security")
    assert result.status == "blocked" and "processor_config.json" in result.reason
