"""Names, signatures, flags, ids and kinds may be added to those of a release, and never removed or reordered."""

import json

import pytest
from compatibility.interface import api, commands, parameters

from tokaudit.catalog.registry import installed_checks

BY_POSITION = ("positional_only", "positional_or_keyword")
VARIADIC = ("var_positional", "var_keyword")


def recorded(release, name):
    return json.loads((release / name).read_text())


def keeps_order(old, new):
    return [each for each in new if each in old] == old


def accepts_old_calls(old, new):
    now = {name: (passed, default) for name, passed, default in new}
    for name, passed, default in old:
        if name not in now or now[name][0] != passed or default not in (None, now[name][1]):
            return False
    before, after = ([name for name, passed, _ in each if passed in BY_POSITION] for each in (old, new))
    takes_rest = any(passed == "var_positional" for _, passed, _ in old)
    required = {name for name, passed, default in new if default is None and passed not in VARIADIC}
    return before == (after if takes_rest else after[: len(before)]) and required <= {name for name, *_ in old}


RULES = {
    "bases": keeps_order,
    "fields": keeps_order,
    "values": keeps_order,
    "choices": lambda old, new: set(old) <= set(new) and bool(old) == bool(new),
    "parameters": accepts_old_calls,
    "required": lambda old, new: old or not new,
    "repeatable": lambda old, new: new or not old,
}


def breaks(old, new):
    for name, promises in old.items():
        if name not in new:
            yield f"{name} is gone"
            continue
        for key, was in promises.items():
            now = new[name].get(key)
            if now is None or not (RULES[key](was, now) if key in RULES else was == now):
                yield f"{name}: {key} was {was}, and is {now}"


def test_the_python_api(release):
    assert list(breaks(recorded(release, "api.json"), api())) == []


def test_the_commands_and_their_flags(release):
    old, new = recorded(release, "commands.json"), commands()
    assert list(breaks(old, new)) == []
    added = {name: new[name] for name in new.keys() - old.keys() if name.split()[0] in old}
    assert [name for name, takes in added.items() if takes["required"]] == []


def test_each_check_keeps_its_id_and_its_kinds(release):
    old, checks = recorded(release, "kinds.json"), installed_checks()
    assert [id for id in old if id not in checks] == []
    assert [f"{id}/{kind}" for id, kinds in old.items() for kind in kinds if not checks[id].kind(kind)] == []


@pytest.mark.parametrize(
    ("changed", "accepted"),
    [
        (lambda a, b=1, more=2, *, c=3, other=4: None, True),
        (lambda a=0, b=1, *, c=3, **rest: None, True),
        (lambda a, more=2, b=1, *, c=3: None, False),
        (lambda a, b=1, *, c=3, needed: None, False),
        (lambda a, b=2, *, c=3: None, False),
        (lambda a, b, *, c=3: None, False),
        (lambda a, *, b=1, c=3: None, False),
        (lambda renamed, b=1, *, c=3: None, False),
        (lambda a, b=1: None, False),
    ],
)
def test_only_an_optional_addition_keeps_a_signature(changed, accepted):
    assert accepts_old_calls(parameters(lambda a, b=1, *, c=3: None), parameters(changed)) is accepted
