"""The flags that several commands share. A parameter named like a field of `Options` reaches it by that name."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from tokaudit.core.options import NAMES, Options

TARGET, WHAT_RUNS, GATE, OUTPUT, WORKERS = "Target", "What runs", "Gate", "Output", "Workers"
RUNTIMES, FLEETS = "Runtimes", "Fleets"


def flag(panel: str, names: str, help: str, metavar: str = "") -> Any:
    return typer.Option(*names.split(), help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


def given_options(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were typed. One that a config can set has None for its default, so `--seed 0` is among them."""
    return {name: parameters[name] for name in NAMES if parameters.get(name) not in (None, (), [])}


def options_from(parameters: Mapping[str, Any]) -> Options:
    return Options(**given_options(parameters))


Revision = Annotated[str | None, flag(TARGET, "--revision", "A branch, tag or commit on the Hub.", "REV")]
Subfolder = Annotated[str | None, flag(TARGET, "--subfolder", "The folder in the target with the tokenizer.", "DIR")]
Offline = Annotated[bool, flag(TARGET, "--offline", "Use only the Hub cache.")]
FollowSymlinks = Annotated[bool, flag(TARGET, "--follow-symlinks", "Follow links that lead out of a local target.")]
TrustRemoteCode = Annotated[
    bool, flag(WORKERS, "--trust-remote-code", "Run the repository's code even where it cannot be confined.")
]
NoRemoteCode = Annotated[bool, flag(WORKERS, "--no-remote-code", "Never run the repository's code.")]
Plugin = Annotated[
    list[str] | None, flag(WHAT_RUNS, "--plugin", "Also run the checks in this Python file. Repeatable.", "FILE")
]
Runtime = Annotated[
    list[str] | None,
    flag(
        RUNTIMES,
        "--runtime",
        "Also run these, or all: llama.cpp, vllm, vllm-rs, sglang, mistral.rs, tokenizers-1, tokenizers.js, "
        "executorch, "
        "onnxruntime, ollama. NAME==VERSION pins one, and vllm=PATH or sglang=PATH names your environment.",
        "NAMES",
    ),
]
Timeout = Annotated[
    float | None,
    flag(
        WORKERS,
        "--timeout",
        "Processor seconds for one input or load. Default: 5 for an input, 60 for a load.",
        "SECONDS",
    ),
]

# `check` does more with these than the other commands do, so it has its own words for them.
Base = Annotated[str | None, flag(TARGET, "--base", "The base model of an adapter.", "TARGET")]
Seed = Annotated[int | None, flag(WHAT_RUNS, "--seed", "Seeds the random texts. Default: 0.", "N")]
Deep = Annotated[bool, flag(WHAT_RUNS, "--deep", "Use many more texts.")]
Corpus = Annotated[
    list[str] | None, flag(WHAT_RUNS, "--corpus", "Your own texts or conversations as well. Repeatable.", "FILE")
]
VocabSize = Annotated[int | None, flag(TARGET, "--vocab-size", "The number of embedding rows.", "N")]
MaxLength = Annotated[
    int | None, flag(WHAT_RUNS, "--max-length", "The number of tokens at which training cuts a row.", "N")
]
