import numpy
import pytest
from safetensors.numpy import save_file

from support import tiny
from tokaudit import Need, TokauditError, UsageError, check, error, show
from tokaudit.testing import changed, run_check


@pytest.fixture
def repo(tmp_path):
    return tiny.byte_level(tmp_path / "model")


def test_a_check_gets_the_changed_tokenizer(repo):
    @check("eos", needs=[Need.TOKENIZER])
    def eos(audit):
        if (text := audit.tokenizer.roles["eos_token"].text) != "<|im_end|>":
            yield error("other", "Another EOS.", fix="Mend it.", witness=show(text, audit.tokenizer.path))

    (finding,) = run_check(eos, repo, files={"tokenizer_config.json": {"eos_token": "<|im_start|>"}}).findings
    assert finding.witness.results == {"call": [repo.id_of("<|im_start|>")]}
    assert run_check(eos, repo).status == "pass"


def test_a_check_by_id_sees_the_rows_of_the_weights(repo):
    save_file({"model.embed_tokens.weight": numpy.ones((9, 4), "float32")}, repo.path / "model.safetensors")
    result = run_check("id-range", repo, files={"config.json": {"vocab_size": 9999}}, static=True)
    assert result.status == "fail" and any(" 9 " in finding.message for finding in result.findings)


def test_each_kind_of_change_leaves_the_original_alone(repo):
    repo.write("a.json", {"x": [1]}).write("pytorch_model.bin", b"weights")
    files = {"a.json": lambda data: data["x"].append(2), "b/c.txt": "é", "d": b"\xff", "config.json": None}
    with changed(repo, files) as path:
        copy = type(repo)(path)
        assert (copy.json("a.json"), copy.read("b/c.txt"), (path / "d").read_bytes()) == ({"x": [1, 2]}, "é", b"\xff")
        assert not (path / "config.json").exists() and not (path / "pytorch_model.bin").exists()
    assert not path.exists() and repo.json("a.json") == {"x": [1]} and repo.json("config.json")


def test_mistakes_do_not_look_like_results(repo, tmp_path):
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        run_check(check("own")(lambda audit: 1 / 0), repo, static=True)
    with pytest.raises(AssertionError, match="not a finding"):
        run_check(check("own")(lambda audit: [error("a", "Wrong.", fix="Mend it."), 1]), repo, static=True)
    with pytest.raises(TokauditError, match="absent"):
        run_check("load", tmp_path / "absent", static=True)
    with pytest.raises(UsageError, match="outside the folder"):
        run_check("load", repo, files={str(tmp_path / "other.json"): "{}"}, static=True)
