"""Asks a server in orders that show a faulty cache: one text with the flag flipped, and texts that share a prefix."""

from collections.abc import Iterator, Sequence

from tokaudit import Audit, Failure, Finding, Kind, Severity, Witness, printing, show
from tokaudit.compare.comparison import Comparison
from tokaudit.compare.encodings import Outcome
from tokaudit.compare.side import side_by_side
from tokaudit.programs.probing.witnesses import row
from tokaudit.programs.replies import is_ids
from tokaudit.programs.served import Served
from tokaudit.programs.serving import Call

from .wording import about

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
KINDS = (STALE_CACHE, PREFIX_CACHE)


def repeated_texts(server: Served, pair: Comparison, framing: bool = True) -> Iterator[Finding]:
    """Each order has a text of its own, since a cache keeps whichever answer came first."""
    path = pair.first.program.path
    on = server.traits.adds_framing
    orders = {"Hello there": (on, False, on), "Hello again": (False, on, False)}
    asked = {
        text: [(flag, server.ask("call", [text], is_ids, add_special_tokens=flag)[0]) for flag in flags]
        for text, flags in orders.items()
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
            earlier = [(len(text), flag) for flag, _ in calls[:call]]
            message = f"{how} a text that it has seen before, so one request changes the ids of another"
            yield about(server, STALE_CACHE, message, _shown(server, pair, text, *calls[call], earlier))
            return
    for text, calls in asked.items():
        bare, framed = (1, 0) if calls[0][0] else (0, 1)
        if framing and on and right(text, bare) and not right(text, framed):
            message = (
                "puts other special tokens (BOS, EOS) around a text than the repository does, so every plain prompt "
                "starts or ends in a way that the model was not trained on"
            )
            yield about(server, DIFFERENT_FRAMING, message, _shown(server, pair, text, *calls[framed]))
            return


def shared_prefixes(audit: Audit, server: Served, pair: Comparison) -> Iterator[Finding]:
    """A text is sent after its prefixes, and a near copy without them, to tell a cache from another tokenizer."""
    controls = [token.text for token in audit.controls]
    for number, base in enumerate([SENTENCE, *pair.texts.prompts[-3:]]):
        warm = f"{number}\n{base}"
        if not _agrees(pair, f"{number}.{warm}"):
            continue
        # Caches cut after a control token, or wherever the last request ended.
        cuts = {start + len(text) for text in controls if text in warm for start in _starts(warm, text)}
        cuts = {*sorted(cuts)[:MOST_CUTS], *range(8, len(warm), max(len(warm) // MOST_CUTS, 3)), len(warm)}
        texts = [warm[:cut] for cut in sorted(cuts)]
        for index, text in enumerate(texts):
            if pair.bare.differs([text])[0] and index and _agrees(pair, f"{number}{index}\n{text}"):
                message = (
                    "encodes a text wrongly after it has seen the start of that text, so the later turns of a "
                    "conversation reach the model with the wrong ids"
                )
                before = [(len(each), False) for each in texts[:index]]
                (got,) = pair.second.program.encode([text])
                yield about(server, PREFIX_CACHE, message, _shown(server, pair, text, False, got, before))
                return


def _agrees(pair: Comparison, text: str) -> bool:
    return pair.bare.outcomes([text])[0] in (Outcome.SAME, Outcome.TIE)


def _shown(
    server: Served,
    pair: Comparison,
    text: str,
    is_framed: bool,
    got: list[int] | Failure,
    before: Sequence[tuple[int, bool]] = (),
) -> Witness:
    """`before` put the server into the state in which it gave `got`: starts of the text, each with its flag."""

    def python(given: str, flag: bool) -> str:
        return server.recipe.expression("call", given, {} if flag else {"add_special_tokens": False})

    path, label = pair.first.program.path, pair.second.label
    lines = [server.recipe.setup, *(python(f"text[:{cut}]", flag) for cut, flag in before)]
    calls = [Call("call", text[:cut], {"add_special_tokens": flag}) for cut, flag in (*before, (len(text), is_framed))]
    script = server.piped(calls) or "\n".join([*lines, printing(label, python("text", is_framed))])
    theirs = Witness(text=text, **row(label, got), script=script)
    return side_by_side(pair.sides, show(text, path if is_framed else path.bare), theirs)


def _starts(text: str, part: str) -> Iterator[int]:
    return (start for start in range(len(text)) if text.startswith(part, start))
