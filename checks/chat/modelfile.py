"""A Modelfile is a second copy of the chat format, so it has the markers of the first."""

import re
from collections.abc import Iterator

from tokaudit import Finding, Kind, listed
from tokaudit.facts.chat.format import Format
from tokaudit.facts.markers import CONTROL_SHAPE
from tokaudit.source.files.restating import is_modelfile
from tokaudit_corpora.chats import TWO_EXCHANGES

_TEMPLATE = re.compile(r'(?ims)^\s*TEMPLATE\s+(?:"""(.*?)"""|"(.*?)"\s*$|(\S[^\n]*))')
_STOP = re.compile(r'(?im)^\s*PARAMETER\s+stop\s+"?(.*?)"?\s*$')


def modelfiles(chat_format: Format, kind: Kind) -> Iterator[Finding]:
    audit, turns = chat_format.audit, chat_format.turns
    for file in filter(is_modelfile, audit.files.names) if turns else ():
        text = audit.files.text(file)
        template = "".join(found.groups("")) if (found := _TEMPLATE.search(text)) else ""
        prompt = (chat_format.text(TWO_EXCHANGES.first(3).prompted()) or "").partition("question_1")[2]
        bos = audit.vocab.roles.get("bos_token")
        own = dict.fromkeys(tag[0] for tag in chat_format.tags(prompt) if tag[0] in audit.vocabulary)
        inside = {token.text for token in audit.chat.inside_answers}
        faults = {
            "lacks {} of the chat template": [
                each for each in own if template and each not in {*inside, bos and bos.text} and each not in template
            ],
            "writes {}, which the vocabulary lacks": [
                each
                for each in dict.fromkeys(CONTROL_SHAPE.findall(template))
                if each not in audit.vocabulary and "{{" not in each
            ],
            "stops at {}, which the model writes before its answer is over": [
                each for each in _STOP.findall(text) if each in inside
            ],
        }
        if said := [what.format(listed(markers)) for what, markers in faults.items() if markers]:
            subjects = [each for markers in faults.values() for each in markers]
            yield kind(
                f"{file} {' and '.join(said)}, so Ollama runs the model in another format than it was trained on.",
                fix=f"Give TEMPLATE in {file} the markers of the chat template, and stop only at the end of a turn.",
                subjects=[file, *subjects],
                at=audit.files.find(file, subjects[-1] if subjects[-1] in text else "TEMPLATE"),
            )
