import shutil

import pytest

import tokaudit
from support.auditing import audit
from support.mock_hub import mock_hub
from support.pipelines import pipeline

FOLDERS = ["tokenizer", "tokenizer_2", "tokenizer_3"]


@pytest.fixture
def repo(tmp_path):
    return pipeline(tmp_path / "pipe")


def shrunk(repo):
    return repo.remove("text_encoder_2/model.safetensors").set("text_encoder_2/config.json", vocab_size=600)


def verdicts(target, **options):
    return {each.subfolder: each.verdict for each in tokaudit.audit(target, static=True, **options).audits}


@pytest.mark.parametrize("folder", FOLDERS[1:])
def test_healthy_clip_and_t5_raise_no_false_alarm(repo, folder):
    result = audit(repo, subfolder=folder)
    assert result.verdict == "pass"
    assert f"in {folder.replace('tokenizer', 'text_encoder')}/" in result.check("id-range").measures["rows_from"]
    warned = {check.id for check in result.checks for each in check.findings if each.severity != "note"}
    assert warned <= {"token-ids", "loader-parity"}  # This CLIP pads with "!", and T5 has edge differences.


def test_another_wrong_id_in_a_clip_config_is_reported(repo):
    repo.set("text_encoder/config.json", eos_token_id=3)
    (result,) = tokaudit.audit(repo, static=True, subfolder="tokenizer").audits
    assert "eos-id" in {each.kind for each in result.findings}


def test_each_tokenizer_meets_its_own_encoder(repo):
    assert verdicts(shrunk(repo)) == dict.fromkeys(FOLDERS, "pass") | {"tokenizer_2": "fail"}
    assert verdicts(repo, subfolder="tokenizer_2") == {"tokenizer_2": "fail"}
    assert verdicts(repo.path / "tokenizer_2/vocab.json") == {None: "fail"}


def test_a_finding_points_into_the_encoder(repo):
    repo.set("text_encoder_2/config.json", vocab_size=600)
    (found,) = audit(repo, subfolder="tokenizer_2", select=("id-range",)).findings
    assert (found.kind, found.location.file) == ("rows-conflict", "../text_encoder_2/config.json")


def test_a_promised_tokenizer_must_be_there(repo):
    shutil.rmtree(repo.path / "tokenizer_3")
    assert verdicts(repo)["tokenizer_3"] == "unavailable"
    assert list(verdicts(repo.set("model_index.json", tokenizer_3=[None, None]))) == FOLDERS[:2]


def test_a_broken_index_is_a_finding(repo):
    report = tokaudit.audit(repo.write("model_index.json", "\ufeff" + repo.read("model_index.json")), static=True)
    assert [each.check("load").findings[0].kind for each in report.audits] == ["byte-order-mark"] * 3
    assert report.verdict == "fail"


def test_on_the_hub_and_from_its_cache(repo, tmp_path):
    paths = [path for path in shrunk(repo).path.rglob("*") if path.is_file()]
    with mock_hub(tmp_path / "home") as hub:
        hub.publish("org/pipe", {path.relative_to(repo).as_posix(): path.read_bytes() for path in paths})
        for offline in (False, True):
            assert verdicts("org/pipe", offline=offline) == dict.fromkeys(FOLDERS, "pass") | {"tokenizer_2": "fail"}
        assert verdicts("https://huggingface.co/org/pipe/tree/main/tokenizer_2") == {"tokenizer_2": "fail"}
