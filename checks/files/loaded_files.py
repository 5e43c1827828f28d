import posixpath
from collections.abc import Iterator

from tokaudit import Audit, Edit, Finding, Kind, Severity, Template, check, listed, script
from tokaudit.source.files.names import TOKENIZER_CONFIG

from .substitutes import SUBSTITUTE_DIFFERS, SUBSTITUTE_MISSING, substitute_findings

HIDDEN_TEMPLATE = Kind(
    "hidden-template",
    Severity.ERROR,
    "Other templates replace those in tokenizer_config.json as a whole, so one that is only there is never loaded.",
    "Keep the default template in chat_template.jinja and each other in additional_chat_templates/NAME.jinja.",
    detail="An error for the default template, since a plain conversation then raises, and a warning for a named one.",
)
PATH_SETTING = Kind(
    "path-setting",
    Severity.WARNING,
    "A setting points the tokenizer to a file by a path, so what is loaded depends on the user's working folder.",
    "Delete the setting, and give the file the name that the class asks for.",
    detail="A stale path that the loader overrides, as many configs have, is not reported.",
)
_USUAL = ("tokenizer.json", "special_tokens_map.json", "added_tokens.json", "merges.txt", TOKENIZER_CONFIG)


@check("loaded-files", group="catalogue", kinds=(SUBSTITUTE_DIFFERS, SUBSTITUTE_MISSING, HIDDEN_TEMPLATE, PATH_SETTING))
def loaded_files(audit: Audit) -> Iterator[Finding]:
    """transformers loads the files that a reader, and every other program, would take it to load.

    `fast_tokenizer_files`, `configuration_files` and settings such as `vocab_file` send it to other files, and a
    template in a file of its own replaces all those in tokenizer_config.json. The audit watches what `AutoTokenizer`,
    `AutoConfig` and `AutoProcessor` ask for, and every check reads what they load. This one reports where that
    differs from what the usual files say, and is blocked where such a file could not be had.
    """
    yield from substitute_findings(audit)
    yield from _hidden_templates(audit)
    yield from _path_settings(audit)
    audit.measure(opened=sorted(audit.requests.opened))
    audit.imported_modules  # noqa: B018 (it blocks the check where AutoProcessor could not be watched)
    for name, why in audit.unfetched.items():
        if not name.endswith(".py"):  # Code is for repo-code to read.
            audit.block(f"A loader reads {name}, which the audit could not. {why}")


def _hidden_templates(audit: Audit) -> Iterator[Finding]:
    templates = audit.declared.templates
    held = [each for each in templates if "tokenizer" in each.used_by]
    names = {each.name for each in held}
    hidden = [each for each in templates if each.location.file == TOKENIZER_CONFIG and each.name not in names]
    if not (held and hidden):
        return
    lost = [each.name for each in hidden]
    harm = "apply_chat_template raises on a plain conversation" if "default" in lost else "no caller can use it"
    tokenizer = audit.loaded
    yield HIDDEN_TEMPLATE(
        f"The {listed(lost)} chat template in {TOKENIZER_CONFIG} is never loaded, so {harm}: "
        f"{listed(dict.fromkeys(each.location.file for each in held))} replaces every template there.",
        fix="Move " + listed(f"the {each.name} template to {_own_file(each)}" for each in hidden) + ".",
        severity=Severity.ERROR if "default" in lost else Severity.WARNING,
        subjects=lost,
        at=hidden[0].location,
        script=script([tokenizer], f"print({tokenizer.recipe.variable}.chat_template)") if tokenizer else "",
    )


def _own_file(template: Template) -> str:
    return "chat_template.jinja" if template.name == "default" else f"additional_chat_templates/{template.name}.jinja"


def _path_settings(audit: Audit) -> Iterator[Finding]:
    requests, declared = audit.requests, audit.declared
    for path, at in audit.path_settings:
        name, key = posixpath.normpath(path), at.keys[0]
        if key == "fast_tokenizer_files":
            continue
        if name in requests.strays and name not in audit.files:
            does = "looks for it in the user's working folder, and loads what it finds there"
        elif name in audit.files and name not in (*_USUAL, *declared.vocabularies, *requests.asked):
            if name in requests.strays:
                does = "loads that file only for a user whose working folder is the repository"
            elif _is_inert(audit, str(key)):
                continue
            else:
                does = "can load that file in place of the usual one, by its release and the user's working folder"
        else:
            continue
        yield PATH_SETTING(
            f'"{key}" in {at.file} names {path}, and transformers {does}.',
            fix=f'Delete "{key}" from {at.file}. If {path} is the right file, give it the usual name.',
            subjects=[key],
            at=at,
            edits=[Edit(at.file, at.keys)] if name not in audit.files else (),
        )


def _is_inert(audit: Audit, key: str) -> bool:
    """A repository's class may open its own data by any setting. No worker saw this one misused."""
    return bool(audit.code.reference) and key not in ("tokenizer_file", "gguf_file")
