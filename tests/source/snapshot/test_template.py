"""A template as a target, and in the place of a target's own."""

import json
import os
import pickle
from contextlib import closing
from dataclasses import replace

import pytest

import tokaudit
from support import gguf_files, tiny
from support.auditing import audit, kinds, run_check
from support.command import check_json
from support.command import tokaudit as command
from support.mock_hub import mock_hub
from tokaudit.core.errors import UsageError
from tokaudit.core.options import Options
from tokaudit.report.formats import summary
from tokaudit.run.fleet.remote_task import RemoteTask
from tokaudit.run.fleet.target_runner import TargetRunner
from tokaudit.run.session import Session
from tokaudit.source.snapshot.take import take_snapshot
from tokaudit.source.snapshot.template import given_template
from tokaudit.source.target.spec import parse_target
from tokaudit.testing import run_audit

CONFIG = "tokenizer_config.json"
DROPS = tiny.CHATML.replace("in messages", "in messages if message.role != 'assistant'")
BROKEN = "{# One. #}\n{# Two. #}\n{% if %}"
CHECKS = ("load", "loaded-files", "chat-template")


def saved(folder, content, name="new.jinja"):
    (path := folder / "drafts" / name).parent.mkdir(exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.fixture
def repo(tmp_path):
    return tiny.byte_level(tmp_path / "model")


def test_every_template_of_the_target_gives_way(repo, tmp_path):
    repo.set(CONFIG, chat_template=[{"name": "default", "template": BROKEN}, {"name": "rag", "template": BROKEN}])
    repo.write("chat_template.jinja", BROKEN).write("additional_chat_templates/tool_use.jinja", BROKEN)
    for name in ("chat_template.json", "processor_config.json", "special_tokens_map.json"):
        repo.set(name, chat_template=BROKEN)
    before = run_audit(repo, select=CHECKS)
    after = audit(repo, select=CHECKS, template=saved(tmp_path, tiny.CHATML))
    assert "syntax" in kinds(before) and not kinds(after)
    assert after.check("chat-template").measures["templates"] == ["default"]
    assert after.files.keys() - before.files.keys() == {"../drafts/new.jinja"}
    assert before.files.items() < after.files.items()


def test_a_finding_names_the_file_and_its_line(repo, tmp_path):
    file = saved(tmp_path, BROKEN)
    (finding,) = run_check("chat-template", repo, template=file).findings
    assert (repo.path / finding.location.file).resolve() == file and finding.location.line == 3
    assert str(file) in finding.message and "chat_template.jinja" not in finding.message + finding.fix


@pytest.mark.parametrize("template", [None, "{{ 'own' }}"])
def test_a_gguf_file_renders_it(tmp_path, template):
    from support import llama

    model = llama.converted(tmp_path, template=template)
    assert not kinds(audit(model, select=CHECKS, template=saved(tmp_path, tiny.CHATML)))
    file = saved(tmp_path, DROPS + "{# é #}\r\n")
    (finding,) = [
        each for each in run_check("chat-template", model, template=file).findings if each.kind == "message-dropped"
    ]
    assert finding.location.file == "../drafts/new.jinja" and finding.witness.decoded


def test_named_templates_of_a_gguf_file_give_way(tmp_path):
    from support import llama  # noqa: F401 (it skips without the extra)

    named = {"tokenizer.chat_templates": ["rag"], "tokenizer.chat_template.rag": BROKEN}
    model = gguf_files.write(tmp_path / "model.gguf", gguf_files.byte_level() | named)
    assert not kinds(audit(model, select=(*CHECKS, "gguf-metadata"), template=saved(tmp_path, tiny.CHATML)))


def test_a_hub_model_with_a_template_from_a_pipe(repo, tmp_path):
    with mock_hub(tmp_path / "home") as hub:
        hub.publish("org/model", {each.name: each.read_bytes() for each in repo.path.iterdir()})
        arguments = "org/model", "--select", "chat-template", "--template", "/dev/stdin", "--format", "json"
        done = command("check", *arguments, input=DROPS)
        findings = [each for check in json.loads(done.stdout)["audits"][0]["checks"] for each in check["findings"]]
        (finding,) = [each for each in findings if each["kind"] == "message-dropped"]
        assert finding["location"]["file"] == "/dev/stdin"
        printed = []
        exec(finding["reproduce"], {"print": lambda *values: printed.extend(values)})
    assert {*map(repr, finding["witness"]["decoded"].values())} <= {*printed} != set()


def test_a_hub_address_names_a_template(repo, tmp_path):
    with mock_hub(tmp_path / "home") as hub:
        files = {each.name: each.read_bytes() for each in repo.path.iterdir()}
        hub.publish("org/model", files | {"other.jinja": DROPS})
        for address in ("https://huggingface.co/org/model/blob/main/other.jinja", "hf://org/model/other.jinja"):
            with take_snapshot(parse_target(address, Options()), Options()) as snapshot:
                assert (snapshot.folder / "chat_template.jinja").read_text() == DROPS


@pytest.mark.parametrize("place", [0, 1, 2])
def test_other_keys_keep_their_lines(repo, tmp_path, place):
    entries = ['"a": 1', '"b": 2']
    entries.insert(place, '"chat_template": [\n{"name": "default",\n"template": "x"}\n]')
    repo.write(CONFIG, text := "{\n" + ",\n".join(entries) + "\n}")
    options = Options(template=saved(tmp_path, "y"))
    with take_snapshot(parse_target(str(repo), options), options) as snapshot:
        edited = (snapshot.folder / CONFIG).read_text()
    assert json.loads(edited) == {"a": 1, "b": 2}
    assert edited.partition('"b"')[0].count("\n") == text.partition('"b"')[0].count("\n")


def test_the_cache_sees_an_edit_to_the_file(repo, tmp_path):
    def audits(content):
        return tokaudit.audit(repo, repo, select=["chat-template"], jobs=1, template=saved(tmp_path, content)).audits

    assert [(each.cached, kinds(each)) for each in audits(tiny.CHATML)] == [(False, {}), (True, {})]
    assert [[*kinds(each)] for each in audits(BROKEN)] == [["syntax"], ["syntax"]]


def test_a_cluster_needs_no_copy_of_the_file(repo, tmp_path):
    options = Options(select=("chat-template",), template=(file := saved(tmp_path, BROKEN)))
    request = pickle.dumps(
        (replace(options, template_content=given_template(options)), RemoteTask.of(str(repo), options))
    )
    file.unlink()
    sent, task = pickle.loads(request)
    with closing(TargetRunner()) as runner:
        assert [[*kinds(each)] for each in task.run(runner, sent)] == [["syntax"]]


def test_a_wrong_file_is_wrong_usage(repo, tmp_path):
    wrong = {tmp_path / "none.jinja": "does not exist", tmp_path: "cannot be read", repo.path / CONFIG: "is JSON"}
    for file, words in wrong.items():
        with pytest.raises(UsageError, match=words):
            tokaudit.audit(repo, repo, template=file)


def test_a_class_that_would_pass_over_it_is_refused(tmp_path):
    repo = tiny.coded(tmp_path / "coded")
    module, name = repo.json(CONFIG)["auto_map"]["AutoTokenizer"][0].split(".")
    repo.append(f"{module}.py", f"\n{name}.apply_chat_template = lambda self, *_, **__: 'fixed'\n")
    file = saved(tmp_path, tiny.CHATML)
    assert "frames chats in Python" in run_audit(repo, select=CHECKS, template=file).reason
    assert run_audit(tiny.coded(tmp_path / "plain"), select=CHECKS, template=file).verdict == "pass"


def test_a_template_beside_a_tokenizer_is_the_one_audited(repo):
    repo.write("other.j2", DROPS)
    (finding,) = [
        each for each in run_check("chat-template", repo.path / "other.j2").findings if each.kind == "message-dropped"
    ]
    assert finding.location.file == "other.j2"


def test_fix_mends_only_the_template_that_is_named(repo):
    repo.write("other.jinja", "\ufeff" + tiny.CHATML)
    before = {each: each.read_bytes() for each in repo.path.iterdir()}
    (finding,) = run_check("load", repo.path / "other.jinja").findings
    assert finding.kind == "byte-order-mark" and not finding.edits
    done = command("fix", repo.path / "other.jinja", "--write")
    assert done.returncode == 0
    before[repo.path / "other.jinja"] = tiny.CHATML.encode()
    assert before == {each: each.read_bytes() for each in repo.path.iterdir()}


@pytest.mark.parametrize("name", ["a.jinja", "a.j2", "a.jinja2", "A.JINJA"])
def test_a_template_alone_passes(tmp_path, name):
    result = audit(saved(tmp_path, tiny.CHATML.replace("\\n", "\r\n"), name), select=CHECKS)
    assert (result.check("load").status, result.check("chat-template").status, kinds(result)) == ("pass", "pass", {})
    assert summary.is_template(result)


@pytest.mark.parametrize("name", ["a.jinja", "a.j2"])
@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (tiny.CHATML.encode("utf-8-sig"), "byte-order-mark"),
        (tiny.CHATML.encode("utf-16"), "encoding"),
        (f"é{tiny.CHATML}".encode("cp1252"), "encoding"),
        ("", "empty"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "lfs-pointer"),
        ("Entry not found", "broken-file"),
    ],
)
def test_a_damaged_template_is_one_finding(tmp_path, content, kind, name):
    result = audit(saved(tmp_path, content, name), select=CHECKS)
    assert kinds(result) == {kind: "error"} and "tokenizer" not in result.findings[0].message


def test_a_folder_with_only_a_template(tmp_path):
    folder = saved(tmp_path, DROPS, "chat_template.jinja").parent
    saved(tmp_path, "A template.", "README.md")
    code, result = check_json(folder, "--select", "chat-template")
    assert code == 1 and [*result["files"]] == ["chat_template.jinja"]
    saved(tmp_path, "{}", "config.json")
    assert "There is no tokenizer" in run_audit(folder).reason


@pytest.mark.parametrize("arguments", [["encode", "text"], ["vectors"]])
def test_a_template_alone_encodes_nothing(tmp_path, arguments):
    done = command(arguments[0], saved(tmp_path, tiny.CHATML), *arguments[1:])
    assert (done.returncode, done.stdout) == (2, "") and "chat template alone" in done.stderr


def test_a_template_alone_waits_for_no_other_library(tmp_path, monkeypatch):
    monkeypatch.setattr(Session, "_random_texts", lambda *_: pytest.fail("hypothesis was started"))
    (result,) = tokaudit.audit(os.fspath(saved(tmp_path, tiny.CHATML))).audits
    assert result.verdict == "pass" and "tiktoken" not in result.environment["libraries"]
