import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from support import reports
from tokaudit.core.edit import Edit
from tokaudit.core.errors import UsageError
from tokaudit.core.finding import Location, Witness
from tokaudit.report.document import to_document
from tokaudit.report.model import Report
from tokaudit.report.reading import from_document

SCHEMA = json.loads((Path(__file__).parents[2] / "reports" / "report.schema.json").read_text())
VALIDATOR = Draft202012Validator(SCHEMA)


def first_finding(document):
    return next(finding for check in document["audits"][0]["checks"] for finding in check["findings"])


def test_the_schema_is_a_schema():
    Draft202012Validator.check_schema(SCHEMA)


@pytest.mark.parametrize("report", reports.samples())
def test_a_document_fits_the_schema_and_reads_back(report):
    document = json.loads(json.dumps(to_document(report)))
    VALIDATOR.validate(document)
    assert from_document(document) == report


@pytest.mark.parametrize(
    "damage",
    [
        {"severity": "fatal"},
        {"witness": {"text": "a"}},
        {"witness": {"results": {}}},
        {"witness": {"text": "a", "ids": [1], "results": {}}},
        {"witness": {"messages": [], "results": {}, "keywords": []}},
        {"witness": {"messages": [], "results": {}, "marks": {"rendered": [1]}}},
        {"witness": {"messages": [], "results": {}, "source_line": ["a", 1]}},
        {"location": {"file": "a", "line": 0}},
        {"edits": [{"file": "a"}]},
        {"edits": [{"file": "a", "keys": [None]}]},
    ],
    ids=str,
)
def test_the_schema_rejects_a_malformed_finding(damage):
    document = to_document(reports.failing())
    first_finding(document).update(damage)
    assert not VALIDATOR.is_valid(document)


def test_the_schema_describes_the_loaders_files():
    document = to_document(reports.failing())
    for files, valid in (({"asked": ["a.json"], "opened": []}, True), (["a.json"], False)):
        document["audits"][0]["environment"]["loader_files"] = files
        assert VALIDATOR.is_valid(document) == valid


def test_edits_and_a_headline_fit_the_schema_and_read_back():
    edits = Edit("a.json", ("b", 0), None, reframes=True), Edit("a.json", ("c",), drops=("<x>",)), Edit("a.py", (), "")
    report = Report((reports.audit(reports.check("own", reports.finding(edits=edits), headline="all fit")),))
    document = json.loads(json.dumps(to_document(report)))
    VALIDATOR.validate(document)
    assert from_document(document) == report
    assert ["value" in edit for edit in first_finding(document)["edits"]] == [True, False, True]


def test_added_keys_are_allowed_and_passed_over():
    document = to_document(reports.failing())
    for part in (document, document["audits"][0], first_finding(document), first_finding(document)["witness"]):
        part["added"] = 1
    VALIDATOR.validate(document)
    assert from_document(document) == reports.failing()


def test_a_witness_has_its_one_input_and_nothing_internal():
    found = reports.finding(witness=Witness(text="", script="print()"), location=Location("a.json", None, ("key",)))
    written = first_finding(to_document(reports.report_of(found)))
    assert written["witness"] == {"text": "", "results": {}}
    assert written["location"] == {"file": "a.json", "line": None}


def test_measures_that_json_cannot_hold_become_plain():
    measures = {"rate": float("nan"), "ids": {2, 1}, 3: range(2), "file": Path("a")}
    document = to_document(Report((reports.audit(reports.check("own", measures=measures)),)))
    assert document["audits"][0]["checks"][0]["measures"] == {"rate": None, "ids": [1, 2], "3": [0, 1], "file": "a"}


@pytest.mark.parametrize("document", [[], {}, {"schema_version": 2}, {"schema_version": 1, "audits": [7]}], ids=str)
def test_something_else_is_refused_with_a_remedy(document):
    with pytest.raises(UsageError, match="Write"):
        from_document(document)


def test_lone_surrogates_and_huge_ids_read_back():
    witness = Witness(text="\ud800", results={"\udc00": [10**30]}, keywords={"\ud800": "\ud800"})
    document = json.loads(json.dumps(to_document(reports.report_of(reports.finding(witness=witness)))))
    assert from_document(document).findings[0].witness == witness
