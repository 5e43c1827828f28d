from collections.abc import Iterator, Sequence
from typing import Any

from tokaudit import (
    Audit,
    Blocked,
    Call,
    Failure,
    Finding,
    Kind,
    Need,
    Severity,
    Tokenizer,
    Witness,
    check,
    printing,
    script,
)
from tokaudit.programs.worker.transformers_internals import CODE_PACKAGE

FLAGS: tuple[dict[str, Any], ...] = (
    {},
    {"add_special_tokens": False},
    {"split_special_tokens": True},
    {"truncation": True, "max_length": 4},
)
PREAMBLE = "The user writes to the assistant, and the assistant answers the user. " * 2
TEXTS = (
    "Tell me the", "Tell me there", "tell me the", "Tell me the ", "Tell me  the", "Tell me why", "再说一遍 12",
    PREAMBLE + "Yes", PREAMBLE + "Now",
)  # fmt: skip
"""Pairs that a careless cache key confuses: by prefix, case, spacing or length."""
RACE = """\
import sys
from concurrent.futures import ThreadPoolExecutor
sys.setswitchinterval(1e-5)
jobs = [(text, flag) for text in {texts!r} for flag in (True, False)] * 50
def encode(job):
    try:
        return {framed} if job[1] else {bare}, {plain}
    except Exception as error:
        return repr(error)
alone = list(map(encode, jobs))
with ThreadPoolExecutor(4) as pool:
    print(sum(a != b for a, b in zip(alone, pool.map(encode, jobs))), "of", len(jobs), "results differ")"""

DEPENDS_ON_HISTORY = Kind(
    "depends-on-history",
    Severity.ERROR,
    "A call gives another result after other calls than on a newly loaded tokenizer, so one request changes the next.",
    "Put the whole input and every flag into the key of any cache, and keep no flag of a call on the object.",
)
RANDOM_RESULTS = Kind(
    "random-results",
    Severity.ERROR,
    "The same calls differ from one load to the next, so a prompt reaches the model differently each time.",
    "Turn sampling off, and let nothing depend on the clock or on chance.",
    repeats=False,
)
DEPENDS_ON_BATCH = Kind(
    "depends-on-batch",
    Severity.ERROR,
    "A text's ids change with the other texts of its batch, so what the model reads depends on the grouping.",
    "Encode each text of a batch on its own, and pad only when the caller asks for it.",
)
DEPENDS_ON_THREADS = Kind(
    "depends-on-threads",
    Severity.WARNING,
    "Calls from several threads disturb each other, so a server can mix up requests.",
    "Keep the state of a call in local variables, not on the object, or guard it with a lock.",
    detail="A race that is rare may be missed.",
    repeats=False,
)
KINDS = (DEPENDS_ON_HISTORY, RANDOM_RESULTS, DEPENDS_ON_BATCH, DEPENDS_ON_THREADS)


@check("determinism", needs=[Need.TOKENIZER], group="catalogue", kinds=KINDS)
def determinism(audit: Audit) -> Iterator[Finding]:
    """Results don't depend on earlier calls, flags, batch neighbours or threads.

    A server keeps one tokenizer for all its users, so whatever that remembers of one request can change the next. This
    makes the same calls in two opposite orders, with similar texts and different flags, then in batches and from four
    threads. A repository's own class is loaded afresh between the two orders, and with `--deep` any class is.
    Where the files turn sampling on and the tokenizer obeys, `saved-state` reports that and this check is blocked.
    """
    tokenizer = audit.tokenizer
    audit.require_steady_ids()
    controls = [token.text for token in audit.controls[-1:] + audit.controls[:1]]
    texts = [
        *TEXTS,
        *(f"Say{control}{rest}" for control in dict.fromkeys(controls) for rest in ("the", "there", " the")),
    ]
    if audit.options.deep:
        texts += audit.corpus("prose", "code")
    calls = _calls(tokenizer, texts)
    audit.measure(calls=len(calls))
    backward = tokenizer.replay(calls[::-1])[::-1]
    forward = tokenizer.replay(calls, fresh=tokenizer.is_repository_code or audit.options.deep)
    repeated = tokenizer.replay(calls[::-1])[::-1]  # It ends on a plain call, which clears the truncation.
    for index, results in enumerate(zip(forward, backward, repeated, strict=True)):
        tried = [result for result in results if not isinstance(result, Failure) or result.kind == "raised"]
        if any(result != tried[0] for result in tried):
            try:
                found = _history(audit, calls, index)
            finally:
                tokenizer.replay([], fresh=True)  # Later checks get a tokenizer that remembers nothing.
            yield found
            return
    plain = tokenizer.path.encode(texts)
    texts = [text for text, ids in zip(texts, plain, strict=True) if not isinstance(ids, Failure)]
    if failures := [result for result in forward if isinstance(result, Failure) and result.kind != "raised"]:
        raise Blocked(f"The tokenizer failed on {len(failures):,} of {len(calls):,} calls. Mend that first.")
    if not tokenizer.is_native:
        yield from _batches(audit, texts)
    yield from _threads(audit, texts[: len(TEXTS)])


def _calls(tokenizer: Tokenizer, texts: Sequence[str]) -> list[Call]:
    operations, taken = (("call",), FLAGS[:3]) if tokenizer.is_native else (("call", "encode"), FLAGS)
    calls = [Call(operation, text, flags) for text in texts for flags in taken for operation in operations]
    if isinstance(ids := tokenizer.path("Once more, please ."), list):
        ids = [*ids, *sorted(tokenizer.special_ids & tokenizer.pieces.keys())[:1]]
        flags: tuple[dict[str, bool], ...] = {}, {"skip_special_tokens": True}, {"clean_up_tokenization_spaces": True}
        flags = flags[:2] if tokenizer.is_native else flags
        calls += [Call("decode", part, each) for part in (ids, ids[1:], ids[::-1]) for each in flags]
    return calls


def _history(audit: Audit, calls: Sequence[Call], index: int) -> Finding:
    """Every try loads the tokenizer afresh, so the earlier calls are halved and not shrunk one by one."""
    tokenizer, call = audit.tokenizer, calls[index]
    code, name = _source(tokenizer, call), tokenizer.class_name
    alone, *repeats = tokenizer.replay([call] * 20, fresh=True)
    if [alone, *repeats] != tokenizer.replay([call] * 20, fresh=True):
        return RANDOM_RESULTS(
            f"{name} gives random results for the same input, so a prompt reaches the model differently each time.",
            subjects=[name],
            at=audit.locate_class(),
            witness=_witness(call, {}, script([tokenizer], f"print({{repr({code}) for _ in range(100)}})")),
        )

    def after(earlier: Sequence[Call]) -> Any:
        return tokenizer.replay([*earlier, call], fresh=True)[-1]

    histories = calls[:index], calls[:index:-1], [*calls, *calls[::-1]], [call] * 19
    if not (earlier := next((each for each in histories if each and after(each) != alone), None)):
        raise Blocked(f"{code} gave two results, but not when the calls were repeated. Look for a cache in {name}.")
    while len(earlier) > 1:
        halves = earlier[len(earlier) // 2 :], earlier[: len(earlier) // 2]
        if not (half := next((each for each in halves if after(each) != alone), None)):
            break
        earlier = half
    later = after(earlier)
    cause = _source(tokenizer, earlier[0]) if len(earlier) == 1 else f"{len(earlier)} other calls"
    lines = [printing("alone", code, isinstance(alone, Failure)), *_reloading(tokenizer)]
    lines += [printing("earlier", _source(tokenizer, each), raises=True) for each in earlier]
    lines += [printing("afterwards", code, isinstance(later, Failure))]
    return DEPENDS_ON_HISTORY(
        f"{name} remembers earlier calls, so one request changes the next: {code} gives another result after {cause}.",
        subjects=[name],
        at=audit.locate_class(),
        witness=_witness(call, {"alone": alone, "afterwards": later}, script([tokenizer], *lines)),
    )


def _reloading(tokenizer: Tokenizer) -> list[str]:
    """Python that loads the tokenizer again, its module included, since a cache may live there."""
    if tokenizer.is_native:
        return [tokenizer.recipe.setup]
    forget = f"[sys.modules.pop(name) for name in list(sys.modules) if name.startswith('{CODE_PACKAGE}.')]"
    return ["import sys", forget, tokenizer.recipe.setup.splitlines()[-1]]


def _batches(audit: Audit, texts: Sequence[str]) -> Iterator[Finding]:
    tokenizer = audit.tokenizer
    groups = [*([first, second] for first, second in zip(texts, [*texts[1:], *texts[:1]], strict=True)), list(texts)]
    alone = dict(zip(texts, tokenizer.replay([Call("batch", [text]) for text in texts]), strict=True))
    for group, rows in zip(groups, tokenizer.replay([Call("batch", group) for group in groups]), strict=True):
        for index, (text, row) in enumerate(zip(group, rows if isinstance(rows, list) else (), strict=False)):
            if isinstance(alone[text], list) and alone[text] and [row] != alone[text]:
                lines = [
                    printing("alone", tokenizer.recipe.expression("batch", repr(text))),
                    printing("in a batch", f'tok({group!r})["input_ids"][{index}]'),
                ]
                results = {"alone": alone[text][0], "in a batch": row}
                yield DEPENDS_ON_BATCH(
                    f"{tokenizer.class_name} gives a text other ids when its batch holds other texts, so what the "
                    "model reads depends on how requests are grouped.",
                    subjects=[tokenizer.class_name],
                    at=audit.locate_class(),
                    witness=_witness(Call("batch", text), results, script([tokenizer], *lines)),
                )
                return


def _threads(audit: Audit, texts: Sequence[str]) -> Iterator[Finding]:
    # No truncation here: changing it from two threads fails in every `tokenizers` backend, which no publisher can mend.
    tokenizer = audit.tokenizer
    plain = "call" if tokenizer.is_native else "encode"
    calls = [Call("call", text, flags) for text in texts for flags in FLAGS[:2]] + [Call(plain, t) for t in texts]
    rounds = 20 if audit.options.deep else 4 if tokenizer.is_repository_code else 1
    if isinstance(raced := bool(calls) and tokenizer.races(calls, rounds), Failure):
        raise Blocked(f"The tokenizer could not be tried from several threads: {raced}")
    if raced:
        framed, bare = (tokenizer.recipe.expression("call", "job[0]", flags) for flags in FLAGS[:2])
        steps = {"framed": framed, "bare": bare, "plain": tokenizer.recipe.expression(plain, "job[0]")}
        yield DEPENDS_ON_THREADS(
            f"{tokenizer.class_name} gives wrong ids or raises when threads share it, so a server can mix up requests.",
            subjects=[tokenizer.class_name],
            at=audit.locate_class(),
            script=script([tokenizer], RACE.format(texts=list(texts), **steps)),
        )


def _source(tokenizer: Tokenizer, call: Call) -> str:
    return tokenizer.recipe.expression(call.operation, repr(call.input), call.keywords)


def _witness(call: Call, outcomes: dict[str, Any], code: str) -> Witness:
    return Witness(
        text=call.input if isinstance(call.input, str) else None,
        ids=None if isinstance(call.input, str) else call.input,
        results={name: got for name, got in outcomes.items() if isinstance(got, list)},
        decoded={name: got for name, got in outcomes.items() if isinstance(got, str)},
        errors={name: str(got) for name, got in outcomes.items() if isinstance(got, Failure)},
        script=code,
    )
