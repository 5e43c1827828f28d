"""Streams the rows of a corpus through the tokenizer, on every core, with the fast encoder where that agrees."""

import os
import sys
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from zlib import crc32

from tokaudit import Audit, Blocked, CorpusRow, Tokenizer
from tokaudit.facts.positions import NO_LIMIT
from tokaudit.programs.loaders import Loader

from .chats import said
from .figures import Figures, Scripts, encoded
from .judge import Judge
from .verdict import Tally, Verdict

BATCH_ROWS, BATCH_CHARACTERS = 500, 500_000
SCRIPT_CHARACTERS, ROWS_OF_EACH_LANGUAGE = 1_000_000, 20
"""The figures by script and language need a second encoding, so they come from a seeded sample of about this size."""
CHARACTERS_PER_WORKER, MOST_WORKERS = 2_000_000, 4
"""Less is not worth another load, nor the fast encoder's. More workers would wait for this process's reading."""
RECHECKED = 64
"""The reference encodes one row in so many again, and every row that has a fault."""
MOST_LANGUAGES = 500

_Rows = Sequence[tuple[CorpusRow, bool]]
"""Each with whether it is in the sample for the figures."""


class _Disagreed(Exception):
    """The fast encoder gave another result than the reference, so none of its results can be kept."""


def length_limit(audit: Audit) -> tuple[int | None, str]:
    """In tokens, and what sets it."""
    positions = audit.model.positions
    limits = {
        "--max-length": audit.options.max_length,
        "model_max_length": audit.tokenizer.settings.get("model_max_length"),
        "the model's positions": positions and positions.usable * positions.rope_factor,
        "max_seq_length": audit.files.get("sentence_bert_config.json", "max_seq_length"),
    }
    known = [(int(n), name) for name, n in limits.items() if isinstance(n, int | float) and 1 <= n < NO_LIMIT]
    return min(known) if known else (None, "")


def tally_of(audit: Audit) -> Tally:
    """That of the whole corpus."""
    with suppress(_Disagreed):
        return _sum(audit.over_corpus(tally_of_file))
    return _sum(audit.over_corpus(_by_the_reference))


def tally_of_file(audit: Audit, part: int) -> Tally:
    scan = audit.shared(Scan)
    return scan.run(part, fast=scan.can_be_fast)


def _by_the_reference(audit: Audit, part: int) -> Tally:
    return audit.shared(Scan).run(part, fast=False)


def _sum(parts: Iterator[Tally]) -> Tally:
    whole = Tally()
    for part in parts:
        whole.extend(part)
    return whole


def _has_fast_encoder(loader: Loader) -> bool:
    return isinstance(loader.outcome, Tokenizer) and loader.outcome.has_fast_encoder


@contextmanager
def _switching_often() -> Iterator[None]:
    """A thread that talks to a worker would wait 5 ms for each block while another computes, and the worker with it."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(min(usual, 0.0002))
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


class Scan:
    def __init__(self, audit: Audit) -> None:
        self._audit, self._done, main = audit, 0, audit.tokenizer
        self._rows, size = audit.corpus_size
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        copies = [audit.another_loader() for _ in range(1, min(cores, MOST_WORKERS, size // CHARACTERS_PER_WORKER))]
        is_large = size >= CHARACTERS_PER_WORKER
        with ThreadPoolExecutor() as pool:  # Each worker builds its fast encoder while the template is studied.
            built = [pool.submit(_has_fast_encoder, each) for each in (*copies, audit.loader) if is_large]
            self.judge = Judge(audit, length_limit(audit)[0])
        self._tokenizers = [main, *(each.outcome for each in copies if isinstance(each.outcome, Tokenizer))]
        self._share = 1 if audit.options.deep else SCRIPT_CHARACTERS / max(size, 1)
        self._scripts, self._base = Scripts(), None
        with suppress(Blocked):  # `corpus-fit` says so.
            self._base = audit.base.tokenizer if audit.base else None
        self.can_be_fast = is_large and all(each.result() for each in built) and self._fast_encoder_agrees()

    def run(self, part: int, *, fast: bool) -> Tally:
        """While the workers encode, this process reads the next batch and judges the last."""
        tally, pending = Tally(), deque[Future[Tally]]()

        def collect() -> None:
            tally.extend(done := pending.popleft().result())
            self._done += done.counts["rows"]
            self._audit.progress("rows", min(self._done, self._rows), self._rows)

        with _switching_often(), ThreadPoolExecutor(threads := 2 * len(self._tokenizers)) as pool:
            for rows, tokenizer in zip(self._batches(part), cycle(self._tokenizers)):
                if any(row.tokenized for row, _ in rows):
                    _ = self.judge.labels  # An audit's facts are worked out in its own thread.
                pending.append(pool.submit(self._tally, tokenizer, rows, fast))
                if len(pending) > threads:
                    collect()
            while pending:
                collect()
        return tally

    def _fast_encoder_agrees(self) -> bool:
        audit = self._audit
        texts = [*audit.corpus(), *audit.plain_prompts, *(f"a {token.text} b" for token in audit.added[:1000])]
        texts = [text.encode(errors="replace").decode() for text in texts]  # No row has a lone surrogate.
        return audit.tokenizer.bare_ids(texts, fast=True) == audit.tokenizer.bare_ids(texts)

    def _batches(self, part: int) -> Iterator[_Rows]:
        rows, seen = self._audit.corpus_rows(part), Counter[str]()

        def is_sampled(row: CorpusRow) -> bool:
            if row.language in seen or len(seen) < MOST_LANGUAGES:
                seen[row.language] += 1
            lot = crc32(f"{self._audit.options.seed} {row.line}".encode()) / 2**32
            return 0 < seen[row.language] <= (ROWS_OF_EACH_LANGUAGE if row.language else 1) or lot < self._share

        while True:
            batch, size = [], 0
            for row in islice(rows, BATCH_ROWS):
                batch.append((row, is_sampled(row)))
                if (size := size + row.size) >= BATCH_CHARACTERS:
                    break
            if not batch:
                return
            yield batch

    def _tally(self, tokenizer: Tokenizer, rows: _Rows, fast: bool) -> Tally:
        verdicts = self.judge.verdicts(tokenizer, (row for row, _ in rows), fast=fast)
        if fast:
            doubted = [each for index, each in enumerate(verdicts) if each.faults or not index % RECHECKED]
            if doubted != self.judge.verdicts(tokenizer, (each.row for each in doubted), fast=False):
                raise _Disagreed
        tally = Tally()
        for verdict in verdicts:
            tally.count(verdict)
        sample = [verdict for verdict, (_, is_sampled) in zip(verdicts, rows, strict=True) if is_sampled]
        tally.counts.update({"sampled": len(sample), "fast": len(rows) * fast})
        runs = [(each.row.language, *run) for each in sample for text in _own(each) for run in self._scripts.runs(text)]
        tally.figures.count(tokenizer, runs, fast=fast)
        if self._base:
            tally.base_figures.count(self._base, runs)
            self._measure_base(self._base, tally.base_figures, verdicts)
        return tally

    def _measure_base(self, base: Tokenizer, figures: Figures, verdicts: Sequence[Verdict]) -> None:
        ids = encoded(base, (text for verdict in verdicts for text in verdict.sequences))
        for verdict in verdicts:
            own = ((ids[text], is_rendered) for text, is_rendered in verdict.sequences.items())
            if lengths := [self.judge.length(got, is_rendered) for got, is_rendered in own if isinstance(got, list)]:
                figures.lengths[max(lengths)] += 1


def _own(verdict: Verdict) -> dict[str, None]:
    """A row's texts, without what the template adds."""
    spoken = (text for each in verdict.row.conversations for text, _ in said(each))
    return dict.fromkeys([*spoken, *(text for text in verdict.row.documents if text in verdict.sequences)])
