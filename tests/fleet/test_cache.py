import json
import shutil
import subprocess
from dataclasses import replace

import pytest

import tokaudit
from support import tiny
from tokaudit.files.declared import Declared
from tokaudit.files.folder import Files
from tokaudit.fleet import keys
from tokaudit.fleet.task import Series, audit_target
from tokaudit.options import Options
from tokaudit.render import render
from tokaudit.snapshot.model import Tensor
from tokaudit.snapshot.take import take_snapshot
from tokaudit.target.spec import parse_target

STATIC = {"static": True, "jobs": 1}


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
    (b / "weights.bin").write_bytes(b"0")
    fleet, alone = (tokaudit.audit(*each, static=True, profile="security", jobs=1) for each in (twins, [b]))
    assert [each.cached for each in fleet.audits] == [False, True]
    assert untimed(fleet) == untimed(alone)
    places = [{each.location for each in audit.findings} for audit in fleet.audits]
    assert places[0] != places[1]


def test_a_hit_starts_no_process_and_parses_no_vocabulary(twins, monkeypatch):
    options = Options(select=("load", "id-range"))
    series = Series()
    (first,) = series.audit(str(twins[0]), options)
    series.close()
    monkeypatch.delattr(subprocess, "Popen")
    monkeypatch.delattr(Declared, "_read_vocabulary")
    (second,) = audit_target(str(twins[1]), options)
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


def test_with_repository_code_the_whole_config_counts(tmp_path):
    tiny.coded(tmp_path)
    before = key(tmp_path)
    configure(tmp_path, use_cache=False)
    assert key(tmp_path) != before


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
