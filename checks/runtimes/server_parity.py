from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from tokaudit import Audit, Blocked, Failure, Finding, Kind, Need, Severity, check, counted, listed
from tokaudit.compare.allowances import Allowances
from tokaudit.compare.comparison import Comparison
from tokaudit.compare.loaders import source_libraries
from tokaudit.compare.side import Side
from tokaudit_corpora.chats import Chat

from . import server_ids, server_state
from .server_ids import IdScan
from .server_state import repeated_texts, shared_prefixes
from .wording import SAME_FILES, about

if TYPE_CHECKING:
    from tokaudit.programs.servers.program import ServerProgram

DIFFERENT_IDS = Kind(
    "different-ids",
    Severity.ERROR,
    "The server encodes a text differently, so the model gets ids that it was not trained on.",
    SAME_FILES,
    detail="An error on ordinary text or a chat prompt, and a warning on edge text.",
)
DIFFERENT_TEXT = Kind(
    "different-text",
    Severity.ERROR,
    "The server decodes the ids of a text differently, so users read what the model did not write.",
    f"{SAME_FILES} If it has these very files, report the ids to its maintainers.",
    detail="An error on ordinary text, and a warning on edge text.",
)
DIFFERENT_PROMPT = Kind(
    "different-prompt",
    Severity.ERROR,
    "The server builds another prompt for a plain conversation than the chat template does.",
    f"{SAME_FILES} Check that no --chat-template or default keyword of the server replaces the repository's.",
    detail="Only vLLM shows its prompts.",
)
ENCODE_FAILS = Kind(
    "encode-fails",
    Severity.ERROR,
    "The server answers a text with an HTTP error, so a prompt that holds it fails.",
    "Look up the cause in the server's log, and report the text to its maintainers.",
    detail="A warning where it declines edge text with a status below 500.",
)
FOLLOWS_FILE = Kind(
    "follows-file",
    Severity.NOTE,
    "The server agrees with a file of the repository from which `AutoTokenizer` departs.",
    "Mend what `loader-parity` reports.",
)
NOT_TESTED = Kind(
    "not-tested",
    Severity.NOTE,
    "The server's API cannot express a probe, so a fault there would go unseen.",
    "Nothing. `framing` and `stream-decode` test these on the repository's own tokenizer.",
)
KINDS = (
    DIFFERENT_IDS,
    DIFFERENT_TEXT,
    DIFFERENT_PROMPT,
    ENCODE_FAILS,
    FOLLOWS_FILE,
    NOT_TESTED,
    *server_ids.KINDS,
    *server_state.KINDS,
    server_state.DIFFERENT_FRAMING,
)


@check("server-parity", needs=[Need.TOKENIZER, Need.SERVER], group="catalogue", kinds=KINDS, reads=["server"])
def server_parity(audit: Audit) -> Iterator[Finding]:
    """A running server encodes and decodes as the repository does.

    A server has its own copy of the tokenizer, often in another language and behind a cache. If that copy is stale or
    differs, the model gets ids that it was not trained on, and the only sign is worse answers.

    With `--server URL`, vLLM, SGLang, SMG or llama-server is sent the corpora, random texts, the chat template's
    prompts, one text several times with `add_special_tokens` flipped, texts that share a prefix, every control token,
    and the ids of the vocabulary, reserved ids and empty rows included. A server that is down or refuses the token
    blocks the check.
    """
    audit.require_steady_ids()
    # Here, since they bring in the HTTP client.
    from tokaudit.programs.servers.program import ServerProgram
    from tokaudit.programs.servers.server import Server

    with Server(audit.options) as server:
        audit.measure(server=server.name, url=server.url, model=server.model)
        try:
            yield from _compare(audit, ServerProgram(server, audit.tokenizer, bool(audit.declared.mistral_file)))
        finally:
            audit.measure(requests=server.requests)


def _compare(audit: Audit, program: "ServerProgram") -> Iterator[Finding]:
    server = program.server
    if isinstance(failure := program.encode(["Hi"])[0], Failure):
        raise Blocked(f"{server.name} at {server.url} does not encode the simplest text ({failure}). Look at its log.")
    untested, pair = _untested(program), _pair(audit, program, known=[])
    scan = IdScan(audit, program, pair)
    audit.measure(not_tested=list(untested), texts=len(pair.texts.usual), prompts=len(pair.texts.prompts))
    audit.measure(reserved_ids=len(scan.special) + len(scan.empty))
    yield from repeated_texts(program, pair)
    yield from shared_prefixes(audit, program, pair)
    yield from (controls := list(scan.control_tokens()))
    # One cause is one finding: what holds a token that is already reported would differ again.
    pair = _pair(audit, program, known=[token for each in controls for token in each.subjects])
    if cut := pair.ids():
        message = (
            f"encodes {cut.shown_by()} differently from the repository, so the model gets ids that it was not trained "
            "on"
        )
        fix = (
            ""
            if cut.severity is Severity.ERROR
            else "If the server has these very files, report the text to its maintainers."
        )
        yield about(program, DIFFERENT_IDS, message, cut.witness, severity=cut.severity, fix=fix)
    is_sound = not (cut and cut.severity is Severity.ERROR)
    if is_sound and server.renders and program.traits.reads_controls and not controls and audit.tokenizer.has_chat:
        yield from _different_prompt(audit, program, pair)
    if is_sound and server.decodes:
        yield from list(scan.vocabulary()) or _different_text(program, pair)
        audit.measure(ids=len(scan.plain) + len(scan.special))
    scan.decode_all(scan.empty)
    yield from _encode_fails(program, pair)
    yield from scan.failures(_refused_texts(program, pair))
    if found := pair.following():
        message = (
            f"follows {found.subjects[0]} where AutoTokenizer departs from it, so the two disagree through no fault "
            "of the server"
        )
        yield about(program, FOLLOWS_FILE, message, found.witness, subjects=found.subjects)
    yield NOT_TESTED(
        f"Not tested on {server.name}: {listed(untested)}. Its API cannot express that, since "
        f"{listed(untested.values())}",
        subjects=untested,
        script=f"{server.setup}\nprint({server.encoding(repr('Hi'))})",
    )


def _pair(audit: Audit, program: "ServerProgram", known: list[str]) -> Comparison:
    """The server may follow any of the repository's own files."""
    spelled = () if program.traits.reads_controls else (*audit.added, *audit.controls)
    unshared = {*known, *(token.text for token in spelled if token.text.strip())}
    allowed = Allowances(ties=True, unshared=unshared, readings=source_libraries(audit))
    return Comparison(Side(audit, audit.tokenizer), Side(audit, program), allowed)


def _untested(program: "ServerProgram") -> dict[str, str]:
    traits = program.traits
    untested = {} if traits.adds_framing else {"add_special_tokens": "it never adds BOS or EOS"}
    if not traits.reads_controls:
        untested["control tokens in text"] = "its Mistral tokenizer reads their names as plain text"
    if traits.always_hides_special:
        untested["control ids"] = "it leaves them out of decoded text"
    return untested | (
        {"streaming": "it decodes only whole lists"} if traits.decodes else {"decoding": "it only renders requests"}
    )


def _different_prompt(audit: Audit, program: "ServerProgram", pair: Comparison) -> Iterator[Finding]:
    chats = [Chat.of("a plain conversation", each) for each in audit.plain_chats if each.get("add_generation_prompt")]
    if differing := pair.prompts.differing(chats):
        witness = pair.prompts.show(differing[0])
        error = witness.errors.get(program.name)
        what = f"fails on a plain conversation ({error})" if error else "builds another prompt"
        yield about(
            program,
            DIFFERENT_PROMPT,
            f"{what}, so the model does not get what its chat template writes",
            witness,
        )


def _different_text(program: "ServerProgram", pair: Comparison) -> Iterator[Finding]:
    def fails(aspect: object, text: str) -> bool:  # `decode-fails` reports those.
        return isinstance(
            program.decode([ids for ids in pair.first.program.encode([text]) if isinstance(ids, list)])[0], Failure
        )

    found = Comparison(*pair.sides, replace(pair.allowed, excused=fails)).decoding()
    if found and found.keeper is not pair.second:
        message = (
            f"decodes the ids of {found.shown_by()} differently from the repository, so users read what the model did "
            "not write"
        )
        yield about(program, DIFFERENT_TEXT, message, found.witness, severity=found.severity)


def _encode_fails(program: "ServerProgram", pair: Comparison) -> Iterator[Finding]:
    if (mismatch := pair.failures()) and (found := mismatch.found):
        is_grave = any(isinstance(got, Failure) and (got.status or 0) >= 500 for got in program.encode(found.failing))
        message = (
            f"answers {counted(len(found.failing), 'text')} with an error, so a prompt that holds one fails: "
            f"{program.encode([found.text])[0]}"
        )
        yield about(
            program,
            ENCODE_FAILS,
            message,
            mismatch.witness,
            severity=Severity.ERROR if is_grave else found.severity,
        )


def _refused_texts(program: "ServerProgram", pair: Comparison) -> list[list[int]]:
    of_texts = [own for own in pair.first.program.encode(pair.texts.usual) if isinstance(own, list)]
    return [own for own in of_texts if program.refused_to_decode(own)]
