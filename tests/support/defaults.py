"""A repository's class with default special tokens that its vocabulary lacks."""

from support import tiny

CONSTRUCTOR = """\
    def __init__(self, vocab_file, additional_special_tokens=None, **kwargs):
        if additional_special_tokens is None:
            additional_special_tokens = [DEFAULT]
        kwargs["additional_special_tokens"] = additional_special_tokens
"""
ENCODE = """
    def encode(self, text, **kwargs):
        return super().encode(text, **kwargs) if kwargs else self.model.encode(text, allowed_special="all")
"""


def with_default(path, default="<|old|>", trigger=True):
    """`trigger` adds the key on which some versions of transformers drop the config's own list."""
    repo = tiny.coded(path).append(tiny.CODE, ENCODE)
    repo.replace(
        tiny.CODE, "    def __init__(self, vocab_file, **kwargs):\n", CONSTRUCTOR.replace("DEFAULT", repr(default))
    )
    repo.add_token(f"<|reserved_{repo.json('config.json')['vocab_size'] - 1}|>")
    repo.set("tokenizer_config.json", additional_special_tokens=["<|im_start|>"])
    return repo.set("tokenizer_config.json", extra_special_tokens={}) if trigger else repo
