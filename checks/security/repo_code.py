import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from tokaudit import Attempt, Audit, Blocked, Finding, Kind, Location, Severity, Skip, check, listed

from .code_sites import Site, sites

_ERROR_WHEN_TRIED = "An error where the code tried it in a worker, and a warning where only its source shows it."
STARTS_PROGRAMS = Kind(
    "starts-programs",
    Severity.ERROR,
    "The code can start or signal a program on the machine of whoever loads it.",
    "Remove the call: a tokenizer needs no program.",
    detail=_ERROR_WHEN_TRIED,
)
USES_NETWORK = Kind(
    "uses-network",
    Severity.ERROR,
    "The code can open a connection, and so send a user's data away or download more code.",
    "Ship what it fetches beside the code, and send nothing.",
    detail=_ERROR_WHEN_TRIED,
)
READS_FILES = Kind(
    "reads-files",
    Severity.ERROR,
    "The code can read a user's files outside the repository.",
    "Read only the files in vocab_files_names.",
    detail=_ERROR_WHEN_TRIED,
)
CHANGES_FILES = Kind(
    "changes-files",
    Severity.ERROR,
    "The code can write or delete a user's files, other than to save the tokenizer.",
    "Write only in save_vocabulary, to the folder given.",
    detail=_ERROR_WHEN_TRIED,
)
REACHES_SECRETS = Kind(
    "reaches-secrets",
    Severity.WARNING,
    "The code can reach a user's credentials, or the whole environment.",
    "Take settings as arguments.",
)
DYNAMIC_CODE = Kind(
    "dynamic-code",
    Severity.WARNING,
    "The code uses `eval`, `exec`, a computed import or Python's internals, so a reader cannot tell what runs.",
    "Write it out, with plain imports.",
)
UNPICKLES = Kind(
    "unpickles",
    Severity.WARNING,
    "The code loads pickle, marshal or a similar format, so a data file can run code.",
    "Store the data as JSON or text.",
)
NATIVE_CODE = Kind(
    "native-code",
    Severity.WARNING,
    "The code calls machine code, which its source does not show.",
    "Use Python or a published package.",
)
HIDDEN_CONTENT = Kind(
    "hidden-content",
    Severity.WARNING,
    "The code decodes a string of its own, or shows a reader other code than runs.",
    "Write it out plainly, or put data in a file.",
)
HIDDEN_PAYLOAD = Kind(
    "hidden-payload",
    Severity.ERROR,
    "The code runs what it has decoded, which hides that from a reader.",
    "Decode the payload and read it, without running it.",
)
FOREIGN_CODE = Kind(
    "foreign-code",
    Severity.WARNING,
    "`auto_map` names another repository, whose owner can change the code at any time.",
    "Copy that code into this repository, and drop the part up to `--` in auto_map.",
)
UNREAD_CODE = Kind(
    "unread-code",
    Severity.WARNING,
    "A Python file could not be parsed, so what it can do is unknown.",
    "Read it yourself, or audit with a Python release that accepts it.",
)


class _Capability(NamedTuple):
    kind: Kind
    action: str
    in_source: Severity = Severity.WARNING
    """The level where the source shows it, and no worker saw it tried."""


_CAPABILITIES = {
    "program": _Capability(STARTS_PROGRAMS, "start or signal programs"),
    "network": _Capability(USES_NETWORK, "use the network"),
    "read": _Capability(READS_FILES, "read files outside the repository"),
    "write": _Capability(CHANGES_FILES, "write or delete files"),
    "secret": _Capability(REACHES_SECRETS, "reach credentials or sensitive settings"),
    "eval": _Capability(DYNAMIC_CODE, "run code chosen at run time"),
    "pickle": _Capability(UNPICKLES, "load a format that can run code"),
    "native": _Capability(NATIVE_CODE, "call native code"),
    "hidden": _Capability(HIDDEN_CONTENT, "hide content from a reader"),
    "payload": _Capability(HIDDEN_PAYLOAD, "run an encoded payload", Severity.ERROR),
}
KINDS = (*(each.kind for each in _CAPABILITIES.values()), FOREIGN_CODE, UNREAD_CODE)

_DISGUISES = {
    "a character that reorders the line on screen": re.compile("[\u202d\u202e\u2066-\u2068](?=.{0,80}[A-Za-z]{2})"),
    "a source encoding that editors show differently": re.compile(
        r"\A(?:.*\n)?[ \t\f]*#.*coding[:=][ \t]*(?:utf.?7|u7|(?:raw.)?unicode.escape|punycode|idna)", re.IGNORECASE
    ),
}
_TEXT_LOADERS = ("AutoTokenizer", "AutoConfig")
_TEXT = "Hello, world. 你好 123"


@check("repo-code", group="security", kinds=KINDS)
def repo_code(audit: Audit) -> Iterator[Finding]:
    """The repository's Python does nothing but tokenize.

    With `trust_remote_code=True` it runs with all of the user's privileges. The check reads every module that
    `AutoTokenizer`, `AutoConfig` and `AutoProcessor` would import, in this repository or another, through aliases.
    It runs only the tokenizer's. Unless `--static` is given, it also loads, uses and saves the
    tokenizer in a worker, and adds what the code tried there, even if it caught the refusal or then died.
    Reading the vocabulary and writing it in `save_vocabulary` are normal, and so is a processor that downloads the
    picture or sound whose address its caller gives.

    Read each line that is named before you trust the repository. A pass is no proof: code can disguise a call, and
    can tell that it is being audited.
    """
    yield from _foreign(audit)
    trees = audit.code.trees
    if unread := [name for name in audit.files.names if name.endswith(".py") and name not in trees]:
        yield UNREAD_CODE(
            f"{listed(unread)} could not be parsed as Python, so what that code can do is unknown",
            subjects=unread,
            at=Location(unread[0]),
        )
    written = [*sites(trees, _processor_modules(audit)), *_disguises(audit)]
    tried = [_site_of(audit, each) for each in _attempts(audit)]
    audit.measure(files=sorted(trees), sites=len(written), attempts=len(tried))
    for name, capability in _CAPABILITIES.items():
        can, did = ([site for site in among if site.capability == name] for among in (written, tried))
        if can or did:
            yield _finding(capability, can, did)
    _require_all_read(audit)


def _require_all_read(audit: Audit) -> None:
    unfetched = {name: why for name, why in audit.unfetched.items() if name.endswith(".py")}
    for name, why in unfetched.items():
        audit.block(why if name.endswith("*.py") else f"A loader would import {name}, which was not read. {why}")
    for repo_id, foreign, file in (each.rpartition("--") for each in audit.imported_modules):
        copies = (name for name in audit.files.names if name.startswith(f"{repo_id}@") and name.endswith(f"/{file}"))
        if foreign and not unfetched and not any(copies):
            audit.block(f"A loader would import {file} from {repo_id}, which was not read. Audit that repository too.")


def _processor_modules(audit: Audit) -> set[str]:
    """All but the tokenizer's and the config's own, where the configs name a processor."""
    references = audit.code.references
    if all(each.loader in _TEXT_LOADERS for each in references):
        return set()
    entries = {f"{each.module}.py" for each in references if each.loader in _TEXT_LOADERS}
    others = (name for name in audit.code.trees if name.rpartition("/")[2] not in entries)
    return {*others} - {*audit.code.tokenizer_modules}


def _finding(capability: _Capability, can: list[Site], did: list[Site]) -> Finding:
    if did:
        lines = {site.at for site in did}
        rest = [site for site in can if site.at not in lines]
        message = f"The repository's code tried to {capability.action} when it ran: {_places(did)}"
        message += f"; it also has {_places(rest)}" if rest else ""
        severity = capability.kind.severity
    else:
        message = f"The repository's code can {capability.action} on the machine of whoever loads it: {_places(can)}"
        severity = capability.in_source
    first, *others = dict.fromkeys(site.at for site in (*did, *can))
    # Without lines or arguments, so that a baseline outlasts an edit and another run.
    subjects = [f"{site.at.file}: {site.what}" for site in can]
    subjects += [f"{site.at.file}: tried {site.what.partition(' ')[0]}" for site in did]
    return capability.kind(message, severity=severity, subjects=subjects, at=first, also=others[:9])


def _places(among: list[Site]) -> str:
    return listed(dict.fromkeys(f"`{' '.join(site.what.split())}` ({site.at})" for site in among))


def _foreign(audit: Audit) -> Iterator[Finding]:
    found: dict[str, Location] = {}
    for each in audit.code.references:
        if each.repo_id is not None:
            found.setdefault(each.text, audit.files.locate(each.file, *each.keys))
    if found:
        yield FOREIGN_CODE(
            f"auto_map runs code from another repository ({listed(found)}), which its owner can change even after "
            "a user has pinned this one",
            subjects=found,
            at=next(iter(found.values())),
        )


def _disguises(audit: Audit) -> Iterator[Site]:
    for file in audit.code.trees:
        text = audit.files.text(file)
        for what, pattern in _DISGUISES.items():
            if match := pattern.search(text):
                yield Site("hidden", what, Location(file, text.count("\n", 0, match.end()) + 1))


def _attempts(audit: Audit) -> list[Attempt]:
    """Uses the tokenizer in each way once, since no other check may have."""
    if not audit.code.reference or audit.options.static:
        return []
    loaders = []
    with suppress(Blocked, Skip):
        loaders.append(audit.loader)
        loaders.append(audit.reloader)
    if tokenizer := audit.loaded:
        for path in tokenizer.paths.values():
            path.encode([_TEXT], may_fail=True)
        tokenizer.roundtrip([_TEXT], may_fail=True)
        with suppress(Blocked):
            tokenizer.vocabulary  # noqa: B018
    return list(dict.fromkeys(attempt for loader in loaders for attempt in loader.attempts))


def _site_of(audit: Audit, attempt: Attempt) -> Site:
    """Repository code can forge the worker's record, so its place is used only if the repository has that line."""
    what = f"{attempt.event} {attempt.detail}".strip()
    for file in sorted(audit.code.trees, key=len):
        if file.rpartition("/")[2] == attempt.file and 0 < attempt.line <= audit.files.text(file).count("\n") + 1:
            return Site(attempt.kind, what, Location(file, attempt.line))
    return Site(attempt.kind, what, audit.code.location or Location("tokenizer_config.json"))
