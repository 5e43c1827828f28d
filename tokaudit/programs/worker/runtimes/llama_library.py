"""llama.cpp's C interface, as the xllamacpp wheel exports it. Only builds whose layout is known are called."""

import ctypes
import importlib.metadata
import os
import re
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char, c_char_p, c_int32, c_size_t, c_void_p
from typing import Any

from ..backend import Unusable

DISTRIBUTION = "xllamacpp"
RELEASES = ("2026.9.10809", "2026.9.11063", "2026.10.11549")
"""Those in which `llama_model_params` is laid out as `Parameters` says. It changes every few months."""
INSTALL = 'pip install "tokaudit[gguf]"'
LOG_ERROR = 4
STRING_OVERRIDE = 3
ASSERTIONS = {"id_to_token.size() == token_to_id.size()": "two ids in tokenizer.ggml.tokens have the same token"}


class Override(ctypes.Structure):
    _fields_ = (("tag", c_int32), ("key", c_char * 128), ("padding", c_int32), ("text", c_char * 128))


class Parameters(ctypes.Structure):
    _fields_ = (
        ("devices", c_void_p * 2),
        ("modes", c_int32 * 5),
        ("hooks", c_void_p * 3),
        ("kv_overrides", POINTER(Override)),
        ("vocab_only", c_bool),
        ("flags", c_bool * 5),
        ("spare", c_char * 176),  # A larger struct must not overwrite memory before it is refused.
    )


DEFAULTS = ([-1, 1, -1, 1, 0], False, [False, True, False, False, False])
_TEXT, _IDS = POINTER(c_char), POINTER(c_int32)
_Log, _Abort = CFUNCTYPE(None, c_int32, c_char_p, c_void_p), CFUNCTYPE(None, c_char_p)
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "ggml_set_abort_callback": (c_void_p, _Abort),
    "llama_log_set": (None, _Log, c_void_p),
    "llama_model_default_params": (Parameters,),
    "llama_model_load_from_file": (c_void_p, c_char_p, Parameters),
    "llama_model_free": (None, c_void_p),
    "llama_model_get_vocab": (c_void_p, c_void_p),
    "llama_model_chat_template": (c_char_p, c_void_p, c_char_p),
    "llama_model_meta_val_str": (c_int32, c_void_p, c_char_p, _TEXT, c_size_t),
    "llama_tokenize": (c_int32, c_void_p, c_char_p, c_int32, _IDS, c_int32, c_bool, c_bool),
    "llama_token_to_piece": (c_int32, c_void_p, c_int32, _TEXT, c_int32, c_int32, c_bool),
    "llama_vocab_get_text": (c_char_p, c_void_p, c_int32),
    "llama_vocab_get_attr": (c_int32, c_void_p, c_int32),
    "llama_vocab_is_eog": (c_bool, c_void_p, c_int32),
    **{f"llama_vocab_get_add_{name}": (c_bool, c_void_p) for name in ("bos", "eos")},
    **{f"llama_vocab_{name}": (c_int32, c_void_p) for name in ("n_tokens", "bos", "eos", "eot", "sep", "pad", "mask")},
}


class Library:
    def __init__(self) -> None:
        self.c: Any = _opened()
        self._errors: list[str] = []
        # llama.cpp keeps these pointers, so they must live as long as it does.
        self._callbacks = _Log(self._log), _Abort(_last_words)
        self.c.llama_log_set(self._callbacks[0], None)
        self.c.ggml_set_abort_callback(self._callbacks[1])

    def load(self, file: str, overrides: dict[str, str]) -> int:
        """A model that holds only the file's vocabulary, with these metadata keys replaced."""
        parameters = self.c.llama_model_default_params()
        parameters.vocab_only = True
        if overrides:  # An entry without a key ends the list.
            entries = [Override(STRING_OVERRIDE, key.encode(), 0, text.encode()) for key, text in overrides.items()]
            parameters.kv_overrides = (Override * (len(entries) + 1))(*entries)
        self._errors.clear()
        if model := self.c.llama_model_load_from_file(os.fsencode(file), parameters):
            return int(model)
        raise ValueError(self._errors[0] if self._errors else "it gave no reason")

    def _log(self, level: int, message: bytes, _: object) -> None:
        if level == LOG_ERROR:
            said = message.decode(errors="replace").strip()
            self._errors.append(re.sub(r"^\w+: (?:error loading model[ \w]*: )*", "", said))


def _opened() -> ctypes.CDLL:
    try:
        wheel = importlib.metadata.distribution(DISTRIBUTION)
    except importlib.metadata.PackageNotFoundError:
        raise Unusable(f"Tokenizing with a GGUF file needs llama.cpp: {INSTALL}") from None
    which = f"{DISTRIBUTION} {wheel.version}"
    if wheel.version.partition("+")[0] not in RELEASES:
        raise Unusable(f"The C interface of llama.cpp in {which} is unknown to tokaudit. For a known one: {INSTALL}")
    try:
        # Importing the package would add nothing but time.
        (binary,) = [file for file in wheel.files or () if file.match("xllamacpp/xllamacpp.*") and _is_binary(file)]
        library = ctypes.CDLL(str(binary.locate()))
        for name, (result, *arguments) in SIGNATURES.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, arguments
    except (AttributeError, OSError, ValueError) as error:
        raise Unusable(f"llama.cpp cannot be called in this build of {which} ({error}). Use Linux.") from None
    defaults = library.llama_model_default_params()
    if (list(defaults.modes), defaults.vocab_only, list(defaults.flags)) != DEFAULTS:
        raise Unusable(f"This build of {which} has an unknown layout of llama_model_params. Reinstall it: {INSTALL}")
    return library


def _is_binary(file: importlib.metadata.PackagePath) -> bool:
    return file.suffix in (".so", ".pyd")


def _last_words(message: bytes) -> None:
    """The parent quotes a dead worker's last line, which would otherwise be a frame of a backtrace."""
    said = re.sub(r"^\S+:\d+: ", "", " ".join(message.decode(errors="replace").split()))
    cause = next((f" because {cause}" for assertion, cause in ASSERTIONS.items() if assertion in said), "")
    os.write(2, f"llama.cpp aborted{cause}: {said}\n".encode())
