"""Each way to load a tokenizer: the request for a worker, and the Python that does the same without tokaudit.

That Python may use `repo` and `pin`, the arguments of `from_pretrained`, and `folder`, the path of the files.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tokaudit.core.errors import Blocked
from tokaudit.programs.worker.runtime import Plan, Repository, Runtime, Traits
from tokaudit.programs.worker.runtimes import RUNTIMES
from tokaudit.programs.worker.runtimes.tokenizers import plan_for
from tokaudit.programs.worker.transformers_internals import import_statement
from tokaudit.source.files.folder import Files
from tokaudit.source.files.redirects import LoadedFiles
from tokaudit.source.snapshot.model import Snapshot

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
    alone: bool = False

    @property
    def runtime(self) -> Runtime | None:
        """None for transformers."""
        return RUNTIMES.get(self.library)

    @property
    def traits(self) -> Traits:
        return self.runtime.traits if self.runtime else Traits()

    def expression(self, operation: str, input: str, keywords: Mapping[str, Any] | None = None) -> str:
        """Python for one operation on the expression `input`."""
        if operation == "roundtrip":
            return self.expression("decode", self.expression("call", input, {"add_special_tokens": False}), keywords)
        keywords = dict(keywords or {})
        for own, keyword, value in (("split", "split_special_tokens", True), ("bare", "add_special_tokens", False)):
            if own in self.expressions and keywords.get(keyword) is value:  # It has an expression for that keyword.
                operation = own
                del keywords[keyword]
        spelled = "".join(f", {key}={value!r}" for key, value in keywords.items())
        return self.expressions[operation].format(tok=self.variable, input=input, keywords=spelled)


def auto(snapshot: Snapshot, declared: str | None, run_code: bool) -> Recipe:
    trust = _spelled_keywords(snapshot, run_code)
    setup = f"from transformers import AutoTokenizer\n{_RUNS_CODE * run_code}"
    setup += f"tok = AutoTokenizer.from_pretrained(repo{trust}, **pin)"
    return Recipe("transformers", "transformers", _pretrained(snapshot, declared, run_code), "tok", setup)


def declared_class(snapshot: Snapshot, declared: str, run_code: bool) -> Recipe:
    if run_code:
        setup = f"{import_statement('get_class_from_dynamic_module')}\n{_RUNS_CODE}"
        found = f"get_class_from_dynamic_module({declared!r}, str(folder){_code_pin(snapshot)})"
        setup += f"declared = {found}.from_pretrained(folder)"
    else:
        setup = f"{import_statement('tokenizer_class_from_name')}\n"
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
{_RUNS_CODE}fallback = AutoTokenizer.from_pretrained(copy, trust_remote_code=True{_code_pin(edited)})"""
    return Recipe("fallback", "transformers", _pretrained(edited, declared, True), "fallback", setup)


def reloaded(snapshot: Snapshot, declared: str | None, run_code: bool) -> Recipe:
    """What `AutoTokenizer` gives, saved beside the model's config and loaded again."""
    trust = _spelled_keywords(snapshot, run_code)
    config = 'shutil.copyfile(folder / "config.json", f"{saved}/config.json")\n' * ("config.json" in snapshot.hashes)
    setup = f"""\
import shutil, tempfile
from transformers import AutoTokenizer
saved = tempfile.mkdtemp()
{config}{_RUNS_CODE * run_code}AutoTokenizer.from_pretrained(repo{trust}, **pin).save_pretrained(saved)
reloaded = AutoTokenizer.from_pretrained(saved{trust})"""
    arguments = _pretrained(snapshot, declared, run_code) | {"save": True}
    return Recipe("reloaded", "transformers", arguments, "reloaded", setup)


def natives(folder: Path, repository: Repository) -> list[Recipe]:
    """One for each runtime that has a file here."""
    plans = ((name, runtime.plan(repository)) for name, runtime in RUNTIMES.items())
    files = repository.files
    loaded = files.redirects if isinstance(files, LoadedFiles) else {}
    return [_native(name, plan, folder / loaded.get(plan.file, plan.file)) for name, plan in plans if plan]


def survey(snapshot: Snapshot) -> Recipe:
    """AutoConfig and AutoProcessor, stopped before any code of the repository."""
    return Recipe("survey", "survey", {"root": str(snapshot.root), "name": snapshot.name}, "", "")


def processor(snapshot: Snapshot) -> Recipe:
    """AutoProcessor to its end, with none of the repository's code."""
    return Recipe("processor", "processor", {"root": str(snapshot.root), "name": snapshot.name}, "", "")


def tokenizers_file(folder: Path, file: str, variable: str) -> Recipe:
    """The tokenizers library on any one file of its format, which gives the loader its name."""
    return replace(_native("tokenizers", plan_for(file, variable), folder / file), name=file)


def sole(folder: Path, repository: Repository) -> Recipe | None:
    """The one that stands in for `AutoTokenizer`, if any does. The later runtimes read the more particular formats."""
    if not repository.lacks_tokenizer_config:  # Planning parses vocabularies, which `--static` can often do without.
        return None
    return next((recipe for recipe in reversed(natives(folder, repository)) if recipe.alone), None)


def _native(name: str, plan: Plan, path: Path) -> Recipe:
    arguments = {"file": str(path), **plan.arguments}
    return Recipe(name, name, arguments, plan.variable, plan.setup, plan.expressions, plan.file, plan.alone)


def _pretrained(snapshot: Snapshot, declared: str | None, run_code: bool) -> dict[str, Any]:
    if snapshot.code_unavailable:  # A worker would look for the name among this machine's folders.
        raise Blocked(snapshot.code_unavailable)
    place: dict[str, Any] = {"root": str(snapshot.root), "name": snapshot.name}
    if code := snapshot.foreign:
        place["foreign"] = {code.repo_id: str(snapshot.folder / code.folder)}
    return place | {"run_code": run_code, "declared": declared, "extra": _own_class(snapshot)}


def _own_class(snapshot: Snapshot) -> dict[str, bool]:
    """Beside tekken.json, `AutoTokenizer` hands over to mistral-common wherever that is installed, unless this keyword
    is given. That library is a loader of its own here, and the two are compared."""
    if "tekken.json" not in snapshot.hashes:
        return {}
    return {"fix_mistral_regex": Files(snapshot.folder).get("tokenizer_config.json", "fix_mistral_regex") is True}


def _spelled_keywords(snapshot: Snapshot, run_code: bool) -> str:
    keywords = ({"trust_remote_code": True} if run_code else {}) | _own_class(snapshot)
    return "".join(f", {key}={value}" for key, value in keywords.items()) + _code_pin(snapshot)


def _code_pin(snapshot: Snapshot) -> str:
    return f", code_revision={snapshot.foreign.commit!r}" if snapshot.foreign else ""
