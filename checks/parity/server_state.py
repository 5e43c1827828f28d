"""Asks a server in orders that show a faulty cache: one text with the flag flipped, and texts that share a prefix."""

from collections.abc import Iterator, Sequence

from tokaudit import Failure, Finding, Kind, Severity

from .server_pair import ServerPair

SENTENCE = "The weather is nice today, and the information is here.\n\nThanks"
MOST_CUTS = 24
NO_CACHE = "Turn the server's tokenizer cache off, or upgrade the server."

STALE_CACHE = Kind(
    "stale-cache",
    Severity.ERROR,
    "The server gives other ids for a text that it has seen before, so one request changes another.",
    NO_CACHE,
)
PREFIX_CACHE = Kind(
    "prefix-cache",
    Severity.ERROR,
    "The server encodes a text wrongly once it has seen its start, so later turns of a chat get wrong ids.",
    NO_CACHE,
)
DIFFERENT_FRAMING = Kind(
    "different-framing",
    Severity.ERROR,
    "The server adds another BOS or EOS, or none, so every plain prompt differs from those in training.",
    "Give the server the repository's add_bos_token and add_eos_token, and the same BOS and EOS ids. In a GGUF file "
    "they are under tokenizer.ggml.",
)
KINDS = (STALE_CACHE, PREFIX_CACHE, DIFFERENT_FRAMING)


def repeated_texts(pair: ServerPair) -> Iterator[Finding]:
    """Each order has a text of its own, since a cache keeps whichever answer came first."""
    server, path = pair.server, pair.tokenizer.path
    on = server.adds_special_tokens
    orders = {"Hello there": (on, False, on), "Hello again": (False, on, False)}
    asked = {
        text: [(flag, server.encode(text, add_special_tokens=flag)) for flag in flags] for text, flags in orders.items()
    }
    asked = {text: calls for text, calls in asked.items() if not any(isinstance(got, Failure) for _, got in calls)}

    def right(text: str, call: int) -> bool:
        flag, got = asked[text][call]
        return [got] == (path if flag else path.bare).encode([text], may_fail=True)

    sound_at_first = len(asked) == len(orders) and all(right(text, 0) for text in asked)
    for text, calls in asked.items():
        ignores_flag = sound_at_first and calls[1][1] == calls[0][1] and not right(text, 1)
        if ignores_flag or calls[2] != calls[0]:
            call = 1 if ignores_flag else 2
            how = "ignores add_special_tokens for" if ignores_flag else "gives other ids for"
            earlier = [server.encoding("text", add_special_tokens=flag) for flag, _ in calls[:call]]
            yield STALE_CACHE(
                f"{pair.named} {how} a text that it has seen before, so one request changes the ids of another",
                subjects=[server.name],
                witness=pair.show(text, calls[call][1], framed=calls[call][0], before=earlier),
            )
            return
    for text, calls in asked.items():
        bare, framed = (1, 0) if calls[0][0] else (0, 1)
        if on and right(text, bare) and not right(text, framed):
            yield DIFFERENT_FRAMING(
                f"{pair.named} puts other special tokens (BOS, EOS) around a text than the repository does, so every "
                "plain prompt starts or ends in a way that the model was not trained on",
                subjects=[server.name],
                witness=pair.show(text, calls[framed][1], framed=True),
            )
            return


def shared_prefixes(pair: ServerPair, prompts: Sequence[str]) -> Iterator[Finding]:
    """A text is sent after its prefixes, and a near copy without them, to tell a cache from another tokenizer."""
    controls = [token.text for token in pair.audit.controls]
    for number, base in enumerate([SENTENCE, *prompts[-3:]]):
        warm = f"{number}\n{base}"
        if (number and pair.runs_mistral_common) or pair.departs([f"{number}.{warm}"])[0]:
            continue
        # Caches cut after a control token, or wherever the last request ended.
        cuts = {start + len(text) for text in controls if text in warm for start in _starts(warm, text)}
        cuts = {*sorted(cuts)[:MOST_CUTS], *range(8, len(warm), max(len(warm) // MOST_CUTS, 3)), len(warm)}
        texts = [warm[:cut] for cut in sorted(cuts)]
        for index, (text, ours) in enumerate(zip(texts, pair.own(texts), strict=True)):
            got = pair.server.encode(text)
            unseen = f"{number}{index}\n{text}"
            if index and pair.unlike(ours, got) and not pair.departs([unseen])[0]:
                lengths = [len(earlier) for earlier in texts[:index]]
                yield PREFIX_CACHE(
                    f"{pair.named} encodes a text wrongly after it has seen the start of that text, so the later "
                    "turns of a conversation reach the model with the wrong ids",
                    subjects=[pair.server.name],
                    witness=pair.show(
                        text, got, before=[f"for cut in {lengths}:", f"    {pair.server.encoding('text[:cut]')}"]
                    ),
                )
                return


def _starts(text: str, part: str) -> Iterator[int]:
    return (start for start in range(len(text)) if text.startswith(part, start))
