from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence

from tokaudit import Audit, Blocked, Finding, Kind, Location, Need, Severity, Skip, Table, Use, check, counted, listed

from .glitch_tokens import ranking
from .new_words import untrained_words
from .row_uses import RowUses, harmless_twins, row_uses
from .untrained import EXACT, Sample, Sign

_TRAIN = (
    'Train the embeddings and the head too: with PEFT, modules_to_save=["embed_tokens", "lm_head"] or '
    "trainable_token_indices. Or keep to the tokens that the base model was trained on."
)
STOP_UNTRAINED = Kind(
    "stop-untrained",
    Severity.ERROR,
    "The row of the token that ends generation was never trained, so the model cannot choose to stop.",
    _TRAIN,
)
MARKER_UNTRAINED = Kind(
    "marker-untrained",
    Severity.WARNING,
    "The chat template or the framing uses a token whose row was never trained, so it tells the model nothing.",
    f"{_TRAIN} If this is a base model, remove the chat template.",
)
WORD_UNTRAINED = Kind(
    "word-untrained",
    Severity.WARNING,
    "The rows of tokens that the corpus uses, or that were added to the base, were never trained.",
    _TRAIN,
    detail="It judges added tokens, those that the base lacks, and the end of the vocabulary, where new ones go.",
)
NOT_FINITE = Kind(
    "row-not-finite",
    Severity.ERROR,
    "A row of the embedding table or the head holds NaN or infinity, which spreads to all that the model computes.",
    "Go back to a checkpoint from before training diverged. If a cast to float16 overflowed, save in bfloat16.",
    detail="Only the rows that were read are known: a sample by default, and all of them with `--scan-weights`.",
)
BARELY_TRAINED = Kind(
    "barely-trained",
    Severity.WARNING,
    "A new token's row was trained, but is still close to where it started. A note, unless the token ends generation.",
    "Check that the model uses the token. If it does not, train longer, or give the embeddings a higher learning rate.",
)
LOOKS_RANDOM = Kind(
    "row-looks-random",
    Severity.NOTE,
    "An added token's row still looks randomly initialised. Short training leaves it so too.",
    f"If the model misuses the token, its row was frozen. {_TRAIN}",
)
STOPS_NOT_JUDGED = Kind(
    "stops-not-judged",
    Severity.NOTE,
    "The head's rows could not be read, so nothing is known of whether the model can stop.",
    "Audit the merged model, before it is quantized.",
)
GLITCH_TOKENS = Kind(
    "glitch-tokens",
    Severity.NOTE,
    "With --scan-weights, the ordinary tokens whose rows look least trained. A prompt with one may derail the model.",
    "Ask the model to repeat each. Filter those that it cannot from prompts, or train on text that has them.",
)
_MOST_NAMED = 50
_SAID = {
    "not-finite": "holds NaN or infinity",
    "zero": "is zero",
    "mean": "is the mean of the other rows",
    "moved": "is close to the mean of the other rows",
    "random": "has the size of a fresh random row",
}


@check(
    "embedding-rows",
    needs=[Need.TOKENIZER, Need.WEIGHTS],
    group="catalogue",
    kinds=[
        STOP_UNTRAINED,
        MARKER_UNTRAINED,
        WORD_UNTRAINED,
        NOT_FINITE,
        BARELY_TRAINED,
        LOOKS_RANDOM,
        STOPS_NOT_JUDGED,
        GLITCH_TOKENS,
    ],
    reads=["scan_weights"],
    headline=lambda measures: f"{measures['rows_read']:,} of {measures['table_rows']:,} embedding rows read",
)
def embedding_rows(audit: Audit) -> Iterator[Finding]:
    """The tokens that the model must read and emit have trained rows.

    Adding chat tokens and then training a LoRA with frozen embeddings leaves their rows as they were initialised, and
    the model never stops. The rows of the framing, the template's markers and the stops are read from the safetensors
    weights by range, and compared with a sample of ordinary rows. One that is zero, a copy of another or the mean of
    them all was not trained. A stop is judged by the head, and the others by the input table, as are the new tokens
    that `--corpus` uses or `--base` lacks. No row that is read may hold NaN or infinity. Where the rows cannot be read,
    the measure `weights_unread` says why.

    `--scan-weights` also reads every row, and ranks the tokens that training seems to have missed. It is blocked by
    weights that cannot be read.
    """
    try:
        yield from _judged(audit)
    except Skip as why:
        if audit.options.scan_weights:
            raise Blocked(f"--scan-weights cannot read the weights. {why} Or leave out --scan-weights.") from why
        audit.measure(weights_unread=str(why))
        raise


def _judged(audit: Audit) -> Iterator[Finding]:
    weights = audit.weights
    table, uses, heads = weights.table, row_uses(audit), _heads(audit)
    ends, markers = uses.ends, uses.read | uses.occasional
    if any(table.count <= id < (audit.options.vocab_size or 0) for id in markers | ends):
        raise Skip(f"{table.name} has only {table.count:,} rows, so it lacks the new tokens. Audit the saved model.")
    inputs = Sample(audit, table, markers | ends if table in heads else markers)
    if not (inputs.spread or table.not_finite):
        raise Skip(f"The ordinary rows of {table.name} are zero or all alike. Audit the trained model.")
    outputs = [inputs if head is table else Sample(audit, head, ends) for head in heads if ends or head is table]

    failing, stuck = next(((each, signs) for each in outputs if (signs := _stuck(audit, each, uses))), (None, {}))
    judged_head = outputs[0].table.name if outputs and outputs[0].spread else None
    if ends and not stuck and not (weights.head and judged_head):
        yield STOPS_NOT_JUDGED(
            "The stops were not judged, since the head is quantized, zero, changed by an adapter or not saved.",
            at=uses.stop_place or _framing_place(audit),
        )
    # With a head of its own, a model may write a stop well and make do with any input row for it.
    judged = markers - (stuck.keys() if table in heads else uses.stops) - table.not_finite
    if failing:
        yield _stop_finding(audit, failing, stuck, uses, has_two_heads=len(heads) > 1)
    yield from _markers(audit, inputs, _signs(audit, inputs, uses, judged), uses)
    sample, words = untrained_words(audit, table, markers | ends)
    if sample and words:
        harm = "The model has not learned to read them, and does not while its embeddings are frozen."
        yield _finding(audit, WORD_UNTRAINED, sample, words, harm, None)
    tables = list(dict.fromkeys([table, *heads]))
    if audit.options.scan_weights:
        tables = list(dict.fromkeys(filter(None, [*tables, weights.head])))
        yield from _scan(audit, tables)
    for each in tables:
        reported = stuck if failing and each is failing.table else ()
        yield from _not_finite(audit, each, reported, is_head=each is not table or each in heads)
    audit.measure(
        table=table.name,
        head=judged_head,
        judged_rows=len(judged | (ends if outputs else set())),
        sampled_rows=len(inputs.ordinary),
        rows_read=len(table.seen),
        table_rows=table.count,
        requests=sum(each.requests for each in tables),
        bytes_read=sum(each.bytes_read for each in tables),
    )


def _heads(audit: Audit) -> list[Table]:
    """Loaders disagree on a saved head that the config calls tied, so a stop must be trained in both."""
    weights = audit.weights
    used = [weights.head, weights.table if weights.is_tied else None] if Use.GENERATE in audit.uses else []
    return list(dict.fromkeys(filter(None, used)))


def _scan(audit: Audit, tables: Sequence[Table]) -> Iterator[Finding]:
    """Ranks the tokens, and reads every row that the ranking did not need."""
    weights = audit.weights
    if Use.GENERATE in audit.uses and not weights.head:
        audit.block(
            "--scan-weights cannot read the head, since it is quantized, changed by an adapter or not saved. "
            "Audit the merged model before it is quantized, or leave out --scan-weights."
        )
    yield from _glitch_tokens(audit, weights.table, weights.table if weights.is_tied else weights.head)
    for table in tables:
        if len(table.seen) < table.count:
            deque(table.blocks(), maxlen=0)


def _stop_finding(audit: Audit, head: Sample, stuck: Mapping[int, Sign], uses: RowUses, has_two_heads: bool) -> Finding:
    kind, harm = STOP_UNTRAINED, "The model cannot have learned to write it, so generation does not stop."
    if all(sign.name == "moved" for sign in stuck.values()):
        kind, harm = BARELY_TRAINED, "The model may not have learned to write it, and then does not stop."
    if has_two_heads:
        harm += (
            " The config calls the head tied, but the weights have one of their own: transformers 5 uses that, and "
            "transformers 4 the input table."
        )
    return _finding(audit, kind, head, stuck, harm, uses.stop_place)


def _not_finite(audit: Audit, table: Table, reported: Collection[int], *, is_head: bool) -> Iterator[Finding]:
    """Every row of a head gives a logit. A row that is only looked up needs a token to do harm."""
    if not (
        ids := sorted(id for id in table.not_finite.difference(reported) if is_head or id in audit.tokenizer.pieces)
    ):
        return
    first = ids[:_MOST_NAMED]
    harm = "Each prediction has a logit from every row" if is_head else "A prompt with such a token reads that row"
    yield NOT_FINITE(
        f"In {table.name}, {len(ids):,} of the {len(table.seen):,} rows that were read "
        f"{'holds' if len(ids) == 1 else 'hold'} NaN or infinity: {listed(_name(audit, id) for id in ids)}. "
        f"{harm}, so the model's output is garbage.",
        subjects=[audit.tokenizer.pieces.get(id, str(id)) for id in first],
        script=f"{table.script()}\nfor id in {first[:10]!r}:\n    print(id, 'finite:', numpy.isfinite(row(id)).all())",
    )


def _markers(audit: Audit, inputs: Sample, signs: Mapping[int, Sign], uses: RowUses) -> Iterator[Finding]:
    fresh = {id: sign for id, sign in signs.items() if sign.name == "random"}
    if moved := {id: sign for id, sign in signs.items() if sign.name == "moved"}:
        harm = "The model may not have learned to read such a marker."
        yield _finding(audit, BARELY_TRAINED, inputs, moved, harm, _framing_place(audit), is_grave=False)
    if certain := {id: sign for id, sign in signs.items() if id not in fresh | moved}:
        is_grave = any(id in uses.read or sign.distance < EXACT or not sign.twin for id, sign in certain.items())
        harm = "Prompts hold markers that the model has not learned to read."
        yield _finding(audit, MARKER_UNTRAINED, inputs, certain, harm, _framing_place(audit), is_grave)
    if fresh:
        yield _finding(
            audit, LOOKS_RANDOM, inputs, fresh, "A short training run leaves it so too.", _framing_place(audit)
        )


def _signs(audit: Audit, sample: Sample, uses: RowUses, ids: Collection[int]) -> dict[int, Sign]:
    return {id: sign for id in sorted(ids) if (sign := sample.sign(id, harmless_twins(audit, uses, id)))}


def _stuck(audit: Audit, head: Sample, uses: RowUses) -> dict[int, Sign]:
    """The stops that close an answer, if none of them is trained."""
    signs = _signs(audit, head, uses, uses.ends)
    return signs if sum(sign.name != "random" for sign in signs.values()) == len(uses.ends) else {}


def _finding(
    audit: Audit,
    kind: Kind,
    sample: Sample,
    signs: Mapping[int, Sign],
    harm: str,
    at: Location | None,
    is_grave: bool = True,
) -> Finding:
    def said(id: int, sign: Sign) -> str:
        what = _SAID[sign.name] if sign.twin is None else f"is almost the same as that of {_name(audit, sign.twin)}"
        return f"that of {_name(audit, id)} {what}"

    names = [audit.tokenizer.pieces.get(id, str(id)) for id in signs]
    state = {LOOKS_RANDOM: "may be untrained", BARELY_TRAINED: "barely trained"}.get(kind, "never trained")
    rows = counted(len(signs), "row") if kind is LOOKS_RANDOM else counted(len(signs), "row was", "rows were")
    return kind(
        f"In {sample.table.name}, {rows} {state}: {listed(said(*each) for each in signs.items())}. {harm}",
        severity=None if is_grave else Severity.NOTE,
        subjects=names,
        at=at,
        script=_script(sample, signs),
    )


def _name(audit: Audit, id: int) -> str:
    return f"{text} ({id})" if (text := audit.tokenizer.pieces.get(id)) else f"the unused id {id}"


def _framing_place(audit: Audit) -> Location | None:
    files = (name for name in ("tokenizer_config.json", "tokenizer.json") if name in audit.files)
    return audit.template_location or next(map(Location, files), None)


def _script(sample: Sample, signs: Mapping[int, Sign]) -> str:
    twins = {id: signs[id].twin for id in list(signs)[:_MOST_NAMED]}
    return f"""\
{sample.table.script()}
norm = numpy.linalg.norm
ordinary = numpy.stack([row(id) for id in {sample.ordinary or [*signs]!r}])
mean = ordinary.mean(axis=0)
spread = numpy.median(norm(ordinary - mean, axis=1))
print("an ordinary row: norm", numpy.median(norm(ordinary, axis=1)), "distance to the mean 1.0")
for id, twin in {twins!r}.items():
    print(id, "norm", norm(row(id)), "distance to the mean", norm(row(id) - mean) / spread)
    if twin is not None:
        print(id, "distance to", twin, norm(row(id) - row(twin)) / spread)"""


def _glitch_tokens(audit: Audit, table: Table, head: Table | None) -> Iterator[Finding]:
    found = ranking(audit, table, head)
    ranked = [{"id": id, "text": audit.tokenizer.spelling(id), "score": score} for id, score in found.scores.items()]
    audit.measure(glitch_tokens=ranked, glitch_method=found.method, glitch_median=found.median)
    if ranked:
        yield GLITCH_TOKENS(
            f"By {found.method}, the least trained tokens are {listed(repr(each['text']) for each in ranked)}. "
            f"The first scores {ranked[0]['score']}, and the median token {found.median}.",
            script=_comparison(head or table, list(found.scores)[:10]),
        )


def _comparison(table: Table, ids: Collection[int]) -> str:
    return f"""\
{table.script()}
norm = numpy.linalg.norm
ids, ordinary = {ids!r}, {[table.count * step // 8 for step in (1, 2, 3)]!r}
for id in ids + ordinary:
    print(id, "norm", norm(row(id)), "distance to the first", norm(row(id) - row(ids[0])))"""
