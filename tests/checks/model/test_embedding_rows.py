import json
import shutil

import numpy
import pytest

import tokaudit
from support import tiny
from support.auditing import kinds, run_check
from support.mock_hub import mock_hub
from tokaudit import testing
from tokaudit.render import render

CHECK, TABLE, HEAD, FILE = "embedding-rows", "model.embed_tokens.weight", "lm_head.weight", "model.safetensors"
STOP, START = "<|im_end|>", "<|im_start|>"
STUCK = {"stop-untrained": "error"}


def trained(repo, seed=0):
    random = numpy.random.default_rng(seed)
    return (random.normal(0, 0.1, (len(repo.vocabulary()), 256)) + random.normal(0, 0.05, 256)).astype("f4")


def spoiled(repo, token, how="mean"):
    rows = trained(repo)
    rows[repo.vocabulary()[token]] = {
        "mean": rows.mean(axis=0),
        "zero": 0,
        "nan": numpy.nan,
        "twin": rows[repo.vocabulary().get("<|endoftext|>", 0)] + 1e-4,
        "random": numpy.random.default_rng(1).normal(0, 0.02, 256),
    }[how]
    return rows


def save(repo, tensors, file=FILE, dtype="F32"):
    header, data = {}, b""
    for name, rows in tensors.items():
        plain = {"F32": "<f4", "F16": "<f2", "I8": "i1"}
        raw = (rows.astype(plain[dtype]) if dtype in plain else (rows.view("<u4") >> 16).astype("<u2")).tobytes()
        header[name] = {"dtype": dtype, "shape": rows.shape, "data_offsets": [len(data), len(data) + len(raw)]}
        data += raw
    text = json.dumps(header).encode()
    return repo.write(file, len(text).to_bytes(8, "little") + text + data)


@pytest.fixture
def repo(tmp_path):
    return tiny.byte_level(tmp_path / "model")


@pytest.fixture
def served(tmp_path, repo):
    save(repo, {TABLE: spoiled(repo, STOP)})
    with mock_hub(tmp_path / "home") as hub:
        hub.publish("me/tuned", {path.name: path.read_bytes() for path in repo.path.iterdir()})
        yield hub


@pytest.mark.parametrize("dtype", ["F32", "F16", "BF16"])
def test_each_float_type_is_read(repo, dtype):
    healthy = run_check(CHECK, save(repo, {TABLE: trained(repo)}, dtype=dtype))
    assert (healthy.status, healthy.findings) == ("pass", ())
    assert kinds(run_check(CHECK, save(repo, {TABLE: spoiled(repo, STOP)}, dtype=dtype))) == STUCK


@pytest.mark.parametrize("how", ["zero", "twin", "nan"])
def test_each_sign_fails_a_stop(repo, how):
    result = run_check(CHECK, save(repo, {TABLE: spoiled(repo, STOP, how)}))
    assert kinds(result) == STUCK and result.findings[0].subjects == (STOP,)


@pytest.mark.parametrize(
    ("token", "how", "expected"),
    [
        (START, "mean", {"marker-untrained": "warning"}),
        (START, "random", {"row-looks-random": "note"}),
        ("<|endoftext|>", "zero", {}),
    ],
)
def test_a_token_that_is_only_read_is_less_grave(repo, token, how, expected):
    assert kinds(run_check(CHECK, save(repo, {TABLE: spoiled(repo, token, how)}))) == expected


@pytest.mark.parametrize(
    ("step", "expected"), [(1e-5, STUCK | {"marker-untrained": "warning"}), (2e-3, {"barely-trained": "warning"})]
)
def test_rows_that_have_parted_at_the_mean_were_trained(repo, step, expected):
    rows, ids = trained(repo), [repo.vocabulary()[token] for token in (START, STOP)]
    rows[ids] = rows.mean(axis=0) + numpy.random.default_rng(1).normal(0, step, (2, 256))
    result = run_check(CHECK, save(repo, {TABLE: rows}))
    assert {each.kind: each.severity for each in result.findings if each.severity != "note"} == expected


def test_a_pad_token_copied_from_the_stop_is_no_fault_of_the_stop(repo):
    pad = repo.add_token("<pad>")
    repo.set("tokenizer_config.json", pad_token="<pad>").set("config.json", vocab_size=pad + 1)
    rows = trained(repo)
    rows[pad] = rows[repo.vocabulary()[STOP]]
    assert kinds(run_check(CHECK, save(repo, {TABLE: rows}))) == {}


def test_an_encoder_s_framing_is_judged(tmp_path):
    repo = tiny.wordpiece(tmp_path)
    save(repo, {"bert.embeddings.word_embeddings.weight": spoiled(repo, "[CLS]", "zero")})
    assert kinds(run_check(CHECK, repo)) == {"marker-untrained": "warning"}


@pytest.mark.parametrize(("faulty", "expected"), [(HEAD, STUCK), (TABLE, {})])
def test_a_stop_is_judged_by_an_untied_head_in_its_own_shard(repo, faulty, expected):
    shards = {TABLE: "model-00001-of-00002.safetensors", HEAD: "model-00002-of-00002.safetensors"}
    for name, file in shards.items():
        save(repo, {name: spoiled(repo, STOP) if name == faulty else trained(repo, 2)}, file)
    repo.write("model.safetensors.index.json", {"weight_map": shards}).set("config.json", tie_word_embeddings=False)
    assert kinds(run_check(CHECK, repo)) == expected


def test_an_adapter_is_judged_by_its_own_table_or_else_the_base_s(repo, tmp_path):
    save(repo, {TABLE: spoiled(repo, STOP)})
    adapter = tiny.byte_level(tmp_path / "adapter").remove("config.json")
    adapter.set("adapter_config.json", base_model_name_or_path=str(repo.path), target_modules=["q_proj"])
    assert kinds(run_check(CHECK, adapter)) == STUCK
    adapter.set("adapter_config.json", modules_to_save=["embed_tokens"])
    save(adapter, {f"base_model.model.{TABLE}": trained(repo)}, "adapter_model.safetensors")
    assert run_check(CHECK, adapter).status == "pass"
    adapter.set("adapter_config.json", trainable_token_indices=[5])
    assert "merged" in run_check(CHECK, adapter).reason


def test_what_holds_no_rows_is_skipped_with_the_reason(repo):
    results = {"no token table": run_check(CHECK, repo)}
    results["I8"] = run_check(CHECK, save(repo, {TABLE: trained(repo)}, dtype="I8"))
    results["zero"] = testing.run_check(CHECK, save(repo, {TABLE: trained(repo)}), files={"README.md": "Hi"})
    assert all(result.status == "skip" and why in result.reason for why, result in results.items())


def test_a_table_from_before_the_resize_is_skipped(repo):
    rows = trained(repo)
    result = run_check(CHECK, save(repo, {TABLE: rows[:-2]}), vocab_size=numpy.int64(len(rows)))
    assert result.status == "skip" and "lacks the new tokens" in result.reason


def test_a_head_that_cannot_be_judged_is_said_to_be(repo):
    save(repo.set("config.json", tie_word_embeddings=False), {TABLE: trained(repo), HEAD: trained(repo) * 0})
    assert kinds(run_check(CHECK, repo)) == {"stops-not-judged": "note"}


def test_a_run_that_diverged_fails(repo):
    result = run_check(CHECK, save(repo, {TABLE: trained(repo) * numpy.nan}))
    assert result.status == "fail" and "NaN" in result.findings[0].message


def test_an_adapter_s_turn_end_is_judged_though_the_base_stops_elsewhere(repo, tmp_path):
    save(repo, {TABLE: spoiled(repo, STOP)}).set("generation_config.json", eos_token_id=repo.id_of("<|endoftext|>"))
    adapter = tiny.byte_level(tmp_path / "adapter").remove("config.json").remove("generation_config.json")
    adapter.set("adapter_config.json", base_model_name_or_path=str(repo.path), target_modules=["q_proj"])
    assert kinds(run_check(CHECK, adapter)) == STUCK


def test_weights_that_are_cut_short_block(repo):
    save(repo, {TABLE: trained(repo)})
    result = run_check(CHECK, repo.write(FILE, (repo.path / FILE).read_bytes()[:-9]))
    assert result.status == "blocked" and "ends before" in result.reason


def test_the_hub_is_read_by_range_and_offline_skips(served):
    assert kinds(testing.run_check(CHECK, "me/tuned")) == STUCK
    assert all("Range" in headers for _, path, headers in served.requests if path.endswith(FILE))
    assert testing.run_check(CHECK, "me/tuned", offline=True).status == "skip"


def test_a_request_for_rows_that_fails_blocks(served, monkeypatch):
    from tokaudit.target import hub

    fetch = hub.fetch_range

    def after_the_header(url, start, *rest):
        served.ranges = start == 0
        return fetch(url, start, *rest)

    monkeypatch.setattr(hub, "fetch_range", after_the_header)
    result = testing.run_check(CHECK, "me/tuned")
    assert result.status == "blocked" and "rows of" in result.reason


def test_fine_tunes_share_every_result_but_that_of_their_rows(repo, tmp_path):
    save(repo, {TABLE: trained(repo)})
    good = shutil.copytree(repo.path, tmp_path / "good")
    save(repo, {TABLE: spoiled(repo, STOP)})
    audits = tokaudit.audit(good, repo.path, good, select=["id-range", CHECK], jobs=1).audits
    assert [(each.cached, each.verdict) for each in audits] == [(False, "pass"), (True, "fail"), (True, "pass")]
    assert len({tuple(check.id for check in each.checks) for each in audits}) == 1


def test_a_scan_ranks_the_token_that_lies_among_unused_rows(repo):
    rows, vocabulary = trained(repo), repo.vocabulary()
    unused = [vocabulary[tokaudit.byte_spelling(bytes([byte]))] for byte in range(0xF5, 0x100)]
    rows[[*unused, vocabulary["Ġthe"]]] = rows[unused[0]]
    assert "glitch_tokens" not in run_check(CHECK, save(repo, {TABLE: rows})).measures
    result = run_check(CHECK, repo, scan_weights=True)
    assert kinds(result) == {"glitch-tokens": "note"}
    assert result.measures["glitch_tokens"][0]["text"] == " the"
    page = render(tokaudit.audit(repo.path, select=["id-range", CHECK], scan_weights=True), "html")
    assert f'<code title="id {vocabulary["Ġthe"]}">' in page
