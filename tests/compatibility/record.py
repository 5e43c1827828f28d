"""Records what a release wrote, in a folder named after its commit. Run it once, with the release's own Python:

    PYTHONPATH=RELEASE/tests:tests RELEASE_PYTHON -P -m compatibility.record COMMIT

The folder must already hold `tokaudit.toml` and `corpus.jsonl`. 390ecbf declares no kinds, so its `kinds.json` lists
those that its docstrings and its source name. Never record a release again to make a test pass.
"""

import json
import os
import shutil
import sys
from pathlib import Path

from compatibility.interface import commands

from support import tiny
from support.command import tokaudit
from tokaudit.catalog.registry import installed_checks

CHECK = ("check", "model", "--config", "tokaudit.toml", "--plugin", "house_rules.py")
VECTORS = ("vectors", "model", "--corpus", "corpus.jsonl", "--output", "vectors.jsonl")


def write_model():
    """Its files are kept, since another release of tokenizers may train another vocabulary."""
    repo = tiny.byte_level("model")
    for text in ("<|one|>", "<|two|>"):
        repo.add_token(text, grow=False)
    repo.set("tokenizer_config.json", pad_token="<|im_end|>")
    truncation = {"direction": "Right", "max_length": 512, "strategy": "LongestFirst", "stride": 0}
    repo.write("tokenizer.json", json.dumps(repo.json("tokenizer.json") | {"truncation": truncation}) + "\n")


def write_vectors():
    """Only those whose inputs come from the model or the corpus, since the built-in texts may change."""
    assert tokaudit(*VECTORS).returncode == 0
    header, *records = map(json.loads, Path("vectors.jsonl").read_text().splitlines())
    chats = [json.loads(line).get("messages") for line in Path("corpus.jsonl").read_text("utf-8").splitlines()]
    kept = [each for each in records if each["source"] in ("corpus", "control") or each.get("messages", ()) in chats]
    lines = (json.dumps(each, separators=(",", ":")) + "\n" for each in (header | {"count": len(kept)}, *kept))
    Path("vectors.jsonl").write_text("".join(lines))


def write_table(name, table):
    lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in table.items())
    Path(name).write_text(f"{{\n{lines}\n}}\n")


def main():
    os.chdir(Path(__file__).resolve().parent / sys.argv[1])
    plugin = Path(shutil.copy("../house_rules.py", "."))
    write_table("commands.json", commands())
    write_table("kinds.json", {id: [kind.name for kind in each.all_kinds] for id, each in installed_checks().items()})
    write_model()
    assert tokaudit(*CHECK, "--write-baseline", "baseline.json").returncode == 0
    done = tokaudit(*CHECK, "--format", "json")
    assert done.returncode == 1, done.stderr
    # Snippets name the folder that was audited.
    Path("report.json").write_text(done.stdout.replace(f"{Path.cwd()}{os.sep}", ""))
    write_vectors()
    plugin.unlink()


if __name__ == "__main__":
    main()
