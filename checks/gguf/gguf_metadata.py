from collections.abc import Iterator

from tokaudit import Audit, Blocked, Finding, LoadFailure, Skip, Tokenizer, check
from tokaudit.facts.gguf import Gguf, gguf_loader

from . import pre_tokenizer as pre
from . import roles, tables


@check("gguf-metadata", group="catalogue", kinds=[*tables.KINDS, *roles.KINDS, *pre.KINDS], reads=["gguf"])
def gguf_metadata(audit: Audit) -> Iterator[Finding]:
    """A GGUF file's token types, ids, pre-tokenizer and template are sound.

    Conversion rewrites a tokenizer as a few metadata keys, and llama.cpp runs with most mistakes in them: the model
    only answers worse, or never stops. Its keys start with `tokenizer.ggml.`. `unknown-pre` and `wrong-pre` need
    llama.cpp, and the rest is found with `--static` too.

    To be sure of `pre`, BOS and EOS, audit the model's source with `--gguf FILE`: `loader-parity` then compares the
    two, and `wrong-pre` and `doubtful-add-bos` are left out where the source agrees with the file.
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
    loader, outcome = None, None
    try:
        outcome = loader.outcome if (loader := gguf_loader(audit)) else None
    except Blocked as why:
        audit.block(str(why))
    llama = outcome if isinstance(outcome, Tokenizer) else None

    yield from tables.lengths(gguf)
    yield from tables.duplicates(gguf)
    yield from roles.out_of_range(gguf)
    yield from roles.wrong_eos(gguf)
    yield from roles.templates(gguf)
    yield from roles.wrong_bos(gguf, llama)
    yield from roles.doubtful_bos(audit, gguf, llama)
    yield from tables.control_types(gguf, llama)
    yield from pre.missing_or_wrong(audit, gguf, llama)
    yield from tables.byte_tokens(gguf, llama)
    if loader and isinstance(outcome, LoadFailure):
        yield from pre.unknown(gguf, outcome, loader.recipe.setup)
        raise Blocked(f"llama.cpp did not load {file}: {outcome.message}")
