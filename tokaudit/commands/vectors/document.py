"""A target's vectors under their header, as JSON Lines."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

from tokaudit.commands.vectors.other_paths import other_paths
from tokaudit.commands.vectors.records import Record, chat_vectors, id_vectors, text_vectors
from tokaudit.commands.vectors.reference import reference, require_tokenizer
from tokaudit.core.masking import masked
from tokaudit.core.options import Options
from tokaudit.core.version import VERSION
from tokaudit.run.session import Session
from tokaudit.source.corpus.reading import read_corpus
from tokaudit.source.target.spec import parse_target

FORMAT, FORMAT_VERSION = "tokaudit-vectors", 1


@dataclass(frozen=True)
class Vectors:
    header: Record
    records: list[Record]
    missing: Mapping[str, str]
    """For each other loader that could not run, why."""

    def lines(self) -> str:
        """ASCII only, so that no reader splits a line at U+2028 and no terminal obeys a token."""
        text = "".join(f"{json.dumps(each, separators=(',', ':'))}\n" for each in (self.header, *self.records))
        # A CI runner would obey `##[`. It can only be inside a string, where this escape is the same character.
        return text.replace("##[", "##\\u005b")


def make_vectors(target: str, options: Options, session: Session) -> Vectors:
    options = replace(options, corpus_content=read_corpus(options.corpus))
    with session.opened(parse_target(target, options), options) as (audit, snapshot, loaders, _):
        require_tokenizer(audit, target)
        tokenizer = reference(audit, target)
        others, missing = other_paths(audit)
        records = [*text_vectors(audit, others), *id_vectors(audit), *chat_vectors(audit)]
        environment = loaders.environment() if loaders else {}
        header = {
            "type": "header",
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "tool": {"name": "tokaudit", "version": VERSION},
            "target": masked(target),
            "revision": snapshot.revision,
            "files": dict(snapshot.hashes),
            "seed": options.seed,
            "reference": {
                "path": tokenizer.path.name,
                "class": tokenizer.class_name,
                "stream": tokenizer.stream_method,
            },
            "compared": [other.name for other in others],
            "missing": missing,
            "libraries": environment.get("libraries", {}),
            "count": len(records),
        }
        return Vectors(header, records, missing)
