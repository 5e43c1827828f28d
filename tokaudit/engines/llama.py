"""The recipe for llama.cpp on a GGUF file."""

from collections.abc import Mapping
from typing import Any

from tokaudit.engines.engine import LoadFailure
from tokaudit.engines.recipes import Recipe
from tokaudit.engines.worker.llama_library import RELEASES, Unusable
from tokaudit.snapshot.model import Snapshot

NAME = "llama.cpp"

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
_CHAT = """\
    def text(self, id):
        return self.c.llama_vocab_get_text(self.vocab, id).decode() if id >= 0 else ""
    def render(self, messages, **keywords):
        from transformers.utils.chat_template_utils import render_jinja_template
        bos, eos = self.text(self.c.llama_vocab_bos(self.vocab)), self.text(self.c.llama_vocab_eos(self.vocab))
        source = self.c.llama_model_chat_template(self.model, None).decode(errors="replace")
        keywords = {"chat_template": source, "bos_token": bos, "eos_token": eos, **keywords}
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


def recipe(snapshot: Snapshot, file: str, metadata: Mapping[str, Any]) -> Recipe:
    kind = metadata.get("tokenizer.ggml.model")
    adds_space = kind == "bert" or metadata.get("tokenizer.ggml.add_space_prefix", kind == "llama") is True
    setup = _SETUP.format(
        release=RELEASES[-1],
        file=file,
        override="" if _architecture_matters(metadata) else _OVERRIDE,
        unprefixed='.removeprefix(b" ")' * adds_space,
        chat=_CHAT * bool(metadata.get("tokenizer.chat_template")),
    )
    return Recipe(NAME, NAME, {"file": str(snapshot.folder / file)}, "llama", setup, _EXPRESSIONS, file)


def _architecture_matters(metadata: Mapping[str, Any]) -> bool:
    """llama.cpp gives the mask token of some encoders flags of its own. With no architecture, it refuses the file."""
    name = metadata.get("general.architecture")
    return not isinstance(name, str) or name == "llama" or "bert" in name


def refusal(failure: LoadFailure) -> str | None:
    """What to install, where a load failed because this machine has no usable llama.cpp."""
    before, _, reason = failure.message.partition(f"{Unusable.__name__}: ")
    return None if before else reason
