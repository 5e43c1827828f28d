"""All use of transformers' private parts, in workers and in the snippets that findings print.

Any release may rename one, and a replacement for a name that nothing reads any more would silently do nothing. So each
hook is proved by its effect before its first use in a worker, and raises BrokenHook otherwise. Two hooks only save
time, and give way to the plain, slower way instead: `import_transformers` and `inherits`.

Nothing here imports transformers until it is called, so tokaudit's own process may import this module.
"""

import contextlib
import importlib
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

TESTED = ("4.57", "5.27")
"""The releases that the tests run under."""
CODE_PACKAGE = "transformers_modules"
"""The package into which transformers copies a repository's code."""
NOW = datetime(2025, 3, 14, 15, 9, 26)


class Part(NamedTuple):
    owner: str
    """The module that holds it, and after a colon perhaps the class."""
    purpose: str
    since: tuple[int, int] = (0, 0)
    """Older releases never had it, and their callers do without."""


_CHAT, _CODE = "transformers.utils.chat_template_utils", "transformers.dynamic_module_utils"
_TOKENIZER, _PROCESSOR = "transformers:PreTrainedTokenizerBase", "transformers:ProcessorMixin"
PARTS = {
    "datetime": Part(_CHAT, "stop the clock of a chat template"),
    "_compile_jinja_template": Part(_CHAT, "trace a chat template", since=(4, 45)),
    "render_jinja_template": Part(_CHAT, "render the chat template of a GGUF file"),
    "get_cached_module_file": Part(_CODE, "see and redirect the imports of a repository's code"),
    "get_class_in_module": Part(_CODE, "keep a repository's code from being imported"),
    "get_class_from_dynamic_module": Part(_CODE, "load a repository's own class"),
    "TRANSFORMERS_DYNAMIC_MODULE_NAME": Part("transformers.utils", "tell a repository's code from other code"),
    "tokenizer_class_from_name": Part("transformers.models.auto.tokenization_auto", "find the declared class"),
    "CONFIG_MAPPING_NAMES": Part("transformers.models.auto.configuration_auto", "tell which model types are built in"),
    "_from_pretrained": Part(_TOKENIZER, "see what a processor loads"),
    "_decode": Part(_TOKENIZER, "tell whether a class decodes in its own way"),
    "get_processor_dict": Part(_PROCESSOR, "read a processor's chat templates", since=(4, 37)),
    "check_argument_for_proper_class": Part(_PROCESSOR, "build a processor without torch", since=(4, 57)),
}


class BrokenHook(BaseException):
    """One of PARTS is gone or has changed. It is no Exception, so that no handler takes it for a tokenizer's error."""

    def __init__(self, part: str) -> None:
        super().__init__(part)
        self.part = part


class Stopped(ValueError):
    """A hook ended a load on purpose. The loaders catch this type, and try their next way."""


def part(name: str) -> Any:
    """One of PARTS. Raises BrokenHook, or NotImplementedError in a release that is older than the part."""
    try:
        return getattr(_owner(name), name)
    except (ImportError, AttributeError):
        raise _broken(name) from None


def _owner(name: str) -> Any:
    module, _, inner = PARTS[name].owner.partition(":")
    return getattr(importlib.import_module(module), inner) if inner else importlib.import_module(module)


def _broken(name: str) -> BaseException:
    release = importlib.import_module("transformers").__version__
    if tuple(map(int, re.findall(r"\d+", release)[:2])) < PARTS[name].since:
        return NotImplementedError(f"transformers {release} is too old to {PARTS[name].purpose}")
    return BrokenHook(name)


def _replace(name: str, replacement: object) -> Any:
    """Returns the part that was there."""
    real = part(name)
    setattr(_owner(name), name, replacement)
    return real


@contextlib.contextmanager
def _replaced(name: str, replacement: object) -> Iterator[None]:
    real = _replace(name, replacement)
    try:
        yield
    finally:
        _replace(name, real)


def _prove(name: str, has_effect: Callable[[], object]) -> None:
    try:
        if has_effect():
            return
    except (MemoryError, TimeoutError):
        raise
    except Exception:
        pass
    raise _broken(name)


def _stop(*_: Any, **__: Any) -> None:
    raise Stopped


def _is_stopped(load: Callable[[str], object]) -> bool:
    """Whether a hook stops this load of a folder that holds an empty config."""
    folder = tempfile.mkdtemp()  # It goes with the worker's scratch folder.
    Path(folder, "tokenizer_config.json").write_text("{}")
    try:
        load(folder)
    except Stopped:
        return True
    return False


# Snippets


def import_statement(name: str) -> str:
    return f"from {PARTS[name].owner} import {name}"


STOP_CLOCK = """\
from datetime import datetime
from types import SimpleNamespace
from transformers.utils import chat_template_utils
now = datetime(2025, 3, 14, 15, 9, 26)
chat_template_utils.datetime = SimpleNamespace(now=lambda: now)"""
COMPILE = """\
from transformers.utils.chat_template_utils import _compile_jinja_template
try:
    _compile_jinja_template({source})
except Exception as error:
    print(repr(error))"""
RENDER_AS_SENT = """\
from transformers.utils.chat_template_utils import _compile_jinja_template
def as_sent(values):  # With its null keys, as transformers 4 and vLLM hand a conversation to Jinja.
    return _compile_jinja_template(source).render({"tools": None, "documents": None} | values)"""
WITHOUT_VIDEO = """\
from transformers import ProcessorMixin
# The video processor needs torchvision, and is left out.
ProcessorMixin.check_argument_for_proper_class = lambda *_: None
"""


# Chat templates


def _render_alone(template: str) -> str:
    """Through transformers' public way, which is the one that a hook has to reach."""
    from tokenizers import Tokenizer, models
    from transformers import PreTrainedTokenizerFast

    blank = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()), chat_template=template)
    return str(blank.apply_chat_template([{"role": "user", "content": "a"}], tokenize=False))


@contextlib.contextmanager
def stopped_clock(template: object) -> Iterator[None]:
    """`strftime_now` gives NOW, so that two renderings of this template differ only by their input."""
    needs_hook = "strftime_now" in str(template) and _has_clock()
    with _replaced("datetime", _CLOCK) if needs_hook else contextlib.nullcontext():
        yield


_CLOCK = SimpleNamespace(now=lambda: NOW)


@cache
def _has_clock() -> bool:
    """Whether this release gives templates a clock. If so, it is proved to stop."""
    from transformers import PreTrainedTokenizerBase

    if not hasattr(PreTrainedTokenizerBase, "apply_chat_template"):
        return False
    if _render_alone("{{ strftime_now is defined }}") == "False":
        return False
    with _replaced("datetime", _CLOCK):
        _prove("datetime", lambda: _render_alone("{{ strftime_now('%F %T') }}") == str(NOW))
    return True


Observer = Callable[[Any, str, dict[str, Any]], None]
"""Gets the compiled template, its source and its variables, before each rendering."""


@contextlib.contextmanager
def observed_templates(observe: Observer, mask: list[Any]) -> Iterator[None]:
    """Inside, each rendering is shown to `observe`, and adds to `mask` the spans that `{% generation %}` marks."""
    _prove_observing()
    with _observing(observe, mask):
        yield


def _observing(observe: Observer, mask: list[Any]) -> contextlib.AbstractContextManager[None]:
    compile_template = part("_compile_jinja_template")

    class Observed:
        def __init__(self, source: str) -> None:
            self.source, self.plain = source, compile_template(source)
            self.environment = self.plain.environment

        def render(self, **values: Any) -> str:
            observe(self.plain, self.source, values)
            blocks: list[str] = []
            with self.environment.activate_tracker(blocks, mask):
                for block in self.plain.generate(**values):  # The tracker measures the blocks so far.
                    blocks.append(block)
            return "".join(blocks)

    return _replaced("_compile_jinja_template", Observed)


@cache
def _prove_observing() -> None:
    mask: list[Any] = []
    template = "a{% generation %}b{% endgeneration %}"
    with _observing(lambda *_: None, mask):
        _prove("_compile_jinja_template", lambda: _render_alone(template) == "ab" and mask == [(1, 2)])


# A repository's code, and processors


def prove_code_package() -> None:
    """By CODE_PACKAGE the watch tells what a repository's code does, and it would otherwise see nothing."""
    _prove("TRANSFORMERS_DYNAMIC_MODULE_NAME", lambda: part("TRANSFORMERS_DYNAMIC_MODULE_NAME") == CODE_PACKAGE)


def take_code_from(folders: Mapping[str, str]) -> None:
    """The code of each of these Hub ids comes from its folder.

    A link named after the id would not do: a repository may name itself, and its tokenizer has that link.
    """
    _prove_code_requests()
    fetch = part("get_cached_module_file")

    def from_copy(repo: Any, *arguments: Any, **keywords: Any) -> Any:
        return fetch(folders.get(repo, repo), *arguments, **keywords)

    _replace("get_cached_module_file", from_copy)


def stop_before_code(note: Callable[[str, str], None]) -> None:
    """From now on a load raises Stopped where it would import code. `note` gets the repository and the file."""

    def noted(repo: Any, file: str, *_: Any, **__: Any) -> None:
        note(str(repo), file)
        raise Stopped

    _prove_code_requests()
    _replace("get_cached_module_file", noted)
    _replace("get_class_in_module", _stop)


def _prove_code_requests() -> None:
    load = part("get_class_from_dynamic_module")
    with _replaced("get_cached_module_file", _stop):
        _prove("get_cached_module_file", lambda: _is_stopped(lambda folder: load("absent.Class", folder)))


def stop_before_tokenizers() -> None:
    """From now on a load raises Stopped once it has asked for a tokenizer's files."""
    from transformers import PreTrainedTokenizerFast

    _replace("_from_pretrained", _stop)
    _prove("_from_pretrained", lambda: _is_stopped(PreTrainedTokenizerFast.from_pretrained))


def accept_any_processor_part() -> None:
    """From now on a processor takes a stand-in for a part that cannot be built."""
    from transformers import ProcessorMixin

    class Probe(ProcessorMixin):  # type: ignore[misc]
        attributes, tokenizer_class = ("tokenizer",), "AutoTokenizer"

        def __init__(self, tokenizer: object) -> None:
            super().__init__(tokenizer)

    _replace("check_argument_for_proper_class", lambda *_: None)
    _prove("check_argument_for_proper_class", lambda: Probe({}))


# What a tokenizer's class overrides

ENCODING = ("__call__", "_encode_plus", "_convert_encoding")
DECODING = ("decode", "_decode")
_ONLY_IN_4 = {"__call__": ("_call_one", "_batch_encode_plus")}
"""The further methods that a call passes through before transformers 5."""


def inherits(tokenizer: Any, methods: tuple[str, ...]) -> bool:
    """Whether these are the methods of transformers' plain Rust tokenizer. Not so where a release lacks one."""
    from transformers import PreTrainedTokenizerFast as Base

    if not isinstance(tokenizer, Base) or not all(hasattr(Base, name) for name in methods):
        return False
    return all(
        getattr(type(tokenizer), name, None) is getattr(Base, name, None) and name not in vars(tokenizer)
        for method in methods
        for name in (method, *_ONLY_IN_4.get(method, ()))
    )


def decodes_itself(tokenizer: Any) -> bool:
    """Whether the class of one of transformers' models overrides decoding."""
    own = [kind for kind in type(tokenizer).__mro__ if kind.__module__.startswith("transformers.models.")]
    if own:
        part("_decode")
    return any(name in vars(kind) for kind in own for name in (*DECODING, "batch_decode"))


def hub_id_patterns(package: Path) -> list[str]:
    """Those by which AutoTokenizer picks a class, read from the package's source. Empty where they are not found."""
    with contextlib.suppress(OSError):
        source = (package / "models/auto/tokenization_auto.py").read_text("utf-8")
        if table := re.search(r"^MODEL_IDS_TO_TOKENIZERS_BACKEND\b.*?^[\])}]", source, re.MULTILINE | re.DOTALL):
            return re.findall(r'"([^"\n]+)"', table[0])
    return []


# The import

_LAZY_TABLES = ("_class_to_module", "_object_missing_backend", "_import_structure")
_MODEL = re.compile(r"transformers[/\\]models[/\\](?!auto$|deprecated$).+")


def import_transformers() -> Any:
    """Puts off the scan of `models/`, which is a third of the import and which few loads need.

    The scan fills the tables by which `transformers.BertModel` finds its module. `AutoTokenizer` imports a model's
    package directly. So the import sees only `models/auto` and the tokenizers' modules, and the tables are completed
    when another name is missing from them. To prove that would cost the scan, so it is done only under TESTED releases.
    """
    if "transformers" not in sys.modules and _is_tested():
        try:
            return _import_without_scan()
        except AttributeError:  # A patched build. What was imported has half its tables.
            for name in [name for name in sys.modules if name.partition(".")[0] == "transformers"]:
                del sys.modules[name]
    return importlib.import_module("transformers")


def _is_tested() -> bool:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return ".".join(version("transformers").split(".")[:2]) in TESTED
    except PackageNotFoundError:
        return False


def _import_without_scan() -> Any:
    with _only_tokenizers():
        package = importlib.import_module("transformers")
        models = importlib.import_module("transformers.models")
    if not vars(package).keys() >= {*_LAZY_TABLES, "_modules", "__all__"}:
        raise AttributeError("the lazy module keeps other tables")
    scanning = importlib.import_module("transformers.utils.import_utils")
    scanning.create_import_structure_from_path.cache_clear()
    scanning.define_import_structure.cache_clear()
    _complete_on_a_miss(package, scanning, "models")
    _complete_on_a_miss(models, scanning, None)
    return package


@contextlib.contextmanager
def _only_tokenizers() -> Iterator[None]:
    scandir = os.scandir

    def shortened(path: Any = ".") -> Any:
        if isinstance(path, int) or not _MODEL.search(os.fsdecode(path)):
            return scandir(path)
        with scandir(path) as entries:
            return contextlib.nullcontext([entry for entry in entries if entry.name.startswith("tokenization_")])

    os.scandir = shortened
    try:
        yield
    finally:
        os.scandir = scandir


def _complete_on_a_miss(module: Any, scanning: Any, prefix: str | None) -> None:
    lazy: Any = type(module)
    exported = vars(module).pop("__all__")
    folder = Path(scanning.__file__).parents[1] / "models"

    def complete() -> None:
        whole = lazy(module.__name__, module.__file__, scanning.define_import_structure(folder, prefix=prefix))
        # What the package's own table lists takes precedence over a model's export, as in the plain import.
        for table in _LAZY_TABLES:
            setattr(module, table, getattr(whole, table) | getattr(module, table))
        module._modules |= whole._modules
        module.__all__ = [*dict.fromkeys([*exported, *whole.__all__])]
        module.__class__ = lazy

    class Deferred(lazy):  # type: ignore[misc]
        def __getattr__(self, name: str) -> Any:
            is_tokenizer = name.endswith(("Tokenizer", "TokenizerFast"))
            is_known = is_tokenizer or name in self._class_to_module or name in self._modules
            if name == "__all__" or not (is_known or name.startswith("__")):
                complete()
                return getattr(self, name)
            return lazy.__getattr__(self, name)

        def __dir__(self) -> list[str]:
            complete()
            return dir(self)

    module.__class__ = Deferred
