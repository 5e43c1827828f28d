import json
from pathlib import Path

from support import tiny
from tokaudit import audit
from tokaudit.report.model import AuditResult
from tokaudit.run.gate.baseline import Key
from tokaudit.run.gate.sections import section_keys


def written(target):
    audit(target, static=True, select="id-range", write_baseline="known.json")
    return {each["target"]: len(each["findings"]) for each in json.loads(Path("known.json").read_text())["audits"]}


def test_targets_written_one_at_a_time_keep_their_sections(stray, tmp_path):
    assert written(stray) == {"model": 1}
    assert written(tiny.byte_level(tmp_path / "other")) == {"model": 1, "other": 0}
    assert audit(stray, static=True, select="id-range", baseline="known.json").exit_code == 0


def test_a_renamed_folder_rewrites_its_section(stray):
    written(stray)
    assert written(Path("model").rename("renamed")) == {"model": 1}


def test_another_hub_model_reads_the_only_section_but_does_not_replace_it():
    audits, known = [AuditResult(target="org/b")], [Key("org/a", "")]
    assert section_keys(audits, known) == known
    assert section_keys(audits, known, writing=True) == [Key("org/b", "")]
