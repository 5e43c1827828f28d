from collections.abc import Iterator, Sequence

from tokaudit import (
    Audit,
    EmbeddingRows,
    Finding,
    Kind,
    Location,
    Severity,
    Skip,
    Tokenizer,
    Witness,
    check,
    counted,
    listed,
    script,
    show,
    show_decoded,
)
from tokaudit.catalog import causes
from tokaudit.facts.default_tokens import Defaults, defaults
from tokaudit.facts.labels import in_encoding
from tokaudit.facts.pieces import unmarked

from . import embedding_table
from .embedding_table import OWN_SIZE, Table, emitted_past_table, measure_id_space

Stray = tuple[int, str]
"""The id and the text of a token that has no row."""

PAST_TABLE = Kind(
    "past-table",
    Severity.ERROR,
    "A token has no embedding row, so a prompt that contains it crashes the model.",
    "Resize the embeddings, or remove the token.",
    detail="The token may be in the vocabulary or in a table of added tokens. A warning where only the tokenizer's "
    "own size is known, and for the added tokens of a transcriber, which only its fine-tuning labels can hold.",
)
DEFAULT_PAST_TABLE = Kind(
    "default-past-table",
    Severity.ERROR,
    "The repository's class adds default special tokens that have no embedding row, so the model crashes on them.",
    'Delete `"extra_special_tokens": {}`, and replace the default list with tokens that the vocabulary has.',
    detail="transformers 5.1.0 to 5.17.0 fall back on the defaults when `tokenizer_config.json` has "
    '`"extra_special_tokens": {}`, so that is an error whichever version is installed. Defaults that nothing '
    "triggers are a warning. Where the code may not run, they are read from its syntax tree.",
)
ROWS_CONFLICT = Kind(
    "rows-conflict",
    Severity.ERROR,
    "The config and the weights give the embedding table different sizes, so the model does not load.",
    "Correct the config, or publish the weights that belong to it.",
)
ROWS_UNKNOWN = Kind(
    "rows-unknown",
    Severity.NOTE,
    "Nothing gives the number of embedding rows, so ids were compared only with the tokenizer's own size.",
    "Pass `--vocab-size`.",
)


@check(
    "id-range",
    group="core",
    kinds=[PAST_TABLE, DEFAULT_PAST_TABLE, *embedding_table.KINDS, ROWS_CONFLICT, ROWS_UNKNOWN],
)
def id_range(audit: Audit) -> Iterator[Finding]:
    """Every id that the tokenizer knows or emits has an embedding row.

    A model looks each id up in its embedding table, so an id past the last row crashes it, and on a GPU takes the
    server's other requests with it. The number of rows comes from `--vocab-size`, else the safetensors header, else
    `config.json`. A table with rows to spare is normal. A bare tokenizer may pass on its own size, but not one whose
    model has a table that could not be read, such as an adapter's without its base.

    The measures are `rows`, `rows_from`, `tokens`, `id_space` (ranges of first and last id for `base`, `added`,
    `reserved`, `padding` and `past_table`) and `past_table_names` (the first 16, by id). `weights_unread` says why
    the weights gave no table.
    """
    if conflict := audit.rows_conflict:
        yield _conflict(audit, *conflict)
    if not audit.vocabulary:
        if audit.options.static:
            raise Skip("The files list no vocabulary, and --static loads no tokenizer.")
        if not audit.loaded:
            return
    if reason := audit.rows_unreadable:
        audit.block(reason)
    elif reason := audit.weights.no_table:
        audit.measure(weights_unread=reason)
    default = defaults(audit)
    by_default = default.ids if default else {}
    known = (
        {text: id for text, id in audit.vocabulary.items() if text not in by_default} if default else audit.vocabulary
    )
    if rows := audit.rows:
        table = Table(rows.count, str(rows), _place(audit, rows))
    else:
        table = Table(_own_size(audit, known), OWN_SIZE, None)
        yield _rows_unknown(audit, table)
    audit.measure(rows=table.size, rows_from=table.source, tokens=len(audit.vocabulary))

    if strays := _strays(audit, table, known):
        finding = _past_table(audit, table, strays)
        # A vocabulary that is itself too large may be another model's, and then decodes wrongly too.
        are_added = {text for _, text in strays} <= {token.text for token in audit.added} - audit.declared.base.keys()
        yield in_encoding(audit, finding) if are_added else finding
    if default:
        yield from _defaults_past_table(audit, table, default)
    past = {id: text for text, id in by_default.items() if table.lacks(id)} | dict(strays)
    for emitted in emitted_past_table(audit, table, {id for id, _ in strays} | {*by_default.values()}):
        yield in_encoding(audit, emitted)
        past = {id: "" for id in _ids_in(emitted) if table.lacks(id)} | past
    measure_id_space(audit, table.size, past)


def _strays(audit: Audit, table: Table, known: dict[str, int]) -> list[Stray]:
    added = (token for tokens in audit.declared.added.values() for token in tokens)
    strays = {(id, text) for text, id in known.items() if not 0 <= id < table.size}
    return sorted(strays | {(token.id, token.text) for token in added if table.lacks(token.id)})


def _own_size(audit: Audit, known: dict[str, int]) -> int:
    """`known` is the vocabulary without the class's default tokens."""
    if audit.traits.sized_by_highest_id or audit.vocab.alphabet.is_label_set:
        return max(known.values(), default=-1) + 1
    # A class may leave its control tokens out of get_vocab() and still count them.
    length = int(tokenizer.settings.get("length", 0)) if (tokenizer := audit.loaded) else 0
    return len(known) + max(0, length - len(audit.vocabulary))


def _ids_in(emitted: Finding) -> list[int]:
    if emitted.witness:
        return [id for ids in emitted.witness.results.values() for id in ids]
    return [int(subject) for subject in emitted.subjects]


def _past_table(audit: Audit, table: Table, strays: Sequence[Stray]) -> Finding:
    declared = audit.declared.locate(strays[0][1])
    added = any(token.text == strays[0][1] for token in audit.added)
    needed = max(table.size, strays[-1][0] + 1)
    # Loading may renumber a token, which is still one token.
    strays = sorted((id, text) for text, id in {text: id for id, text in reversed(strays)}.items())
    them = "it" if len(strays) == 1 else "them"
    resize = f"resize the embeddings to {needed:,} rows and set vocab_size to match"
    if not audit.rows:
        harm, fix = "a model sized by len(tokenizer) crashes", "Close the gaps in the ids, or pass --vocab-size."
    else:
        harm = "the model crashes"
        if not declared and audit.code.reference:
            fix = f"Make {audit.code.reference} define no id above {table.size - 1}, or {resize}."
        elif declared and not added:
            fix = f"Check that this tokenizer belongs to this model. If it does, {resize}."
        else:
            fix = f"Remove {them} from the tokenizer's files, or {resize}."
    at = (declared if added else None) or table.at or declared or audit.code.location
    return PAST_TABLE(
        f"{_have(strays)} past {table}, so {harm} on a prompt that contains {_one(strays)}: {_named(strays)}.",
        fix=fix,
        severity=Severity.ERROR if audit.rows else Severity.WARNING,
        subjects=[text for _, text in strays],
        at=at,
        also=[table.at] if at != table.at else [],
        witness=_witness(audit.loaded, table, strays),
        stands_at=[causes.past_table(text for _, text in strays)],
        follows=[] if audit.rows else [causes.ID_HOLES],
    )


def _defaults_past_table(audit: Audit, table: Table, default: Defaults) -> Iterator[Finding]:
    tokens = sorted((id, text) for text, id in default.ids.items())
    severity = default.severity
    if strays := [token for token in tokens if table.lacks(token[0])]:
        what = f"{_have(strays)} past {table}, so the model crashes on a prompt that contains {_one(strays)}: "
        what += f"{_named(strays)}. This happens {default.when}."
    elif not default.tokenizer and audit.declared.ranks_file:
        # Such a class reserves a block of ids after the ranks, and only running it shows where that ends.
        strays, severity = tokens, Severity.WARNING
        what = f"{counted(len(strays), 'token')} that the vocabulary lacks may land past {table} {default.when}: "
        what += f"{listed(text for _, text in strays)}."
    else:
        return
    yield DEFAULT_PAST_TABLE(
        f"{what} {default.cause}" + ("" if default.tokenizer else " This is read from the code, which did not run."),
        fix=default.fix,
        severity=severity,
        subjects=[text for _, text in strays],
        at=default.at,
        also=list(dict.fromkeys(at for text, at in audit.code.default_special_tokens if text in default.ids)),
        witness=_witness(default.tokenizer, table, strays),
        edits=default.edits,
    )


def _conflict(audit: Audit, weights: EmbeddingRows, config: EmbeddingRows) -> Finding:
    return ROWS_CONFLICT(
        f"The weights have {weights.count} embedding rows ({weights}), but {config} gives {config.count}, "
        "so the model does not load.",
        fix=f"Set {'.'.join(config.keys)} to {weights.count}, or publish the weights that belong to this config.",
        subjects=[".".join(config.keys)],
        at=_place(audit, config),
    )


def _rows_unknown(audit: Audit, table: Table) -> Finding:
    beside = "" if audit.traits.sized_by_highest_id else ", or put config.json beside the tokenizer"
    return ROWS_UNKNOWN(
        f"The model's size is unknown, so ids were compared with {table}.",
        fix=f"Pass --vocab-size with the number of embedding rows{beside}.",
        at=Location("config.json") if "config.json" in audit.files else None,
        script="print('configs and weights:', [*folder.glob('*config.json'), *folder.glob('*.safetensors')])"
        if beside
        else f"print('no embedding table is published for the {table.size} ids of', {audit.declared.base_file!r})",
    )


def _witness(tokenizer: Tokenizer | None, table: Table, strays: Sequence[Stray]) -> Witness | None:
    """The first of these tokens that a text produces, else the first one's entry in the vocabulary."""
    if not tokenizer:
        return None
    paths = [path for path in tokenizer.paths.values() if path.operation in ("encode", "call")]
    texts = [tokenizer.spelling(id) or text for id, text in strays[:50]]
    texts += [unmarked(text).strip() for text in texts]
    for path in reversed(paths):
        for text, ids in zip(texts, path.encode(texts, may_fail=True), strict=True):
            if isinstance(ids, list) and any(map(table.lacks, ids)):
                return show(text, *paths)
    id, text = strays[0]
    if tokenizer.vocabulary.get(text) != id:
        return None
    if tokenizer.is_native:
        return show_decoded([id], tokenizer)
    return Witness(ids=[id], script=script([tokenizer], f"print({tokenizer.recipe.variable}.get_vocab()[{text!r}])"))


def _place(audit: Audit, rows: EmbeddingRows) -> Location | None:
    return audit.files.locate(rows.file, *rows.keys) if rows.source == "config" and rows.file else None


def _have(strays: Sequence[Stray]) -> str:
    return counted(len(strays), "token has an id", "tokens have ids")


def _one(strays: Sequence[Stray]) -> str:
    return "it" if len(strays) == 1 else "one"


def _named(strays: Sequence[Stray]) -> str:
    return listed(f"{text} ({id})" for id, text in strays)
