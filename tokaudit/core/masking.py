"""Takes the credentials out of the addresses in a text.

Every `TokauditError`, and a result's target, reasons and notices, pass through here as they are made, so no message
needs care of its own. Findings do not: they quote tokens and texts, which must stay exact.
"""

import re

_SIGN_IN = re.compile(
    r"""
    (?<=://) (?<!\bhf://)                   # hf://gpt2@v2 names a revision.
    (?: [^\s/:@\[]{0,256} : (?!\d+\b|\s)    # What follows is no port, so it is a password, and may be unescaped.
        [^@\n]{0,4096} (?:@[^\s@/]{0,256})*
      | [^\s/]{1,4096}
    ) (?=@)
    | (?<![^\s'"`(=])                       # Proxies and schedulers are given without a scheme too.
      [\w.%+-]{1,256} : (?![/\\]) \S{1,4096} (?=@ (?: [\w.-]{1,256} (?::\d|\.[a-z]{2}) | \d+\.\d+\.\d+\.\d ))
    """,
    re.VERBOSE,
)
_TO_ITS_END = r"""[^\s'"`<>]*[^\s'"`<>).,;:]"""
_QUERY = re.compile(rf"(://[^\s?]{{1,4096}}\?){_TO_ITS_END}")
_PATH = re.compile(rf"(://[^\s/]{{1,256}}/){_TO_ITS_END}")


def masked(text: str, *, paths: bool = False) -> str:
    """With `***` for each address's user, password and query. A package index may keep its token in the path too."""
    text = _QUERY.sub(r"\1***", _SIGN_IN.sub("***", text))
    return _PATH.sub(r"\1***", text) if paths else text
