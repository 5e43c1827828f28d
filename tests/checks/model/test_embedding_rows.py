import json
import shutil

import numpy
import pytest

import tokaudit
from support import tiny
from support.auditing import kinds, run_check
from support.mock_hub import mock_hub, safetensors_header
from tokaudit import testing
from tokaudit.core.errors import UsageError
from tokaudit.report.formats import render

CHECK, TABLE, HEAD, FILE = "embedding-rows", "model.embed_tokens.weight", "lm_head.weight", "model.safetensors"
STOP, START = "<|im_end|>", "<|im_start|>"
INDEX, POINTER = "model.safetensors.index.json", "version https://git-lfs.github.com/spec/v1\n"
SHARDS = [f"model-0000{number}-of-00003.safetensors" for number in (1, 2, 3)]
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
    results = {"none here": run_check(CHECK, repo)}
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
    from tokaudit.source.target import hub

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


def text_report(repo, *checks, **options):
    return " ".join(render(tokaudit.audit(repo.path, select=checks, **options), "text").split())


@pytest.mark.parametrize("value", [numpy.nan, numpy.inf])
@pytest.mark.parametrize("faulty", [TABLE, HEAD])
def test_sampled_rows_that_are_not_finite_fail(repo, faulty, value):
    tensors = {TABLE: trained(repo), HEAD: trained(repo, 2)}
    tensors[faulty][10:250:2, 7] = value
    result = run_check(CHECK, save(repo.set("config.json", tie_word_embeddings=False), tensors))
    assert kinds(result) == {"row-not-finite": "error"} and faulty in result.findings[0].message


def test_a_marker_that_is_not_finite_is_one_error(repo):
    assert kinds(run_check(CHECK, save(repo, {TABLE: spoiled(repo, START, "nan")}))) == {"row-not-finite": "error"}


@pytest.mark.parametrize(
    ("faulty", "tied", "fails"), [(HEAD, False, True), (HEAD, True, True), (TABLE, True, True), (TABLE, False, False)]
)
def test_a_scan_finds_one_bad_row_without_a_token_where_it_gives_a_logit(repo, faulty, tied, fails):
    tensors = {name: numpy.vstack([trained(repo), trained(repo, 3)[:9]]) for name in (TABLE, HEAD)}
    tensors[faulty][-5, 0] = numpy.nan
    save(repo.set("config.json", tie_word_embeddings=tied), tensors)
    assert kinds(run_check(CHECK, repo)) == {}
    assert ("row-not-finite" in kinds(run_check(CHECK, repo, scan_weights=True))) is fails


def test_the_report_says_how_many_rows_were_read(repo):
    count = len(rows := trained(repo))
    sampled = run_check(CHECK, save(repo, {TABLE: rows})).measures["rows_read"]
    assert sampled < count and f"{sampled} of {count:,} embedding rows read" in text_report(repo, CHECK)
    assert f"{count:,} of {count:,} embedding rows read" in text_report(repo, CHECK, scan_weights=True)


@pytest.mark.parametrize(("faulty", "expected"), [(HEAD, STUCK), (TABLE, STUCK), (None, {})])
def test_a_saved_head_counts_though_the_config_says_tied(repo, faulty, expected):
    tensors = {name: spoiled(repo, STOP) if name == faulty else trained(repo) for name in (TABLE, HEAD)}
    result = run_check(CHECK, save(repo.set("config.json", tie_word_embeddings=True), tensors))
    assert kinds(result) == expected and all(f"In {faulty}," in each.message for each in result.findings)


def test_a_tied_table_may_be_saved_as_the_head(repo):
    save(repo, {HEAD: spoiled(repo, STOP)})
    assert kinds(run_check(CHECK, repo.set("config.json", tie_word_embeddings=True))) == STUCK
    assert run_check(CHECK, repo.set("config.json", tie_word_embeddings=False)).status == "skip"


def sharded(repo, first, last):
    parts = [first, {f"model.layers.{layer}.up.weight": numpy.ones((4, 256)) for layer in range(3)}, last]
    for file, tensors in zip(SHARDS, parts, strict=True):
        save(repo, tensors, file)
    homes = {name: file for file, tensors in zip(SHARDS, parts, strict=True) for name in tensors}
    return repo.write(INDEX, {"metadata": {"format": "pt"}, "weight_map": homes})


@pytest.mark.parametrize("missing", SHARDS)
def test_any_missing_shard_blocks(repo, missing):
    assert run_check(CHECK, sharded(repo, {TABLE: trained(repo)}, {HEAD: trained(repo)})).status == "pass"
    repo.remove(missing)
    for result in (run_check(CHECK, repo), run_check("id-range", repo)):
        assert result.status == "blocked" and missing in result.reason


def test_a_shard_that_the_hub_lacks_blocks(served, repo):
    sharded(repo.remove(FILE), {TABLE: trained(repo)}, {HEAD: trained(repo)}).remove(SHARDS[1])
    served.publish("me/cut", {path.name: path.read_bytes() for path in repo.path.iterdir()})
    result = testing.run_check("id-range", "me/cut")
    assert result.status == "blocked" and SHARDS[1] in result.reason


def test_a_missing_shard_of_pickled_weights_blocks(repo):
    files = {TABLE: "pytorch_model-00001-of-00002.bin", HEAD: "pytorch_model-00002-of-00002.bin"}
    repo.write("pytorch_model.bin.index.json", {"weight_map": files}).write(files[TABLE], "")
    assert run_check("id-range", repo).status == "blocked"
    assert run_check("id-range", repo.write(files[HEAD], "")).status == "pass"


@pytest.mark.parametrize("other", [FILE, "consolidated.safetensors"])
def test_an_index_without_its_shards_is_no_fault_of_other_weights(repo, other):
    repo.write(INDEX, {"weight_map": {TABLE: SHARDS[0]}})
    assert run_check(CHECK, save(repo, {TABLE: trained(repo)}, other)).status == "pass"


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({"training_args.bin": ""}, "there are none here"),
        ({INDEX: {"weight_map": {TABLE: SHARDS[0]}}}, "there are none here"),
        ({INDEX: {"weight_map": {TABLE: SHARDS[0]}}, SHARDS[0]: POINTER}, f"{SHARDS[0]} is a Git LFS pointer"),
        ({"pytorch_model.bin": ""}, "pytorch_model.bin is not read"),
        ({FILE: safetensors_header({"x": (3, 4)})}, "no token table was found"),
    ],
)
def test_weights_without_a_table_pass_with_a_word_and_block_a_scan(repo, files, why):
    for name, content in files.items():
        repo.write(name, content)
    report = text_report(repo, "id-range", static=True)
    assert report.startswith("PASS") and f"weights not checked: {why}" in report
    result = run_check(CHECK, repo, scan_weights=True)
    assert result.status == "blocked" and why[1:] in result.reason


def test_quantized_rows_pass_with_a_word_and_block_a_scan(repo):
    assert "not checked" not in text_report(save(repo, {TABLE: trained(repo)}), "id-range", CHECK)
    save(repo, {TABLE: trained(repo)}, dtype="I8")
    assert f"weights not checked: {TABLE} is quantized" in text_report(repo, "id-range", CHECK)
    assert run_check(CHECK, repo, scan_weights=True).status == "blocked"


def test_a_scan_is_blocked_without_the_head(repo):
    save(repo.set("config.json", tie_word_embeddings=False), {TABLE: trained(repo)})
    result = run_check(CHECK, repo, scan_weights=True)
    assert result.status == "blocked" and "the head" in result.reason


def test_a_template_cannot_be_scanned(tmp_path):
    (template := tmp_path / "chat.jinja").write_text("{{ messages }}")
    with pytest.raises(UsageError, match="no weights"):
        tokaudit.audit(template, scan_weights=True)


@pytest.mark.parametrize("in_shards", [False, True])
@pytest.mark.parametrize(
    ("table", "head"),
    [("embed.weight", "head.weight"), ("model.llm.embed.weight", "model.llm.unembed.weight"), (TABLE, "head.weight")],
)
def test_tables_are_found_by_shape(repo, table, head, in_shards):
    rows = trained(repo)
    repo.set("config.json", hidden_size=256, tie_word_embeddings=False)
    alike = dict.fromkeys(["a.pos_embed.weight", "a.vision.embed.weight", "a.0.embed.weight"], rows)
    first = alike | {"a.embed.weight": rows[:, :8], "b.embed.weight": rows[:-9], table: rows[:-1]}
    last = {head: spoiled(repo, STOP)}
    sharded(repo, first, last) if in_shards else save(repo, first | last)
    assert run_check("id-range", repo).measures["rows_from"].startswith(f"{table} in")
    sharded(repo, {table: rows}, last) if in_shards else save(repo, {table: rows} | last)
    result = run_check(CHECK, repo)
    assert kinds(result) == STUCK and result.measures["head"] == head


def test_a_matrix_far_from_the_vocabulary_is_no_table(repo):
    save(repo.set("config.json", hidden_size=256), {"dense.weight": trained(repo)[:200]})
    result = run_check("id-range", repo)
    assert (result.status, result.measures["rows_from"]) == ("pass", "config.json's vocab_size")


def test_new_words_that_the_corpus_uses_or_the_base_lacks(repo, tmp_path):
    from transformers import AutoTokenizer

    base, rows = tiny.byte_level(tmp_path / "base"), trained(repo)
    tokenizer = AutoTokenizer.from_pretrained(repo.path)
    tokenizer.add_tokens(["слово", "другое", "учёное"])
    tokenizer.save_pretrained(repo.path)
    repo.set("config.json", vocab_size=len(tokenizer))
    save(repo, {TABLE: numpy.concatenate([rows, [rows.mean(axis=0)] * 2, trained(base, seed=1)[:1]])})
    (corpus := tmp_path / "own.txt").write_text("одно слово\nучёное\n", "utf-8")
    found = (
        run_check(CHECK, repo, **given).findings for given in ({}, {"corpus": str(corpus)}, {"base": str(base.path)})
    )
    assert [[(each.kind, each.subjects) for each in own] for own in found] == [
        [],
        [("word-untrained", ("слово",))],
        [("word-untrained", ("слово", "другое"))],
    ]
