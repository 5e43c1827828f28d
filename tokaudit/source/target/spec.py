"""What the user's words for a target mean: a folder or a file here, in git or on the Hub, or an encoding."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from tokaudit.core.errors import Unavailable, UsageError
from tokaudit.core.masking import masked
from tokaudit.core.options import Options
from tokaudit.core.userfiles import expanded
from tokaudit.source.target.folder import read_range
from tokaudit.source.target.git import WorkTree

_ID_PART = r"\w(?:[\w.-]{0,94}\w)?"
_REPO_ID = re.compile(rf"(?!.*(?:--|\.\.|\.git$))(?:{_ID_PART}/)?{_ID_PART}", re.ASCII)
# These revisions hold slashes, so they have to be told apart from the subfolder that follows them.
_SPECIAL_REF = re.compile(r"refs/(?:pr/\d+|convert/[^/]+)(?=/|$)")
_HUB_HOSTS = ("huggingface.co", "www.huggingface.co", "hf.co")
_TEMPLATE_ENDINGS = (".jinja", ".jinja2", ".j2")
_FILE_ENDINGS = (".json", ".txt", ".model", ".tiktoken", *_TEMPLATE_ENDINGS, ".safetensors", ".gguf")
_HUB_GGUF = re.compile(r"([^/@]+/[^/@]+)/([^@]+\.gguf)", re.IGNORECASE)
_TAGGED = re.compile(r"([^/:]+/[^/:]+)(:\w[\w.-]*)")
_FORMS = "Give a folder, a GGUF file, a Hub id such as openai-community/gpt2, its address, or tiktoken:NAME."


@dataclass(frozen=True)
class Target:
    """One of `path`, `repo_id` and `encoding` is set. `name` is the target as the user typed it, masked."""

    name: str
    path: Path | None
    repo_id: str | None
    revision: str | None
    subfolder: str | None
    file: str | None = None
    """The GGUF file that it names, in its folder, or a tag that picks one, such as `:Q4_K_M`."""
    encoding: str | None = None
    """The name after `tiktoken:`."""
    named: str | None = field(default=None, compare=False)
    """Any other file by which a folder on this machine was named, or a template on the Hub."""
    follow_symlinks: bool = field(default=False, compare=False)

    @property
    def is_commit(self) -> bool:
        """Whether it is FOLDER@REF, which is read from git and not from the disk."""
        return bool(self.path and self.revision)

    def below(self, folder: str, commit: str | None) -> "Target":
        """A folder in this target, at one commit."""
        return replace(self, revision=commit, subfolder="/".join(filter(None, [self.subfolder, folder])) or None)


def is_gguf_name(name: str) -> bool:
    return name.lower().endswith(".gguf")


def hub_target(repo_id: str, revision: str | None) -> Target:
    """A model on the Hub, whatever folders this machine has."""
    if not _REPO_ID.fullmatch(repo_id):
        raise UsageError(f"{repo_id!r} is not a Hub id.")
    if revision is not None and not _is_revision(revision):
        raise UsageError(f"{revision!r} is not a revision.")
    return Target(repo_id, None, repo_id, revision, None)


def parse_target(text: str, options: Options) -> Target:
    """Decide what `text` names, without touching the network."""
    if not text.strip() or "\0" in text:
        raise UsageError(f"{text!r} is not a target. {_FORMS}")
    if text.lower().startswith("tiktoken:"):
        return _encoding(text, options)
    # The os.path functions answer for any string, where Path's raise on an overlong name.
    path = expanded(text)
    if os.path.exists(path):  # noqa: PTH110
        return replace(_local(text, path, options), follow_symlinks=options.follow_symlinks)
    if at_commit := split_commit(text):
        return _commit(text, *at_commit, options)

    return _on_the_hub(text, options)


def _on_the_hub(text: str, options: Options) -> Target:
    if text.startswith("hf://"):
        repo_id, revision, inner = _split_hf_uri(text)
    elif "://" in text or text.startswith(tuple(f"{host}/" for host in _HUB_HOSTS)):
        repo_id, revision, inner = _split_url(text)
    else:
        repo_id, revision, inner = _split_id(text)
    if not _REPO_ID.fullmatch(repo_id):
        raise UsageError(f"{text} does not name a model on the Hub. {_FORMS}")

    revision = _agreed("--revision", revision, options.revision)
    if revision is not None and not _is_revision(revision):
        raise UsageError(f"{revision!r} is not a revision. Give a branch, a tag or a commit.")
    subfolder, name, template = _inside(inner), None, None
    if subfolder and (is_gguf_name(subfolder) or subfolder.startswith(":")):
        subfolder, _, name = subfolder.rpartition("/")
    elif subfolder and subfolder.endswith(_TEMPLATE_ENDINGS):
        subfolder, _, template = subfolder.rpartition("/")
    subfolder = _agreed("--subfolder", subfolder or None, _inside(options.subfolder))
    return Target(masked(text), None, repo_id, revision, subfolder, name, named=template)


def split_commit(text: str, start: Path = Path()) -> tuple[Path, str] | None:
    """The path, from `start`, and the revision of FOLDER@REF. Either may hold an @."""
    cuts = [at.start() for at in re.finditer(r"(?<=.)@(?!\{)", text)]
    splits = [(start / expanded(text[:at]), text[at + 1 :]) for at in reversed(cuts)]
    is_a_path = text.startswith((".", "~")) or Path(text).is_absolute()
    for path, ref in splits:
        # A download that is in no work tree may be named like its model, whose revisions are on the Hub.
        if os.path.exists(path) and (is_a_path or ref.startswith("HEAD") or WorkTree.around(path.resolve())):  # noqa: PTH110
            return path, ref
    return splits[0] if splits and is_a_path else None


def _commit(text: str, path: Path, ref: str, options: Options) -> Target:
    if not ref:
        raise UsageError(f"{text} names no commit after the @. Give one, such as {text}HEAD.")
    _agreed("--revision", ref, options.revision)
    if os.path.exists(path) or path.name.endswith(_FILE_ENDINGS):  # noqa: PTH110
        target = _local(text, path, replace(options, revision=None))
    else:
        target = Target(text, Path(os.path.realpath(path)), None, None, _inside(options.subfolder))
    return replace(target, revision=ref, follow_symlinks=options.follow_symlinks)


def _encoding(text: str, options: Options) -> Target:
    if not (name := text.partition(":")[2].strip()):
        raise UsageError("tiktoken: needs an encoding or a model, as in tiktoken:o200k_base or tiktoken:gpt-4o.")
    if options.revision is not None or options.subfolder is not None:
        raise UsageError(f"{text} has no revisions and no folders. Leave out --revision and --subfolder.")
    return Target(text, None, None, None, None, encoding=name)


def _local(text: str, path: Path, options: Options) -> Target:
    if options.revision is not None:
        raise UsageError(f"--revision is for Hub targets, and {text} is on this machine. Give FOLDER@REF.")
    # Not resolved first: a file in the Hub's cache is a link into a folder of nameless blobs.
    if os.path.isdir(path):  # noqa: PTH112
        return Target(text, path.resolve(), None, None, _inside(options.subfolder))
    if not is_gguf_name(path.name) and not _starts_as_gguf(path):
        return Target(text, path.parent.resolve(), None, None, _inside(options.subfolder), named=path.name)
    if options.subfolder:
        raise UsageError(f"--subfolder is for folders and repositories, and {text} is a file. Leave it out.")
    return Target(text, path.parent.resolve(), None, None, None, path.name)


def _starts_as_gguf(path: Path) -> bool:
    """Ollama and the Hub's cache name a model's file by its hash."""
    try:
        return read_range(path, 0, 4) == b"GGUF"
    except Unavailable:
        return False


def _split_id(text: str) -> tuple[str, str | None, str | None]:
    """The id, the revision and what is named inside the repository, as from the two functions below."""
    repo_id, at, named = text.partition("@")
    revision, inner = named.removesuffix("/") if at else None, None
    if revision and is_gguf_name(revision):
        revision, inner = _split_revision(revision)
    elif (file := _HUB_GGUF.fullmatch(repo_id)) and not os.path.isdir(file[1]):  # noqa: PTH112
        repo_id, inner = file[1], file[2]
    elif repo_id.count("/") == 2:  # `name/` alone is how a shell completes a folder.
        repo_id = repo_id.removesuffix("/")
    elif tagged := _TAGGED.fullmatch(repo_id):
        repo_id, inner = tagged[1], _tag_or_file(tagged[2])
    if not _REPO_ID.fullmatch(repo_id) or repo_id.endswith(_FILE_ENDINGS):
        raise Unavailable(f"There is no such folder or file as {text}, and it is not a Hub id. {_FORMS}")
    return repo_id, revision, inner


def _split_hf_uri(text: str) -> tuple[str, str | None, str | None]:
    rest = text.removeprefix("hf://").removeprefix("models/").strip("/")
    _require_model(text, rest)
    repo_id, at, tail = rest.partition("@")
    if at:
        revision, subfolder = _split_revision(tail)
    else:
        parts = rest.split("/")
        repo_id, revision, subfolder = "/".join(parts[:2]), None, unquote("/".join(parts[2:]))
    names_a_file = subfolder.endswith(_FILE_ENDINGS) and not _is_a_target(subfolder)
    return repo_id, revision, subfolder.rpartition("/")[0] if names_a_file else subfolder


def _split_url(text: str) -> tuple[str, str | None, str | None]:
    try:
        url = urlsplit(text if "://" in text else f"https://{text}")
    except ValueError:
        raise UsageError(f"{text} is not a valid address. {_FORMS}") from None
    if url.scheme not in ("http", "https") or url.hostname not in _HUB_HOSTS:
        raise UsageError(f"{text} is not an address on huggingface.co. {_FORMS}")
    path = url.path.strip("/")
    _require_model(text, path)
    if view := re.fullmatch(r"([^/]+/[^/]+|[^/]+)/(tree|blob|resolve|raw|commit)/(.+)", path):
        revision, inner = _split_revision(view[3])
        return view[1], revision, inner if view[2] == "tree" or _is_a_target(inner) else inner.rpartition("/")[0]
    if pull := re.fullmatch(r"([^/]+/[^/]+|[^/]+)/discussions/(\d+)(?:/files)?", path):
        return pull[1], f"refs/pr/{pull[2]}", None
    if tagged := _TAGGED.fullmatch(path):
        return tagged[1], None, _tag_or_file(tagged[2])
    if file := _HUB_GGUF.fullmatch(path):
        return file[1], None, unquote(file[2])
    return path.removesuffix(".git"), None, None


def _tag_or_file(tag: str) -> str:
    """Ollama takes a file's whole name for a tag too."""
    return tag.removeprefix(":") if is_gguf_name(tag) else tag


def _is_a_target(file: str) -> bool:
    """Any other file stands for its folder."""
    return is_gguf_name(file) or file.endswith(_TEMPLATE_ENDINGS)


def _require_model(text: str, path: str) -> None:
    if path.startswith(("datasets/", "spaces/")):
        raise UsageError(f"{text} is not a model repository. Download its tokenizer and give the folder.")


def _split_revision(text: str) -> tuple[str, str]:
    special = _SPECIAL_REF.match(text)
    revision = special[0] if special else text.partition("/")[0]
    return unquote(revision), unquote(text[len(revision) + 1 :])


def _is_revision(text: str) -> bool:
    """A revision becomes a path in the cache, so it must stay below `refs/`."""
    return text.isprintable() and "\\" not in text and not {"", ".", ".."} & set(text.split("/"))


def _inside(subfolder: str | None) -> str | None:
    path = PurePosixPath(subfolder or "")
    if path.is_absolute() or ".." in path.parts or "\0" in str(path):
        raise UsageError(f"The subfolder {subfolder} lies outside the target. Give a path inside it, without '..'.")
    return "/".join(path.parts) or None


def _agreed(option: str, in_target: str | None, given: str | None) -> str | None:
    if in_target is not None and given is not None and in_target != given:
        raise UsageError(f"The target says {in_target} and {option} says {given}. Give one of them.")
    return given if in_target is None else in_target
