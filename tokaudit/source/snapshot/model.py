"""A private copy of a target's tokenizer files: all that an audit ever reads."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Literal

from tokaudit.core.options import TemplateFile
from tokaudit.core.tempdirs import private_root
from tokaudit.source.files.names import GGUF_TEMPLATE, lone_template
from tokaudit.source.target.source import Entry, Source
from tokaudit.source.target.spec import Target

Role = Literal["tokens", "head", "positions"]


@dataclass(frozen=True)
class Stored:
    """Where a table's values can be read. They are never copied into a snapshot."""

    source: Source
    file: str
    entry: Entry


@dataclass(frozen=True)
class Tensor:
    """A table's shape, and the file that holds it."""

    shape: tuple[int, ...]
    file: str
    stored: Stored | None = field(default=None, compare=False, repr=False)
    role: Role | None = None
    """What its shape shows it to be, where its name is not a known one."""


@dataclass(frozen=True)
class Origin:
    """Where a file is that the tokenizer's own folder lacks: in a base model, or in another part of a pipeline."""

    target: Target
    shown: str
    """What messages call the file."""
    relative: str | None = None
    """Its path from the tokenizer's folder, if it is in the same repository."""


@dataclass(frozen=True)
class GgufCopy:
    """How the snapshot's GGUF file was made: the first `length` bytes of the original, with zeros in `blanks`."""

    name: str
    original: Target
    length: int
    blanks: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class ForeignCode:
    """Another repository from which `auto_map` takes a class."""

    repo_id: str
    commit: str

    @property
    def folder(self) -> str:
        """Where its modules are in the snapshot, and so what reports call them."""
        return f"{self.repo_id}@{self.commit}"


@dataclass(frozen=True)
class GivenTemplate:
    """How a template was put in the place of the target's own."""

    file: TemplateFile
    name: str
    """What the snapshot calls it."""
    originals: Mapping[str, str]
    """The SHA-256 that each file had which was changed or left out for it."""
    configs: tuple[str, ...] = ()
    """Those that lost their `chat_template`."""
    splices: tuple[tuple[int, int, bytes], ...] = ()
    """The spans of the GGUF copy that were replaced, and with what, last first. The template follows the last."""


@dataclass(frozen=True)
class Earlier:
    """What `--since` found. It is empty where the tokenizer's files are unchanged."""

    note: str = ""
    """With a `target`, how to accept the change. Otherwise, why nothing is compared."""
    target: Target | None = None
    """The version to compare with."""


@dataclass(frozen=True)
class Snapshot:
    """Real copies of the files, in `folder`, below a temporary `root` that holds nothing else."""

    root: Path
    name: str
    """The Hub id, by which transformers picks some classes, or `model` for a folder."""
    hashes: Mapping[str, str]
    """The SHA-256 of each copied file, sorted by name."""
    unread: tuple[str, ...]
    """The target's other files."""
    tensors: Mapping[str, Tensor]
    """The token-embedding, output-head and position-embedding tables."""
    revision: str | None
    """The commit, for a Hub target or FOLDER@REF."""
    origins: Mapping[str, Origin] = field(default_factory=dict)
    rows_unknown: str | None = None
    """Why the model's embedding table could not be looked at, though it has one."""
    no_table: str | None = None
    """Why `tensors` has no token table, though there are weights."""
    gguf: GgufCopy | None = None
    encoding: str | None = None
    """The name under which tiktoken knows these files."""
    foreign: ForeignCode | None = None
    code_unavailable: str | None = None
    """Why the code that `auto_map` names in another repository could not be had."""
    other_code: tuple[ForeignCode, ...] = ()
    """The repositories, besides the tokenizer's, of classes that are only read: a config's or a processor's."""
    unfetched: Mapping[str, str] = field(default_factory=dict)
    """File or module -> why it could not be had, though a loader would read it."""
    redirects: Mapping[str, str] = field(default_factory=dict)
    """Usual name -> the file that one release of transformers loads in its place."""
    template: GivenTemplate | None = None
    earlier: Earlier | None = None

    @property
    def all_foreign(self) -> tuple[ForeignCode, ...]:
        return (*filter(None, [self.foreign]), *self.other_code)

    @property
    def is_gguf(self) -> bool:
        """Whether a GGUF file is the tokenizer under audit, and not a conversion of it."""
        return self.gguf is not None and len(self.hashes.keys() - {GGUF_TEMPLATE}) == 1

    @property
    def is_lone_template(self) -> bool:
        return bool(lone_template(self.hashes))

    @property
    def folder(self) -> Path:
        return self.root / self.name

    def borrowing(self, origins: Mapping[str, Origin]) -> "Snapshot":
        """This snapshot, now that these files have been put into its folder."""
        hashes = dict(sorted({**self.hashes, **hash_files(self.folder, origins)}.items()))
        return replace(self, hashes=hashes, origins={**self.origins, **origins})

    @contextmanager
    def edited(self, changes: Mapping[str, bytes | None]) -> Iterator["Snapshot"]:
        """A second private copy, with files added or replaced, or removed where the change is None."""
        for name in changes:
            if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
                raise ValueError(f"{name} lies outside the snapshot.")
        names = [name for name in {*self.hashes, *changes} if changes.get(name, b"") is not None]
        with private_root() as root:
            folder = root / self.name
            folder.mkdir(parents=True)
            for name in names:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                if (content := changes.get(name)) is not None:
                    (folder / name).write_bytes(content)
                else:
                    shutil.copyfile(self.folder / name, folder / name)
            unread = tuple(name for name in self.unread if name not in changes)
            yield replace(self, root=root, hashes=hash_files(folder, names), unread=unread)


def hash_files(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """The SHA-256 of each named file, sorted by name."""
    hashes = {}
    for name in sorted(names):
        with (folder / name).open("rb") as file:
            hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes
