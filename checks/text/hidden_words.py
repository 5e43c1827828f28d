"""Text comes back as servers decode it too, with special tokens skipped."""

from collections.abc import Iterator

from tokaudit import Audit, Finding, Kind, Use, answered, counted, listed, show
from tokaudit.facts.markers import is_word


def hidden_words(audit: Audit, kind: Kind) -> Iterator[Finding]:
    """A token with a role, such as padding with `!`, is for `token-ids` to judge."""
    roles = {token.text for token in audit.vocab.roles.values()}
    for tokenizer in filter(None, (audit.tokenizer, audit.reference)):
        special = (token for token in audit.added if token.special or token.id in tokenizer.special_ids)
        words = [token.text for token in special if token.text not in roles and is_word(token.text)]
        texts = [f"a {word} b" for word in words]
        if not (words and tokenizer.traits.hides_special) or audit.vocab.alphabet.is_label_set:
            continue
        shown = dict(answered(texts, tokenizer.roundtrip(texts, may_fail=True)))
        served = answered(texts, tokenizer.roundtrip(texts, may_fail=True, skip_special_tokens=True))
        lost = {text[2:-2]: text for text, back in served if len(back) < len(shown.get(text, ""))}
        if lost:
            first = next(iter(lost))
            yield kind(
                f"{counted(len(lost), 'special token is', 'special tokens are')} plain text, which servers delete "
                f"from every answer, as they decode with skip_special_tokens: {listed(map(repr, lost))}.",
                fix='Set "special": false on each in every table of added tokens, and take them off '
                "additional_special_tokens and extra_special_tokens. Their ids stay the same.",
                subjects=lost,
                at=audit.declared.locate(first),
                witness=show(lost[first], tokenizer.path.bare, decode=True, skip_special_tokens=True),
                affects=Use.DECODE,
            )
            return
