"""The audit step of action.yml: inputs from the environment in; annotations, a summary and outputs out."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from checkout import Checkout
from gate_files import gate_files
from tokenizer_files import fetch_tokenizer

from tokaudit.core.errors import Unavailable, UsageError
from tokaudit.core.options import Options
from tokaudit.report.formats import FORMATS
from tokaudit.source.target.spec import parse_target

VERDICTS = {0: "pass", 1: "fail", 2: "unavailable", 3: "incomplete"}
# These would let a pull request choose its own rules, or run its own code unconfined.
REFUSED = {
    "--config": "Use the input `config`.",
    "--baseline": "Use the input `baseline`.",
    "--write-baseline": "Write the baseline on your own machine, and commit it.",
    "--plugin": "It would run a file of the checkout. Install the plugin with the input `packages`.",
}
# GitHub drops a step's whole summary above 1 MiB.
MAX_SUMMARY_BYTES = 1_000_000


def main() -> int:
    scratch = Path(tempfile.mkdtemp(prefix="tokaudit.", dir=os.environ["RUNNER_TEMP"])).resolve()
    try:
        code = audit(arguments(scratch), scratch / "reports")
    except UsageError as error:
        code = 2
        not_audited(str(error))
    append("GITHUB_OUTPUT", f"verdict={VERDICTS[code]}\nexit-code={code}\n")
    return code


def given(name: str) -> str:
    return os.environ.get(f"INPUT_{name}", "").strip()


def arguments(scratch: Path) -> list[str]:
    """The arguments of `tokaudit check`, with every file that they lead to in place."""
    targets = [target for line in given("TARGET").splitlines() if (target := line.strip())] or ["."]
    try:
        extra = shlex.split(given("ARGS"))
    except ValueError as error:
        raise UsageError(f"The input `args` cannot be read: {error}. Quote it as in a shell.") from error
    for flag in (argument.partition("=")[0] for argument in extra):
        if flag in REFUSED:
            raise UsageError(f"The input `args` cannot hold {flag}. {REFUSED[flag]}")

    for folder, named in local_places(targets, extra):
        if checkout := Checkout.around(folder):
            fetch_tokenizer(checkout, folder, named, checkout.root)
    config, baseline, base = gate_files(os.environ.get("BASE_COMMIT", ""), given("CONFIG"), given("BASELINE"), scratch)
    chosen = {"--config": config, "--baseline": baseline, "--base": base, "--fail-on": given("FAIL_ON")}
    if not base and {"--base", "--since"}.isdisjoint(argument.partition("=")[0] for argument in extra):
        chosen["--since"] = earlier_commit(local_places(targets, extra), scratch)
    return [*(f"{flag}={value}" for flag, value in chosen.items() if value), *extra, "--", *targets]


def earlier_commit(places: list[tuple[Path, str | None]], scratch: Path) -> str:
    """The commit to compare with, once the clone has it and its tokenizers. Empty if there is none."""
    commit = os.environ.get("BASE_COMMIT") or os.environ.get("COMMIT_BEFORE", "")
    if not (versioned := [(checkout, *place) for place in places if (checkout := Checkout.around(place[0]))]):
        return ""
    if not commit.strip("0"):  # GitHub gives zeros for a branch's first push.
        print("::notice title=tokaudit::No earlier commit is known to compare the tokenizer with.", flush=True)
        return ""
    for checkout, folder, named in versioned:
        try:
            tree = checkout.export(commit, scratch)
        except UsageError:  # A forced push dropped it, or this is a checkout of another repository.
            why = f"Commit {commit[:12]} could not be fetched for every target, so none is compared with it."
            print(f"::warning title=tokaudit::{why}", flush=True)
            return ""
        with suppress(UsageError):  # The audit says which file is missing, if it needs that.
            fetch_tokenizer(checkout, tree / folder.relative_to(checkout.root), named, tree)
    return commit


def local_places(targets: list[str], extra: list[str]) -> list[tuple[Path, str | None]]:
    """Each folder that the audit reads, with the file in it that was named."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--subfolder", "--base", "--gguf"):
        parser.add_argument(flag, nargs="?")
    known, _ = parser.parse_known_args(extra)
    places, others = [], [(name, None) for name in (known.base, known.gguf) if name]
    for name, subfolder in [*((target, known.subfolder) for target in targets), *others]:
        # A wrong target is the audit's to report.
        with suppress(Unavailable, UsageError):
            target = parse_target(name, Options(subfolder=subfolder))
            if target.path and not target.is_commit:
                places.append((target.path / (target.subfolder or ""), target.file or target.named))
    return places


def audit(arguments: list[str], reports: Path) -> int:
    reports.mkdir()
    files = {name: reports / f"tokaudit{format.extension}" for name, format in FORMATS.items() if format.extension}
    environment = {name: value for name, value in os.environ.items() if name not in ("HF_TOKEN", "INPUT_TOKEN")}
    if token := given("TOKEN") or os.environ.get("HF_TOKEN", "").strip():
        environment["HF_TOKEN"] = token
    command = [sys.executable, "-I", "-m", "tokaudit", "check", "--format=github"]
    command += [f"--report={file}" for file in files.values()]
    done = subprocess.run([*command, *arguments], env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)
    complaint = done.stderr.decode(errors="replace").strip()
    if not all(file.exists() for file in files.values()):
        not_audited(complaint or f"tokaudit ended with status {done.returncode} and wrote no report.")
        return 2 if done.returncode == 2 else 3
    sys.stdout.buffer.write(files["text"].read_bytes())
    sys.stderr.buffer.write(done.stderr)
    summary = files["markdown"].read_bytes()
    if len(summary) > MAX_SUMMARY_BYTES:
        summary = summary.partition(b"\n")[0] + b"\n\nThe report is too long for a summary. It is in the job's log.\n"
    append("GITHUB_STEP_SUMMARY", summary.decode())
    append("GITHUB_OUTPUT", f"sarif={files['sarif']}\nreports={reports}\n")
    return done.returncode if done.returncode in VERDICTS else 3


def not_audited(why: str) -> None:
    """`why` may quote a file's name, so it goes on one line that neither the runner nor Markdown acts on."""
    line = ascii(" ".join(why.split()))[1:-1].replace("\\'", "'").replace("##[", r"##\x5b")
    print(f"::error title=tokaudit::{line.replace('%', '%25')}")
    append("GITHUB_STEP_SUMMARY", f"## tokaudit did not run\n\n    {line}\n")


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


if __name__ == "__main__":
    sys.exit(main())
