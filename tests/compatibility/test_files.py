"""What a release wrote, and what its users wrote for it, works unchanged."""

import json
import shutil
from pathlib import Path

import jsonschema
import pytest
from compatibility.record import CHECK, VECTORS

from support.command import tokaudit
from tokaudit.report.formats import FORMATS, render
from tokaudit.report.reading import from_document
from tokaudit.run.gate.baseline import read_baseline, write_baseline
from tokaudit.run.gate.judge import IN_BASELINE

SCHEMA = json.loads((Path(__file__).parents[2] / "reports/report.schema.json").read_text())


@pytest.fixture(scope="module")
def folder(release, tmp_path_factory):
    copy = shutil.copytree(release, tmp_path_factory.mktemp("release"), dirs_exist_ok=True)
    shutil.copy(release.parent / "house_rules.py", copy)
    return copy


@pytest.fixture(scope="module")
def document(release):
    return json.loads((release / "report.json").read_text())


@pytest.fixture(scope="module")
def today(folder):
    """The same audit, with the release's config, plugin and baseline."""
    done = tokaudit(*CHECK, "--baseline", "baseline.json", "--format", "json", cwd=folder)
    assert done.returncode in (0, 1), done.stderr
    return from_document(json.loads(done.stdout))


def holds(new, old):
    """Whether `new` is `old`, but for added keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(holds, new, old))
    return old == new


def identity(finding):
    return finding.check, finding.kind, finding.fingerprint, finding.subjects


def test_the_report_fits_the_schema_and_reads_back_whole(document):
    jsonschema.validate(document, SCHEMA)
    assert holds(from_document(document).to_dict() | {"tool": document["tool"]}, document)


@pytest.mark.parametrize("format", FORMATS)
def test_the_report_renders(document, format):
    assert "pads and ends text" in render(from_document(document), format)


def test_the_baseline_reads_back_whole(release, tmp_path):
    write_baseline(tmp_path / "copy.json", read_baseline(release / "baseline.json"))
    assert holds(*(json.loads(file.read_text()) for file in (tmp_path / "copy.json", release / "baseline.json")))


def test_each_finding_keeps_its_fingerprint_and_stays_accepted(document, today):
    before = {identity(each): each.ignored or IN_BASELINE for each in from_document(document).findings}
    now = {identity(each): each.ignored for each in today.findings}
    assert before and {key: now.get(key) for key in before} == before
    assert [notice for notice in today.notices if "baseline" in notice] == []


def test_the_config_applies_and_its_unknown_kinds_stay_notices(document, today):
    (audit,) = today.audits
    assert audit.check("long-input").status == "skip"
    assert audit.check("saved-state").findings[0].severity == "error"
    now, before = ([each for each in said if "corpus" not in each] for said in (today.notices, document["notices"]))
    assert len(now) == len(before)
    assert all(any(kind in notice for notice in today.notices) for kind in ("past-tabel", "no-such-kind"))


@pytest.mark.parametrize("id", ["own-pad-token", "brand-names", "last-turn", "our-licence"])
def test_the_plugin_gives_what_it_gave(document, today, id):
    def outcome(report):
        check = report.audits[0].check(id)
        return check.reason, check.measures, [(f.severity, f.message, f.location, f.witness) for f in check.findings]

    assert outcome(today) == outcome(from_document(document))


def test_the_vectors_are_written_again_over_the_old_file(release, folder):
    done = tokaudit(*VECTORS, cwd=folder)
    assert done.returncode == 0, done.stderr
    (old_header, *old), (header, *new) = (
        map(json.loads, (each / "vectors.jsonl").read_text().splitlines()) for each in (release, folder)
    )
    assert old_header.keys() <= header.keys() and len(new) == header["count"] > len(old) > 0
    assert all(header[key] == old_header[key] for key in ("format", "version", "files", "seed"))
    assert [vector for vector in old if not any(holds(each, vector) for each in new)] == []
