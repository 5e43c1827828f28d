from textwrap import indent

import pytest

from tokaudit.core.finding import Location
from tokaudit.source.files.code import KIMI_PATTERN, Code
from tokaudit.source.files.folder import Files

CONFIG = "tokenizer_config.json"


@pytest.fixture
def code_of(files_of):
    def read(source, **others):
        modules = {f"{name}.py": text for name, text in others.items()}
        return Code(files_of({CONFIG: {"auto_map": {"AutoTokenizer": ["t.T", None]}}, "t.py": source, **modules}))

    return read


def with_constructor(body, parameters="X=None"):
    head = "from .c import FAR\nNEAR = ['<0>', '<1>']\nclass T(Base):\n    OWN = ('<0>', '<1>')\n"
    source = f"{head}    def __init__(self, {parameters}, **kwargs):\n{indent(body, ' ' * 8)}"
    return source.replace("X", "additional_special_tokens")


@pytest.mark.parametrize(
    ("name", "auto_map", "reference", "missing"),
    [
        (CONFIG, {"AutoTokenizer": ["a.Slow", "b.Fast"]}, "b.Fast", ("b.py",)),
        (CONFIG, ["a.Slow", None], "a.Slow", ("a.py",)),
        ("config.json", {"AutoTokenizer": "org/m-1.5--a.T"}, "org/m-1.5--a.T", ()),
        ("config.json", {"AutoConfig": "a.Config"}, None, ()),
    ],
)
def test_reference(files_of, name, auto_map, reference, missing):
    code = Code(files_of({name: {"auto_map": auto_map}}))
    assert (code.reference, code.missing) == (reference, missing)
    assert code.location == (reference and files_of({name: {"auto_map": auto_map}}).find(name, reference))


def test_missing_follows_only_the_tokenizers_imports(code_of):
    code = code_of("from .a import x\nimport os", a="from .t import y\nfrom . import b", model="from .gone import z")
    assert code.missing == ("b.py",)


@pytest.mark.parametrize(
    "body",
    [
        "if X is None:\n    X = ['<0>', '<1>']",
        "if not X:\n    X = list(NEAR)",
        "if X is not None:\n    pass\nelse:\n    X = self.OWN",
        "if X is None and extra_special_tokens is None:\n    X = NEAR",
        "X = X or T.OWN",
        "X = FAR if X is None else X",
        "super().__init__(X=X if X else NEAR)",
        "x = kwargs.pop('X', [AddedToken('<0>', special=True), AddedToken(content='<1>')])",
        "x = kwargs.get('X')\nif x is None:\n    x = [f'<{i}>' for i in range(2)]",
        "kwargs.setdefault('extra_special_tokens', {'a': '<0>', 'b': '<1>'})",
        "if 'X' not in kwargs:\n    kwargs['X'] = [*NEAR]",
    ],
)
def test_default_special_tokens(code_of, body):
    code = code_of(with_constructor(body), c="FAR = ['<0>']\nFAR.append('<1>')")
    assert [text for text, _ in code.default_special_tokens] == ["<0>", "<1>"]


@pytest.mark.parametrize(
    "body",
    [
        "if X is None:\n    X = []",
        "if X is not None:\n    X = NEAR",
        "if other is None:\n    other = NEAR",
        "if X is None:\n    X = load()",
        "X = X or [f'<{i}>' for i in range(2000000000)]",
    ],
)
def test_what_is_no_default(code_of, body):
    assert code_of(with_constructor(body)).default_special_tokens == ()


def test_an_inherited_parameter_default_is_located_where_it_is_written(code_of):
    base = "class B:\n    def __init__(self, *, additional_special_tokens: list[str] = [\n'<0>']): ..."
    code = code_of("from .b import B\nclass T(B): ...", b=base)
    assert code.default_special_tokens == (("<0>", Location("b.py", 3)),)


@pytest.mark.parametrize(
    ("source", "pattern"),
    [
        ("PAT_STR = 'a' + '|b'", "a|b"),
        ("class T:\n p = '|'.join(['a', r'\\s'])\n def f(self):\n  Encoding(pat_str=self.p)", r"a|\s"),
        ("class T:\n def f(self):\n  self.p = 'a'\n  q = self.p\n  q += 'b'\n  Encoding(pat_str=q)", "ab"),
        ("class B:\n p = 'a'\n def f(self):\n  Encoding(pat_str=self.p)\nclass T(B):\n p = 'b'", "b"),
        ("class T:\n pat_str = 'a'\n def f(self):\n  Encoding(pat_str=edit(self.pat_str))", None),
        ("p = 'a'\nif new:\n p = 'b'\nEncoding(pat_str=p)", None),
        ("class T:\n def f(self):\n  self.p = self.p\n  Encoding(pat_str=self.p)", None),
        pytest.param("p = 'ab'\n" + "p = p + p\n" * 60 + "pat_str = p", None, id="doubling"),
        pytest.param("p = ''\n" + "p = p + 'a'\n" * 60 + "pat_str = p", "a" * 60, id="growing"),
    ],
)
def test_split_pattern(code_of, source, pattern):
    assert code_of(source).split_pattern == pattern


@pytest.mark.parametrize(
    ("config", "pattern"),
    [
        ({"model_type": "kimi_k25"}, KIMI_PATTERN),
        ({"auto_map": {"AutoTokenizer": ["org/m--tokenization_kimi.T", None]}}, KIMI_PATTERN),
        ({"auto_map": {"AutoTokenizer": ["tokenization_kimi_like.T", None]}}, None),
    ],
    ids=["type", "module", "near-miss"],
)
def test_the_family_gives_the_pattern_that_the_code_does_not(files_of, config, pattern):
    assert Code(files_of({"config.json": config})).split_pattern == pattern


def test_kimi_k3(shared):
    code = Code(Files(shared / "tokenizers/kimi-k3"))
    assert len(code.default_special_tokens) == 8
    assert code.split_pattern == KIMI_PATTERN
