from collections.abc import Iterator, Sequence

from tokaudit import Audit, Blocked, Failure, Finding, Need, Severity, check, counted, finding, listed, note

from .server_ids import SAME_FILES, Sweep
from .server_pair import Pair
from .server_state import repeats, shared_prefixes

MOST_TEXTS, MOST_AROUND_ADDED, LONGEST_TEXT = 1_200, 200, 4_000
DEEP_FACTOR = 5


@check("server-parity", needs=[Need.TOKENIZER, Need.SERVER], group="catalogue")
def server_parity(audit: Audit) -> Iterator[Finding]:
    """A running server encodes and decodes as the repository does.

    A server has its own copy of the tokenizer, often in another language and behind a cache. If that copy is stale or
    differs, the model gets ids that it was not trained on, and the only sign is worse answers.

    With `--server URL`, SMG, llama-server or vLLM is sent the corpora, random texts, the chat template's prompts, one
    text several times with `add_special_tokens` flipped, texts that share a prefix, every control token, and the ids of
    the vocabulary, reserved ids and empty rows included. A server that is down or refuses the token blocks the check.

    - `different-ids`, `different-text`: a text is encoded, or its ids are decoded, differently. An error on ordinary
      text or a chat prompt, and a warning on edge text.
    - `control-ids`: an added token has another id there. An error, or a warning if only reserved tokens do.
    - `different-vocabulary` (error): an id stands for other text there.
    - `different-framing` (error): the server adds another BOS or EOS, or none.
    - `stale-cache`, `prefix-cache` (error): an earlier request changes the ids of a later one.
    - `encode-fails`, `decode-fails`: the server answers a text, or an id that the model can emit, with an HTTP error.
      An error, or a warning where it declines edge text with a status below 500.
    - `follows-file` (note): the server agrees with a file of the repository from which `AutoTokenizer` departs.
      `loader-parity` judges that difference.
    - `not-tested` (note): the server's API cannot express a probe.

    Start the server from the audited revision, or convert its model again. For a cache's fault, turn the cache off.
    """
    if audit.tokenizer.pipeline.get("model", {}).get("dropout"):
        raise Blocked('BPE dropout makes the ids random. Set "dropout" to null in tokenizer.json.')
    from tokaudit import Server  # Here, since it brings in the HTTP client.

    with Server(audit.options) as server:
        audit.measure(server=server.name, url=server.url, model=server.model)
        try:
            yield from _compare(Pair(audit, server))
        finally:
            audit.measure(requests=server.requests)


def _compare(pair: Pair) -> Iterator[Finding]:
    audit, server = pair.audit, pair.server
    if isinstance(failure := pair.encode("Hi"), Failure):
        raise Blocked(f"{pair.named} does not encode the simplest text ({failure}). Look at its log.")
    untested = {} if server.adds_special_tokens else {"add_special_tokens": "it never adds BOS or EOS"}
    untested["streaming"] = "it decodes only whole lists"
    audit.measure(not_tested=list(untested))
    texts, prompts, sweep = _texts(audit), _prompts(audit), Sweep(pair)
    audit.measure(texts=len(texts), prompts=len(prompts), reserved_ids=len(sweep.special) + len(sweep.empty))

    yield from repeats(pair)
    yield from shared_prefixes(pair, prompts)
    controls = list(sweep.control_tokens())
    yield from controls
    # One cause is one finding: what holds a token that is already reported would differ again.
    known = [token for each in controls for token in each.subjects]
    encoding = list(_different_ids(pair, texts, prompts, known))
    yield from encoding
    if not any(each.severity is Severity.ERROR for each in encoding):
        vocabulary = list(sweep.vocabulary())
        yield from vocabulary or _different_text(pair, texts, known)
        audit.measure(ids=len(sweep.plain) + len(sweep.special))
    sweep.decode_all(sweep.empty)
    yield from _encode_fails(pair, [*texts, *prompts, *sweep.controls.values()], prompts)
    yield from _decode_fails(pair, sweep, texts)
    yield from _follows_file(pair, texts)
    yield note(
        "not-tested",
        f"Not tested on {server.name}: {listed(untested)}. Its API cannot express that, since "
        f"{listed(untested.values())}",
        fix="Nothing. `framing` and `stream-decode` test these on the repository's own tokenizer.",
        subjects=untested,
        script=f"{server.setup}\nprint({server.encoding(repr('Hi'))})",
    )


def _texts(audit: Audit) -> list[str]:
    factor = DEEP_FACTOR if audit.options.deep else 1
    texts = [text for text in audit.texts if 0 < len(text) <= LONGEST_TEXT][: MOST_TEXTS * factor]
    return list(dict.fromkeys([*texts, *audit.around_added[: MOST_AROUND_ADDED * factor]]))


def _prompts(audit: Audit) -> list[str]:
    """What the chat template makes of ordinary conversations, shortest first."""
    if not audit.tokenizer.has_chat:
        return []
    conversations = [
        each
        for each in audit.conversations.values()
        if all(audit.is_ordinary(text) for turn in each["messages"] if isinstance(text := turn.get("content"), str))
    ]
    rendered = dict.fromkeys(audit.tokenizer.render(conversations, may_fail=True))
    return sorted((text for text in rendered if isinstance(text, str) and 0 < len(text) <= LONGEST_TEXT), key=len)


def _without(texts: Sequence[str], tokens: Sequence[str]) -> list[str]:
    return [text for text in texts if not any(token in text for token in tokens)]


def _different_ids(pair: Pair, texts: list[str], prompts: list[str], known: list[str]) -> Iterator[Finding]:
    found, prompts = pair.audit.find(pair.encodes_wrongly, _without(texts, known)), _without(prompts, known)
    prompt = next((text for text, wrong in zip(prompts, pair.encodes_wrongly(prompts), strict=True) if wrong), None)
    if found and (found.ordinary or prompt is None):
        text, what, severe = found.text, "ordinary text" if found.ordinary else "some unusual text", found.ordinary
    elif prompt is not None:
        text, what, severe = prompt, "the chat template's own prompt", True
    else:
        return
    yield finding(
        Severity.ERROR if severe else Severity.WARNING,
        "different-ids",
        f"{pair.named} encodes {what} differently from the repository, so the model gets ids that it was not "
        "trained on",
        fix=SAME_FILES if severe else "If the server has these very files, report the text to its maintainers.",
        subjects=[pair.server.name],
        witness=pair.show(text, pair.encode(text)),
    )


def _different_text(pair: Pair, texts: list[str], known: list[str]) -> Iterator[Finding]:
    def wrong(batch: Sequence[str]) -> list[bool]:
        return pair.decodes_wrongly([[] if isinstance(ids, Failure) else ids for ids in pair.own(batch)])

    found = pair.audit.find(wrong, _without(texts, known))
    if found and not isinstance(ids := pair.own([found.text])[0], Failure):
        yield finding(
            Severity.ERROR if found.ordinary else Severity.WARNING,
            "different-text",
            f"{pair.named} decodes the ids of {'ordinary' if found.ordinary else 'some unusual'} text differently "
            "from the repository, so users read what the model did not write",
            fix=f"{SAME_FILES} If it has these very files, report the ids to its maintainers.",
            subjects=[pair.server.name],
            witness=pair.show_decoded(ids),
        )


def _encode_fails(pair: Pair, texts: list[str], prompts: list[str]) -> Iterator[Finding]:
    def fails(batch: Sequence[str]) -> list[bool]:
        return [isinstance(pair.encode(text), Failure) for text in batch]

    if found := pair.audit.find(fails, [text for text in texts if text in pair.encoded]):
        failure = pair.encode(found.text)
        crashed = any(str(pair.encode(text)).startswith("HTTP 5") for text in found.failing)
        yield finding(
            Severity.ERROR if crashed or found.ordinary or set(prompts) & set(found.failing) else Severity.WARNING,
            "encode-fails",
            f"{pair.named} answers {counted(len(found.failing), 'text')} with an error, so a prompt that holds one "
            f"fails: {failure}",
            fix="Look up the cause in the server's log, and report the text to its maintainers.",
            subjects=[pair.server.name],
            witness=pair.show(found.text, failure),
        )


def _decode_fails(pair: Pair, sweep: Sweep, texts: list[str]) -> Iterator[Finding]:
    ids = sorted(sweep.undecodable)
    # A run of ids may fail for its length alone, so only single ids and the ids of texts count.
    spoken = [own for own in pair.own(texts) if isinstance(own, list)]
    failing = [own for own in spoken if isinstance(pair.decoded.get(tuple(own)), Failure)]
    if shown := sweep.undecodable[ids[0]] if ids else min(failing, key=len, default=None):
        what = f"{'at least ' * sweep.cut_short}{counted(len(ids), 'id')} ({listed(ids)})" if ids else "a text's ids"
        yield finding(
            Severity.ERROR,
            "decode-fails",
            f"{pair.named} cannot decode {what}, which the model can emit, so such a reply fails: {pair.decode(shown)}",
            fix=f"{SAME_FILES} If it has these very files, give each of these ids a token in them.",
            subjects=ids or [pair.server.name],
            witness=pair.show_decoded(shown),
        )


def _follows_file(pair: Pair, texts: list[str]) -> Iterator[Finding]:
    asked = [text for text in texts if text in pair.encoded]
    rows = zip(asked, pair.departs(asked), pair.encodes_wrongly(asked), strict=True)
    text = min((text for text, departs, wrong in rows if departs and not wrong), key=len, default=None)
    if text is not None and (other := pair.follows(text)):
        yield note(
            "follows-file",
            f"{pair.server.name} follows {other.file} where AutoTokenizer departs from it, so the two disagree through "
            "no fault of the server",
            fix="Mend what `loader-parity` reports.",
            subjects=[other.file],
            witness=pair.show(text, pair.encode(text)),
        )
