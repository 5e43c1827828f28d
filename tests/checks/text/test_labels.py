import pytest

from support import tiny
from support.auditing import kinds, run_check

FILE, SETTINGS = "tokenizer.json", "tokenizer_config.json"
DROPS_FOX = {"type": "Replace", "pattern": {"String": "fox"}, "content": ""}


@pytest.fixture
def repo(tmp_path):
    repo = tiny.byte_level(tmp_path).set(SETTINGS, chat_template=None)
    return repo.set("config.json", architectures=["WhisperForConditionalGeneration"], is_encoder_decoder=True).set(
        "config.json", num_mel_bins=80
    )


def with_dropout(repo):
    with repo.edit(FILE) as file:
        file["model"]["dropout"] = 0.1
    return repo


def without_promised_bos(repo):
    end = ["<|im_end|>", repo.id_of("<|im_end|>")]
    repo.set(FILE, post_processor={"type": "BertProcessing", "cls": end, "sep": end})
    repo.set(SETTINGS, bos_token="<|im_start|>", add_bos_token=True)


@pytest.mark.parametrize(
    ("check", "kind", "change"),
    [
        ("saved-state", "dropout", with_dropout),
        ("framing", "flag-not-followed", without_promised_bos),
        ("settings", "cased-lowercased", lambda repo: repo.set(FILE, normalizer={"type": "Lowercase"})),
        ("id-range", "past-table", lambda repo: repo.add_token("<s>", grow=False)),
        ("text-roundtrip", "text-changed", lambda repo: repo.set(FILE, normalizer=DROPS_FOX)),
    ],
)
def test_harm_to_labels_is_a_warning(repo, check, kind, change):
    change(repo)
    assert kinds(run_check(check, repo))[kind] == "warning"
    assert kinds(run_check(check, repo.set("config.json", is_encoder_decoder=False)))[kind] == "error"


@pytest.mark.parametrize(
    ("file", "keys"),
    [(SETTINGS, {"chat_template": tiny.CHATML}), ("config.json", {"encoder_layers": 2, "speech_encoder_layers": 2})],
)
def test_a_transcriber_that_reads_text_keeps_the_error(repo, file, keys):
    assert kinds(run_check("saved-state", with_dropout(repo).set(file, **keys), static=True)) == {"dropout": "error"}


def test_a_broken_decoder_stays_an_error(repo):
    repo.set(FILE, decoder=None, normalizer={**DROPS_FOX, "pattern": {"String": "a"}})
    assert kinds(run_check("text-roundtrip", repo))["text-changed"] == "error"


def test_clean_up_is_a_note(repo):
    assert kinds(run_check("settings", repo.set(SETTINGS, clean_up_tokenization_spaces=True))) == {
        "space-clean-up": "note"
    }


def test_dropout_that_the_class_drops_is_a_warning_for_any_model(tmp_path):
    repo = with_dropout(tiny.byte_level(tmp_path)).set(SETTINGS, tokenizer_class="GPT2Tokenizer")
    repo.set("config.json", model_type="gpt2")
    (finding,) = run_check("saved-state", repo).findings
    assert finding.severity == "warning" and "GPT2Tokenizer drops it" in finding.message


def test_the_settings_that_build_the_prefix_are_advised_and_work(repo):
    prefix = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    for text in (*prefix[:2], "<|translate|>", *prefix[2:]):
        repo.add_token(text)
    parts = [*prefix, "A", "<|im_end|>"]
    single = [{"Sequence" if part == "A" else "SpecialToken": {"id": part, "type_id": 0}} for part in parts]
    tokens = {part: {"id": part, "ids": [repo.id_of(part)], "tokens": [part]} for part in parts if part != "A"}
    pair = [*single, {"Sequence": {"id": "B", "type_id": 1}}]
    step = {"type": "TemplateProcessing", "single": single, "pair": pair, "special_tokens": tokens}
    repo.set(FILE, post_processor=step).set(SETTINGS, tokenizer_class="WhisperTokenizer")
    (finding,) = run_check("framing", repo.set("config.json", model_type="whisper")).findings
    assert (finding.kind, finding.severity) == ("frames-differ", "warning")
    assert '"language": "en" and "task": "transcribe"' in finding.fix
    assert not run_check("framing", repo.set(SETTINGS, language="en", task="transcribe")).findings
