"""Rows of a model's embedding table and head, read by range."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tokaudit.core.errors import Blocked, Skip, Unavailable
from tokaudit.core.options import Options
from tokaudit.source.files.folder import Files
from tokaudit.source.files.names import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from tokaudit.source.snapshot.model import Role, Snapshot, Stored
from tokaudit.source.snapshot.roles import is_lora, role_of, with_role
from tokaudit.source.snapshot.rows import ties_head, weight_rows
from tokaudit.source.target.source import GitFile, HubFile, opening

if TYPE_CHECKING:
    import numpy
    from numpy.typing import NDArray

    Rows = NDArray[numpy.float32]

_ITEM_BYTES = {"F32": 4, "F16": 2, "BF16": 2}
# Far wider than any model, and a header's word is not enough to fill the memory.
_WIDEST = 2**17
_BLOCK_BYTES = 8 * 2**20
_NO_WEIGHTS = "There are none here. Give the whole model's folder, or its Hub id without --offline."
_AS_FLOATS = {
    "F32": "numpy.frombuffer(raw, '<f4')",
    "F16": "numpy.frombuffer(raw, '<f2').astype('f4')",
    "BF16": "(numpy.frombuffer(raw, '<u2').astype('<u4') << 16).view('<f4')",
}


class Table:
    """One table of floats, with a row for each id. A read that fails ends the check as blocked."""

    def __init__(self, name: str, stored: Stored) -> None:
        entry, size = stored.entry, stored.source.files.get(stored.file)
        if entry.dtype not in _ITEM_BYTES:
            raise Skip(f"{name} is quantized, as {entry.dtype}. Audit the model in F32, F16 or BF16.")
        self.name, self._stored = name, stored
        self.count, self.width = entry.shape
        self.row_bytes = self.width * _ITEM_BYTES[entry.dtype]
        self.requests = self.bytes_read = 0
        self.seen: set[int] = set()
        """The ids of the rows that were read so far."""
        self.not_finite: set[int] = set()
        """Those of them that hold NaN or infinity."""
        if size == entry.data or (entry.span and not entry.span[1]):
            raise Skip(f"{stored.file} names {name}, but holds no values for it. Audit the saved model.")
        if not entry.span or entry.span[1] != self.count * self.row_bytes or self.width > _WIDEST:
            raise Blocked(f"{stored.file} is damaged: the bytes of {name} do not fit its shape. Save it again.")
        self._start = entry.span[0]
        if size and size < sum(entry.span):
            raise self._cut_short()

    def rows(self, ids: Iterable[int]) -> dict[int, "Rows"]:
        """Id -> row, for the ids that have one. Consecutive ids cost one request."""
        runs: list[range] = []
        for id in sorted({id for id in ids if 0 <= id < self.count}):
            runs.append(range(runs.pop().start if runs and runs[-1].stop == id else id, id + 1))
        blocks = zip(runs, self._read(runs), strict=True)
        return {id: row for run, block in blocks for id, row in zip(run, block, strict=True)}

    def blocks(self) -> Iterator[tuple[int, "Rows"]]:
        """The whole table, a few megabytes at a time, each part with its first id."""
        step = max(_BLOCK_BYTES // self.row_bytes, 1)
        for first in range(0, self.count, step):
            yield first, self._read([range(first, min(first + step, self.count))])[0]

    def script(self) -> str:
        """Python that defines `row(id)`, which reads one row without tokaudit."""
        at = self._stored.source.address(self._stored.file)
        lines = ["import numpy", f"def row(id):  # of {self.name!r}"]
        lines.append(f"    start = {self._start} + id * {self.row_bytes}")
        if not isinstance(at, HubFile):
            lines[:0] = ["import io, subprocess"] * isinstance(at, GitFile)
            lines.append(f"    with {opening(at)} as file:")
        else:
            lines[:0] = ["from huggingface_hub import HfFileSystem"]
            path = f"{at.repo_id}@{at.commit}/{at.name}"
            lines += [f"    with HfFileSystem().open({path!r}, cache_type='none') as file:"]
        lines += ["        file.seek(start)", f"        raw = file.read({self.row_bytes})"]
        return "\n".join([*lines, f"    return {_AS_FLOATS[self._stored.entry.dtype]}"])

    def _read(self, runs: list[range]) -> list["Rows"]:
        import numpy

        spans = [(self._start + run.start * self.row_bytes, len(run) * self.row_bytes) for run in runs]
        try:
            parts = self._stored.source.read_spans(self._stored.file, spans)
        except Unavailable as error:
            raise Blocked(f"The rows of {self.name} could not be read. {error}") from error
        if [len(part) for part in parts] != [length for _, length in spans]:
            raise self._cut_short()
        self.requests += len(parts)
        self.bytes_read += sum(map(len, parts))
        blocks = [_floats(part, self._stored.entry.dtype).reshape(-1, self.width) for part in parts]
        for run, block in zip(runs, blocks, strict=True):
            self.seen.update(run)
            self.not_finite.update(run[row] for row in numpy.flatnonzero(~numpy.isfinite(block).all(axis=1)))
        return blocks

    def _cut_short(self) -> Blocked:
        return Blocked(f"{self._stored.file} ends before {self.name} does. Download or save it again.")


class Weights:
    """The model's token tables. Declare `Need.WEIGHTS` to read them, or a cached result may be another model's."""

    def __init__(self, snapshot: Snapshot, options: Options) -> None:
        self._snapshot, self._options = snapshot, options
        self._files = Files(snapshot.folder)

    @property
    def no_table(self) -> str | None:
        """Why the weights give no table, not even its shape. The cache key holds this, so any check may ask."""
        snapshot = self._snapshot
        if snapshot.rows_unknown:
            return f"They could not be read. {snapshot.rows_unknown}"
        if (snapshot.is_gguf and snapshot.tensors) or weight_rows(snapshot.tensors, self._config):
            return None
        return snapshot.no_table or _NO_WEIGHTS

    @cached_property
    def table(self) -> Table:
        """The input table. Ends the check as skipped where there is none to read, and as blocked where that failed."""
        snapshot = self._snapshot
        if snapshot.is_gguf:
            raise Skip("The rows of a GGUF file are not read. Audit the model that it was converted from.")
        if snapshot.rows_unknown:
            if self._options.offline or self._options.vocab_size:
                raise Skip(self.no_table)
            raise Blocked(snapshot.rows_unknown)
        if self._is_patched("tokens") or any(map(is_lora, snapshot.tensors)):
            raise Skip("The adapter holds changes to the embedding rows, and not the rows. Audit the merged model.")
        found = weight_rows(snapshot.tensors, self._config)
        if not (found and (stored := snapshot.tensors[found.keys[0]].stored)):
            raise Skip(snapshot.no_table or _NO_WEIGHTS)
        # Of two tied tables only one is saved, and that may be the head.
        if not (with_role(snapshot.tensors, "tokens") or ties_head(self._config)):
            raise Skip("They have a head, but no token table was found. A model that reads no text has none.")
        return Table(found.keys[0], stored)

    @property
    def is_tied(self) -> bool:
        """Whether the config makes `table` the head. transformers 4 and vLLM then ignore a head in the file."""
        has_own_head = self._is_patched("head") or self._adapter_lists("modules_to_save", "head")
        return bool(ties_head(self._config)) and not has_own_head

    @cached_property
    def head(self) -> Table | None:
        """What scores the next token in transformers 5: a saved head, else `table` if tied. None if it is unknown."""
        table, tensors = self.table, self._snapshot.tensors
        is_adapter = tensors[table.name].file == ADAPTER_WEIGHTS
        if self._is_patched("head") or (not is_adapter and self._adapter_lists("modules_to_save", "head")):
            return None
        # Other layers go by the names of heads, but have no row for each token.
        alike = {name: each for name, each in tensors.items() if abs(each.shape[0] - table.count) <= table.count // 10}
        names = list(with_role(alike, "head"))
        if not names and ties_head(self._config) is not False:
            names = [name for name in with_role(alike, "tokens") if "decoder" in name] or [table.name]
        if table.name in names:
            return table
        try:
            return Table(names[0], stored) if names and (stored := tensors[names[0]].stored) else None
        except Skip:
            return None

    @cached_property
    def _config(self) -> Mapping[str, Any]:
        return self._files.json("config.json")

    def _is_patched(self, role: Role) -> bool:
        has_deltas = role == "tokens" and self._adapter.get("trainable_token_indices")
        return bool(has_deltas) or self._adapter_lists("target_modules", role)

    def _adapter_lists(self, key: str, role: Role) -> bool:
        names = self._adapter.get(key)
        return isinstance(names, list) and any(role_of(f"{name}.weight") == role for name in names)

    @cached_property
    def _adapter(self) -> Mapping[str, Any]:
        """A merged model may still have the adapter's config, which then describes nothing."""
        homes = {each.file for each in self._snapshot.tensors.values()}
        is_merged = homes - {ADAPTER_WEIGHTS} and homes <= set(self._snapshot.unread)
        return {} if is_merged else self._files.json(ADAPTER_CONFIG)


def _floats(raw: bytes, dtype: str) -> "Rows":
    import numpy

    if dtype == "BF16":  # numpy has no such type. It is the upper half of a float32.
        raw = (numpy.frombuffer(raw, "<u2").astype("<u4") << 16).tobytes()
    return numpy.frombuffer(raw, "<f2" if dtype == "F16" else "<f4").astype(numpy.float32)
