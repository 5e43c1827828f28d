"""The words that a template looks for in a message, and what it writes when it finds one."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from jinja2 import nodes

from tokaudit import Failure, Witness
from tokaudit.facts.chat.format import Format
from tokaudit.facts.chat.proofs import parting, relabelled
from tokaudit.facts.chat.requests import STUCK
from tokaudit.facts.markers import TAG
from tokaudit_corpora.chats import Chat, Message

from .template_flow import Flow, Origin, arguments, name_of

MOST_TRIGGERS = 100
_PROTOCOL = re.compile(
    r"(?:system|user|assistant|developer|model|human|tool|function|ipython|observation|call|response|result|output"
    r"|input|image|img|video|audio|media|vision|file|document|text|content|type|role|name|argument|url|id|pad|no|on"
    r"|off|nothink|think|thinking|thought|reasoning|detailed|answer|analysis|final|channel|message|start|begin|end"
    r"|of|turn|im|inst|sys|override|placeholder|true|false|none|null|string|object|array|effort|strength"
    r"|part|use|mcp)s?|\d"
)
_SEARCHES = {"startswith", "endswith", "find", "rfind", "index", "count", "split", "rsplit", "partition", "rpartition"}
_EDITS = {"replace", "removeprefix", "removesuffix"}
_SELECTIONS = {"select", "reject", "selectattr", "rejectattr"}
_WORD = re.compile(r"[^\W_]+")


@dataclass(frozen=True)
class Trigger:
    text: str
    line: int
    in_message: bool
    """Whether the tree shows that it is looked for in a message's text. The others count only once rendered."""
    writes_prose: bool = False


def triggers(tree: nodes.Template, flow: Flow, tokens: Collection[str]) -> list[Trigger]:
    found: dict[str, Trigger] = {}
    for each in sorted(_walk(tree, flow, None), key=lambda each: (not each.in_message, not each.writes_prose)):
        if _WORD.search(each.text) and each.text.strip() not in tokens:
            # "image" names a content type, but is also a word that a person writes.
            is_word = each.text.strip().isalpha() and each.in_message and each.writes_prose
            if _non_protocol_words(each.text) or is_word:
                found.setdefault(each.text, each)
    return list(found.values())


def confirm(chat_format: Format, suspects: Sequence[Trigger]) -> tuple[list[Trigger], Witness | None]:
    """Those that change the prompt by more than their own spelling, alone or else together, and the first proof."""
    groups = [[each] for each in suspects[:MOST_TRIGGERS]]
    shown, witness = _changing(chat_format, groups)
    if not shown and len(together := [each for each in suspects[:MOST_TRIGGERS] if each.in_message]) > 1:
        return _changing(chat_format, [together])
    return shown, witness


def _changing(chat_format: Format, groups: Sequence[Sequence[Trigger]]) -> tuple[list[Trigger], Witness | None]:
    texts = [" ".join(each.text for each in group) for group in groups]
    rows = [
        (group, text, *pair)
        for group, text in zip(groups, texts, strict=True)
        for pair in zip(_probes(text), _probes(_masked(text)), strict=True)
    ]
    results = chat_format.render([probe for row in rows for probe in row[2:]])
    shown: dict[Trigger, None] = {}
    witness = None
    for (group, text, probe, control), one, other in zip(rows, results[::2], results[1::2], strict=True):
        stuck = isinstance(one, Failure) and one.cause in STUCK
        if isinstance(other, str) and (stuck or (isinstance(one, str) and _differ(text, one, other))):
            shown |= dict.fromkeys(group)
            witness = witness or _proof(chat_format, text, probe, control)
    return list(shown), witness


def _proof(chat_format: Format, text: str, probe: Chat, control: Chat) -> Witness:
    one, other = chat_format.render([probe, control])
    mark = parting(chat_format, one, str(other).replace(_masked(text), text)) if isinstance(one, str) else None
    return relabelled(chat_format.proof(probe, mark, ("without", control)), "with")


def _differ(text: str, one: str, other: str) -> bool:
    """Words are counted, since a template may trim, escape or recase any message."""
    ours, theirs = (Counter(_WORD.findall(each.lower())) for each in (one, other))
    pairs = zip(_WORD.findall(text.lower()), _WORD.findall(_masked(text).lower()), strict=False)
    for word, mask in pairs:
        other = re.sub(re.escape(mask), word, other.lower()) if mask not in theirs else other
    if ours == Counter(_WORD.findall(other.lower())):
        return False
    added, lost = ours - theirs, theirs - ours
    spelled = set(_WORD.findall(text.lower()))
    return bool(added.keys() - spelled) or added.total() != lost.total()


def _masked(text: str) -> str:
    """Text of the same shape that is no trigger."""
    return re.sub(r"[^\W_]", lambda letter: "x" if letter[0] in "qQ" else "q", text)


def _probes(text: str) -> Iterator[Chat]:
    user, assistant = {"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Welcome."}
    said = {"role": "user", "content": text}
    conversations: Sequence[Sequence[Message]] = (
        [said],
        [said | {"content": f"Well, {text} then."}],
        [said | {"role": "system"}, user],
        [user, said | {"role": "assistant"}, user],
        [user, assistant, user, assistant, said],
        [{"role": "user", "content": [{"type": "text", "text": text}]}],
    )
    return (Chat("trigger", tuple(messages)).prompted() for messages in conversations)


def _non_protocol_words(text: str) -> list[str]:
    return [word for word in _WORD.findall(text.lower()) if not _PROTOCOL.fullmatch(word)]


def _walk(
    node: nodes.Node,
    flow: Flow,
    branch: nodes.Node | None,
    tables: Sequence[nodes.Node] = (),
    keys: Sequence[nodes.Node] = (),
) -> Iterator[Trigger]:
    """`branch` is the `if` whose condition the node is in. In `tables`, `in` looks for a key and not for a word.

    `keys` are the variables that go through a mapping's keys.
    """
    tables = [*tables, *_mappings(node)]
    for subject, sought in _searches(node):
        for text in flow.strings(sought):
            if not branch or not _only_refuses(branch):
                prose = _writes_prose(branch, flow) if branch else False
                # A key can be made of a message's text, so a branch that adds prose is not excused.
                about_keys = not prose and (subject in keys or _reads_key(branch, subject, sought))
                in_message = flow.origin(subject) is Origin.TEXT and subject not in tables and not about_keys
                yield Trigger(text, node.lineno, in_message, prose)
    keys = [*keys, *_keys(node)]
    condition = node.test if isinstance(node, nodes.If | nodes.CondExpr) else None
    for child in node.iter_child_nodes():
        yield from _walk(child, flow, (node if child is condition else None) if condition else branch, tables, keys)


def _keys(node: nodes.Node) -> Iterator[nodes.Node]:
    match node:
        case nodes.For(
            target=nodes.Tuple(items=[nodes.Name(name=name), _]),
            iter=nodes.Filter(name="dictsort" | "items") | nodes.Call(node=nodes.Getattr(attr="items")),
        ):
            yield nodes.Name(name, "load")


def _reads_key(branch: nodes.Node | None, subject: nodes.Node, sought: nodes.Node) -> bool:
    """As in `part['value'] if 'value' in part`."""
    reads = branch.find_all(nodes.Getitem) if isinstance(branch, nodes.CondExpr) else ()
    return any(each.node == subject and each.arg == sought for each in reads)


def _mappings(node: nodes.Node) -> Iterator[nodes.Node]:
    """What a chain of `and` requires to be a mapping."""
    for side in (node.left, node.right) if isinstance(node, nodes.And) else ():
        yield from [side.node] if isinstance(side, nodes.Test) and side.name == "mapping" else _mappings(side)


def _searches(node: nodes.Node) -> Iterator[tuple[nodes.Node, nodes.Node]]:
    """What is searched, and what for."""
    match node:
        case nodes.Compare():
            for operand in node.ops:
                yield from ((node.expr, operand.expr), (operand.expr, node.expr))
        case nodes.Test(args=[other]):
            yield from ((node.node, other), (other, node.node))
        case (
            nodes.Call(node=nodes.Getattr(attr="get", node=table), args=[key, *_]) | nodes.Getitem(node=table, arg=key)
        ):
            yield key, table
        case nodes.Call(node=nodes.Getattr(attr=name, node=subject), args=[first, *_]) if name in _SEARCHES | _EDITS:
            yield subject, first
        case nodes.Filter(name="replace", node=nodes.Node() as subject) if arguments(node):
            yield subject, arguments(node)[0]
        case nodes.FilterBlock(filter=nodes.Filter(name="replace", args=[first, *_])):
            yield node, first
        case nodes.Filter(node=nodes.Node() as subject, args=[_, *_, last]) if node.name in _SELECTIONS:
            yield subject, last


def _only_refuses(branch: nodes.Node) -> bool:
    match branch:
        case nodes.If(body=[nodes.Output(nodes=written)], elif_=[], else_=[]):
            return any(isinstance(each, nodes.Call) and name_of(each.node) == "raise_exception" for each in written)
    return False


def _writes_prose(branch: nodes.Node, flow: Flow) -> bool:
    parts = branch.iter_child_nodes(only=("body", "expr1"))
    inner = (each for part in parts for each in (part, *part.find_all((nodes.Const, nodes.TemplateData, nodes.Name))))
    texts = (TAG.sub(" ", text) for each in inner for text in flow.strings(each))
    return any(len(_non_protocol_words(text)) > 1 for text in texts)
