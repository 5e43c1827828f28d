"""The real llama.cpp on the vocabulary of a GGUF file."""

import contextlib
import ctypes
import operator
from collections.abc import Mapping
from typing import Any

from ..backend import Backend
from ..runtime import Plan, Repository, Runtime, Traits
from ..templating import Chatting, time_limit
from ..transformers_internals import BrokenHook, import_statement, part
from .llama_library import DISTRIBUTION, RELEASES, Library

UNKNOWN, CONTROL, USER_DEFINED, LSTRIP, RSTRIP = 1, 8, 16, 128, 256
"""Bits of `llama_token_attr`."""
ROLES = ("bos", "eos", "eot", "sep", "pad", "mask")
PRE = "tokenizer.ggml.pre"

_SETUP = """\
import ctypes as C
import xllamacpp
# llama.cpp's C interface, from: pip install xllamacpp=={release}
class Params(C.Structure):
    _fields_ = [("before", C.c_void_p * 8), ("overrides", C.c_char_p), ("vocab_only", C.c_bool), ("rest", C.c_bool * 7)]
class Llama:
    def __init__(self, file):
        c = self.c = C.CDLL(xllamacpp.xllamacpp.__file__)
        self.quiet = C.CFUNCTYPE(None, C.c_int, C.c_char_p, C.c_void_p)(lambda at, line, _: at == 4 and print(line))
        c.llama_log_set(self.quiet, None)
        c.llama_model_default_params.restype = Params
        c.llama_model_load_from_file.restype = c.llama_model_get_vocab.restype = C.c_void_p
        c.llama_vocab_get_text.restype = c.llama_model_chat_template.restype = C.c_char_p
        c.llama_vocab_get_add_bos.restype = c.llama_vocab_is_eog.restype = C.c_bool
        params = c.llama_model_default_params()
        params.vocab_only = True{override}
        self.model = C.c_void_p(c.llama_model_load_from_file(bytes(file), params))
        assert self.model, "llama.cpp refuses the file"
        self.vocab = C.c_void_p(c.llama_model_get_vocab(self.model))
    def encode(self, text, add_special_tokens=True, split_special_tokens=False, **_):
        raw, flags = text.encode(), (add_special_tokens, not split_special_tokens)
        ids = (C.c_int32 * -self.c.llama_tokenize(self.vocab, raw, len(raw), None, 0, *flags))()
        return ids[: self.c.llama_tokenize(self.vocab, raw, len(raw), ids, len(ids), *flags)]
    def decode(self, ids, skip_special_tokens=False, **_):
        raw, piece, known = b"", C.create_string_buffer(65536), range(self.c.llama_vocab_n_tokens(self.vocab))
        for id in ids:
            size = self.c.llama_token_to_piece(self.vocab, known[id], piece, len(piece), 0, not skip_special_tokens)
            raw += piece[:size]
        return raw{unprefixed}.decode(errors="replace")
{chat}llama = Llama(folder / {file!r})"""
_OVERRIDE = """
        # The vocabulary does not depend on the architecture, which may be newer than this build.
        params.overrides = b"\\3\\0\\0\\0" + b"general.architecture".ljust(132, b"\\0") + b"llama".ljust(392, b"\\0")"""
_CHAT = f"""\
    def text(self, id):
        return self.c.llama_vocab_get_text(self.vocab, id).decode() if id >= 0 else ""
    def render(self, messages, **keywords):
        {import_statement("render_jinja_template")}
        bos, eos = self.text(self.c.llama_vocab_bos(self.vocab)), self.text(self.c.llama_vocab_eos(self.vocab))
        source = self.c.llama_model_chat_template(self.model, None).decode(errors="replace")
        keywords = {{"chat_template": source, "bos_token": bos, "eos_token": eos, **keywords}}
        return render_jinja_template([messages], **keywords)[0][0]
    def chat(self, messages, **keywords):
        bos = self.text(self.c.llama_vocab_bos(self.vocab)) * self.c.llama_vocab_get_add_bos(self.vocab)
        return self.encode(self.render(messages, **keywords).removeprefix(bos))
"""
_EXPRESSIONS = {
    "call": "{tok}.encode({input}{keywords})",
    "decode": "{tok}.decode({input}{keywords})",
    "render": "{tok}.render({input})",
    "chat": "{tok}.chat({input})",
    "chat_text": "{tok}.encode({tok}.render({input}){keywords})",
}


class LlamaFile(Chatting, Backend):
    def __init__(self, file: str) -> None:
        self.library, self.file = Library(), file
        self.c = self.library.c
        self.overrides: dict[str, str] = {}
        try:
            self.model = self.library.load(file, {})
        except ValueError as error:
            if "unknown model architecture" not in str(error):
                raise
            # A model newer than this build still has a vocabulary that it can read.
            self.overrides = {"general.architecture": "llama"}
            self.model = self.library.load(file, self.overrides)
        self.vocab = self.c.llama_model_get_vocab(self.model)
        self.size: int = self.c.llama_vocab_n_tokens(self.vocab)
        self.kind = self._metadata("tokenizer.ggml.model")
        if self.kind in ("none", "no_vocab"):
            raise ValueError(f'tokenizer.ggml.model is "{self.kind}", so the file has no vocabulary')
        prefix = self._metadata("tokenizer.ggml.add_space_prefix")
        self.adds_space = self.kind == "bert" or (prefix == "true" if prefix else self.kind == "llama")
        self.template = (self.c.llama_model_chat_template(self.model, None) or b"").decode(errors="replace")
        self.roles = self._roles()
        self._trial: tuple[str, int] | None = None
        if self.template:  # Here, since loading has a longer time limit than one input.
            with contextlib.suppress(BrokenHook):  # That blocks only what renders.
                part("render_jinja_template")

    def describe(self) -> dict[str, Any]:
        c, vocab = self.c, self.vocab
        attributes = {id: c.llama_vocab_get_attr(vocab, id) for id in range(self.size)}
        added: list[dict[str, Any]] = [
            {
                "id": id,
                "text": self._text(id),
                "special": bool(bits & (UNKNOWN | CONTROL)),
                "lstrip": bool(bits & LSTRIP),
                "rstrip": bool(bits & RSTRIP),
            }
            for id, bits in attributes.items()
            if bits & (UNKNOWN | CONTROL | USER_DEFINED)
        ]
        stops = {id for id in (*(token["id"] for token in added), *self.roles.values()) if self._stops(id)}
        return {
            "class_name": "llama.cpp",
            "added": added,
            "roles": {role: {"id": id, "text": self._text(id)} for role, id in self.roles.items()},
            "special_ids": [token["id"] for token in added if token["special"]],
            "has_chat": bool(self.template),
            "settings": {
                "add_bos_token": c.llama_vocab_get_add_bos(vocab),
                "add_eos_token": c.llama_vocab_get_add_eos(vocab),
                "add_prefix_space": self.adds_space,
                **{f"stops_at_{id}": True for id in sorted(stops)},
            },
        }

    def token_ids(self) -> dict[str, int]:
        return {self._text(id): id for id in range(self.size)}

    def call(
        self,
        text: str,
        add_special_tokens: bool = True,
        split_special_tokens: bool = False,
        pre: str | None = None,
        **_: Any,
    ) -> list[int]:
        """With `pre`, as if the file named that pre-tokenizer."""
        vocab, raw = self._with_pre(pre) if pre else self.vocab, text.encode()
        room = len(raw) + 8
        while True:
            ids = (ctypes.c_int32 * room)()
            count = self.c.llama_tokenize(vocab, raw, len(raw), ids, room, add_special_tokens, not split_special_tokens)
            if count >= 0:
                return list(ids[:count])
            room = -count

    def decode(self, ids: list[int], skip_special_tokens: bool = False, **_: Any) -> str:
        """The pieces joined, as generation and llama-server give them. `llama_detokenize` also tidies up spaces."""
        raw = b"".join([self._piece(id, not skip_special_tokens) for id in ids])
        return raw.removeprefix(b" " * self.adds_space).decode(errors="replace")

    def render(self, conversation: dict[str, Any]) -> str:
        render_jinja_template = part("render_jinja_template")
        keywords = {"chat_template": self.template, **self.template_tokens(), **conversation}
        with time_limit(keywords["chat_template"], conversation):
            return str(render_jinja_template([keywords.pop("messages")], **keywords)[0][0])

    def chat(self, conversation: dict[str, Any]) -> list[int]:
        """As llama-server does it: a BOS that the template wrote gives way to the one that the vocabulary adds."""
        bos = self.template_tokens()["bos_token"] * self.c.llama_vocab_get_add_bos(self.vocab)
        return self.call(self.render(conversation).removeprefix(bos))

    def _roles(self) -> dict[str, int]:
        ids = {f"{role}_token": getattr(self.c, f"llama_vocab_{role}")(self.vocab) for role in ROLES}
        unknown = self._metadata("tokenizer.ggml.unknown_token_id")
        ids["unk_token"] = int(unknown) if unknown.isdecimal() else {"llama": 0, "bert": 100}.get(self.kind, -1)
        return {role: id for role, id in ids.items() if 0 <= id < self.size}

    def template_tokens(self) -> dict[str, str]:
        return {role: self._text(self.roles[role]) if role in self.roles else "" for role in ("bos_token", "eos_token")}

    def _stops(self, id: int) -> bool:
        return bool(self.c.llama_vocab_is_eog(self.vocab, id))

    def _with_pre(self, pre: str) -> Any:
        if not self._trial or self._trial[0] != pre:
            if self._trial:
                self.c.llama_model_free(self._trial[1])
                self._trial = None
            self._trial = pre, self.library.load(self.file, self.overrides | {PRE: pre})
        return self.c.llama_model_get_vocab(self._trial[1])

    def _metadata(self, key: str) -> str:
        value = ctypes.create_string_buffer(256)
        self.c.llama_model_meta_val_str(self.model, key.encode(), value, len(value))
        return value.value.decode(errors="replace")

    def _text(self, id: int) -> str:
        return str(self.c.llama_vocab_get_text(self.vocab, id).decode(errors="surrogateescape"))

    def _piece(self, id: int, special: bool) -> bytes:
        if not 0 <= operator.index(id) < self.size:  # llama.cpp would abort, and each abort costs a reload.
            raise IndexError(f"llama.cpp has no token {id}")
        room = 64
        while True:
            piece = ctypes.create_string_buffer(room)
            if (count := self.c.llama_token_to_piece(self.vocab, id, piece, room, 0, special)) >= 0:
                return piece.raw[:count]
            room = -count


def _plan(repository: Repository) -> Plan | None:
    if not (file := repository.declared.gguf_file):
        return None
    metadata = repository.files.gguf(file)
    kind = metadata.get("tokenizer.ggml.model")
    adds_space = kind == "bert" or metadata.get("tokenizer.ggml.add_space_prefix", kind == "llama") is True
    setup = _SETUP.format(
        release=RELEASES[-1],
        file=file,
        override="" if _architecture_matters(metadata) else _OVERRIDE,
        unprefixed='.removeprefix(b" ")' * adds_space,
        chat=_CHAT * bool(metadata.get("tokenizer.chat_template")),
    )
    return Plan(file=file, variable="llama", setup=setup, expressions=_EXPRESSIONS, alone=repository.declared.is_gguf)


def _architecture_matters(metadata: Mapping[str, Any]) -> bool:
    """llama.cpp gives the mask token of some encoders flags of its own. With no architecture, it refuses the file."""
    name = metadata.get("general.architecture")
    return not isinstance(name, str) or name == "llama" or "bert" in name


LLAMA_CPP = Runtime(
    name="llama.cpp",
    plan=_plan,
    backend=LlamaFile,
    traits=Traits(
        sized_by_highest_id=True,
        chooses_stops=True,
        is_conversion=True,
        split_switch=("pass", "parse_special=false"),
        remedy="Check tokenizer.ggml.model, tokenizer.ggml.pre and the token types in {}, and convert it again.",
    ),
    extra="gguf",
    package=DISTRIBUTION,
)
