import io

import pytest
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from support.auditing import kinds, run_check
from support.repo import Repo

SOURCE = "the quick brown fox jumps over lazy dogs and a vexed sphinx"
TARGET = "uma raposa castanha salta sobre cachorro muito cansado quando chove hoje pela tarde nesta cidade grande"


def trained(text):
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter([text] * 9), model_writer=model, model_type="bpe", vocab_size=300,
        hard_vocab_limit=False, num_threads=1, minloglevel=2,
    )  # fmt: skip
    processor = SentencePieceProcessor(model_proto=model.getvalue())
    return model.getvalue(), [processor.id_to_piece(id) for id in range(processor.get_piece_size())]


@pytest.fixture
def repo(tmp_path):
    (source, ours), (target, theirs) = trained(SOURCE), trained(TARGET)
    ids = {piece: id for id, piece in enumerate(dict.fromkeys(["a", *ours, *theirs, "<pad>"]))}
    repo = Repo(tmp_path).write("source.spm", source).write("target.spm", target).write("vocab.json", ids)
    roles = {"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"}
    repo.set("tokenizer_config.json", tokenizer_class="MarianTokenizer", **roles)
    repo.set("config.json", model_type="marian", is_encoder_decoder=True, vocab_size=len(ids))
    return repo.set("config.json", bos_token_id=0, decoder_start_token_id=ids["<pad>"])


def test_a_control_piece_is_silent_by_design(repo):
    assert kinds(run_check("decode-coverage", repo)) == {}


def test_a_joint_vocabulary_needs_only_one_side_to_reach_a_token(repo):
    assert "wrong-split" not in kinds(run_check("vocabulary", repo))
    assert "wrong-split" in kinds(run_check("vocabulary", repo.write("target.spm", trained(SOURCE)[0])))


def test_bos_counts_only_without_a_decoder_start(repo):
    assert kinds(run_check("token-ids", repo)) == {}
    (finding,) = run_check("token-ids", repo.set("config.json", decoder_start_token_id=None)).findings
    assert finding.kind == "bos-id" and "has no bos_token" in finding.message and "different" not in finding.message
