import json
import shutil
import subprocess
from dataclasses import replace

import pytest
from typer.testing import CliRunner

import tokaudit
from support import tiny
from tokaudit import Edit
from tokaudit.catalog.registry import find_check
from tokaudit.cli.app import app
from tokaudit.core.options import Options
from tokaudit.programs.installs.store import place
from tokaudit.report.formats import render
from tokaudit.run.auditor import audit_named
from tokaudit.run.fleet import installation, keys
from tokaudit.run.fleet.cache import AuditCache
from tokaudit.run.fleet.cache_files import audits_folder, entry_sizes, limit_in_bytes
from tokaudit.run.fleet.target_runner import TargetRunner
from tokaudit.run.session import Session
from tokaudit.source.files.declared import Declared
from tokaudit.source.files.folder import Files
from tokaudit.source.snapshot.model import Tensor
from tokaudit.source.snapshot.take import take_snapshot
from tokaudit.source.target.spec import parse_target

STATIC = {"static": True, "jobs": 1}
ENDLESS = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
PLUGIN = """
from tokaudit import Edit, Kind, Severity, check

STALE = Kind("stale", Severity.WARNING, "A value is stale.", "Edit it.", repeats=REPEATS)

@check("house", kinds=[STALE], headline=lambda measures: f"{measures['seen']} seen")
def house(audit):
    audit.measure(seen=3)
    edits = [
        Edit("config.json", ("deleted",), drops=("<x>",)),
        Edit("config.json", ("null",), None, reframes=True),
        Edit("tokenizer.json", ("added_tokens", 0, "special"), False),
        Edit("tokenizer_config.json", (), "{}"),
    ]
    yield STALE("A value is stale.", edits=edits)
"""
READS_A_FILE = """
from pathlib import Path
from tokaudit import check, error

@check("house", group="core")
def house(audit):
    if Path(__file__).with_name("state.txt").read_text() != "open":
        yield error("closed", "Releases are closed.", fix="Wait.")
"""


def configure(folder, file="config.json", **values):
    """The new keys come first, which moves every other line."""
    config = json.loads((folder / file).read_text())
    (folder / file).write_text(json.dumps(values | config | values, indent=1))


@pytest.fixture
def twins(tmp_path):
    tiny.byte_level(tmp_path / "a")
    configure(tmp_path / "a", transformers_version="4.40.1")
    return tmp_path / "a", shutil.copytree(tmp_path / "a", tmp_path / "b")


def hits(*targets, **options):
    return [each.cached for each in tokaudit.audit(*targets, **STATIC | options).audits]


def key(folder, changes=None, **given):
    options = Options(**given)
    with take_snapshot(parse_target(str(folder), options), options) as snapshot:
        return keys.Keys(options).of(replace(snapshot, **changes or {}), Files(snapshot.folder)).shared


def untimed(report):
    audit = report.to_dict()["audits"][-1]
    return audit | {"cached": None, "checks": [check | {"seconds": 0} for check in audit["checks"]]}


def test_a_fine_tune_is_a_hit_with_its_own_files_and_lines(twins):
    b = twins[1]
    for folder in twins:
        configure(folder, eos_token_id=5)
    configure(b, _name_or_path="me/tuned", torch_dtype="bfloat16", transformers_version="4.44.0", use_cache=False)
    configure(b, "generation_config.json", temperature=0.6)
    (b / "training_args.bin").write_bytes(b"0")
    fleet, alone = (tokaudit.audit(*each, static=True, profile="security", jobs=1) for each in (twins, [b]))
    assert [each.cached for each in fleet.audits] == [False, True]
    assert untimed(fleet) == untimed(alone)
    places = [{each.location for each in audit.findings} for audit in fleet.audits]
    assert places[0] != places[1]


def test_a_hit_starts_no_process_and_parses_no_vocabulary(twins, monkeypatch):
    options = Options(select=("load", "id-range"))
    runner = TargetRunner()
    (first,) = runner.audit(str(twins[0]), options)
    runner.close()
    monkeypatch.delattr(subprocess, "Popen")
    monkeypatch.delattr(Declared, "_read_vocabulary")
    (second,) = TargetRunner().audit(str(twins[1]), options)
    assert second.cached and second.verdict == first.verdict == "pass"
    assert second.environment == json.loads(json.dumps(first.environment))


@pytest.mark.parametrize(
    "values",
    [
        {"vocab_size": 7},
        {"a_key_of_tomorrow": 1},
        {"hidden_size": "wide"},
        {"hidden_size": 100},
        {"num_layers": 6},
        {"hidden_size": 10, "num_attention_heads": 3},
        {"transformers_version": "5.3.0"},
        {"_name_or_path": "deepseek-ai/deepseek-coder-1b"},
    ],
)
def test_a_config_value_that_may_be_read_is_a_miss(twins, values):
    configure(twins[1], **values)
    assert key(twins[0]) != key(twins[1])


def test_every_other_input_changes_the_key(twins, tmp_path, monkeypatch):
    a, b = twins
    own = tmp_path / "own.py"
    found = [key(a), key(a, seed=1), key(a, vocab_size=9), key(a, trust_remote_code=True), key(a, fail_on="note")]
    for text in ("# one", "# two"):
        own.write_text(text)
        found += [key(a, corpus=[own]), key(a, plugin=[own])]
    found += [key(a, {"tensors": {"wte.weight": Tensor((rows, 8), "model.safetensors")}}) for rows in (8, 9)]
    configure(b, "tokenizer_config.json", add_prefix_space=True)
    found.append(key(b))
    for name in ("installation", "confinement"):
        monkeypatch.setattr(keys, name, lambda: ["another"])
        found.append(key(a))
    assert len(set(found)) == len(found)


def test_a_hub_id_counts_where_it_selects_a_class(twins):
    ids = ("me/one", "you/two", "deepseek-ai/deepseek-coder-1b")
    one, two, special = (key(twins[0], {"name": id, "revision": id}) for id in ids)
    assert one == two != special


READS_CONFIG = """
import json

class TinyTokenizer(TinyTokenizer):
    def __init__(self, vocab_file, **kwargs):
        self.caches = json.loads((Path(vocab_file).parent / "config.json").read_text()).get("use_cache")
        super().__init__(vocab_file, **kwargs)
"""


@pytest.mark.parametrize(
    ("code", "options", "shared"),
    [("", {}, True), (READS_CONFIG, {}, False), ("", {"profile": "security"}, False)],
    ids=["plain", "reads-config", "security"],
)
def test_fine_tunes_share_a_repository_class_unless_it_may_tell_them_apart(tmp_path, code, options, shared):
    tiny.coded(tmp_path / "a").append(tiny.CODE, code)
    tuned, copied = (shutil.copytree(tmp_path / "a", tmp_path / name) for name in "bc")
    configure(tuned, use_cache=False, torch_dtype="float16")
    options = options | {"static": False, "select": ["load", "id-range"]}
    assert hits(tmp_path / "a", tuned, copied, **options) == [False, shared, True]


def test_a_class_that_asks_for_its_name_is_keyed_by_it(tmp_path):
    repo = tiny.coded(tmp_path)
    assert key(tmp_path, {"name": "me/one"}) == key(tmp_path, {"name": "me/two"})
    repo.append(tiny.CODE, "\ndef is_chat(self): return 'chat' in self.name_or_path\n")
    assert key(tmp_path, {"name": "me/one"}) != key(tmp_path, {"name": "me/two"})


def test_past_its_limit_the_cache_drops_what_was_used_longest_ago(twins, monkeypatch):
    assert hits(*twins, seed=1) == hits(*twins, seed=2) == [False, True]
    monkeypatch.setenv("TOKAUDIT_CACHE_MB", f"{sum(entry_sizes().values()) * 1.2 / 1e6:f}")
    assert hits(*twins, seed=1) == [True, True]
    assert hits(*twins, seed=3) == [False, True]
    assert sum(entry_sizes().values()) <= limit_in_bytes()
    assert hits(*twins, seed=1) == [True, True]
    assert hits(*twins, seed=2) == [False, True]


def test_a_limit_that_is_no_number_is_refused(twins, monkeypatch):
    monkeypatch.setenv("TOKAUDIT_CACHE_MB", "lots")
    with pytest.raises(tokaudit.UsageError, match="TOKAUDIT_CACHE_MB is 'lots'"):
        hits(*twins)


def test_the_clear_command_removes_only_what_tokaudit_stored(twins, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKAUDIT_CACHE_DIR", str(tmp_path / "cache"))  # The usual one shares the user's environments.

    def run(*words):
        return CliRunner().invoke(app, ["cache", *words]).output

    hits(*twins)
    (mine := audits_folder() / "notes.txt").write_text("mine")
    (built := place("transformers", "5.0.0")).mkdir(parents=True)
    built.with_name(f"{built.name}.partial-9").mkdir()
    (other := built.with_name("mine")).mkdir()
    assert "1 audit (" in run()
    assert "Removed 1 audit (" in run("clear")
    assert built.exists()
    assert hits(*twins) == [False, True]
    assert "Removed 2 environments" in run("clear", "--all")
    assert [*audits_folder().iterdir(), *built.parent.iterdir()] == [mine, other]


def test_a_later_run_resumes_and_damage_is_ignored(twins, audit_cache):
    assert hits(*twins) == [False, True]
    assert hits(*twins) == [True, True]
    (entry,) = (path for path in audit_cache.iterdir() if not path.suffix)
    for damaged in (entry.read_bytes().replace(b'"pass"', b'"skip"'), b"\xff", b""):
        entry.write_bytes(damaged)
        assert hits(*twins) == [False, True]


def test_what_is_never_stored(twins, audit_cache):
    assert hits(twins[0]) == [False]
    assert hits(*twins, no_cache=True) == [False, False]
    assert not audit_cache.exists()
    assert hits(*twins, select=["path-agreement"]) == [False, False]  # Nothing ran, which is incomplete.


def test_a_cache_that_cannot_be_written_costs_no_audit(twins, audit_cache):
    audit_cache.write_text("in the way")
    report = tokaudit.audit(*twins, **STATIC)
    assert report.verdict == "pass" and not any(each.cached for each in report.audits)


def test_failed_loads_are_neither_stored_nor_merged(tmp_path):
    failures = {"a": "first cause", "b": "first cause", "c": "second cause"}
    for name, cause in failures.items():
        tiny.coded(tmp_path / name).append(tiny.CODE, f"\nraise ValueError({cause!r})\n")
    report = tokaudit.audit(*(tmp_path / name for name in failures), select="load", jobs=1)
    assert [each.cached for each in report.audits] == [False] * 3
    text = " ".join(render(report).split())
    assert text.count("first cause") == text.count("second cause") == 1


@pytest.mark.parametrize(("template", "kinds", "cached"), [(ENDLESS, ["unbounded"], False), ("", [], True)])
def test_a_timeout_under_another_kind_is_not_stored(twins, template, kinds, cached):
    for folder in twins:
        configure(folder, "tokenizer_config.json", chat_template=template + tiny.CHATML)
    first, second = tokaudit.audit(*twins, select="template-safety", jobs=1).audits
    assert [each.kind for each in first.findings] == kinds
    # Neither the status nor the kind keeps it out of the cache, so only the time limit can.
    assert first.check("template-safety").ran and find_check("template-safety").kind("unbounded").repeats
    assert second.cached is cached


def audited_by_house_rule(twins, repeats):
    """As a built-in check, since a plugin's result is never stored."""
    exec(PLUGIN.replace("REPEATS", str(repeats)), plugin := {})
    options = Options(**STATIC)
    with Session() as session:
        cache = AuditCache(options)
        return [audit_named(session, str(each), options, [plugin["house"]], cache=cache)[0] for each in twins]


def test_a_plugins_check_runs_again_on_a_hit(twins, tmp_path):
    (plugin := tmp_path / "house.py").write_text(READS_A_FILE)
    configure(twins[1], use_cache=False)
    seen = []
    for state in ("open", "closed", "open"):
        plugin.with_name("state.txt").write_text(state)
        audits = tokaudit.audit(*twins, plugin=[plugin], select="load,house", **STATIC).audits
        seen.append([(each.cached, each.verdict) for each in audits])
    assert seen == [[(False, "pass"), (True, "pass")], [(True, "fail")] * 2, [(True, "pass")] * 2]


def test_a_stored_repeat_is_folded_like_a_fresh_one(twins):
    for folder in twins:
        vocab = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
        configure(folder, vocab_size=len(vocab))
        configure(folder, "tokenizer_config.json", added_tokens_decoder={"9000": {"content": "<|im_end|>"}})
    fresh, stored = tokaudit.audit(*twins, select="id-range,token-ids", **STATIC).audits
    assert stored.cached and [each.message for each in stored.findings] == [each.message for each in fresh.findings]
    assert any("same cause as id-range/past-table" in each.message for each in stored.findings)


def test_two_installs_from_git_differ_by_their_commit(tmp_path):
    (record := tmp_path / "transformers-5.0.dev0.dist-info").mkdir()
    found = []
    for commit in "aab":
        (record / "direct_url.json").write_text(json.dumps({"vcs_info": {"commit_id": commit}}))
        found.append(installation.distributions([tmp_path]))
    assert found[0] == found[1] != found[2]


@pytest.mark.parametrize(("folder", "counts"), [("checkout", True), ("site-packages", False)])
def test_the_source_of_a_loader_counts_where_it_is_a_checkout(tmp_path, monkeypatch, folder, counts):
    (package := tmp_path / folder / "a_loader").mkdir(parents=True)
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.setattr(installation, "_LOADERS", [package.name])
    found = []
    for source in ("# one", "# two"):
        (package / "__init__.py").write_text(source)
        found.append(installation.installation.__wrapped__())
    assert (found[0] != found[1]) is counts


def test_a_kind_that_does_not_repeat_is_not_stored(twins):
    audits = audited_by_house_rule(twins, repeats=False)
    assert [(each.cached, each.findings[0].kind) for each in audits] == [(False, "stale")] * 2


def test_a_hit_keeps_edits_check_and_headline(twins):
    fresh, hit = audited_by_house_rule(twins, repeats=True)
    (found,) = hit.findings
    assert hit.cached and (found.check, hit.check("house").headline) == ("house", "3 seen")
    assert found.edits == fresh.findings[0].edits
    assert [edit.deletes for edit in found.edits] == [True, False, False, False]
    assert found.edits[1] == Edit("config.json", ("null",), None, reframes=True)
