"""What the files say about the tokenizer, before any loader has interpreted them."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from tokaudit.core.finding import Location
from tokaudit.source.files import gguf, models, tekken
from tokaudit.source.files.folder import Files
from tokaudit.source.files.names import (
    ENCODING_SETTINGS,
    GGUF_TEMPLATE,
    TOKENIZER_CONFIG,
    TOKENIZER_FILE,
    is_mistral,
    lone_template,
)
from tokaudit.source.files.vocabulary import Token

_SPECIAL_FILES = (TOKENIZER_CONFIG, "special_tokens_map.json")
_SPECIAL_LISTS = ("additional_special_tokens", "extra_special_tokens")
_LOOSE_DEFAULT = "chat_template.jinja"
_NAMED_TEMPLATE = re.compile(r"additional_chat_templates/([^/]+)\.jinja")
_ID = re.compile(r"-?[0-9]{1,30}")

Keys = tuple[str | int, ...]


@dataclass(frozen=True)
class Template:
    """One copy of a chat template. Its name is `default` unless the files give it one."""

    name: str
    source: str
    location: Location
    used_by: tuple[str, ...] = field(default=(), compare=False)
    """`tokenizer` and `processor`, for each that would hold this copy. Empty for one that other copies replace."""


def _by_name(templates: Iterable[Template]) -> dict[str, Template]:
    return {each.name: each for each in reversed([*templates])}


def _members(value: Any) -> Iterator[tuple[str | int, Any]]:
    """The entries of an object or a list, each with its key. Anything else has none."""
    if isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, list):
        yield from enumerate(value)


def _content(value: Any) -> str | None:
    """The text of a token that is written as a string or as a saved AddedToken."""
    text = value.get("content") if isinstance(value, dict) else value
    return text if isinstance(text, str) else None


def _id_table(value: Any) -> dict[str, int]:
    if not isinstance(value, dict):
        return {}
    if {*map(type, value.values())} == {int}:  # The usual case needs no copy of a whole vocabulary.
        return value
    return {piece: id for piece, id in value.items() if type(id) is int}


def _added_token(id: Any, entry: Any) -> Token | None:
    if type(id) is not int or not isinstance(entry, dict) or (text := _content(entry)) is None:
        return None
    get = entry.get
    special = get("special") is True
    normalized = get("normalized", not special) is True
    return Token(
        id, text, True, special, get("lstrip") is True, get("rstrip") is True, get("single_word") is True, normalized
    )


def _mistral_precedence(name: str) -> tuple[bool, bool, list[int], str]:
    version = [int(digits) for digits in re.findall(r"\d+", name.rpartition(".")[2])]
    return name == "tekken.json", name.endswith(".json"), version, name


class Declared:
    """Entries of the wrong type are left out, and so is a file that has nothing to say on a subject."""

    def __init__(self, files: Files, held: Callable[[], Mapping[str, Mapping[str, str]]] = dict) -> None:
        """`held` gives the templates that the loaded `tokenizer` and `processor` were seen to hold, by name."""
        self._files, self._held = files, held
        self._vocabularies: dict[str, dict[str, int]] = {}

    @cached_property
    def vocabularies(self) -> dict[str, dict[str, int]]:
        """File -> piece -> id, in order of authority."""
        return {name: pieces for name in self._vocabulary_files() if (pieces := self._vocabulary(name))}

    @cached_property
    def base_file(self) -> str | None:
        """The file of `base`."""
        return next((name for name in self._vocabulary_files() if self._vocabulary(name)), None)

    @cached_property
    def base(self) -> dict[str, int]:
        """The first of `vocabularies`. The others are not parsed for it."""
        return self._vocabulary(self.base_file) if self.base_file else {}

    @cached_property
    def sentencepiece_file(self) -> str | None:
        """The one SentencePiece model. A translation model's pair gives None: neither half holds the model's ids."""
        candidates = [name for name in self._model_files if name not in ("source.spm", "target.spm")]
        whole = [name for name in candidates if self._files.pieces(name)]
        return self._the_one(whole) or (self.mistral_file if self.mistral_file in whole else None)

    @cached_property
    def ranks_file(self) -> str | None:
        """The one file of tiktoken ranks."""
        return self._the_one([name for name in self._model_files if self._files.ranks(name)])

    @cached_property
    def gguf_file(self) -> str | None:
        """The GGUF file: the target itself, or the conversion that --gguf names."""
        return next((name for name in self._files.names if name.endswith(".gguf")), None)

    @cached_property
    def is_gguf(self) -> bool:
        """Whether the GGUF file is the target. Beside a repository it is no part of what that declares."""
        return [name for name in self._files.names if name != GGUF_TEMPLATE] == [self.gguf_file]

    @cached_property
    def lone_template(self) -> str | None:
        """The Jinja file that is the whole target."""
        return lone_template(self._files.names)

    @cached_property
    def mistral_file(self) -> str | None:
        """The file for mistral-common: a Tekken file, else the versioned SentencePiece model of the latest version."""
        names = filter(is_mistral, self._files.names)
        return max(names, key=_mistral_precedence, default=None)

    @cached_property
    def tekken_file(self) -> str | None:
        """`mistral_file`, where that is a Tekken file."""
        return self.mistral_file if self.mistral_file and self.mistral_file.endswith(".json") else None

    @cached_property
    def encoding_file(self) -> str | None:
        """The name, split pattern and special tokens of a `tiktoken:NAME` target."""
        return ENCODING_SETTINGS if isinstance(self._files.get(ENCODING_SETTINGS, "pat_str"), str) else None

    @cached_property
    def sentencepiece_controls(self) -> dict[str, int]:
        pieces = self._files.pieces(self.sentencepiece_file) if self.sentencepiece_file else ()
        kinds = (models.UNKNOWN_PIECE, models.CONTROL_PIECE)
        return {models.piece_text(piece): id for id, piece in enumerate(pieces) if piece.type in kinds}

    @cached_property
    def added(self) -> dict[str, tuple[Token, ...]]:
        """File -> its table of added tokens, in the file's order."""
        tables: dict[str, list[Token]] = {}
        for name, _, token in self._added_places:
            tables.setdefault(name, []).append(token)
        return {name: tuple(tokens) for name, tokens in tables.items()}

    @cached_property
    def special(self) -> dict[str, dict[str, str]]:
        """File -> role, such as "eos_token" -> text."""
        roles: dict[str, dict[str, str]] = {}
        for name in _SPECIAL_FILES:
            for role, value in self._files.json(name).items():
                if role.endswith("_token") and not role.startswith("add_") and (text := _content(value)) is not None:
                    roles.setdefault(name, {})[role] = text
        for name in self._own_gguf:
            if named := gguf.special(self._files.gguf(name)):
                roles[name] = named
        return roles

    @cached_property
    def listed_special(self) -> dict[str, tuple[str, ...]]:
        """File -> the special tokens that it lists without a standard role."""
        lists: dict[str, dict[str, None]] = {}
        for name, _, text in self._listed_entries():
            lists.setdefault(name, {})[text] = None
        return {name: tuple(texts) for name, texts in lists.items()}

    @cached_property
    def tokenizer_class(self) -> tuple[str, Location] | None:
        """The class that a config names, and where."""
        for name in (TOKENIZER_CONFIG, "config.json"):
            if (value := self._files.get(name, "tokenizer_class")) and isinstance(value, str):
                return value, self._files.locate(name, "tokenizer_class")
        return None

    @cached_property
    def templates(self) -> tuple[Template, ...]:
        """Every copy of every chat template. Of those that share a name, a tokenizer uses the first, if any."""
        found = self._loose_templates()
        legacy, config, processor, processor_legacy = (
            [*self._embedded_templates(name)]
            for name in (_SPECIAL_FILES[1], TOKENIZER_CONFIG, "processor_config.json", "chat_template.json")
        )
        # Each source replaces the next as a whole. Every key of an old special_tokens_map.json overrides the config.
        overriding = [] if "added_tokens_decoder" in self._files.json(TOKENIZER_CONFIG) else legacy
        holders = {
            "tokenizer": _by_name(overriding or found or config),
            "processor": _by_name(
                processor or processor_legacy or sorted(found, key=lambda each: each.location.file != _LOOSE_DEFAULT)
            ),
        }
        copies = [*dict.fromkeys([*overriding, *found, *config, *processor, *processor_legacy, *legacy])]
        for holder, sources in self._held().items():
            holders[holder] = {
                name: self._copy_of(name, text, holders[holder], copies) for name, text in sources.items()
            }
            copies += [each for each in holders[holder].values() if each not in copies]
        used = [
            replace(each, used_by=tuple(holder for holder, held in holders.items() if each in held.values()))
            for each in copies
        ]
        return tuple(sorted(used, key=lambda each: "tokenizer" not in each.used_by))

    def locate(self, text: str) -> Location | None:
        """The best place where this token is declared: added tables, special lists, then the vocabulary files."""
        if place := self._places.get(text):
            return self._files.locate(place[0], *place[1])
        for name in self._vocabulary_files():
            if (id := self._vocabulary(name).get(text)) is not None:
                return self._locate_piece(name, text, id)
        return None

    @property
    def _own_gguf(self) -> tuple[str, ...]:
        return (self.gguf_file,) if self.gguf_file and self.is_gguf else ()

    @cached_property
    def _model_files(self) -> list[str]:
        return [name for name in self._files.names if models.is_model_name(name)]

    @staticmethod
    def _the_one(names: list[str]) -> str | None:
        return names[0] if len(names) == 1 else next((name for name in models.USUAL_NAMES if name in names), None)

    def _vocabulary_files(self) -> Iterator[str]:
        # A generator, so that a model file is not opened while tokenizer.json answers.
        yield from self._own_gguf
        yield TOKENIZER_FILE
        yield from filter(None, [self.tekken_file, self.sentencepiece_file, self.ranks_file])
        yield "vocab.json"
        if "bpe.codes" not in self._files:  # Beside it, vocab.txt is a table of frequencies and not of ids.
            yield "vocab.txt"

    def _vocabulary(self, name: str) -> dict[str, int]:
        if name not in self._vocabularies:
            self._vocabularies[name] = self._read_vocabulary(name)
        return self._vocabularies[name]

    def _read_vocabulary(self, name: str) -> dict[str, int]:
        files = self._files
        if name == self.gguf_file:
            return gguf.vocabulary(files.gguf(name))
        if name == self.tekken_file:
            return {text: id for id, text in self._tekken_special.items()} | tekken.ranks(files.json(name))
        if name == TOKENIZER_FILE:
            table = files.get(name, "model", "vocab")
            if isinstance(table, list):
                return {row[0]: id for id, row in enumerate(table) if type(row) is list and row and type(row[0]) is str}
            return _id_table(table)
        if name == "vocab.json":
            return _id_table(files.get(name, *self._language_keys))
        if name == "vocab.txt":
            if not files.bytes(name) or files.problem(name):
                return {}
            # Not splitlines(), which also cuts at U+2028 and others that are tokens.
            lines = files.text(name).replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")
            return {piece: id for id, piece in enumerate(lines)}
        return files.ranks(name) or models.piece_ids(files.pieces(name))

    @cached_property
    def _tekken_special(self) -> dict[int, str]:
        """Names that the file only implies must not count against a tokenizer.json that has its own."""
        file = self._files.json(self.tekken_file) if self.tekken_file else {}
        return tekken.special(file, implied=TOKENIZER_FILE not in self._files)

    @cached_property
    def _language_keys(self) -> Keys:
        """A multilingual CTC model keeps one table for each language in vocab.json."""
        language = self._files.get(TOKENIZER_CONFIG, "target_lang")
        nested = isinstance(language, str) and isinstance(self._files.get("vocab.json", language), dict)
        return (language,) if nested else ()

    def _locate_piece(self, name: str, text: str, id: int) -> Location:
        if name == self.gguf_file:
            return self._files.locate(name, gguf.TOKENS, id)
        if name == self.tekken_file:
            return self._files.locate(name, "vocab", id - tekken.first_rank_id(self._files.json(name)))
        if name == TOKENIZER_FILE:
            listed = isinstance(self._files.get(name, "model", "vocab"), list)
            return self._files.locate(name, "model", "vocab", id if listed else text)
        if name == "vocab.json":
            return self._files.locate(name, *self._language_keys, text)
        if name == "vocab.txt":
            return Location(name, id + 1)
        if name == self.ranks_file:
            rank = re.search(rf"[ \t]{id}[ \t\r]*$", self._files.text(name), re.MULTILINE)
            return Location(name, self._files.text(name).count("\n", 0, rank.start()) + 1 if rank else None)
        return Location(name)

    @cached_property
    def _added_places(self) -> list[tuple[str, Keys, Token]]:
        return list(self._added_entries())

    def _added_entries(self) -> Iterator[tuple[str, Keys, Token]]:
        for key, entry in _members(self._files.get(TOKENIZER_FILE, "added_tokens")):
            if token := _added_token(entry.get("id") if isinstance(entry, dict) else None, entry):
                yield TOKENIZER_FILE, ("added_tokens", key, "content"), token
        for key, entry in _members(self._files.get(TOKENIZER_CONFIG, "added_tokens_decoder")):
            if isinstance(key, str) and _ID.fullmatch(key) and (token := _added_token(int(key), entry)):
                yield TOKENIZER_CONFIG, ("added_tokens_decoder", key, "content"), token
        for text, id in _id_table(self._files.json("added_tokens.json")).items():
            yield "added_tokens.json", (text,), Token(id, text, added=True)
        for name in self._own_gguf:
            yield from ((name, (gguf.TOKENS, each.id), each) for each in gguf.added(self._files.gguf(name)))
        if self.tekken_file and TOKENIZER_FILE not in self._files:
            for id, text in self._tekken_special.items():
                yield self.tekken_file, ("special_tokens", id), Token(id, text, added=True, special=True)
        if self.encoding_file:
            for text, id in _id_table(self._files.get(ENCODING_SETTINGS, "special_tokens")).items():
                yield ENCODING_SETTINGS, ("special_tokens", text), Token(id, text, added=True, special=True)

    def _listed_entries(self) -> Iterator[tuple[str, Keys, str]]:
        for name in _SPECIAL_FILES:
            for listing in _SPECIAL_LISTS:
                for key, entry in _members(self._files.get(name, listing)):
                    if (text := _content(entry)) is not None:
                        yield name, (listing, key), text

    @cached_property
    def _places(self) -> dict[str, tuple[str, Keys]]:
        entries = [(name, keys, token.text) for name, keys, token in self._added_places]
        entries += self._listed_entries()
        entries += [
            (name, (role,), text) for name in _SPECIAL_FILES for role, text in self.special.get(name, {}).items()
        ]
        return {text: (name, keys) for name, keys, text in reversed(entries)}

    def _copy_of(self, name: str, source: str, expected: Mapping[str, Template], copies: list[Template]) -> Template:
        """Where a template that a loader holds is written, as nearly as that can be told."""
        alike = [each for each in (*expected.values(), *copies) if each.source == source]
        if alike:
            return next((each for each in alike if each.name == name), replace(alike[0], name=name))
        line = max(source.splitlines(), key=len, default="")[:60]
        others = (file for file in self._files.names if file.endswith((".py", ".jinja", ".j2", ".txt", "config.json")))
        places = (self._files.find(file, line) for file in others)
        return Template(name, source, next((at for at in places if at.line), Location(TOKENIZER_CONFIG)))

    def _loose_templates(self) -> list[Template]:
        """Those in files of their own, or else those of a GGUF target."""
        files = self._files
        loose = {name: match[1] for name in files.names if (match := _NAMED_TEMPLATE.fullmatch(name))}
        if self.lone_template:
            loose = {self.lone_template: "default"}
        elif self.is_gguf and GGUF_TEMPLATE in files:
            loose = {GGUF_TEMPLATE: "default"}
        elif _LOOSE_DEFAULT in files:
            named_default = {name: "default" for name in loose if loose[name] == "default"}
            loose = named_default | {_LOOSE_DEFAULT: "default"} | loose
        # transformers opens these files in text mode, which turns every line end into LF.
        found = [Template(loose[name], re.sub(r"\r\n?", "\n", files.text(name)), Location(name, 1)) for name in loose]
        for name in () if loose else self._own_gguf:
            keys = gguf.template_keys(files.gguf(name))
            found += [Template(keys[key], files.get(name, key), files.locate(name, key)) for key in keys]
        return found

    def _embedded_templates(self, file: str) -> Iterator[Template]:
        value = self._files.get(file, "chat_template")
        if isinstance(value, str):
            yield Template("default", value, self._files.locate(file, "chat_template"))
        for key, entry in _members(value):
            name, source = (entry.get("name"), entry.get("template")) if isinstance(entry, dict) else (key, entry)
            if isinstance(name, str) and isinstance(source, str):
                yield Template(name, source, self._files.locate(file, "chat_template", key, "template"))
