import pytest

from support import tiny
from support.auditing import kinds, run_check
from support.fixing import mend, mended

CHECK, CONFIG, MODEL = "model-inputs", "tokenizer_config.json", "config.json"
PLAIN, TYPED = ["input_ids", "attention_mask"], ["input_ids", "token_type_ids", "attention_mask"]


def found(repo):
    result = run_check(CHECK, repo)
    assert result.status not in ("blocked", "skip"), result.reason
    return kinds(result)


def is_mended(repo, kind):
    return mended(mend(repo, CHECK)) == {kind} and not found(repo)


def bert(path, head="SequenceClassification", **config):
    return tiny.wordpiece(path).set(MODEL, **{"architectures": [f"BertFor{head}"], "type_vocab_size": 2} | config)


def pooled(repo, **modes):
    (repo.path / "1_Pooling").mkdir(exist_ok=True)
    return repo.write("1_Pooling/config.json", modes)


def with_class(repo, body):
    source = f"from transformers import PreTrainedTokenizerFast\n\n\nclass Own(PreTrainedTokenizerFast):\n{body}\n"
    return repo.write("own.py", source).set(CONFIG, auto_map={"AutoTokenizer": [None, "own.Own"]})


@pytest.mark.parametrize("build", [tiny.byte_level, tiny.wordpiece, tiny.sentencepiece, tiny.coded, bert])
def test_healthy_tokenizers_pass(tmp_path, build):
    assert not found(build(tmp_path))


def test_a_decoder_gets_no_type_ids(tmp_path):
    repo = tiny.byte_level(tmp_path).set(CONFIG, model_input_names=TYPED)
    assert found(repo) == {"unwanted-type-ids": "warning"}
    assert is_mended(repo, "unwanted-type-ids")


def test_a_decoder_with_a_use_for_type_ids_may_get_them(tmp_path):
    repo = tiny.byte_level(tmp_path).set(CONFIG, model_input_names=TYPED)
    assert not found(repo.set(MODEL, type_vocab_size=2))


def test_a_cross_encoder_needs_type_ids(tmp_path):
    repo = bert(tmp_path, id2label={"0": "LABEL_0"}).set(CONFIG, model_input_names=PLAIN)
    assert found(repo) == {"missing-type-ids": "warning"}
    assert is_mended(repo, "missing-type-ids")


def test_a_classifier_of_single_texts_does_without_type_ids(tmp_path):
    repo = bert(tmp_path, id2label={"0": "sad", "1": "glad"}).set(CONFIG, model_input_names=PLAIN)
    assert found(repo) == {"missing-type-ids": "note"}


def test_a_pair_in_one_segment(tmp_path):
    repo = bert(tmp_path, "QuestionAnswering").set(
        CONFIG, tokenizer_class="PreTrainedTokenizerFast", model_input_names=TYPED
    )
    assert not found(repo)
    with repo.edit("tokenizer.json") as file:
        for piece in file["post_processor"]["pair"]:
            next(iter(piece.values()))["type_id"] = 0
    assert found(repo) == {"missing-type-ids": "warning"}


def test_a_type_id_needs_a_row(tmp_path):
    repo = bert(tmp_path, "QuestionAnswering", type_vocab_size=1)
    assert found(repo) == {"type-id-past-table": "error"}
    assert is_mended(repo, "type-id-past-table")


def test_a_missing_mask(tmp_path):
    repo = tiny.byte_level(tmp_path).set(CONFIG, model_input_names=["input_ids"])
    assert found(repo) == {"missing-attention-mask": "warning"}
    assert is_mended(repo, "missing-attention-mask")


def test_a_model_without_attention_needs_no_mask(tmp_path):
    repo = tiny.byte_level(tmp_path).set(CONFIG, model_input_names=["input_ids"])
    assert not found(repo.set(MODEL, model_type="mamba", architectures=["MambaForCausalLM"]))


def test_a_mask_that_covers_the_padding(tmp_path):
    body = """\
    def __call__(self, text, *more, **keywords):
        out = super().__call__(text, *more, **keywords)
        if keywords.get("padding"):
            out["attention_mask"] = [[1] * len(row) for row in out["input_ids"]]
        return out"""
    assert found(with_class(tiny.byte_level(tmp_path), body)) == {"padding-unmasked": "warning"}


@pytest.mark.parametrize(
    ("modes", "kind"),
    [
        ({"pooling_mode_cls_token": True}, "pools-padding"),
        ({"pooling_mode": "cls"}, "pools-padding"),
        ({"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True}, "positions-shifted"),
    ],
)
def test_left_padding_in_an_embedder(tmp_path, modes, kind):
    repo = pooled(tiny.wordpiece(tmp_path), **modes).set(CONFIG, padding_side="left")
    assert found(repo) == {kind: "warning"}
    (finding,) = run_check("model-inputs", repo).findings
    assert ("sentence-transformers before 5.5.0" in finding.message) == (kind == "pools-padding")
    assert is_mended(repo, kind)


def test_sentence_transformers_may_override_the_side(tmp_path):
    repo = pooled(tiny.wordpiece(tmp_path), pooling_mode="cls").set(CONFIG, padding_side="left")
    assert not found(repo.set("sentence_bert_config.json", tokenizer_args={"padding_side": "right"}))


def test_a_decoder_may_pad_and_truncate_on_the_left(tmp_path):
    assert not found(tiny.byte_level(tmp_path).set(CONFIG, padding_side="left", truncation_side="left"))


def test_an_encoder_keeps_the_start_of_a_text(tmp_path):
    repo = bert(tmp_path).set(CONFIG, truncation_side="left")
    assert found(repo) == {"start-truncated": "warning"}
    assert is_mended(repo, "start-truncated")


@pytest.mark.parametrize(("pad", "kind"), [(None, "cannot-batch"), (5, "pools-padding")])
def test_a_decoder_classifier_knows_the_pad_id(tmp_path, pad, kind):
    repo = tiny.byte_level(tmp_path).set(MODEL, architectures=["LlamaForSequenceClassification"], pad_token_id=pad)
    assert found(repo) == {kind: "warning"}
    assert is_mended(repo, kind)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *(("Llama", "cannot-batch"), ("Starcoder2", "cannot-batch")),
        ("OPT", "pools-padding"),  # Its config has a default.
        ("XLNet", "pooled-token-missing"),  # It reads the last position, and needs no pad id.
    ],
)
def test_a_classifier_without_a_pad_id_is_judged_by_what_its_class_does(tmp_path, name, kind):
    repo = tiny.byte_level(tmp_path).set(CONFIG, padding_side="left" if name == "XLNet" else "right")
    repo.write(MODEL, {"model_type": name.lower(), "architectures": [f"{name}ForSequenceClassification"]})
    assert found(repo) == {kind: "warning"}


@pytest.mark.parametrize(("model_type", "is_said"), [("house", True), ("llama", False)])
def test_an_unknown_model_type_is_said_to_be_unknown(tmp_path, model_type, is_said):
    result = run_check(CHECK, tiny.byte_level(tmp_path).set(MODEL, model_type=model_type))
    assert any("is unknown to transformers" in caveat for caveat in result.caveats) == is_said


def test_an_embedder_needs_a_pad_token(tmp_path):
    assert found(pooled(tiny.sentencepiece(tmp_path), pooling_mode="mean")) == {"cannot-batch": "warning"}


def test_last_token_pooling_needs_a_final_token(tmp_path):
    repo = pooled(tiny.byte_level(tmp_path / "bare"), pooling_mode_lasttoken=True)
    assert found(repo) == {"pooled-token-missing": "warning"}
    assert not found(pooled(tiny.wordpiece(tmp_path / "framed"), pooling_mode_lasttoken=True))


def test_truncation_keeps_the_pooled_token(tmp_path):
    body = """\
    def __call__(self, text, **keywords):
        end = self.eos_token
        return super().__call__(text + end if isinstance(text, str) else [each + end for each in text], **keywords)"""
    repo = with_class(pooled(tiny.byte_level(tmp_path), pooling_mode_lasttoken=True), body)
    assert found(repo) == {"pooled-token-cut": "warning", "depends-on-trust": "warning"}


@pytest.mark.parametrize("setting", ["padding_side", "truncation_side"])
def test_a_side_that_only_the_class_sets(tmp_path, setting):
    repo = with_class(tiny.byte_level(tmp_path), f"    {setting} = 'left'")
    assert found(repo) == {"depends-on-trust": "warning"}
    assert is_mended(repo, "depends-on-trust")


def test_trust_changes_nothing_where_the_model_needs_it_anyway(tmp_path):
    repo = with_class(tiny.byte_level(tmp_path), "    padding_side = 'left'")
    repo.set(MODEL, model_type="house", auto_map={"AutoModel": "modeling.House"})
    assert not found(repo)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"extra_special_tokens": ["<|im_start|>"]}, {"one-major-release": "note"}),
        ({"tokenizer_class": "TokenizersBackend"}, {"one-major-release": "note"}),
        ({"extra_special_tokens": {}}, {}),
        ({"additional_special_tokens": ["<|im_start|>"]}, {}),
    ],
)
def test_spellings_of_one_major_release(tmp_path, settings, expected):
    assert found(tiny.byte_level(tmp_path).set(CONFIG, **settings)) == expected


def test_a_bare_file_is_skipped(tmp_path):
    repo = tiny.byte_level(tmp_path)
    for name in (CONFIG, MODEL, "generation_config.json"):
        repo.remove(name)
    assert run_check(CHECK, repo).status == "skip"


def test_an_encoder_without_segments_ignores_its_class_default(tmp_path):
    repo = tiny.wordpiece(tmp_path).set(MODEL, model_type="distilbert", architectures=["DistilBertForMaskedLM"])
    assert not found(repo)
    assert found(repo.set(CONFIG, model_input_names=TYPED)) == {"unwanted-type-ids": "warning"}
