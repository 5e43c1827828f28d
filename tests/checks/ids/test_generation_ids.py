import pytest

from support import tiny
from support.auditing import kinds, run_check
from support.fixing import mend, mended

CONFIG, GENERATION = "config.json", "generation_config.json"
NAMES = ("startoftranscript", "en", "translate", "transcribe", "startofprev", "nospeech", "notimestamps")


@pytest.fixture
def repo(tmp_path):
    repo = tiny.byte_level(tmp_path)
    start, en, translate, transcribe, previous, _, plain = (repo.add_token(f"<|{name}|>") for name in NAMES)
    return repo.set(
        GENERATION,
        decoder_start_token_id=start,
        task_to_id={"transcribe": transcribe, "translate": translate},
        prev_sot_token_id=previous,
        no_timestamps_token_id=plain,
        forced_decoder_ids=[[1, en], [2, None], [3, plain]],
        suppress_tokens=[-1, 1, plain],
        sequence_bias=[[[1], 90000]],
    )


def found(repo):
    return kinds(run_check("token-ids", repo))


def test_ids_that_fit(repo):
    repo.add_token("<|0.00|>")
    assert found(repo) == {}


@pytest.mark.parametrize("key", ["task_to_id", "prev_sot_token_id", "no_timestamps_token_id", "decoder_start_token_id"])
def test_another_tokens_id_is_mended(repo, key):
    id = repo.id_of("<|nospeech|>")
    repo.set(GENERATION, **{key: {"translate": id} if key == "task_to_id" else id})
    assert found(repo) == {"task-id": "error"}
    assert mended(mend(repo, "token-ids")) == {"task-id"}


@pytest.mark.parametrize(("file", "severity"), [(GENERATION, "error"), (CONFIG, "warning")])
@pytest.mark.parametrize("names", [("en", "translate", "nospeech"), ("translate", "transcribe")])
def test_a_forced_prompt_of_another_vocabulary(repo, file, severity, names):
    repo.set(file, forced_decoder_ids=[[at, repo.id_of(f"<|{name}|>")] for at, name in enumerate(names, 1)])
    assert found(repo) == {"forced-id": severity}


def test_shifted_timestamps(repo):
    repo.add_token("<|extra|>")
    repo.add_token("<|0.00|>")
    assert found(repo) == {"timestamp-id": "warning"}


@pytest.mark.parametrize(
    ("key", "value", "severity"),
    [
        ("suppress_tokens", [1, 90000], "warning"),
        ("bad_words_ids", [[90000]], "error"),
        ("sequence_bias", [[[90000], 1.0]], "error"),
        ("forced_decoder_ids", [[1, 90000]], "error"),
    ],
)
def test_a_list_past_the_table(repo, key, value, severity):
    assert found(repo.set(GENERATION, **{key: value})) == {"listed-id-past-table": severity}


@pytest.mark.parametrize("value", ["x", 3, [[]], [None, {}], {"transcribe": "x"}, [[1, 2, 3]]])
def test_other_shapes_are_no_crash(repo, value):
    assert found(repo.set(GENERATION, task_to_id=value, forced_decoder_ids=value, bad_words_ids=value)) == {}


def test_an_id_named_after_a_token(repo):
    id = repo.add_token("<|box_start|>")
    assert found(repo.set(CONFIG, box_start_token_id=id, codec_token_id=90000)) == {}
    assert found(repo.set(CONFIG, box_start_token_id=id - 1)) == {"named-id": "warning"}
    assert found(repo.set(CONFIG, box_start_token_id=repo.add_token("<box>"))) == {}


@pytest.mark.parametrize(("piece", "found"), [("-", {"words-forbidden": "warning"}), ("#", {})])
def test_everyday_words_are_not_forbidden(tmp_path, piece, found):
    repo = tiny.byte_level(tmp_path)
    repo.set("generation_config.json", suppress_tokens=[repo.id_of(piece)])
    assert kinds(run_check("token-ids", repo)) == found
