"""Each hook into transformers is proved before it is used, and only one module has any."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import transformers

from support import tiny
from support.workers import call
from tokaudit import Blocked
from tokaudit.programs.replies import is_text
from tokaudit.programs.tracing import is_trace
from tokaudit.programs.worker import transformers_internals as internals

ROOT = Path(__file__).parents[2]
CHAT = {"messages": [{"role": "user", "content": "a"}]}
DATED = "{{ strftime_now('%Y') }}"
RENAMED = """
import importlib, inspect, re
module = importlib.import_module({module!r})
source = re.sub(r"(?<!from )\\b{name}\\b", "{name}_2", inspect.getsource(module))
source = source.replace("import datetime_2", "import datetime as datetime_2")
{keep}
exec(source, vars(module))
importlib.import_module("transformers.tokenization_utils_base").render_jinja_template = module.render_jinja_template
"""


def renaming(name, keeps_old_name):
    """Code that renames a part of the chat module. The old name may stay behind, with nothing that reads it."""
    keep = "" if keeps_old_name else f"del module.{name}"
    return RENAMED.format(module="transformers.utils.chat_template_utils", name=name, keep=keep)


def test_every_part_is_there():
    assert all(internals.part(name) is not None for name in internals.PARTS)


def test_the_clock_stops_and_a_template_is_traced(workers):
    engine = workers.with_code("")
    assert engine.run("render_undated", [CHAT], is_text, chat_template=DATED) == ["2025"]
    (trace,) = engine.run("trace", [CHAT], is_trace, chat_template="a\n{% generation %}b{% endgeneration %}")
    assert trace["mask"] == [[2, 3]] and [2, "b"] in trace["writes"]


@pytest.mark.parametrize("keeps_old_name", [False, True])
@pytest.mark.parametrize(("name", "operation"), [("datetime", "render_undated"), ("_compile_jinja_template", "trace")])
def test_a_renamed_part_blocks_only_what_needs_it(workers, name, operation, keeps_old_name):
    engine = workers.with_code(renaming(name, keeps_old_name))
    with pytest.raises(Blocked, match=f"private part of transformers, {name}, .* --transformers"):
        engine.run(operation, [CHAT], lambda _: True, chat_template=DATED)
    assert engine.run("render_undated", [CHAT], is_text, chat_template="plain") == ["plain"]
    assert isinstance(call(engine, "a")[0], list)


def test_a_hook_that_nothing_reads_any_more_is_refused(tmp_path):
    """In a process of its own, since these hooks stay. Each is first proved on the release as it is."""
    script = """
import inspect, transformers
from transformers import dynamic_module_utils as code
from tokaudit.programs.worker.transformers_internals import *

def rename(owner, caller, name):
    setattr(owner, name + "_2", vars(owner)[name])
    function = inspect.unwrap(getattr(owner, caller))
    function = getattr(function, "__func__", function)
    names = tuple(each + "_2" * (each == name) for each in function.__code__.co_names)
    function.__code__ = function.__code__.replace(co_names=names)

for hook, owner, caller, name in [
    (lambda: take_code_from({}), code, "get_class_from_dynamic_module", "get_cached_module_file"),
    (stop_before_tokenizers, transformers.PreTrainedTokenizerBase, "from_pretrained", "_from_pretrained"),
    (accept_any_processor_part, transformers.ProcessorMixin, "__init__", "check_argument_for_proper_class"),
]:
    real = vars(owner)[name]
    hook()
    setattr(owner, name, real)
    rename(owner, caller, name)
    try:
        hook()
    except BrokenHook as broken:
        print(broken.part)
"""
    environment = os.environ | {"TMPDIR": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert ran.stdout.split() == ["get_cached_module_file", "_from_pretrained", "check_argument_for_proper_class"]


def test_a_shortcut_is_not_taken_past_a_renamed_method(tmp_path, monkeypatch):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny.byte_level(tmp_path).path)
    assert internals.inherits(tokenizer, internals.ENCODING)
    monkeypatch.delattr(transformers.PreTrainedTokenizerFast, "_convert_encoding")
    assert not internals.inherits(tokenizer, internals.ENCODING)


def private_uses(source):
    """In code, and in the strings from which snippets are made. A name in quotes may be for `part`."""
    names = {*internals.PARTS, *internals.ENCODING, "_call_one", "_batch_encode_plus"} - {"datetime", "__call__"}
    attributes = {node.attr for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)}
    inner_modules = re.findall(r"(?:from |import |import_module\(.)transformers\.\w+|transformers_modules", source)
    imported = re.findall(r"from transformers import (?:\w+, )*([a-z_]\w*)", source)
    return [*inner_modules, *imported, *(attributes & names - {"_decode"})]


def test_no_other_module_touches_a_private_part():
    files = [path for folder in ("tokaudit", "checks") for path in (ROOT / folder).rglob("*.py")]
    # An inference runtime's driver is copied into snippets whole, and runs on that runtime's own transformers.
    users = {path.name for path in files if path.parent.name != "inference" and private_uses(path.read_text("utf-8"))}
    assert users == {"transformers_internals.py"}


@pytest.mark.parametrize(
    "source", ["from transformers.utils import x", "from transformers import utils", "base._from_pretrained = None"]
)
def test_a_private_use_is_seen(source):
    assert private_uses(source) and not private_uses("from transformers import AutoTokenizer")
