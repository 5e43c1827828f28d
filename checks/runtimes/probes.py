"""The texts that a runtime is sent, and the search among them. One that is slow to answer gets few and long ones."""

from collections.abc import Callable, Sequence

from tokaudit import Found

from ..parity.server_parity import LONGEST_TEXT, sent_texts
from .pair import RuntimePair

Fails = Callable[[Sequence[str]], Sequence[bool]]
PACK_LENGTH, MOST_PACKS = 1_000, 12


def probe_texts(pair: RuntimePair) -> list[str]:
    audit = pair.audit
    texts = sent_texts(audit)
    if not pair.traits.is_slow:
        return texts
    ordinary = _packed([text for text in texts if audit.is_ordinary(text)])
    return [*ordinary, *_packed([text for text in texts if not audit.is_ordinary(text)])[: MOST_PACKS // 2]]


def probe_prompts(pair: RuntimePair) -> list[str]:
    prompts = [text for text in pair.audit.prompts if 0 < len(text) <= LONGEST_TEXT]
    return prompts[:2] if pair.traits.is_slow else prompts


def search(pair: RuntimePair, fails: Fails, texts: Sequence[str], prompts: Sequence[str] = ()) -> Found | None:
    """Like `audit.find`, with a thriftier shrinking for a slow runtime."""
    if not pair.traits.is_slow:
        return pair.audit.find(fails, texts, prompts)
    is_ordinary = pair.audit.is_ordinary
    failing = tuple(text for text, failed in zip(texts, fails(texts), strict=True) if failed)
    if not any(map(is_ordinary, failing)) and (found := pair.audit.find(fails, (), prompts)):
        return found
    if not failing:
        return None
    text = next(filter(is_ordinary, failing), failing[0])
    keep: Callable[[str], bool] = is_ordinary if is_ordinary(text) else bool
    size = len(text) // 2
    while size:
        cuts = (each for cut in (text[size:], text[:-size]) if (each := cut.strip() if keep is is_ordinary else cut))
        shorter = next((each for each in cuts if keep(each) and fails([each])[0]), None)
        text, size = (shorter, min(size, len(shorter) // 2)) if shorter else (text, size // 2)
    return Found(text, is_ordinary(text), failing)


def _packed(texts: Sequence[str]) -> list[str]:
    packs: list[str] = []
    for text in (text for text in texts if len(text) <= PACK_LENGTH):
        if packs and len(packs[-1]) + len(text) < PACK_LENGTH:
            packs[-1] += f"\n{text}"
        else:
            packs.append(text)
    return packs[:MOST_PACKS]
