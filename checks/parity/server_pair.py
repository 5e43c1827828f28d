"""Puts one input to a server and to the repository's tokenizer, and shows what each made of it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from tokaudit import Audit, Conversation, Failure, Tokenizer, Witness, printing, show, show_decoded

from .comparison import unlike
from .pairs import decodings, finds_added, source_libraries

if TYPE_CHECKING:
    from tokaudit import Server

PATH = "server"
Ids = list[int]


class ServerPair:
    def __init__(self, audit: Audit, server: "Server") -> None:
        self.audit, self.server, self.tokenizer = audit, server, audit.tokenizer
        self.named = f"{server.name} at {server.url}"
        self.encoded: dict[str, Ids | Failure] = {}
        """What the server made of each text so far, without BOS and EOS."""
        self.decoded: dict[tuple[int, ...], str | Failure] = {}

    @cached_property
    def runs_mistral_common(self) -> bool:
        """Whether it is vLLM on Mistral's own file, which frames chats as ids and reads no control token in text."""
        if self.server.name != "vLLM" or not self.audit.declared.mistral_file:
            return False
        ends = [token for role, token in self.tokenizer.roles.items() if role in ("bos_token", "eos_token")]
        got = self.encode("".join(token.text for token in ends)) if ends else None
        return isinstance(got, list) and not any(token.id in got for token in ends)

    @cached_property
    def hides_controls(self) -> bool:
        """Older releases of vLLM can only decode with that library by leaving control tokens out."""
        ends = [token.id for role, token in self.tokenizer.roles.items() if role in ("bos_token", "eos_token")]
        return self.runs_mistral_common and self.server.decodes and self.decode(ends) == ""

    def encode(self, text: str) -> Ids | Failure:
        if text not in self.encoded:
            self.encoded[text] = self.server.encode(text)
        return self.encoded[text]

    def decode(self, ids: Sequence[int]) -> str | Failure:
        if (key := tuple(ids)) not in self.decoded:
            self.decoded[key] = self.server.decode(ids)
        return self.decoded[key]

    def own(self, texts: Sequence[str]) -> list[Ids | Failure]:
        """The repository's ids. Its crashes are for other checks to report."""
        return self.tokenizer.path.bare.encode(texts, may_fail=True)

    def unlike(self, ours: Ids | Failure, theirs: Ids | Failure) -> bool:
        return unlike(self.tokenizer, ours, theirs)

    def follows(self, text: str) -> Tokenizer | None:
        """The library that gives the server's ids from one of the repository's own files."""
        for other in self._libraries:
            # A library that does not find the added tokens would excuse a server that splits them.
            fair = finds_added(other) or not self.audit.added_spellings.occur_in(text)
            if fair and other.path.bare.encode([text], may_fail=True) == [self.encode(text)]:
                return other
        return None

    def departs(self, texts: Sequence[str]) -> list[bool]:
        """Whether the server gives other ids than the tokenizer does."""
        return [
            not (self.runs_mistral_common and self.audit.added_spellings.occur_in(text))
            and self.unlike(ours, self.encode(text))
            for text, ours in zip(texts, self.own(texts), strict=True)
        ]

    def encodes_wrongly(self, texts: Sequence[str]) -> list[bool]:
        """Whether it gives ids that none of the repository's loaders gives."""
        departing = [text for text, departs in zip(texts, self.departs(texts), strict=True) if departs]
        for other in self._libraries if departing else ():
            other.path.bare.encode(departing, may_fail=True)  # One batch, which `follows` then finds cached.
        wrong = {text for text in departing if not self.follows(text)}
        return [text in wrong for text in texts]

    def decodes_wrongly(self, lists: Sequence[Ids], *, spaces: bool = True) -> list[bool]:
        readings = decodings(self.audit, lists)
        if self.hides_controls:
            readings.append(self.tokenizer.decode(lists, may_fail=True, skip_special_tokens=True))
        elif self.runs_mistral_common and not self.tokenizer.is_byte_level:
            # Where it keeps control tokens, it joins SentencePiece's pieces as they are spelled.
            readings.append(["".join(map(self.tokenizer.spelling, ids)) for ids in lists])
        wrong = []
        for ids, *ours in zip(lists, *readings, strict=True):
            theirs, right = self.decode(ids), [text for text in ours if isinstance(text, str)]
            if self.server.joins_pieces and not self.tokenizer.is_byte_level:
                right += [f" {text}" for text in right]
            if isinstance(theirs, Failure) or not right:
                wrong.append(False)
            elif spaces:
                wrong.append(theirs not in right)
            else:
                wrong.append("".join(theirs.split()) not in {"".join(text.split()) for text in right})
        return wrong

    def show(self, text: str, got: Ids | Failure, *, framed: bool = False, before: Sequence[str] = ()) -> Witness:
        """`before` are the Python statements that put the server into the state in which it gave `got`."""
        witness = show(text, self.tokenizer.path if framed else self.tokenizer.path.bare)
        return self._beside(witness, self.server.encoding("text", add_special_tokens=framed), got, before)

    def _beside(self, witness: Witness, asking: str, got: Ids | Failure, before: Sequence[str] = ()) -> Witness:
        lines = [witness.script, self.server.setup, *before, printing(PATH, asking)]
        witness = replace(witness, script="\n".join(lines))
        if isinstance(got, Failure):
            return replace(witness, errors={**witness.errors, PATH: str(got)})
        # Its ids are spelled as the model reads them.
        pieces = {**witness.pieces, PATH: list(map(self.tokenizer.spelling, got))} if witness.pieces else {}
        return replace(witness, results={**witness.results, PATH: got}, pieces=pieces)

    def show_chat(self, chat: Conversation, got: Ids | Failure) -> Witness:
        return self._beside(show(chat, self.tokenizer.paths["chat"]), self.server.rendering("messages"), got)

    def show_decoded(self, ids: Ids) -> Witness:
        witness, got = show_decoded(ids, self.tokenizer), self.decode(ids)
        asking = printing(PATH, self.server.decoding("ids"))
        witness = replace(witness, script="\n".join([witness.script, self.server.setup, asking]))
        if isinstance(got, Failure):
            return replace(witness, errors={**witness.errors, PATH: str(got)})
        return replace(witness, decoded={**witness.decoded, PATH: self.server.redact(got)})

    @cached_property
    def _libraries(self) -> list[Tokenizer]:
        return source_libraries(self.audit)
