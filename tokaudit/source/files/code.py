"""What a repository's tokenizer class would do, read from its syntax tree and never run."""

import ast
import re
from collections.abc import Iterator
from functools import cached_property

from tokaudit.core.finding import Location
from tokaudit.source.files.constants import Constants, Text
from tokaudit.source.files.fallbacks import fallbacks, parameter_defaults
from tokaudit.source.files.folder import Files
from tokaudit.source.files.names import ENCODING_SETTINGS
from tokaudit.source.files.references import Reference, is_loader_config, references
from tokaudit.source.files.scopes import Assignment, Modules, Scope, dotted, imported_path, statements, targets

_CONFIGS = ("tokenizer_config.json", "config.json")
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
KIMI_PATTERN = (
    r"[\p{Han}]+"
    rf"|{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTION}"
    rf"|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTION}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


class Code:
    """What the repository's tokenizer class would do, read from its syntax tree and never run."""

    def __init__(self, files: Files) -> None:
        self._files = files

    @cached_property
    def reference(self) -> str | None:
        """The class that `auto_map` names for AutoTokenizer: "module.Class" or "org/repo--module.Class"."""
        return self._entry[0] if self._entry else None

    @cached_property
    def references(self) -> tuple[Reference, ...]:
        """Every class that the configs name for AutoTokenizer, AutoConfig, AutoProcessor or a part of a processor."""
        configs = sorted(filter(is_loader_config, self._files.names), key=lambda name: name != _CONFIGS[0])
        return tuple(each for name in configs for each in references(name, self._files.json(name)))

    @cached_property
    def tokenizer_modules(self) -> tuple[str, ...]:
        """The module of the tokenizer's class, and those that its relative imports reach."""
        return tuple(name for name in self._needed if name in self._files)

    @cached_property
    def location(self) -> Location | None:
        return self._entry[1] if self._entry else None

    @cached_property
    def file(self) -> str | None:
        """The module of that class. Another repository's is "org/repo@commit/module.py", or None if not fetched."""
        if not self.reference or self._home is None:
            return None
        return self._home + self.reference.rpartition("--")[2].rsplit(".", 1)[0].replace(".", "/") + ".py"

    def locate(self, needle: str = "") -> Location | None:
        """The class's module, at its first line that has `needle`. Without that file, the entry that names it."""
        if not self.file or self.file not in self._files:
            return self.location
        return self._files.find(self.file, needle) if needle else Location(self.file)

    @cached_property
    def trees(self) -> dict[str, ast.Module]:
        """Every Python file that parses, with those fetched from another repository."""
        return {name: tree for name in self._files.names if name.endswith(".py") and (tree := self._files.tree(name))}

    @cached_property
    def missing(self) -> tuple[str, ...]:
        """The module files that the class needs and the folder lacks. Code that was not fetched needs none."""
        return tuple(name for name in self._needed if name not in self._files)

    @cached_property
    def default_special_tokens(self) -> tuple[tuple[str, Location], ...]:
        """What the class registers when it is passed no `additional_special_tokens` or `extra_special_tokens`."""
        constants = Constants(self._modules, self._class)
        for owner in self._modules.lineage(self._class) if self._class else ():
            found: dict[str, Location] = {}
            for node, scope in self._fallbacks(owner):
                value = constants.value(node, scope)
                for token in value if isinstance(value, list) else ():
                    if isinstance(token, Text):
                        found.setdefault(token.value, token.location)
            if found:  # It passes them on, so its ancestors never reach their own.
                return tuple(found.items())
        return ()

    @cached_property
    def split_pattern(self) -> str | None:
        """tiktoken's `pat_str`, which a ranks file does not hold: from the code, else from the model's family."""
        if isinstance(pattern := self._files.get(ENCODING_SETTINGS, "pat_str"), str):
            return pattern
        return self._pattern_in_code or (KIMI_PATTERN if self._is_kimi() else None)

    @property
    def guesses_split_pattern(self) -> bool:
        """Whether `split_pattern` is the family's, since no file states one."""
        return self.split_pattern == KIMI_PATTERN and not self._pattern_in_code

    @cached_property
    def chat_framing(self) -> Location | None:
        """The class's own `apply_chat_template`, or that of an ancestor in the repository."""
        for owner in self._modules.lineage(self._class) if self._class else ():
            for method in self._modules.functions(owner):
                if method.function and method.function.name == "apply_chat_template":
                    return Location(owner.file, method.function.lineno)
        return None

    @cached_property
    def _entry(self) -> tuple[str, Location] | None:
        for name in _CONFIGS:
            legacy = name == _CONFIGS[0] and isinstance(self._files.get(name, "auto_map"), list)
            way = ("auto_map",) if legacy else ("auto_map", "AutoTokenizer")
            for keys in ((*way, 1), (*way, 0), way):  # The pair is [slow, fast].
                if (value := self._files.get(name, *keys)) and isinstance(value, str):
                    return value, self._files.locate(name, *keys)
        return None

    @cached_property
    def _home(self) -> str | None:
        """What the names of the class's modules start with."""
        repo_id, separator, _ = (self.reference or "").partition("--")
        if not separator:
            return ""
        homes = (re.match(r"([^@]+)@[0-9a-f]+/", name) for name in self._files.names)
        return next((home[0] for home in homes if home and home[1] == repo_id), None)

    @cached_property
    def _modules(self) -> Modules:
        return Modules(self.trees)

    @cached_property
    def _needed(self) -> list[str]:
        """The reference's module, then all that relative imports reach from it."""
        if not self.file:
            return []
        needed = [self.file]
        seen = set(needed)
        for name in needed:
            for imported in self._imports(name):
                if imported not in seen:
                    seen.add(imported)
                    needed.append(imported)
        return needed

    def _imports(self, name: str) -> Iterator[str]:
        # Imports under `try` or in a function count: transformers copies every one before it runs anything.
        for node in ast.walk(self.trees[name]) if name in self.trees else ():
            if isinstance(node, ast.ImportFrom) and node.level:
                for module in [node.module] if node.module else [alias.name for alias in node.names]:
                    path = imported_path(name, node.level, module)
                    package = imported_path(name, node.level, f"{node.module or ''}.__init__") + ".py"
                    if not path.startswith("..") and path.startswith(self._home or "") and module != "*":
                        yield package if package in self._files and f"{path}.py" not in self._files else f"{path}.py"

    @cached_property
    def _class(self) -> Scope | None:
        if not self.reference or not self._needed:
            return None
        return self._modules.find_class(self._needed[0], self.reference.rpartition(".")[2])

    def _fallbacks(self, owner: Scope) -> list[tuple[ast.expr, Scope]]:
        found: list[tuple[ast.expr, Scope]] = []
        for method in self._modules.functions(owner):
            if method.function and method.function.name == "__init__":
                found += [(node, owner) for node in parameter_defaults(method.function)]
                try:
                    found += [(node, method) for node in fallbacks(method.function)]
                except RecursionError:
                    continue
        return found

    @cached_property
    def _pattern_in_code(self) -> str | None:
        modules = self._modules
        roots = modules.lineage(self._class) if self._class else []
        roots += [Scope(name) for name in (self._needed or self.trees) if name in self.trees]
        if not self._class:
            roots += [
                Scope(root.file, node)
                for root in roots
                for node in modules.body(root)
                if isinstance(node, ast.ClassDef)
            ]
        scopes = [scope for root in roots for scope in (root, *modules.functions(root))]
        # What tiktoken is handed decides. A variable's name is only a hint, for code that hands it over indirectly.
        candidates = [(node, scope) for scope in scopes for node in self._pattern_arguments(scope)]
        candidates = candidates or [(node, scope) for scope in scopes for node in self._pattern_variables(scope)]
        value = Constants(modules, self._class).value(*candidates[0]) if candidates else None
        return value.value if isinstance(value, Text) else None

    def _pattern_arguments(self, scope: Scope) -> Iterator[ast.expr]:
        for statement in statements(self._modules.body(scope)):
            if isinstance(statement, Assignment | ast.Return | ast.Expr):
                for node in ast.walk(statement):
                    if isinstance(node, ast.keyword) and node.arg == "pat_str":
                        yield node.value
                    elif isinstance(node, ast.Dict):
                        pairs = zip(node.keys, node.values, strict=True)
                        yield from (v for k, v in pairs if isinstance(k, ast.Constant) and k.value == "pat_str")

    def _pattern_variables(self, scope: Scope) -> Iterator[ast.expr]:
        for statement in statements(self._modules.body(scope)):
            if isinstance(statement, Assignment) and statement.value:
                names = [(dotted(target) or "").removeprefix("self.") for target in targets(statement)]
                if any(name.lower().lstrip("_") == "pat_str" for name in names):
                    yield statement.value

    def _is_kimi(self) -> bool:
        named = "tokenization_kimi" in re.split(r"\.|--", self.reference or "")
        return named or self._files.get("config.json", "model_type") in ("kimi_k2", "kimi_k25")
