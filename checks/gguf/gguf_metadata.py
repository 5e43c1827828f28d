from collections.abc import Iterator

from tokaudit import Audit, Blocked, Finding, LoadFailure, Skip, Tokenizer, check

from . import pre_tokenizer as pre
from . import roles, tables
from .metadata import Gguf, llama_loader


@check("gguf-metadata", group="catalogue")
def gguf_metadata(audit: Audit) -> Iterator[Finding]:
    """A GGUF file's token types, ids, pre-tokenizer and template are sound.

    Conversion rewrites a tokenizer as a few metadata keys, and llama.cpp runs with most mistakes in them: the model
    only answers worse, or never stops. Keys below start with `tokenizer.ggml.`. `unknown-pre` and `wrong-pre` need
    llama.cpp, and the rest is found with `--static` too.

    - `bad-key` (error): a key that the tokenizer needs is missing or has the wrong type.
    - `token-type-length`, `scores-length` (error): the array is shorter or longer than `tokens`.
    - `undefined-type` (error): a token's type is none that llama.cpp knows.
    - `duplicate-token` (error): two ids have one token, on which llama.cpp aborts.
    - `missing-byte-token` (error): a SentencePiece vocabulary lacks a byte, and llama.cpp aborts on text that needs it.
    - `control-typed-normal`: a token such as `<|im_start|>` is typed as plain text. An error, or a warning where
      llama.cpp repairs it by name.
    - `id-out-of-range`: a role's id names no token. An error for BOS, EOS and the end of a turn, else a warning.
    - `wrong-eos`, `wrong-bos` (error): the role falls to plain text, or EOS to a token such as `<s>`.
    - `doubtful-add-bos` (warning): the rest of the file speaks against `add_bos_token`.
    - `missing-pre`, `unknown-pre` (error): `pre` is absent, or llama.cpp refuses it.
    - `wrong-pre` (error): `pre` cuts apart tokens of the vocabulary that another name keeps whole. A name that only
      splits too little leaves no trace in the file.
    - `template-lost` (error): a chat template is announced and empty.
    - `template-without-bos` (warning): the template writes `bos_token`, which has no id.

    Convert the model again from its source. To be sure of `pre`, BOS and EOS, audit that source with `--gguf FILE`:
    `loader-parity` then compares the two, in place of `wrong-pre` and `doubtful-add-bos`.
    """
    if not (file := audit.declared.gguf_file):
        raise Skip("There is no GGUF file. Audit one, or name one with --gguf.")
    if problem := audit.files.problem(file):
        raise Blocked(f"{file} cannot be read: {problem.detail}. Mend what `load` reports.")
    gguf = Gguf(audit, file)
    audit.measure(model=gguf.model, pre=gguf.pre, tokens=len(gguf.tokens))
    yield from tables.malformed(gguf)
    if not gguf.tokens:
        return
    loader, outcome, blocked = None, None, None
    try:
        outcome = loader.outcome if (loader := llama_loader(audit)) else None
    except Blocked as why:
        blocked = why
    llama = outcome if isinstance(outcome, Tokenizer) else None
    has_source = bool(llama) and not audit.declared.is_gguf and audit.options.selects("loader-parity")

    yield from tables.lengths(gguf)
    yield from tables.duplicates(gguf)
    yield from roles.out_of_range(gguf)
    yield from roles.wrong_eos(gguf)
    yield from roles.templates(gguf)
    yield from roles.wrong_bos(gguf, llama)
    if not has_source:
        yield from roles.doubtful_bos(gguf, llama)
    yield from tables.control_types(gguf, llama)
    yield from pre.missing_or_wrong(audit, gguf, None if has_source and gguf.pre else llama)
    yield from tables.byte_tokens(gguf, llama)
    if loader and isinstance(outcome, LoadFailure):
        yield from pre.unknown(gguf, outcome, loader.recipe.setup)
        raise Blocked(f"llama.cpp did not load {file}: {outcome.message}")
    if blocked:
        raise blocked
