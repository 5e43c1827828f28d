"""Adds a runtime to a copy of the source as docs/contribute.md says: one module and one registration."""

import re
import shutil
from pathlib import Path

import pytest

import tokaudit
from support import tiny
from support.command import check_json

PAGE = Path(__file__).parents[2] / "docs/contribute.md"


@pytest.fixture(scope="module")
def with_runtime(tmp_path_factory):
    """The environment of a command that has the runtime of the page's example."""
    source = tmp_path_factory.mktemp("source")
    runtimes = shutil.copytree(Path(tokaudit.__file__).parent, source / "tokaudit") / "programs/worker/runtimes"
    (module,) = [code for code in re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S) if "Plan(" in code]
    (runtimes / "edge.py").write_text(module)
    registry = (runtimes / "__init__.py").read_text()
    registry = registry.replace("from .llama_cpp", "from .edge import EDGE\nfrom .llama_cpp")
    (runtimes / "__init__.py").write_text(registry.replace("(TOKENIZERS, ", "(TOKENIZERS, EDGE, "))
    return {"PYTHONPATH": str(source)}


def parity(repo, environment):
    code, audit = check_json(repo, "--select", "load,loader-parity", env=environment, cwd=environment["PYTHONPATH"])
    assert "edge" in audit["checks"]["loader-parity"]["measures"]["compared_with"]
    return code, audit["checks"]["loader-parity"]["findings"]


def test_it_is_compared_and_passes_where_it_agrees(tmp_path, with_runtime):
    repo = tiny.byte_level(tmp_path)
    assert parity(repo.write("tokenizer.edge.json", repo.json("tokenizer.json")), with_runtime) == (0, [])


def test_a_difference_gets_a_witness_and_a_snippet_that_runs(tmp_path, with_runtime):
    repo = tiny.byte_level(tmp_path)
    repo.write("tokenizer.edge.json", repo.json("tokenizer.json") | {"normalizer": {"type": "Lowercase"}})
    code, (finding,) = parity(repo, with_runtime)
    assert (code, finding["kind"], finding["subjects"]) == (1, "different-ids", ["tokenizer.edge.json"])
    assert finding["witness"]["results"]["edge"] != finding["witness"]["results"]["call"]
