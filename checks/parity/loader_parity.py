from collections.abc import Iterator, Sequence
from dataclasses import replace

from tokaudit import (
    Audit,
    Blocked,
    Finding,
    LoadFailure,
    Location,
    Need,
    Severity,
    Skip,
    Tokenizer,
    check,
    counted,
    finding,
    listed,
    note,
)

from ..gguf.metadata import LLAMA
from ..gguf.source_ids import against_source
from .causes import CONFIG, cause, class_location, rebuild
from .comparison import Comparison, Outcome, own_texts
from .pairs import pair, spells_marker


@check("loader-parity", needs=[Need.TOKENIZER], group="core")
def loader_parity(audit: Audit) -> Iterator[Finding]:
    """Every library that loads these files gives the same ids.

    Trainers and servers load a tokenizer in different ways: with `AutoTokenizer`, with the class that the repository
    declares, or with tokenizers, sentencepiece, tiktoken or mistral-common on one file. Where they disagree, some users
    feed the model ids that it was not trained on, and nothing warns them.

    `AutoTokenizer` is compared with each of the others on every token's id, on the corpora and random texts, around
    each added token and on the chat template's prompts. `--deep` adds the text of every token. BOS and EOS are left
    out, and so is text that spells a token which a library lacks, or that the class is set to lower-case or strip of
    accents before sentencepiece sees it. All of sentencepiece's ids may be shifted by one constant.

    - `different-ids`: a text is cut into different tokens. An error on ordinary text or a chat prompt, and a warning
      on edge text, such as a leading space. It is also a warning where one of transformers' Python classes prepares
      text in its own way for sentencepiece.
    - `moved-ids` (error): a token has different ids in two loaders.
    - `declared-class-fails` (warning): `AutoTokenizer` loads the files, and the declared class cannot.
    - `unigram-tie` (note): the same pieces come in another order, which a Unigram model scores alike.

    Where only the declared class departs, and `AutoTokenizer` agrees with the file, an error becomes a warning.

    Find out which loader the model was trained with, and make the others follow it. Most often a class rebuilds the
    pipeline of `tokenizer.json`, and `"tokenizer_class": "PreTrainedTokenizerFast"` stops that.

    With several `--transformers` releases, the one that departs from the files gets `version-moved-ids`,
    `version-different-ids` or `version-framing`, with a row for each release in the witness.

    With `--gguf FILE`, llama.cpp on that file is compared with `tokenizer.json`, or with `AutoTokenizer` where there is
    none. Convert the model again to mend any of these:

    - `gguf-different-ids`: a text is cut into different tokens, with levels as for `different-ids`. Where another
      `tokenizer.ggml.pre` would agree, the finding names it.
    - `gguf-moved-ids`, `gguf-missing-tokens` (error): a token has another id in the GGUF file, or none.
    - `gguf-split-tokens`: llama.cpp cuts up an added token. A warning unless it is a marker or whitespace.
    - `gguf-bos`, `gguf-eos`: the id is none that the source gives that role. A warning where llama.cpp adds no BOS, or
      stops at the right token anyway.
    - `gguf-framing` (error): one adds a BOS or an EOS to a text, and the other does not.
    - `gguf-template` (warning): the chat template is missing, or writes another prompt.
    """
    yield from _declared_class_failure(audit)
    others, blocked = _others(audit)
    if not others:
        raise blocked or Skip("No second library or class loads these files.")
    pairs = [pair(audit, other) for other in others if other.name != LLAMA]
    audit.measure(compared_with=[other.name for other in others])
    yield from _moved_ids(audit, pairs)
    if any(each.pipeline.get("model", {}).get("dropout") for each in (audit.tokenizer, *others)):
        raise Blocked('BPE dropout makes the ids random. Set "dropout" to null in tokenizer.json.')
    texts = [*audit.texts, *audit.around_added, *(text for each in pairs for text in each.unmatched_texts)]
    if audit.options.deep:
        texts += own_texts(audit.tokenizer, audit.tokenizer.vocabulary, both=False)
    texts, prompts = list(dict.fromkeys(texts)), _prompts(audit)
    audit.measure(texts=len(texts), prompts=len(prompts))
    for index in range(len(pairs)):
        yield from _different_ids(audit, pairs, index, texts, prompts)
    yield from _tie(audit, pairs, texts)
    if llama := next((other for other in others if other.name == LLAMA), None):
        source = next((other for other in others if other.name == "tokenizers"), audit.tokenizer)
        yield from against_source(audit, source, llama, texts, prompts)
    if blocked:
        raise blocked


def _others(audit: Audit) -> tuple[list[Tokenizer], Blocked | None]:
    """The other loaders that work, native ones first, and why one that should be compared is not among them."""
    others, blocked = [], None
    for loader in audit.other_loaders:
        try:
            if isinstance(loader.outcome, Tokenizer):
                others.append(loader.outcome)
            elif loader.name == LLAMA:
                blocked = Blocked(f"llama.cpp did not load {loader.file}. Mend what `load` reports.")
        except Blocked as why:
            blocked = why
    return sorted(others, key=lambda other: not other.is_native), blocked


def _declared_class_failure(audit: Audit) -> Iterator[Finding]:
    for loader in audit.other_loaders:
        if loader.name == "declared" and isinstance(failure := loader.outcome, LoadFailure):
            name, used = loader.recipe.arguments["declared"], audit.tokenizer.class_name
            attempt = "".join(f"    {line}\n" for line in loader.recipe.setup.splitlines())
            fix = f'Set "tokenizer_class": "{used}" in {CONFIG}, or add the files that {name} needs.'
            yield finding(
                Severity.WARNING,
                "declared-class-fails",
                f"The declared class {name} cannot load these files, so they work only where AutoTokenizer "
                f"picks {used} instead: {failure.message}",
                fix=f"Mend {name}, or remove it from auto_map." if audit.code.reference else fix,
                subjects=[name],
                at=class_location(audit),
                script=f"try:\n{attempt}except Exception as error:\n    print(repr(error))",
            )


def _moved_ids(audit: Audit, pairs: Sequence[Comparison]) -> Iterator[Finding]:
    reported: set[str] = set()
    for each in pairs:
        if reported.issuperset(each.moved) or not (witness := each.show_moved()):
            continue
        reported.update(each.moved)
        ours, other, example = each.first, each.second, each.moved[0]
        files = (rest.second for rest in pairs if rest.second.is_native)
        backed = any(all(ours.vocabulary[p] == file.vocabulary.get(p) for p in each.moved) for file in files)
        at = audit.declared.locate(example)
        if not other.is_native:
            why = cause(audit, other, witness)
            fix, at = why.fix, why.at
        elif other.name != "tokenizers" and "tokenizer.json" in audit.files:
            fix = rebuild(other)
        else:
            fix = f"Give each of these tokens its id from training, in {other.file} and in every file that lists it."
        shifted = f" (all others are shifted by {each.offset})" if each.offset else ""
        ids = [f"{piece} ({ours.vocabulary[piece]} against {other.vocabulary[piece]})" for piece in each.moved[:3]]
        yield finding(
            Severity.WARNING if backed and not other.is_native else Severity.ERROR,
            "moved-ids",
            f"{counted(len(each.moved), 'token has', 'tokens have')} one id in {_named(ours)} and another in "
            f"{_named(other)}{shifted}, so the model reads the wrong token under one of them: "
            f"{listed(ids) if len(ids) == len(each.moved) else ', '.join(ids) + ' and more'}",
            fix=fix,
            subjects=each.moved,
            at=at or (Location(other.file) if other.file else None),
            witness=witness,
        )


def _prompts(audit: Audit) -> list[str]:
    """What the chat template makes of ordinary conversations, shortest first."""
    if not audit.tokenizer.has_chat:
        return []
    conversations = [
        {**each, "add_generation_prompt": each["messages"][-1]["role"] != "assistant"}
        for each in audit.conversations.values()
        if each["messages"]
        and all(audit.is_ordinary(text) for turn in each["messages"] if isinstance(text := turn.get("content"), str))
    ]
    rendered = audit.tokenizer.render(conversations, may_fail=True)
    return sorted(dict.fromkeys(text for text in rendered if isinstance(text, str)), key=len)


def _different_ids(
    audit: Audit, pairs: Sequence[Comparison], index: int, texts: Sequence[str], prompts: Sequence[str]
) -> Iterator[Finding]:
    this = pairs[index]
    tokenizer, other, prompted = this.first, this.second, set(prompts)

    def says(each: Comparison, batch: Sequence[str], outcome: Outcome) -> set[str]:
        fair = [text for text in batch if text not in prompted] if each.second.name == "sentencepiece" else batch
        return {text for text, got in zip(fair, each.outcomes(fair), strict=True) if got is outcome}

    def differs(batch: Sequence[str]) -> list[bool]:
        failing = says(this, batch, Outcome.DIFFERENT)
        for earlier in pairs[:index]:  # A text on which AutoTokenizer departs from an earlier loader is reported.
            failing -= says(earlier, sorted(failing), Outcome.DIFFERENT)
        return [text in failing for text in batch]

    found = audit.find(differs, texts)
    if found and (marked := spells_marker(audit, other))(found.text):
        plain = audit.find(
            lambda batch: [d and not marked(t) for t, d in zip(batch, differs(batch), strict=True)], texts
        )
        found = plain if plain and plain.ordinary else replace(found, ordinary=False)
    prompt = next((text for text, failed in zip(prompts, differs(prompts), strict=True) if failed), None)
    if found and found.ordinary:
        text, where = found.text, "ordinary text"
    elif prompt is not None:
        text, where = prompt, "the chat template's own prompt"
    elif found:
        text, where = found.text, _edge(audit, found.text)
    else:
        return
    severe = prompt is not None or bool(found and found.ordinary)
    harm = "so under one of them the model gets input that it was not trained on"
    if not other.is_native and any(says(each, [text], Outcome.SAME) for each in pairs[:index]):
        severe, harm = False, "which affects code that loads the declared class by name"
    elif other.name == "sentencepiece" and not (tokenizer.pipeline or tokenizer.is_repository_code):
        severe = False  # Such a class runs this very file, after whatever its model's own code did to the text.
    elif not severe:
        harm = "so such input reaches the model differently under each"
    alike = [each.second for each in pairs[index + 1 :] if says(each, [text], Outcome.DIFFERENT)]
    witness = this.show(text)
    why = cause(audit, other, witness)
    yield finding(
        Severity.ERROR if severe else Severity.WARNING,
        "different-ids",
        f"{_named(tokenizer)} encodes {where} differently from {listed(map(_named, [other, *alike]))}, {harm}"
        + (f": {why.why}" if why.why else ""),
        fix=why.fix,
        subjects=[other.file or other.class_name],
        at=why.at,
        witness=witness,
    )


def _tie(audit: Audit, pairs: Sequence[Comparison], texts: Sequence[str]) -> Iterator[Finding]:
    for each in pairs:

        def ties(batch: Sequence[str], each: Comparison = each) -> list[bool]:
            return [outcome is Outcome.TIE for outcome in each.outcomes(batch)]

        if found := audit.find(ties, texts):
            yield note(
                "unigram-tie",
                f"{each.second.name} orders a few equally likely pieces differently, which is harmless: "
                f"{_named(each.first)} and {_named(each.second)} break ties in their own ways",
                fix="Nothing, unless you need identical ids: then use one library throughout.",
                subjects=[each.second.file or each.second.class_name],
                at=Location(each.second.file) if each.second.file else None,
                witness=each.show(found.text),
            )
            return


def _edge(audit: Audit, text: str) -> str:
    if audit.is_ordinary(text) or any(token.text.strip() and token.text in text for token in audit.added):
        return "text that spells an added token"
    return (
        "text that starts or ends with whitespace" if text != text.strip(" \t\r\n") else "text with unusual characters"
    )


def _named(tokenizer: Tokenizer) -> str:
    if tokenizer.is_native:
        return f"{tokenizer.file} (read by {tokenizer.name})"
    owner = "the declared" if tokenizer.name == "declared" else "AutoTokenizer's"
    return f"{owner} {tokenizer.class_name}"
