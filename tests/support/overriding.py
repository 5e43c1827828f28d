"""A repository whose own class has some methods replaced."""

from textwrap import dedent, indent

from support import tiny


def overriding(path, methods):
    body = indent(dedent(methods), "    ")
    return tiny.coded(path).append(tiny.CODE, f"\n\nclass TinyTokenizer(TinyTokenizer):\n{body}\n")
