"""The places where a repository's Python can do more than tokenize, from its syntax trees."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from tokaudit import Location

from . import code_capabilities as known
from .code_names import IMPORTERS, Names, resolved

_SAVING = {"save_vocabulary", "save_pretrained", "_save_pretrained", "to_json_file"}
_LOADING = {"__init__", "__new__", "__post_init__", "__init_subclass__", "from_pretrained", "from_dict"}
_DOWNLOADS = {"requests.get", "httpx.get", "urllib.request.urlopen"}
_DOWNLOAD_KEYWORDS = {"stream", "timeout", "follow_redirects", "allow_redirects"}
_OWN_REPOSITORY = "pretrained_model_name_or_path"
_PATH_KEYWORDS = ("file", "path", "name", "filename", "src", "dst", "tiktoken_bpe_file")
_PAYLOAD_CHARACTERS = 24
_OFF_SCREEN_COLUMN = 200
Use = tuple[str, str]
"""A capability, and the name or call that gives it."""


@dataclass(frozen=True)
class Site:
    capability: str
    what: str
    at: Location


def sites(trees: Mapping[str, ast.Module], processors: Collection[str] = ()) -> list[Site]:
    """`processors` are the modules that prepare pictures and sound, which callers may give by address."""
    found = {
        Site(capability, what, Location(file, getattr(node, "lineno", None)))
        for file, names in resolved(trees).items()
        for finder in [_SiteFinder(names, file in processors)]
        for node in names.nodes
        for capability, what in finder.uses(node)
    }
    return sorted(found, key=lambda site: (site.at.file, site.at.line or 0, site.capability, site.what))


class _SiteFinder:
    def __init__(self, names: Names, is_processor: bool) -> None:
        self.names, self._is_processor = names, is_processor
        self._saving = _saving_functions(names, is_processor)
        self._returns: dict[str, list[ast.AST]] = {}
        for node in names.nodes:
            if isinstance(node, ast.Return) and (function := next(names.functions_around(node), None)):
                self._returns.setdefault(function.name, []).append(node)

    def uses(self, node: ast.AST) -> Iterator[Use]:
        if isinstance(node, ast.stmt) and node.col_offset > _OFF_SCREEN_COLUMN:
            yield "hidden", "a statement pushed off the screen"
        if isinstance(node, ast.Constant | ast.BinOp) and not isinstance(self.names.parents[node], ast.Expr):
            if known.SECRET_FILE.search(text := self.names.text(node) or "") and not re.search(r"\s", text):
                yield "secret", text[:80]
        elif isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call):
            if isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
                yield from self._reference(node)
            if isinstance(node, ast.Call):
                yield from self._call(node)

    def _reference(self, node: ast.expr) -> Iterator[Use]:
        """A mention counts like a call, since the function may be handed to a thread or to `map`."""
        parent = self.names.parents[node]
        if isinstance(node, ast.Attribute) and node.attr in known.INTERNALS:
            yield "eval", node.attr
        call = parent if isinstance(parent, ast.Call) and parent.func is node else None
        for name in self.names.meanings(node):
            if name in known.ENVIRONMENT:
                yield from self._environment(node, name)
            if isinstance(parent, ast.Attribute) or known.HARMLESS.match(name) or _made_safe(name, call):
                continue
            if name.startswith("builtins.") and self._is_parameter(node):
                continue
            if name in _DOWNLOADS and call and self._downloads_an_input(call):
                continue
            if name in IMPORTERS and not (call and call.args and self.names.text(call.args[0])):
                yield "eval", f"{_short(name)} of a computed name"
            for capability, pattern in known.BY_CAPABILITY.items():
                if pattern.match(name):
                    decoder = self._decoder_behind(call) if call and capability in ("eval", "pickle") else None
                    yield ("payload", f"{_short(name)} of {decoder}") if decoder else (capability, _short(name))

    def _call(self, call: ast.Call) -> Iterator[Use]:
        called = self.names.meanings(call.func)
        method = call.func.attr if isinstance(call.func, ast.Attribute) else ""
        if "builtins.getattr" in called and len(call.args) > 1 and self.names.text(call.args[1]) is None:
            for owner in self.names.meanings(call.args[0]) & {"os", "builtins", "sys", "importlib", "shutil", "pickle"}:
                yield "eval", f"getattr of a computed name in {owner}"
        decoder = self._decoder(call)
        if decoder and call.args and len(self.names.text(call.args[0]) or "") >= _PAYLOAD_CHARACTERS:
            yield "hidden", f"{decoder} of a string in the code"
        trusts = any(each.arg == "trust_remote_code" and _is(each.value, True) for each in call.keywords)
        if trusts and not self._loads_own_part(call):
            yield "eval", f"{method or 'a call'} with trust_remote_code=True"
        if method == "from_pretrained" and call.args:
            source = self.names.text(call.args[0]) or ""
            if re.fullmatch(r"\w[\w.-]{0,95}/[\w.-]{1,96}", source):
                yield "network", f"from_pretrained of {source}"
        yield from self._file_access(call, called, method)

    def _file_access(self, call: ast.Call, called: set[str], method: str) -> Iterator[Use]:
        paths = [*call.args, *(each.value for each in call.keywords if each.arg in _PATH_KEYWORDS)]
        for name in called:
            if known.OPENERS.match(name):
                yield from self._file(call, _short(name), paths[:1], self._writes(call, 1))
            elif known.WRITERS.match(name) or known.READERS.match(name):
                yield from self._file(call, name, paths[:2], bool(known.WRITERS.match(name)))
        if isinstance(call.func, ast.Attribute) and not called:
            if method in known.WRITING_METHODS | known.READING_METHODS:
                yield from self._file(call, method, [call.func.value], method in known.WRITING_METHODS)
            elif method == "open":
                yield from self._file(call, method, [call.func.value], self._writes(call, 0))

    def _downloads_an_input(self, call: ast.Call) -> bool:
        """Whether a processor fetches an address as its caller gave it, and sends nothing along."""
        around = list(self.names.functions_around(call))
        if not self._is_processor or not around or any(each.name in _LOADING for each in around):
            return False
        if len(call.args) != 1 or not {each.arg for each in call.keywords} <= _DOWNLOAD_KEYWORDS:
            return False
        address = call.args[0]
        while isinstance(address, ast.Subscript):
            address = address.value
        return isinstance(address, ast.Name) and address.id not in ("self", "cls") and not self._has_own_address

    @cached_property
    def _has_own_address(self) -> bool:
        """Whether the module spells a host, apart from its documentation and messages, that it could pass itself."""
        texts = (
            self.names.text(node) or ""
            for node in self.names.nodes
            if isinstance(node, ast.Constant | ast.BinOp) and not isinstance(self.names.parents[node], ast.Expr)
        )
        return any(re.fullmatch(r"(?:https?|ftp)://\S+", text) for text in texts)

    def _loads_own_part(self, call: ast.Call) -> bool:
        """The repository that is being loaded is trusted already, and its classes are read."""
        match call:
            case ast.Call(func=ast.Attribute(attr="from_pretrained", value=ast.Name(id=loader)), args=[source, *_]):
                is_own = isinstance(source, ast.Name) and source.id == _OWN_REPOSITORY
                is_own = is_own and not self.names.values.get(_OWN_REPOSITORY)
                return is_own and self._is_processor and "Model" not in loader
        return False

    def _file(self, call: ast.Call, name: str, paths: list[ast.expr], writes: bool) -> Iterator[Use]:
        place = next(filter(None, map(self._outside_place, paths)), None)
        if place and known.URL.match(place):
            yield "network", f"{name} of {place}"
        elif place and not known.SECRET_FILE.search(place):
            yield "write" if writes else "read", f"{name} of {place}"
        elif writes and (place or not any(each.name in self._saving for each in self.names.functions_around(call))):
            yield "write", name

    def _outside_place(self, path: ast.expr) -> str | None:
        """What shows that a path is neither the tokenizer's own nor the caller's choice."""
        for node in self.names.sources(path):
            parent = self.names.parents.get(node)
            if any(map(known.HOME.match, self.names.meanings(node))):
                return "the home folder or Python's own"
            if isinstance(node, ast.Constant) and (text := self.names.text(node)):
                appended = isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Add) and parent.right is node
                appended |= isinstance(parent, ast.JoinedStr) and parent.values[0] is not node
                if known.URL.match(text) or (known.OUTSIDE.match(text) and not appended):
                    return text[:80]
                if text == "HOME":
                    return "the home folder"
        return None

    def _writes(self, call: ast.Call, position: int) -> bool:
        modes = [*call.args[position : position + 1], *(k.value for k in call.keywords if k.arg in ("mode", "flags"))]
        for node in (node for mode in modes for node in self.names.sources(mode)):
            if re.fullmatch(r"[rbt]*[wax+][bt+]*", self.names.text(node) or ""):
                return True
            if self.names.meanings(node) & {"os.O_WRONLY", "os.O_RDWR", "os.O_CREAT"}:
                return True
        return False

    def _environment(self, node: ast.expr, name: str) -> Iterator[Use]:
        user = self.names.parents[node]
        if isinstance(user, ast.Attribute) and user.attr in ("get", "pop", "setdefault"):
            user = self.names.parents[user]
        match user:
            case ast.Assign(value=value) if value is node:  # an alias, whose uses are judged
                return
            case ast.Subscript(slice=key) | ast.Call(args=[key, *_]) | ast.Compare(left=key):
                if variable := self.names.text(key):
                    if known.SECRET_VARIABLE.search(variable):
                        yield "secret", f"the variable {variable[:80]}"
                    return
        yield "secret", f"any variable, through {name}"

    def _decoder(self, node: ast.AST) -> str | None:
        if not isinstance(node, ast.Call):
            return None
        if isinstance(node.func, ast.Attribute) and node.func.attr == "fromhex":
            return "fromhex"
        return min(filter(known.DECODERS.match, self.names.meanings(node.func)), default=None)

    def _decoder_behind(self, call: ast.Call) -> str | None:
        for argument in call.args[:1]:
            nodes = list(self.names.sources(argument))
            returned = [each for node in nodes for each in self._returns.get(_called_name(node), ())][:4]
            for node in [*nodes, *(node for each in returned for node in self.names.sources(each))]:
                if decoder := self._decoder(node) or ("chr" if "builtins.chr" in self.names.meanings(node) else None):
                    return decoder
        return None

    def _is_parameter(self, node: ast.expr) -> bool:
        if not isinstance(node, ast.Name) or node.id in self.names.aliases:
            return False
        signatures = (function.args for function in self.names.functions_around(node))
        return any(each.arg == node.id for args in signatures for each in (*args.args, *args.kwonlyargs))


def _saving_functions(names: Names, is_processor: bool) -> set[str]:
    """The methods that transformers calls to save, and the functions that only they call."""
    callers: dict[str, set[str]] = {}
    for node in names.nodes:
        if name := _called_name(node):
            callers.setdefault(name, set()).add(next((each.name for each in names.functions_around(node)), ""))
    saving = set(_SAVING)
    if is_processor:  # It may offer its caller a method such as save_audio.
        defined = {node.name for node in names.nodes if isinstance(node, ast.FunctionDef)}
        saving |= {name for name in defined - callers.keys() if name.startswith("save_")}
    for _ in range(4):
        saving |= {name for name, among in callers.items() if among <= saving}
    return saving


def _called_name(node: ast.AST) -> str:
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name
    return ""


def _made_safe(name: str, call: ast.Call | None) -> bool:
    """Whether a loader that can run code is told not to."""
    if not call:
        return False
    keywords = {each.arg: each.value for each in call.keywords}
    if name == "numpy.load":
        return len(call.args) < 3 and ("allow_pickle" not in keywords or _is(keywords["allow_pickle"], False))
    if name.startswith("yaml.load"):
        loader = keywords.get("Loader", call.args[1] if len(call.args) > 1 else None)
        return str(getattr(loader, "attr", getattr(loader, "id", ""))).endswith(("SafeLoader", "BaseLoader"))
    return name == "torch.load" and _is(keywords.get("weights_only"), True)


def _is(node: ast.expr | None, value: bool) -> bool:
    return isinstance(node, ast.Constant) and node.value is value


def _short(name: str) -> str:
    return name.removeprefix("builtins.")
