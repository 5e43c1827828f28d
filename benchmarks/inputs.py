"""What is measured: published tokenizers, and vocabularies, corpora and fleets that are made up."""

import fnmatch
import itertools
import json
import os
import random
import shutil
import string
import sys
import sysconfig
import tarfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

TOKENIZER_FILES = ["config.json", "generation_config.json", "*token*", "vocab.*", "merges.txt", "*.model", "*.jinja"]
_GROWN = ("tokenizer", "tokenizer_config", "config")
SENTENCE = "the model reads each token of a text, naïve café 2048 3.14 (x+y) Straße слово 你好 世界 🙂"


@dataclass(frozen=True)
class Subject:
    """A tokenizer with its targets: an audit's time in bare loads, and its memory in GB."""

    name: str
    folder: Path
    loads: float = 3.5
    memory: float | None = None


def published(scratch: Path) -> list[Subject]:
    found = [
        Subject("SmolLM2", _download("HuggingFaceTB/SmolLM2-135M-Instruct", scratch), 2),
        Subject("gpt2", _download("openai-community/gpt2", scratch), 2),
    ]
    data = os.environ.get("TOKAUDIT_TEST_DATA")
    for name, loads, memory in (("Kimi-K3", 3.5, 1.5), ("Qwen2.5", 2.5, None)):
        if data and (folder := Path(data, "tokenizers", name.lower())).is_dir():
            found.append(Subject(name, folder, loads, memory))
        else:
            print(f"{name} is left out: TOKAUDIT_TEST_DATA has no tokenizers/{name.lower()}.", file=sys.stderr)
    if data and (census := Path(data, "census/tokenizers.tar.xz")).is_file():
        with tarfile.open(census) as archive:
            archive.extractall(scratch, [each for each in archive if "gemma-2-9b/" in each.name], filter="data")
        found.append(Subject("Gemma 2", scratch / "gemma-2-9b", 2.5))
    return [*found, Subject("XLM-R", _download("FacebookAI/xlm-roberta-base", scratch), 2.5, 1.5)]


def _download(repository: str, scratch: Path) -> Path:
    from huggingface_hub import hf_hub_download, model_info

    names = [each.rfilename for each in model_info(repository).siblings or ()]
    folder = scratch / repository.partition("/")[2]
    folder.mkdir()
    for name in {name for pattern in TOKENIZER_FILES for name in fnmatch.filter(names, pattern) if "/" not in name}:
        shutil.copyfile(hf_hub_download(repository, name), folder / name)
    return folder


def vocabulary(size: int, scratch: Path) -> Path:
    """A sound byte-level BPE of exactly `size` tokens, each made by one merge of a word with its next letter."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    letters = string.ascii_lowercase
    words = ("".join(word) for length in itertools.count(2) for word in itertools.product(letters, repeat=length))
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    merged = list(itertools.islice(words, size - len(alphabet) - 1))
    ids = {token: id for id, token in enumerate(alphabet + merged)}
    tokenizer = Tokenizer(models.BPE(ids, [(word[:-1], word[-1]) for word in merged]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|end|>"])
    folder = scratch / f"vocabulary-{size}"
    folder.mkdir()
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|end|>", "model_max_length": 4096}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    (folder / "config.json").write_text(json.dumps({"vocab_size": size, "eos_token_id": size - 1}))
    return folder


def with_added(source: Path, count: int, scratch: Path) -> Path:
    """A copy with this many more special tokens, numbered as a speech model's are, and rows for them."""
    from tokenizers import Tokenizer

    folder = shutil.copytree(source, scratch / f"added-{count}")
    first = Tokenizer.from_file(str(folder / "tokenizer.json")).get_vocab_size()
    files = {name: json.loads((folder / f"{name}.json").read_bytes()) for name in _GROWN}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}
    added = {first + number: {"content": f"<|s_{number}|>", **flags} for number in range(count)}
    files["tokenizer"]["added_tokens"] += [{"id": id, **entry} for id, entry in added.items()]
    files["tokenizer_config"].get("added_tokens_decoder", {}).update(added)
    files["config"]["vocab_size"] = first + count
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content, indent=2))
    return folder


def with_other_template(source: Path, scratch: Path) -> Path:
    folder = shutil.copytree(source, scratch / "other-template")
    settings = json.loads((path := folder / "tokenizer_config.json").read_bytes())
    path.write_text(json.dumps(settings | {"chat_template": f"Be brief.{settings.get('chat_template', '')}"}))
    return folder


def with_wrong_stop(source: Path, scratch: Path) -> Path:
    folder = shutil.copytree(source, scratch / "wrong-stop")
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": 0}))
    return folder


def corpus(megabytes: float, scratch: Path) -> Path:
    """Short lines in mixed scripts. All differ, since an audit encodes a repeated text once."""
    words = SENTENCE.split()
    choose = random.Random(0).choices
    path = scratch / f"corpus-{megabytes:g}.jsonl"
    texts = (" ".join([*choose(words, k=20), str(number)]) for number in itertools.count())
    with path.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            file.write(json.dumps({"text": next(texts)}, ensure_ascii=False).encode() + b"\n")
    return path


def copies(folders: Iterable[Path], count: int, scratch: Path) -> list[str]:
    """`count` folders that repeat these in turn. Their files are hard links to one copy, to spare the disk."""
    home = scratch / f"fleet-{count}"
    made = [shutil.copytree(folder, home / str(number)) for number, folder in enumerate(folders)]
    for number, folder in zip(range(len(made), count), itertools.cycle(made.copy())):
        made.append(shutil.copytree(folder, home / str(number), copy_function=os.link))
    return list(map(str, made))


def chats(megabytes: float, scratch: Path) -> Path:
    """Conversations of one to three exchanges, cut from the prose and the code of Python's own library."""
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    code = [block for path in sources for block in path.read_text("utf-8").split("\n\n") if 80 < len(block) < 1200]
    prose = [" ".join(each.split()) for topic in topics.values() for each in topic.split("\n\n") if len(each) > 80]
    chance, path = random.Random(0), scratch / f"chats-{megabytes:g}.jsonl"

    def exchange() -> list[dict[str, str]]:
        question = f"{chance.choice(prose)} {chance.choice(SENTENCE.split())} {chance.getrandbits(20)}?"
        answer = f"{chance.choice(prose)}\n\n```python\n{chance.choice(code)}\n```\n\n{chance.choice(prose)}"
        return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]

    with path.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            messages = [message for _ in range(chance.randint(1, 3)) for message in exchange()]
            file.write(json.dumps({"messages": messages}, ensure_ascii=False).encode() + b"\n")
    return path
