"""Every backend and operation, against the library that it wraps."""

import shutil

import pytest
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

from support import tiny
from support.repo import Repo
from support.workers import call
from tokaudit.programs.replies import is_ids, is_text, list_of

TEXT = "Hello world, it's 2024"
CONVERSATION = {"messages": [{"role": "user", "content": "Hello"}], "add_generation_prompt": True}


def ask(engine, operation, item, shape=is_ids, **keywords):
    return engine.run(operation, [item], shape, **keywords)[0]


def reference(repo):
    return Tokenizer.from_file(str(repo.path / "tokenizer.json"))


@pytest.mark.parametrize("use_declared", [False, True])
@pytest.mark.parametrize("build", [tiny.byte_level, tiny.wordpiece, tiny.sentencepiece, tiny.coded])
def test_transformers(workers, build, use_declared):
    repo = workers.repo(build)
    oracle = reference(workers.repo(tiny.byte_level) if build is tiny.coded else repo)
    ids, bare = oracle.encode(TEXT).ids, oracle.encode(TEXT, add_special_tokens=False).ids
    engine = workers.pretrained(repo, use_declared)
    assert engine.outcome.is_repository_code == (build is tiny.coded)
    assert engine.outcome.declared == "same"
    assert ask(engine, "call", TEXT) == ask(engine, "encode", TEXT) == ids
    assert ask(engine, "batch", [TEXT, ""], list_of(is_ids), add_special_tokens=False) == [bare, []]
    assert ask(engine, "decode", bare[:1], is_text) == oracle.decode(bare[:1])
    assert ask(engine, "roundtrip", "the dog", is_text) == "the dog"
    assert engine.vocabulary() == repo.vocabulary()


@pytest.mark.parametrize("build", [tiny.byte_level, tiny.coded])
def test_chat(workers, build):
    repo = workers.repo(build)
    engine = workers.pretrained(repo)
    text = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
    assert engine.outcome.has_chat
    assert engine.outcome.roles["eos_token"].id == repo.id_of("<|im_end|>")
    assert ask(engine, "render", CONVERSATION, is_text) == text
    assert ask(engine, "chat", CONVERSATION) == ask(engine, "chat_text", CONVERSATION) == ask(engine, "call", text)
    assert ask(engine, "chat", CONVERSATION)[0] == repo.id_of("<|im_start|>")


def test_a_config_class_that_needs_a_missing_package_does_not_stop_the_tokenizer(workers):
    repo = workers.repo(tiny.coded).write("configuration_tiny.py", "import absent_package\n")
    repo.set("config.json", model_type="tiny", auto_map={"AutoConfig": "configuration_tiny.TinyConfig"})
    assert workers.pretrained(repo).outcome.class_name == "TinyTokenizer"


def test_tokenizers_ignores_saved_truncation(workers):
    repo = workers.repo(tiny.byte_level)
    id, ids = repo.add_token("<tool>", special=False, lstrip=True), reference(repo).encode(TEXT).ids
    repo.set(
        "tokenizer.json", truncation={"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0}
    )
    engine = workers.native(repo)
    token = engine.outcome.added[-1]
    assert (token.id, token.text, token.special, token.lstrip) == (id, "<tool>", False, True)
    assert engine.outcome.pipeline["pre_tokenizer"]["type"] == "ByteLevel"
    assert call(engine, TEXT) == [ids]
    assert ask(engine, "decode", ids, is_text) == TEXT
    assert list(engine.vocabulary().values()) == list(range(id + 1))


def test_sentencepiece(workers):
    repo = workers.repo(tiny.sentencepiece)
    file = str(repo.path / "tokenizer.model")
    engine = workers.engine(repo, "sentencepiece", {"file": file})
    assert {role: token.id for role, token in engine.outcome.roles.items()} == {
        "unk_token": 0,
        "bos_token": 1,
        "eos_token": 2,
    }
    assert call(engine, TEXT) == [SentencePieceProcessor(model_file=file).encode(TEXT)]
    assert ask(engine, "roundtrip", "🙂 x", is_text) == "🙂 x"
    assert engine.vocabulary() == repo.vocabulary()


def test_tiktoken(workers):
    repo, oracle = workers.repo(tiny.coded), reference(workers.repo(tiny.byte_level))
    engine = workers.engine(repo, "tiktoken", {"file": str(repo.path / "tiktoken.model"), "pattern": r" ?\S+|\s+"})
    assert call(engine, "Hello world") == [oracle.encode("Hello world").ids]
    assert ask(engine, "roundtrip", "🙂 x", is_text) == "🙂 x"
    assert engine.vocabulary() == oracle.get_vocab(with_added_tokens=False)


def test_a_panic_in_rust_is_a_failure_of_that_input(workers):
    repo = workers.repo(tiny.coded).replace("tiktoken.model", "IQ== 0\n", "")
    engine = workers.engine(repo, "tiktoken", {"file": str(repo.path / "tiktoken.model"), "pattern": r"\S+"})
    failure, ids = call(engine, "z!z", "a")
    assert (failure.cause, ids) == ("PanicException", [repo.id_of("a")])


def test_a_broken_file_is_a_load_failure(workers):
    repo = workers.repo(tiny.byte_level).write("tokenizer.json", "{")
    assert "EOF while parsing" in workers.native(repo).outcome.message


@pytest.mark.parametrize("name", ["kimi-k3", "yi-6b-chat"])
def test_real_tokenizers_load_in_a_worker(workers, shared, name):
    repo = workers.repo(lambda path: Repo(shutil.copytree(shared / "tokenizers" / name, path)))
    engine = workers.pretrained(repo)
    assert ask(engine, "roundtrip", "你好 world", is_text) == "你好 world"
    assert ask(engine, "chat", CONVERSATION)[0] in {token.id for token in engine.outcome.added}
    engine.stop()
