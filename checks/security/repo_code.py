import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from tokaudit import Attempt, Audit, Blocked, Finding, Location, Severity, Skip, check, finding, listed, warning

from .code_reading import Site, sites


class _Power(NamedTuple):
    kind: str
    act: str
    fix: str
    tried: Severity = Severity.ERROR


_POWERS = {
    "program": _Power("starts-programs", "start or signal programs", "Remove the call: a tokenizer needs no program."),
    "network": _Power("uses-network", "use the network", "Ship what it fetches beside the code, and send nothing."),
    "read": _Power("reads-files", "read files outside the repository", "Read only the files in vocab_files_names."),
    "write": _Power("changes-files", "write or delete files", "Write only in save_vocabulary, to the folder given."),
    "secret": _Power("reaches-secrets", "reach credentials or sensitive settings", "Take settings as arguments."),
    "eval": _Power(
        "dynamic-code", "run code chosen at run time", "Write it out, with plain imports.", Severity.WARNING
    ),
    "pickle": _Power(
        "unpickles", "load a format that can run code", "Store the data as JSON or text.", Severity.WARNING
    ),
    "native": _Power("native-code", "call native code", "Use Python or a published package.", Severity.WARNING),
    "hidden": _Power("hidden-content", "hide content from a reader", "Write it out plainly, or put data in a file."),
    "payload": _Power(
        "hidden-payload", "run an encoded payload", "Decode the payload and read it, without running it."
    ),
}
_DISGUISES = {
    "a character that reorders the line on screen": re.compile("[\u202d\u202e\u2066-\u2068](?=.{0,80}[A-Za-z]{2})"),
    "a source encoding that editors show differently": re.compile(
        r"\A(?:.*\n)?[ \t\f]*#.*coding[:=][ \t]*(?:utf.?7|u7|(?:raw.)?unicode.escape|punycode|idna)", re.IGNORECASE
    ),
}
_TEXT = "Hello, world. 你好 123"


@check("repo-code", group="security")
def repo_code(audit: Audit) -> Iterator[Finding]:
    """The repository's Python does nothing but tokenize.

    With `trust_remote_code=True` it runs with all of the user's privileges. The check reads the files that the
    tokenizer's class imports, through aliases. Unless `--static` is given, it also loads, uses and saves the
    tokenizer in a worker, and adds what the code tried there, even if it caught the refusal or then died.

    | Kind | The code can | In the source | When tried |
    |---|---|---|---|
    | `starts-programs` | Start or signal a program | warning | error |
    | `uses-network` | Open a connection or download | warning | error |
    | `reads-files` | Read outside the repository | warning | error |
    | `changes-files` | Write or delete, other than to save the tokenizer | warning | error |
    | `reaches-secrets` | Reach credentials, or the whole environment | warning | |
    | `dynamic-code` | Use `eval`, `exec`, a computed import or Python's internals | warning | warning |
    | `unpickles` | Load pickle, marshal or their kin | warning | warning |
    | `native-code` | Call machine code | warning | warning |
    | `hidden-content` | Decode a string of its own, or show a reader other code than runs | warning | |
    | `hidden-payload` | Run what it has decoded | error | |

    Two more are warnings: `foreign-code`, where `auto_map` names another repository, whose owner can change the code
    at any time, and `unread-code`, for a Python file that could not be parsed. Reading the vocabulary and writing it
    in `save_vocabulary` are normal.

    Read each line that is named before you trust the repository. A pass is no proof: code can disguise a call, and
    can tell that it is being audited.
    """
    yield from _foreign(audit)
    trees = audit.code.trees
    if unread := [name for name in audit.files.names if name.endswith(".py") and name not in trees]:
        yield warning(
            "unread-code",
            f"{listed(unread)} could not be parsed as Python, so what that code can do is unknown",
            fix="Read it yourself, or audit with a Python release that accepts it.",
            subjects=unread,
            at=Location(unread[0]),
        )
    written = [*sites(trees), *_disguises(audit)]
    tried = [_placed(audit, each) for each in _attempts(audit)]
    audit.measure(files=sorted(trees), sites=len(written), attempts=len(tried))
    for name, power in _POWERS.items():
        can, did = ([site for site in among if site.kind == name] for among in (written, tried))
        if can or did:
            yield _finding(power, can, did)


def _finding(power: _Power, can: list[Site], did: list[Site]) -> Finding:
    if did:
        lines = {site.at for site in did}
        rest = [site for site in can if site.at not in lines]
        message = f"The repository's code tried to {power.act} when it ran: {_places(did)}"
        message += f"; it also has {_places(rest)}" if rest else ""
        severity = power.tried
    else:
        message = f"The repository's code can {power.act} on the machine of whoever loads it: {_places(can)}"
        severity = Severity.ERROR if power is _POWERS["payload"] else Severity.WARNING
    first, *others = dict.fromkeys(site.at for site in (*did, *can))
    # Without lines or arguments, so that a baseline outlasts an edit and another run.
    subjects = [f"{site.at.file}: {site.what}" for site in can]
    subjects += [f"{site.at.file}: tried {site.what.partition(' ')[0]}" for site in did]
    return finding(severity, power.kind, message, fix=power.fix, subjects=subjects, at=first, also=others[:9])


def _places(among: list[Site]) -> str:
    return listed(dict.fromkeys(f"`{' '.join(site.what.split())}` ({site.at})" for site in among))


def _foreign(audit: Audit) -> Iterator[Finding]:
    """AutoTokenizer imports the config's class too."""
    found: dict[str, Location] = {}
    for file in ("tokenizer_config.json", "config.json"):
        for way in (("auto_map",), ("auto_map", "AutoTokenizer"), ("auto_map", "AutoConfig")):
            value = audit.files.get(file, *way)
            for reference in value if isinstance(value, list) else [value]:
                if isinstance(reference, str) and "--" in reference:
                    found.setdefault(reference, audit.files.locate(file, *way))
    if found:
        yield warning(
            "foreign-code",
            f"auto_map runs code from another repository ({listed(found)}), which its owner can change even after "
            "a user has pinned this one",
            fix="Copy that code into this repository, and drop the part up to `--` in auto_map.",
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


def _placed(audit: Audit, attempt: Attempt) -> Site:
    """The worker's word for the place counts only if the repository has such a line."""
    what = f"{attempt.event} {attempt.detail}".strip()
    for file in sorted(audit.code.trees, key=len):
        if file.rpartition("/")[2] == attempt.file and 0 < attempt.line <= audit.files.text(file).count("\n") + 1:
            return Site(attempt.kind, what, Location(file, attempt.line))
    return Site(attempt.kind, what, audit.code.location or Location("tokenizer_config.json"))
