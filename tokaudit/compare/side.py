"""One of the two sides: what its program and its files say, in forms that can be compared."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from textwrap import indent
from typing import Any, TypeGuard

from tokaudit.core.finding import Witness
from tokaudit.facts.audit import Audit
from tokaudit.programs.failure import Failure
from tokaudit.programs.probing.snippets import printing
from tokaudit.programs.probing.witnesses import MOST_PIECES, joined
from tokaudit.programs.program import Program
from tokaudit.programs.tokenizer import Tokenizer
from tokaudit.source.files.models import piece_text
from tokaudit.source.files.names import TOKENIZER_FILE

Frame = tuple[tuple[int, ...], tuple[int, ...]]
"""The ids that go before a text, and those that go after it."""
Merge = tuple[str, str]

_GGUF = "tokenizer.ggml."
_FLAGS = ("special", "lstrip", "rstrip", "single_word", "normalized")
_CONVENTIONS = ("model_max_length", "padding_side", "truncation_side", "split_special_tokens", "keys")


@dataclass(frozen=True)
class Side:
    audit: Audit
    """The files that the program was loaded from. Two loaders of one target share it."""
    program: Program
    name: str = ""
    """For witnesses, where the name of the program's path would not tell the sides apart."""
    release: str | None = None
    """That of transformers, where the sides run under different ones."""

    @property
    def label(self) -> str:
        return self.name or self.program.path.name

    @property
    def title(self) -> str:
        """For the rows of a witness that are not ids."""
        return self.name or self.program.name

    @property
    def speller(self) -> Program:
        """What names its ids. Those of a server are spelled as the model reads them."""
        return self.audit.tokenizer if self.program.traits.is_served else self.program

    def roundtrip(self, text: str) -> str | Failure:
        """What its ids for a text stand for."""
        (ids,) = self.program.encode([text])
        return ids if isinstance(ids, Failure) else self.speller.decode([ids], may_fail=True)[0]

    @property
    def is_random(self) -> bool:
        return isinstance(self.program, Tokenizer) and bool(self.audit.randomness(self.program))

    @property
    def format(self) -> str:
        """The library that reads its files."""
        return self.program.recipe.library

    @property
    def is_lone_template(self) -> bool:
        return self.audit.snapshot.is_lone_template

    def frame(self, text: str) -> Frame | None:
        """None where the ids of the text itself are not among those that it gets with BOS and EOS."""
        program = self.program
        bare, framed = (path.encode([text], may_fail=True)[0] for path in (program.path.bare, program.path))
        if isinstance(bare, Failure) or isinstance(framed, Failure):
            return None
        start = next((at for at in range(len(framed) + 1) if framed[at : at + len(bare)] == bare), None)
        return None if start is None else (tuple(framed[:start]), tuple(framed[start + len(bare) :]))

    def frame_by_piece(self, text: str) -> tuple[tuple[str, ...], ...] | None:
        frame, pieces = self.frame(text), self.speller.pieces
        return frame and tuple(tuple(pieces.get(id, str(id)) for id in ids) for ids in frame)

    @cached_property
    def settings(self) -> dict[str, str]:
        """Name -> the `repr` of each role's token, and of what else decides the inputs that a model gets."""
        program = self.program
        conventions = program.conventions("a") if isinstance(program, Tokenizer) and not program.is_native else {}
        known = {} if isinstance(conventions, Failure) else conventions
        roles = {role: repr(token.text) for role, token in program.roles.items()}
        # A worker turns these off, so that they hide no other difference.
        saved = ("truncation", "padding") if program.traits.is_reference and program.file else ()
        limits = {name: repr(self.audit.files.get(str(program.file), name)) for name in saved}
        return roles | limits | {name: known[name] for name in _CONVENTIONS if name in known}

    @cached_property
    def merges(self) -> dict[str, list[Merge]]:
        """File -> its merges, in order of authority."""
        files = self.audit.files
        lines = files.text("merges.txt").replace("\r\n", "\n").split("\n")
        lists = {
            self.audit.declared.gguf_file or "": self._metadata.get(f"{_GGUF}merges"),
            TOKENIZER_FILE: files.get(TOKENIZER_FILE, "model", "merges"),
            "merges.txt": lines[lines[0].startswith("#version") :],
        }
        return {file: merges for file, rows in lists.items() if (merges := _merges(rows))}

    @cached_property
    def scores(self) -> dict[str, dict[str, float]]:
        """Kind of file -> piece -> score. Scores order a SentencePiece model as ranks order merges."""
        files, metadata = self.audit.files, self._metadata
        model = self.audit.declared.sentencepiece_file
        tokens, scores = metadata.get(f"{_GGUF}tokens"), metadata.get(f"{_GGUF}scores")
        tables = {
            "tokenizers": files.get(TOKENIZER_FILE, "model", "vocab"),
            "sentencepiece": [
                (piece_text(piece), getattr(piece, "score", None)) for piece in files.pieces(model or "")
            ],
            "gguf": list(zip(tokens, scores, strict=False)) if _is_list(tokens) and _is_list(scores) else [],
        }
        return {kind: dict(filter(_is_score, rows)) for kind, rows in tables.items() if _is_list(rows)}

    @property
    def roles(self) -> dict[str, Any]:
        return {role: {"token": token.text, "id": token.id} for role, token in self.program.roles.items()}

    @property
    def stops(self) -> dict[str, Any]:
        files = self.audit.files
        keys = [
            (file, f"{role}_token_id") for file in ("config.json", "generation_config.json") for role in ("bos", "eos")
        ]
        return {f"{key} in {file}": _finite(files.get(file, key)) for file, key in keys if files.json(file)}

    @property
    def flags(self) -> dict[str, list[str]]:
        """Added token -> the flags that are set on it."""
        return {token.text: [flag for flag in _FLAGS if getattr(token, flag)] for token in self.program.added}

    @cached_property
    def pipeline(self) -> dict[str, Any]:
        """Whatever turns text into ids and back, besides the vocabulary."""
        tokenizer, saved = self.program, self.audit.files.json(TOKENIZER_FILE)
        steps: dict[str, Any] = {"class": tokenizer.class_name, **tokenizer.pipeline, **tokenizer.settings}
        if pattern := self.audit.code.split_pattern:
            steps["split pattern"] = pattern
        # A class may override the file's steps, which servers that read the file still obey.
        for key in ("normalizer", "pre_tokenizer", "post_processor", "decoder", "truncation", "padding"):
            if saved:
                steps[f"{key} in {TOKENIZER_FILE}"] = saved.get(key)
        if isinstance(model := saved.get("model"), dict):
            steps[f"model in {TOKENIZER_FILE}"] = {key: model[key] for key in model if key not in ("vocab", "merges")}
        for key, value in self._metadata.items():
            if key.startswith(_GGUF) and isinstance(value, str | int) and not key.endswith("_token_id"):
                steps[key] = value
        return {name: _finite(value) for name, value in steps.items()}

    @property
    def templates(self) -> dict[str, str]:
        return {template.name: template.source for template in reversed(self.audit.declared.templates)}

    @property
    def _metadata(self) -> Mapping[str, Any]:
        return self.audit.files.gguf(file) if (file := self.audit.declared.gguf_file) else {}


def keeps(text: str, decoded: str | Failure) -> bool:
    """Whether a text came back. Decomposed text may come back composed."""
    return isinstance(decoded, str) and decoded in (text, unicodedata.normalize("NFC", text))


def side_by_side(sides: Sequence[Side], first: Witness, second: Witness) -> Witness:
    """One witness from that of each side, with one snippet."""
    if sides[1].program.traits.is_served:
        short = {path: ids for path, ids in second.results.items() if len(ids) <= MOST_PIECES}
        second = replace(second, pieces={path: [*map(sides[1].speller.spelling, ids)] for path, ids in short.items()})
    if sides[1].program.traits.runs_apart:
        source = sides[0].title if sides[0].program.is_native else f"transformers {sides[0].audit.transformers_version}"
        results = {**first.results, **first.decoded}.items()
        is_piped = sides[1].program.piped([])  # What it prints must be the program's lines alone.
        quoted = (f"# {got!r}" if is_piped else printing(path, repr(got)) for path, got in results)
        return replace(joined(first, second), script="\n".join([second.script, f"# What {source} gives:", *quoted]))
    if sides[0].audit is not sides[1].audit:
        # In a function, the first side's lines can use the same names for its own files.
        lines = indent(first.script, "    ")
        first = replace(first, script=f"def in_the_base(repo, pin, folder):\n{lines}\n\nin_the_base(*base_files())")
    return joined(first, second)


def _is_list(value: Any) -> TypeGuard[Sequence[Any]]:
    return isinstance(value, list | tuple)


def _is_score(row: Any) -> bool:
    if not (_is_list(row) and len(row) == 2 and type(row[0]) is str):
        return False
    return type(row[1]) is int or (type(row[1]) is float and math.isfinite(row[1]))


def _merges(rows: Any) -> list[Merge]:
    pairs = (row.split(" ") if isinstance(row, str) else row for row in (rows if _is_list(rows) else ()))
    return [(row[0], row[1]) for row in pairs if _is_list(row) and len(row) > 1 and type(row[0]) is type(row[1]) is str]


def _finite(value: Any, depth: int = 30) -> Any:
    """A value that strict JSON can hold, and that equals itself, as NaN does not."""
    if isinstance(value, dict):
        return {key: _finite(item, depth - 1) for key, item in value.items()} if depth else "..."
    if isinstance(value, list):
        return [_finite(item, depth - 1) for item in value] if depth else "..."
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
