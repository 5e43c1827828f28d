"""What vLLM and SGLang share: both load the tokenizer with transformers, and have parsers for what a model writes."""

import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any

from ..runtime import Repository
from ..runtimes.template import stand_ins
from .declaration import DoesNotApply, Reading, has_template

MARKER = r"<[^<>\s]{1,60}>|\[/?[A-Z_]{2,60}\]"


def tokenizer_folder(folder: Path, template: str = "", tokens: Any = None) -> str:
    """The files without a config class of the repository's, which is never run. A template alone gets a vocabulary."""
    copy = Path(tempfile.mkdtemp())
    if template:
        from tokenizers import Tokenizer, decoders, models, pre_tokenizers
        from transformers import PreTrainedTokenizerFast

        source, alphabet = (folder / template).read_text("utf-8"), sorted(pre_tokenizers.ByteLevel.alphabet())
        blank = Tokenizer(models.BPE({letter: id for id, letter in enumerate(alphabet)}, []))
        blank.pre_tokenizer, blank.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        blank.add_tokens(sorted({*re.findall(MARKER, source)}))
        PreTrainedTokenizerFast(tokenizer_object=blank, chat_template=source, **tokens).save_pretrained(copy)
        return str(copy)
    for each in folder.iterdir():
        if each.name != "config.json":
            (copy / each.name).symlink_to(each)
        else:
            config = json.loads(each.read_bytes())
            config.get("auto_map", {}).pop("AutoConfig", None)
            (copy / each.name).write_text(json.dumps(config))
    return str(copy)


def answer_ids(tokenizer: Any, prompt: str, answer: str) -> tuple[list[int], list[int]]:
    """The ids of the prompt, and those that the model would write after it."""
    before, whole = (tokenizer.encode(text, add_special_tokens=False) for text in (prompt, prompt + answer))
    cut = len(os.path.commonprefix([before, whole]))  # noqa: RUF071
    return whole[:cut], whole[cut:]


def assembled(deltas: list[tuple[Any, ...]]) -> str:
    """The message that a client makes of reasoning, text and calls, which come with an index, a name and arguments."""
    calls: dict[int, dict[str, str]] = {}
    for index, name, arguments in (call for delta in deltas for call in delta[2]):
        call = calls.setdefault(index, {"name": "", "arguments": ""})
        call.update(name=call["name"] + (name or ""), arguments=call["arguments"] + (arguments or ""))
    reasoning, content = ("".join(delta[field] or "" for delta in deltas) for field in (0, 1))
    return json.dumps({"reasoning": reasoning, "content": content, "calls": [*calls.values()]}, ensure_ascii=False)


def transformers_reading(repository: Repository, renders: bool = True) -> Reading:
    declared, reference = repository.declared, repository.code.reference
    if lone := declared.lone_template:
        return Reading(arguments={"template": lone, "tokens": stand_ins(repository.files.text(lone))}, renders=renders)
    if reference and "--" in reference:
        raise DoesNotApply("would fetch the tokenizer's class from another repository. Copy its file into this one")
    own = "tokenizer.json" if "tokenizer.json" in repository.files and not reference else None
    if not (file := own or declared.base_file or declared.mistral_file) or file.endswith(".gguf"):
        raise DoesNotApply("loads a tokenizer with transformers, and the target has none")
    return Reading(file=file, renders=renders and has_template(repository))
