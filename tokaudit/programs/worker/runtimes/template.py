"""transformers' Jinja on a chat template that has no tokenizer."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..backend import Backend, Unusable
from ..runtime import Plan, Repository, Runtime, Traits
from ..templating import Chatting, time_limit

_TOKEN_VARIABLE = re.compile(r"(?<![\w.])(?!(?:add|use|skip|is|has)_)\w{1,40}_token\b")


def stand_ins(source: str) -> dict[str, str]:
    """A marker for each token that a tokenizer would supply, such as `eos_token`."""
    names = sorted({"bos_token", "eos_token", *_TOKEN_VARIABLE.findall(source)[:100]})
    return {name: f"<|{name}|>" for name in names}


class TemplateFile(Chatting, Backend):
    def __init__(self, file: str, fault: str | None = None) -> None:
        """`fault` says why the file is no template, though Jinja would take it for one."""
        from tokenizers import Tokenizer, models
        from transformers import PreTrainedTokenizerFast

        if fault:
            raise ValueError(fault)
        if not hasattr(PreTrainedTokenizerFast, "apply_chat_template"):
            raise Unusable("This release of transformers has no chat templates. Use 4.34 or later.")
        self.template = Path(file).read_text("utf-8")
        self.tokens = stand_ins(self.template)
        self.blank = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()), chat_template=self.template)

    def describe(self) -> dict[str, Any]:
        roles = {role: {"id": id, "text": self.tokens[role]} for id, role in enumerate(("bos_token", "eos_token"))}
        return {"class_name": "a template alone", "has_chat": True, "roles": roles}

    def token_ids(self) -> dict[str, int]:
        return {}

    def call(self, text: str, **_: Any) -> list[int]:
        raise NotImplementedError("a template alone encodes nothing")

    def decode(self, ids: list[int], **_: Any) -> str:
        raise NotImplementedError("a template alone decodes nothing")

    def render(self, conversation: dict[str, Any]) -> str:
        keywords = {**self.tokens, **conversation}
        with time_limit(keywords.get("chat_template") or self.template, conversation):
            return str(self.blank.apply_chat_template(keywords.pop("messages"), tokenize=False, **keywords))

    def template_tokens(self) -> Mapping[str, Any]:
        return self.tokens


def _plan(repository: Repository) -> Plan | None:
    if not (file := repository.declared.lone_template):
        return None
    setup = f"""\
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast
template = (folder / {file!r}).read_text("utf-8")
blank = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()), chat_template=template)
tokens = {stand_ins(repository.files.text(file))!r}"""
    expressions = {"render": "{tok}.apply_chat_template({input}, tokenize=False, **tokens)"}
    arguments = {"fault": problem.detail} if (problem := repository.files.problem(file)) else {}
    return Plan(file=file, variable="blank", setup=setup, expressions=expressions, arguments=arguments, alone=True)


TEMPLATE = Runtime(name="jinja", plan=_plan, backend=TemplateFile, traits=Traits(encodes=False))
