"""Each way to load a tokenizer: the request for a worker, and the Python that does the same without tokaudit.

That Python may use `repo` and `pin`, the arguments of `from_pretrained`, and `folder`, the path of the files.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tokaudit.snapshot.model import Snapshot

WITHHELD_KEY = "additional_special_tokens"
WITHHELD_FROM = ("tokenizer_config.json", "special_tokens_map.json")

_RUNS_CODE = "# This runs the repository's code, unconfined.\n"
_TRANSFORMERS = {
    "encode": "{tok}.encode({input}{keywords})",
    "call": '{tok}({input}{keywords})["input_ids"]',
    "batch": '{tok}([{input}]{keywords})["input_ids"][0]',
    "decode": "{tok}.decode({input}{keywords})",
    "render": "{tok}.apply_chat_template({input}, tokenize=False)",
    "chat": "{tok}.apply_chat_template({input}, tokenize=True, return_dict=False)",
    "chat_text": '{tok}({tok}.apply_chat_template({input}, tokenize=False){keywords})["input_ids"]',
}


@dataclass(frozen=True)
class Recipe:
    name: str
    library: str
    arguments: Mapping[str, Any]
    variable: str
    setup: str
    """Python that loads the tokenizer into `variable`."""
    expressions: Mapping[str, str] = field(default_factory=lambda: _TRANSFORMERS)
    file: str | None = None

    def expression(self, operation: str, input: str, keywords: Mapping[str, Any] | None = None) -> str:
        """Python for one operation on the expression `input`."""
        if operation == "roundtrip":
            return self.expression("decode", self.expression("call", input, {"add_special_tokens": False}), keywords)
        spelled = "".join(f", {key}={value!r}" for key, value in (keywords or {}).items())
        return self.expressions[operation].format(tok=self.variable, input=input, keywords=spelled)


def auto(snapshot: Snapshot, declared: str | None, run_code: bool) -> Recipe:
    trust = ", trust_remote_code=True" if run_code else ""
    setup = f"from transformers import AutoTokenizer\n{_RUNS_CODE * run_code}"
    setup += f"tok = AutoTokenizer.from_pretrained(repo{trust}, **pin)"
    return Recipe("transformers", "transformers", _pretrained(snapshot, declared, run_code), "tok", setup)


def declared_class(snapshot: Snapshot, declared: str, run_code: bool) -> Recipe:
    if run_code:
        setup = f"from transformers.dynamic_module_utils import get_class_from_dynamic_module\n{_RUNS_CODE}"
        setup += f"declared = get_class_from_dynamic_module({declared!r}, str(folder)).from_pretrained(folder)"
    else:
        setup = "from transformers.models.auto.tokenization_auto import tokenizer_class_from_name\n"
        setup += f"declared = tokenizer_class_from_name({declared!r}).from_pretrained(repo, **pin)"
    arguments = _pretrained(snapshot, declared, run_code) | {"use_declared": True}
    return Recipe("declared", "transformers", arguments, "declared", setup)


def fallback(edited: Snapshot, declared: str, changed: Sequence[str]) -> Recipe:
    """The repository's class on a copy whose configs lack WITHHELD_KEY."""
    setup = f"""\
import json, shutil, tempfile
from pathlib import Path
from transformers import AutoTokenizer
# A copy without {WITHHELD_KEY}, so that the class falls back on its default under any transformers.
copy = Path(tempfile.mkdtemp())
for name in {[name for name in edited.hashes if "/" not in name]!r}:
    shutil.copyfile(folder / name, copy / name)
for name in {list(changed)!r}:
    config = json.loads((copy / name).read_bytes())
    del config[{WITHHELD_KEY!r}]
    (copy / name).write_text(json.dumps(config))
{_RUNS_CODE}fallback = AutoTokenizer.from_pretrained(copy, trust_remote_code=True)"""
    return Recipe("fallback", "transformers", _pretrained(edited, declared, True), "fallback", setup)


def reloaded(snapshot: Snapshot, declared: str | None, run_code: bool) -> Recipe:
    """What `AutoTokenizer` gives, saved beside the model's config and loaded again."""
    trust = ", trust_remote_code=True" if run_code else ""
    config = 'shutil.copyfile(folder / "config.json", f"{saved}/config.json")\n' * ("config.json" in snapshot.hashes)
    setup = f"""\
import shutil, tempfile
from transformers import AutoTokenizer
saved = tempfile.mkdtemp()
{config}{_RUNS_CODE * run_code}AutoTokenizer.from_pretrained(repo{trust}, **pin).save_pretrained(saved)
reloaded = AutoTokenizer.from_pretrained(saved{trust})"""
    arguments = _pretrained(snapshot, declared, run_code) | {"save": True}
    return Recipe("reloaded", "transformers", arguments, "reloaded", setup)


def tokenizers(snapshot: Snapshot, file: str) -> Recipe:
    setup = f"from tokenizers import Tokenizer\nraw = Tokenizer.from_file(str(folder / {file!r}))\n"
    setup += "raw.no_padding()\nraw.no_truncation()"
    expressions = {
        "call": "{tok}.encode({input}{keywords}).ids",
        "decode": "{tok}.decode({input}, **dict({{'skip_special_tokens': False}}{keywords}))",
    }
    return Recipe("tokenizers", "tokenizers", {"file": str(snapshot.folder / file)}, "raw", setup, expressions, file)


def sentencepiece(snapshot: Snapshot, file: str) -> Recipe:
    setup = "from sentencepiece import SentencePieceProcessor\n"
    setup += f"spm = SentencePieceProcessor(model_file=str(folder / {file!r}))"
    expressions = {"call": "{tok}.encode({input})", "decode": "{tok}.decode({input})"}
    arguments = {"file": str(snapshot.folder / file)}
    return Recipe("sentencepiece", "sentencepiece", arguments, "spm", setup, expressions, file)


def tiktoken(snapshot: Snapshot, file: str, pattern: str) -> Recipe:
    setup = f"""\
import base64, tiktoken
rows = [line.split() for line in (folder / {file!r}).read_bytes().splitlines() if line]
ranks = {{base64.b64decode(token): int(rank) for token, rank in rows}}
encoding = tiktoken.Encoding("audited", pat_str={pattern!r}, mergeable_ranks=ranks, special_tokens={{}})"""
    expressions = {"call": "{tok}.encode_ordinary({input})", "decode": "{tok}.decode({input})"}
    arguments = {"file": str(snapshot.folder / file), "pattern": pattern}
    return Recipe("tiktoken", "tiktoken", arguments, "encoding", setup, expressions, file)


def _pretrained(snapshot: Snapshot, declared: str | None, run_code: bool) -> dict[str, Any]:
    return {"root": str(snapshot.root), "name": snapshot.name, "run_code": run_code, "declared": declared}
