"""Runs one input on some paths, and writes down the results with the Python that repeats them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tokaudit.core.finding import Witness
from tokaudit.programs.failure import Failure
from tokaudit.programs.paths import Conversation, EncodePath, Ids, as_conversation
from tokaudit.programs.probing.snippets import literal, printing
from tokaudit.programs.program import Program
from tokaudit.programs.serving import Call

MOST_PIECES = 200


def show(given: str | Conversation, *paths: EncodePath, decode: bool = False, **decoding: Any) -> Witness:
    """What each path makes of a text or a conversation. With `decode`, also the text that those ids decode to.

    Beside a chat path, a text stands for one user turn.
    """
    conversation = as_conversation(given)
    extras = {key: value for key, value in conversation.items() if key != "messages"}
    chats = [path.takes_conversations for path in paths]
    text = given if isinstance(given, str) and not (chats and all(chats)) else None
    lines = [] if text is None else [f"text = {literal(text)}"]
    if any(chats):
        lines.append(f"messages = {conversation['messages']!r}")
    results, pieces = {}, {}
    decoded: dict[str, str] = {}
    errors: dict[str, str] = {}
    for path in paths:
        tokenizer, recipe = path.tokenizer, path.tokenizer.recipe
        argument = "messages" + (f", **{extras!r}" if extras else "") if path.takes_conversations else "text"
        expression = recipe.expression(path.operation, argument, path.keywords)
        (ids,) = path.encode([given], may_fail=True)
        lines.append(printing(path.name, expression, isinstance(ids, Failure)))
        if isinstance(ids, Failure):
            errors[path.name] = str(ids)
            continue
        results[path.name] = ids
        if len(ids) <= MOST_PIECES:
            pieces[path.name] = [tokenizer.spelling(id) for id in ids]
        if decode:
            (back,) = tokenizer.decode([ids], may_fail=True, **decoding)
            (errors if isinstance(back, Failure) else decoded)[path.name] = str(back)
            lines.append(printing("  decoded", recipe.expression("decode", expression, decoding), path.name in errors))
    piped = paths and paths[0].tokenizer.piped([Call("call", given, {"add_special_tokens": True, **paths[0].keywords})])
    return Witness(
        text=text,
        messages=conversation["messages"] if text is None else None,
        results=results,
        pieces=pieces,
        decoded=decoded,
        errors=errors,
        script=piped or script((path.tokenizer for path in paths), *lines),
    )


def show_decoded(ids: Sequence[int], *tokenizers: Program, **keywords: Any) -> Witness:
    """What each tokenizer decodes these ids to."""
    labels = (each.name if len(tokenizers) > 1 or each.is_native else "decode" for each in tokenizers)
    return joined(*(decoded_by(ids, each, label, keywords) for each, label in zip(tokenizers, labels, strict=True)))


def decoded_by(ids: Sequence[int], program: Program, label: str, keywords: Mapping[str, Any]) -> Witness:
    (text,) = program.decode([ids], may_fail=True, **keywords)
    line = printing(label, program.recipe.expression("decode", "ids", keywords), isinstance(text, Failure))
    snippet = program.piped([Call("decode", ids, keywords)]) or script([program], f"ids = {list(ids)!r}", line)
    return Witness(ids=list(ids), **row(label, text), script=snippet)


def streamed_by(ids: Sequence[int], program: Program, label: str, **keywords: Any) -> Witness:
    """The text that a program gives when it decodes these ids one by one."""
    (got,), variable = program.stream([ids], **keywords), program.recipe.variable
    lines = [f"ids = {list(ids)!r}"]
    if program.pipeline:
        backend = variable if program.is_native else f"{variable}.backend_tokenizer"
        lines += ["from tokenizers.decoders import DecodeStream", "stream = DecodeStream(skip_special_tokens=False)"]
        expression = f"''.join(stream.step({backend}, id) or '' for id in ids)"
    else:  # Servers take each id's text from the decoding of those around it.
        expression = program.recipe.expression("decode", "ids")
    lines.append(printing(label, expression, isinstance(got, Failure)))
    text = got if isinstance(got, Failure) else got.text
    snippet = program.piped([Call("stream", ids, keywords)]) or script([program], *lines)
    return Witness(ids=list(ids), **row(label, text), script=snippet)


def rendered_by(
    conversation: Conversation, program: Program, label: str, prompt: str | Ids | Failure, source: str | None = None
) -> Witness:
    """The prompt that a program wrote, perhaps with another template."""
    keywords = {key: value for key, value in conversation.items() if key != "messages"}
    given = keywords if source is None else keywords | {"chat_template": source}
    expression = program.recipe.expression("render", "messages" + f", **{given!r}" * bool(given))
    lines = f"messages = {conversation['messages']!r}", printing(label, expression, isinstance(prompt, Failure))
    snippet = program.piped([Call("render", conversation)]) or script([program], *lines)
    return Witness(messages=conversation["messages"], keywords=keywords, **row(label, prompt), script=snippet)


def row(label: str, result: str | Ids | Failure) -> dict[str, Any]:
    """The field of a witness that holds this result."""
    if isinstance(result, Failure):
        return {"errors": {label: str(result)}}
    return {"decoded" if isinstance(result, str) else "results": {label: result}}


def joined(first: Witness, *others: Witness) -> Witness:
    """The rows of several witnesses of one input, with a snippet that prints them all."""
    every = (first, *others)
    rows: dict[str, Any] = {
        part: {path: got for each in every for path, got in vars(each)[part].items()}
        for part in ("results", "pieces", "decoded", "errors")
    }
    return replace(first, script="\n".join(each.script for each in every), **rows)


def script(tokenizers: Iterable[Program], *lines: str) -> str:
    """A snippet that loads these tokenizers, each into its `recipe.variable`, and then runs the lines."""
    return "\n".join([*dict.fromkeys(tokenizer.recipe.setup for tokenizer in tokenizers), *lines])
