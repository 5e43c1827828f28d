"""One row of a dataset, as the model gets it."""

from typing import TypeVar

from tokaudit.commands.vectors.reference import reference, require_tokenizer
from tokaudit.core.errors import Blocked, UsageError
from tokaudit.core.options import Options
from tokaudit.core.userfiles import LargeFile, expanded
from tokaudit.facts.audit import Audit
from tokaudit.facts.chat.answers import Span
from tokaudit.facts.training import Training, in_tokens, learnt_of_document
from tokaudit.programs.failure import Failure
from tokaudit.programs.tokenizer import Tokenizer
from tokaudit.report.formats.row import RowView, Shown
from tokaudit.run.session import Session
from tokaudit.source.corpus.formats import data_files
from tokaudit.source.corpus.reading import CorpusRow, require_whole, rows_in
from tokaudit.source.target.spec import parse_target

Result = TypeVar("Result")


def view_row(session: Session, target: str, number: int, options: Options) -> RowView:
    row = _row(options.corpus[0], number)
    with session.opened(parse_target(target, options), options) as (audit, *_):
        require_tokenizer(audit, target)
        tokenizer = reference(audit, target)
        if row.tokenized:
            parts = [(each.ids, each.learnt_runs) for each in row.tokenized]
        else:
            parts = _encoded(audit, tokenizer, row)
        names = ["chosen", "rejected"] if len(parts) == 2 and (row.pair or row.tokenized) else ["chat"]
        names += [f"chat {count}" for count in range(2, len(parts) + 1)]
        shown = {}
        for name, (ids, runs) in zip(names, parts, strict=False):
            learnt = {at for run in runs for at in run if at < (options.max_length or len(ids))}
            pieces = [tokenizer.spelling(id) if id in tokenizer.pieces else f"<no token {id}>" for id in ids]
            shown[name] = Shown(ids, pieces, [int(at in learnt) for at in range(len(ids))])
        return RowView(row.place, shown, options.max_length)


def _row(name: str, number: int) -> CorpusRow:
    """By the number that findings give it. The shards of a folder are counted through."""
    before = 0
    for path in data_files(expanded(name)):
        last = 0
        for row in rows_in(LargeFile(path, "corpus")):
            if before + (last := row.line) == number:
                require_whole(row)
                return row
            if before + last > number:
                raise UsageError(f"No row of {name} starts at {number}. The next is --row {before + last}.")
        before += last
    raise UsageError(f"{name} has no row {number}. Its last is --row {before}.")


def _encoded(audit: Audit, tokenizer: Tokenizer, row: CorpusRow) -> list[tuple[list[int], list[range]]]:
    training = Training(audit)
    sides = [side for side in row.pair or () if side]
    texts: list[tuple[str, list[Span]]]
    if conversations := [each for each in sides if not isinstance(each, str)] or row.conversations:
        stored = dict(zip(map(id, row.conversations), row.as_stored, strict=True))
        fitted = [training.fitted(stored.get(id(each)) or each, row) for each in conversations]
        chats = list(zip(fitted, map(_whole, tokenizer.render_undated(fitted)), strict=True))
        texts = [(text, spans) for (_, text), spans in zip(chats, training.learnt(tokenizer, chats), strict=True)]
    else:
        texts = [(text, learnt_of_document(row, text)) for text in map(str, sides or _documents(row))]
    encoded = list(map(_whole, tokenizer.bare_ids([text for text, _ in texts])))
    places = in_tokens(tokenizer, [(text, ids, spans) for (text, spans), ids in zip(texts, encoded, strict=True)])
    before, after = ([], []) if conversations else (training.before, training.after)
    return [
        (before + ids + after, [range(run.start + len(before), run.stop + len(before + after)) for run in runs])
        for ids, runs in zip(encoded, places, strict=True)
    ]


def _documents(row: CorpusRow) -> list[str]:
    """Without a row's notes, such as its source, where it shows which text is to be learnt."""
    main = row.record.get("text") if isinstance(row.record, dict) else None
    return [text for text in row.documents if text == main or text.startswith(row.prompt or "\0")] or [*row.documents]


def _whole(result: Result | Failure) -> Result:
    if isinstance(result, Failure):
        raise Blocked(f"The row does not reach the model: {result}")
    return result
