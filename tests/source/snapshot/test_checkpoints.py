import pytest

from support import tiny
from support.repo import Repo
from tokaudit import audit
from tokaudit.core.errors import Unavailable
from tokaudit.core.options import Options
from tokaudit.source.snapshot.take import take_snapshot
from tokaudit.source.target.spec import parse_target


def copied(folder):
    with take_snapshot(parse_target(str(folder), Options()), Options()) as snapshot:
        return set(snapshot.hashes)


def test_the_latest_checkpoint_is_named_until_the_run_has_saved_its_own(tmp_path):
    for step in (500, 900, 1000):
        tiny.byte_level(tmp_path / f"checkpoint-{step}")
    with pytest.raises(Unavailable, match=r"--subfolder checkpoint-1000\."):
        copied(tmp_path)
    assert copied(tiny.byte_level(tmp_path)) == copied(tmp_path / "checkpoint-500")


def test_checkpoints_without_a_tokenizer_need_a_base(tmp_path):
    Repo(tmp_path).write("checkpoint-20/config.json", {}).write("checkpoint-100/config.json", {})
    with pytest.raises(Unavailable, match="--subfolder checkpoint-100 --base"):
        copied(tmp_path)


def test_the_second_tokenizer_of_a_processor_is_audited_too(tmp_path):
    tiny.byte_level(tmp_path).set("processor_config.json", processor_class="InstructBlipProcessor")
    tiny.wordpiece(tmp_path / "qformer_tokenizer")
    assert [each.subfolder for each in audit(str(tmp_path), static=True).audits] == [None, "qformer_tokenizer"]
