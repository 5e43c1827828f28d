"""Checks that `--select`, `--skip` and the options that feed a check name something that exists and runs."""

from collections.abc import Sequence

from tokaudit.catalog.registry import Check, Need, available_checks, find_check, find_kind
from tokaudit.core.errors import UsageError
from tokaudit.core.options import Options
from tokaudit.programs.installs.interpreters import existing_python
from tokaudit.programs.runtime_names import named_runtimes


def checks_for(options: Options, given: Sequence[Check] = ()) -> Sequence[Check]:
    """The checks of an audit, selected or not: those given, else the available ones. Raises UsageError."""
    checks = given or list(available_checks(options.plugin).values())
    for name in (*options.select, *options.skip):
        id, names_kind, kind = name.partition("/")
        check = find_check(id, options.plugin)
        if names_kind and (check.kinds or not kind):  # A plugin need not declare its kinds.
            find_kind(check, kind)
    for named in named_runtimes(options.runtime):
        if named.environment:
            existing_python(named.environment, f"--runtime {named.declaration.name}=")
    for option in sorted({option for check in checks for option in check.reads}):
        running = (each for each in checks if Need.RUNTIME not in each.needs or options.runtime or options.command)
        readers = [check.id for check in running if option in check.reads]
        if getattr(options, option) and not any(map(options.selects, readers)):
            flag = f"--{option.replace('_', '-')}"
            raise UsageError(f"No selected check uses {flag}. Select {' or '.join(readers)}, or leave out {flag}.")
    return checks
