import json
import subprocess

import pytest

from tokaudit.commands.fix.editing import edited
from tokaudit.commands.fix.patch import unified
from tokaudit.core.edit import DELETE

CASES = [
    ('{\r\n\t"a": 1,\r\n\t"b": {}\r\n}', ("b",), DELETE, '{\r\n\t"a": 1\r\n}'),
    ('{"b":1,"a":1e30,"b":2}', ("b",), DELETE, '{"a":1e30}'),
    ('{ "b": 1 }', ("b",), DELETE, "{ }"),
    (
        '{\r\n  "a": "\\u00e9",\r\n  "c": 1\r\n}\r\n',
        ("b",),
        2,
        '{\r\n  "a": "\\u00e9",\r\n  "b": 2,\r\n  "c": 1\r\n}\r\n',
    ),
    ('{"a":1}', ("b",), None, '{"a":1,"b":null}'),
    ("{}", ("b",), False, '{"b": false}'),
    ('{"a": [\n    1\n  ]}', ("a",), [1, 2], '{"a": [\n    1,\n    2\n  ]}'),
    ('{"x": "\u2028",\n"a": ["s", 1]}', ("a", 1), 2, '{"x": "\u2028",\n"a": ["s", 2]}'),
]


@pytest.mark.parametrize(("before", "keys", "value", "after"), CASES)
def test_an_edit_keeps_the_formatting(before, keys, value, after):
    assert edited(before, keys, value) == after


def test_git_applies_the_diff(tmp_path):
    long = json.dumps({f"k{n:02}": n % 2 for n in range(40)}, indent=1)
    spread = edited(edited(edited(long, ("k01",), DELETE), ("k05",), [1]), ("k30a",), 1)
    pairs = {f"a b{n}.json": (case[0], case[3]) for n, case in enumerate(CASES)} | {"long.json": (long, spread)}
    for name, (before, _) in pairs.items():
        (tmp_path / name).write_bytes(before.encode())
    patch = "".join(unified(name, *pair) for name, pair in pairs.items())
    subprocess.run(["git", "apply"], input=patch.encode(), cwd=tmp_path, check=True)
    assert {name: (tmp_path / name).read_bytes().decode() for name in pairs} == {n: p[1] for n, p in pairs.items()}
