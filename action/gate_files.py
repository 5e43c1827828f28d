"""The config, corpora and baseline that judge a run. A pull request gets its base's, so it cannot excuse itself."""

import os
from contextlib import chdir
from pathlib import Path

from checkout import Checkout
from tokenizer_files import fetch_tokenizer

from tokaudit.core.errors import UsageError
from tokaudit.run.gate.config import configured
from tokaudit.source.target.spec import split_commit


def gate_files(base_commit: str, config: str, baseline: str, scratch: Path) -> tuple[str, str, str]:
    """What to pass as --config and --baseline, given the inputs of those names, and the config's `base`."""
    checkout = Checkout.around(Path.cwd())
    if checkout is None:
        if base_commit:
            _refuse_unversioned(config or configured({}, discover=True)[1].name, baseline)
        return config, baseline, ""
    if not base_commit:
        return config, baseline, _load(checkout, checkout.root, config, baseline)[1]

    base = checkout.export(base_commit, scratch)
    config, baseline = (_on_base(name, checkout.root, base) for name in (config, baseline))
    here = base / Path.cwd().relative_to(checkout.root)
    here.mkdir(parents=True, exist_ok=True)
    with chdir(here):
        config, model = _load(checkout, base, config, baseline)
    if not config:
        # Without --config, tokaudit would find the pull request's own.
        (empty := scratch / "tokaudit.toml").touch()
        config = str(empty)
    return config, baseline, model


def _load(checkout: Checkout, tree: Path, config: str, baseline: str) -> tuple[str, str]:
    """Fetch from LFS what the config names. Returns its path, as given or as found here, and its `base`."""
    options, found = configured({"config": config} if config else {}, discover=True)
    for name in filter(None, (*options.corpus, baseline or options.baseline)):
        checkout.fetch_lfs(Path(name), tree)
    return config or (found.name and str(Path.cwd() / found.name)), _base_model(checkout, tree, options.base or "")


def _base_model(checkout: Checkout, tree: Path, name: str) -> str:
    """A folder is read in `tree`, like the config. For FOLDER@REF, only the checkout has the commits."""
    if name and (path := Path(name).resolve()).exists():
        fetch_tokenizer(checkout, path if path.is_dir() else path.parent, None, tree)
        return str(path)
    if (at_commit := split_commit(name)) and (path := at_commit[0].resolve()).is_relative_to(tree):
        return f"{checkout.root / path.relative_to(tree)}@{at_commit[1]}"
    return name


def _on_base(name: str, root: Path, base: Path) -> str:
    path = _unresolved(name)
    if not name or not path.is_relative_to(root):
        return name and str(path)
    if (copy := base / path.relative_to(root)).is_file():
        return str(copy)
    if not path.exists():
        raise UsageError(f"There is no {name}, here or on the base branch. Check the Action's inputs.")
    print(
        f"::notice title=tokaudit::{name} is not on the base branch, so it counts only once it is merged.", flush=True
    )
    return ""


def _refuse_unversioned(*names: str) -> None:
    for name in filter(None, names):
        if _unresolved(name).is_relative_to(Path(os.environ["GITHUB_WORKSPACE"]).resolve()):
            raise UsageError(
                f"{name} must come from the base branch, and the working directory is in no Git repository. "
                "Set the input `working-directory` to the checkout, and install Git before actions/checkout."
            )


def _unresolved(name: str) -> Path:
    """Links are not followed, since the pull request decides where they lead."""
    return Path(os.path.normpath(Path.cwd() / os.path.expanduser(name)))  # noqa: PTH111 - Path's raises on ~nobody
