"""Flags, check ids and kinds may be added to those of a release, and never removed."""

import json

from compatibility.interface import commands

from tokaudit.catalog.registry import installed_checks


def recorded(release, name):
    return json.loads((release / name).read_text())


RULES = {
    "choices": lambda old, new: set(old) <= set(new) and bool(old) == bool(new),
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


def test_the_commands_and_their_flags(release):
    old, new = recorded(release, "commands.json"), commands()
    assert list(breaks(old, new)) == []
    added = {name: new[name] for name in new.keys() - old.keys() if name.split()[0] in old}
    assert [name for name, takes in added.items() if takes["required"]] == []


def test_each_check_keeps_its_id_and_its_kinds(release):
    old, checks = recorded(release, "kinds.json"), installed_checks()
    assert [id for id in old if id not in checks] == []
    assert [f"{id}/{kind}" for id, kinds in old.items() for kind in kinds if not checks[id].kind(kind)] == []
