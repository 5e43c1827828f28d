from collections.abc import Iterator, Sequence

from tokaudit import Audit, Blocked, Failure, Finding, Kind, Need, Severity, check, counted, listed

from . import server_ids, server_state
from .comparison import described
from .server_ids import SAME_FILES, IdScan
from .server_pair import ServerPair
from .server_state import repeated_texts, shared_prefixes

MOST_TEXTS, MOST_AROUND_ADDED, LONGEST_TEXT = 1_200, 200, 4_000
DEEP_FACTOR = 5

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
    detail="Only vLLM's render server shows its prompts.",
)
ENCODE_FAILS = Kind(
    "encode-fails",
    Severity.ERROR,
    "The server answers a text with an HTTP error, so a prompt that holds it fails.",
    "Look up the cause in the server's log, and report the text to its maintainers.",
    detail="A warning where it declines edge text with a status below 500.",
)
DECODE_FAILS = Kind(
    "decode-fails",
    Severity.ERROR,
    "The server answers an id that the model can emit with an HTTP error, so such a reply fails.",
    f"{SAME_FILES} If it has these very files, give each of these ids a token in them.",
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
    DECODE_FAILS,
    FOLLOWS_FILE,
    NOT_TESTED,
    *server_ids.KINDS,
    *server_state.KINDS,
)


@check("server-parity", needs=[Need.TOKENIZER, Need.SERVER], group="catalogue", kinds=KINDS, reads=["server"])
def server_parity(audit: Audit) -> Iterator[Finding]:
    """A running server encodes and decodes as the repository does.

    A server has its own copy of the tokenizer, often in another language and behind a cache. If that copy is stale or
    differs, the model gets ids that it was not trained on, and the only sign is worse answers.

    With `--server URL`, SMG, llama-server or vLLM is sent the corpora, random texts, the chat template's prompts, one
    text several times with `add_special_tokens` flipped, texts that share a prefix, every control token, and the ids of
    the vocabulary, reserved ids and empty rows included. A server that is down or refuses the token blocks the check.
    """
    audit.require_steady_ids()
    from tokaudit import Server  # Here, since it brings in the HTTP client.

    with Server(audit.options) as server:
        audit.measure(server=server.name, url=server.url, model=server.model)
        try:
            yield from _compare(ServerPair(audit, server))
        finally:
            audit.measure(requests=server.requests)


def _compare(pair: ServerPair) -> Iterator[Finding]:
    audit, server = pair.audit, pair.server
    if isinstance(failure := pair.encode("Hi"), Failure):
        raise Blocked(f"{pair.named} does not encode the simplest text ({failure}). Look at its log.")
    untested = {} if server.adds_special_tokens else {"add_special_tokens": "it never adds BOS or EOS"}
    if pair.runs_mistral_common:
        untested["control tokens in text"] = "its Mistral tokenizer reads their names as plain text"
    if pair.hides_controls:
        untested["control ids"] = "it leaves them out of decoded text"
    if server.decodes:
        untested["streaming"] = "it decodes only whole lists"
    else:
        untested["decoding"] = "it only renders requests"
    audit.measure(not_tested=list(untested))
    texts, scan = sent_texts(audit), IdScan(pair)
    prompts = [text for text in audit.prompts if 0 < len(text) <= LONGEST_TEXT and not pair.runs_mistral_common]
    audit.measure(texts=len(texts), prompts=len(prompts), reserved_ids=len(scan.special) + len(scan.empty))

    yield from repeated_texts(pair)
    yield from shared_prefixes(pair, prompts)
    controls = list(scan.control_tokens())
    yield from controls
    # One cause is one finding: what holds a token that is already reported would differ again.
    known = [token for each in controls for token in each.subjects]
    encoding = list(_different_ids(pair, texts, prompts, known))
    yield from encoding
    sound = not any(each.severity is Severity.ERROR for each in encoding)
    if sound and server.renders and not controls and pair.tokenizer.has_chat:
        yield from _different_prompt(pair)
    if sound and server.decodes:
        vocabulary = list(scan.vocabulary())
        yield from vocabulary or _different_text(pair, texts, known)
        audit.measure(ids=len(scan.plain) + len(scan.special))
    scan.decode_all(scan.empty)
    yield from _encode_fails(pair, [*texts, *prompts, *scan.controls.values()], prompts)
    yield from _decode_fails(pair, scan, texts)
    yield from _follows_file(pair, texts)
    yield NOT_TESTED(
        f"Not tested on {server.name}: {listed(untested)}. Its API cannot express that, since "
        f"{listed(untested.values())}",
        subjects=untested,
        script=f"{server.setup}\nprint({server.encoding(repr('Hi'))})",
    )


def sent_texts(audit: Audit) -> list[str]:
    factor = DEEP_FACTOR if audit.options.deep else 1
    texts = [text for text in audit.texts if 0 < len(text) <= LONGEST_TEXT][: MOST_TEXTS * factor]
    return list(dict.fromkeys([*texts, *audit.around_sample[: MOST_AROUND_ADDED * factor]]))


def _without(texts: Sequence[str], tokens: Sequence[str]) -> list[str]:
    return [text for text in texts if not any(token in text for token in tokens)]


def _different_ids(pair: ServerPair, texts: list[str], prompts: list[str], known: list[str]) -> Iterator[Finding]:
    if found := pair.audit.find(pair.encodes_wrongly, _without(texts, known), _without(prompts, known)):
        on_edge = "If the server has these very files, report the text to its maintainers."
        yield DIFFERENT_IDS(
            f"{pair.named} encodes {described(found)} differently from the repository, so the model gets ids that it "
            "was not trained on",
            fix=SAME_FILES if found.severity is Severity.ERROR else on_edge,
            severity=found.severity,
            subjects=[pair.server.name],
            witness=pair.show(found.text, pair.encode(found.text)),
        )


def _different_prompt(pair: ServerPair) -> Iterator[Finding]:
    chats = [each for each in pair.audit.plain_chats if each.get("add_generation_prompt")]
    for chat, ours in zip(chats, pair.tokenizer.paths["chat"].encode(chats, may_fail=True), strict=True):
        got = pair.server.render(chat["messages"])
        (text,) = pair.tokenizer.render([chat], may_fail=True)
        if isinstance(ours, Failure) or got == ours or (isinstance(text, str) and got == pair.encode(text)):
            continue
        what = f"fails on a plain conversation ({got})" if isinstance(got, Failure) else "builds another prompt"
        yield DIFFERENT_PROMPT(
            f"{pair.named} {what}, so the model does not get what its chat template writes",
            subjects=[pair.server.name],
            witness=pair.show_chat(chat, got),
        )
        return


def _different_text(pair: ServerPair, texts: list[str], known: list[str]) -> Iterator[Finding]:
    def wrong(batch: Sequence[str]) -> list[bool]:
        return pair.decodes_wrongly([[] if isinstance(ids, Failure) else ids for ids in pair.own(batch)])

    found = pair.audit.find(wrong, _without(texts, known))
    if found and not isinstance(ids := pair.own([found.text])[0], Failure):
        yield DIFFERENT_TEXT(
            f"{pair.named} decodes the ids of {described(found)} differently "
            "from the repository, so users read what the model did not write",
            severity=found.severity,
            subjects=[pair.server.name],
            witness=pair.show_decoded(ids),
        )


def _encode_fails(pair: ServerPair, texts: list[str], prompts: list[str]) -> Iterator[Finding]:
    def fails(batch: Sequence[str]) -> list[bool]:
        return [isinstance(pair.encode(text), Failure) for text in batch]

    if found := pair.audit.find(fails, [text for text in texts if text in pair.encoded]):
        failure = pair.encode(found.text)
        severe = any(text in prompts or str(pair.encode(text)).startswith("HTTP 5") for text in found.failing)
        yield ENCODE_FAILS(
            f"{pair.named} answers {counted(len(found.failing), 'text')} with an error, so a prompt that holds one "
            f"fails: {failure}",
            severity=Severity.ERROR if severe else found.severity,
            subjects=[pair.server.name],
            witness=pair.show(found.text, failure),
        )


def _decode_fails(pair: ServerPair, scan: IdScan, texts: list[str]) -> Iterator[Finding]:
    ids = sorted(scan.undecodable)
    # A batch of ids may fail for its length alone, so only single ids and the ids of texts count.
    of_texts = [own for own in pair.own(texts) if isinstance(own, list)]
    failing = [own for own in of_texts if isinstance(pair.decoded.get(tuple(own)), Failure)]
    if shown := scan.undecodable[ids[0]] if ids else min(failing, key=len, default=None):
        what = f"{'at least ' * scan.cut_short}{counted(len(ids), 'id')} ({listed(ids)})" if ids else "a text's ids"
        yield DECODE_FAILS(
            f"{pair.named} cannot decode {what}, which the model can emit, so such a reply fails: {pair.decode(shown)}",
            subjects=ids or [pair.server.name],
            witness=pair.show_decoded(shown),
        )


def _follows_file(pair: ServerPair, texts: list[str]) -> Iterator[Finding]:
    asked = [text for text in texts if text in pair.encoded]
    rows = zip(asked, pair.departs(asked), pair.encodes_wrongly(asked), strict=True)
    text = min((text for text, departs, wrong in rows if departs and not wrong), key=len, default=None)
    if text is not None and (other := pair.follows(text)):
        yield FOLLOWS_FILE(
            f"{pair.server.name} follows {other.file} where AutoTokenizer departs from it, so the two disagree through "
            "no fault of the server",
            subjects=[other.file],
            witness=pair.show(text, pair.encode(text)),
        )
