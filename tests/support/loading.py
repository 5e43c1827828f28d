"""What the tests of `load` share."""

from support import tiny
from support.auditing import run_check


def only(repo, **options):
    (finding,) = run_check("load", repo, **options).findings
    return finding


def slow_gpt2(path):
    repo = tiny.byte_level(path)
    model = repo.json("tokenizer.json")["model"]
    merges = "".join(f"{' '.join(pair)}\n" for pair in model["merges"])
    repo.write("vocab.json", model["vocab"]).write("merges.txt", f"#version: 0.2\n{merges}").remove("tokenizer.json")
    return repo.set("tokenizer_config.json", tokenizer_class="GPT2Tokenizer")
