"""Checks word their advice for a Jinja template. A class that frames chats in Python needs other words."""

import re
from dataclasses import replace

from tokaudit.core.finding import Finding, Use
from tokaudit.core.wording import listed
from tokaudit.facts.audit import Audit

_EXAMPLE = re.compile(r" In Jinja: .*", re.DOTALL)
_IN_PYTHON = {"`| tojson`": "`json.dumps`", "raise_exception": "a ValueError", "the template": "the chat framing"}


def for_python_framing(finding: Finding, audit: Audit) -> Finding:
    fix = _EXAMPLE.sub("", finding.fix)
    for jinja, python in _IN_PYTHON.items():
        fix = fix.replace(jinja, python)
    if fix == finding.fix or audit.declared.templates or Use.CHAT not in audit.uses:
        return finding
    if method := audit.code.chat_framing:
        imported = [name for name in audit.code.tokenizer_modules if name != method.file]
        fix += f" The framing starts at apply_chat_template in {method.file}"
        fix += f", and may go on in {listed(imported)}." if imported else "."
    return replace(finding, fix=fix)
