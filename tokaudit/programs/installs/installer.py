"""Runs uv with the user's settings, and none of the working directory's."""

import os
import re
import subprocess
from pathlib import Path

from tokaudit.core.masking import masked
from tokaudit.core.tempdirs import private_root
from tokaudit.programs.installs.pip_settings import for_uv, pip_settings

_BOUNDARY = '[project]\nname = "tokaudit-environment"\nversion = "0"\n\n[tool.uv.workspace]\n'
"""uv looks for settings in every folder above its own, up to the nearest workspace. It still reads the user's."""
_ABOUT_ANOTHER_PROJECT = (
    "UV_PROJECT", "UV_WORKING_DIR", "UV_WORKING_DIRECTORY", "UV_PYTHON", "UV_SYSTEM_PYTHON", "UV_CONSTRAINT",
    "UV_OVERRIDE", "UV_EXCLUDE", "UV_REQUIRE_HASHES", "UV_LINK_MODE", "VIRTUAL_ENV",
)  # fmt: skip
_PATHS = ("UV_CACHE_DIR", "UV_CONFIG_FILE", "SSL_CERT_FILE", "SSL_CLIENT_CERT")
_LONGEST_ERROR = 400


class InstallFailed(Exception):
    """What the installer said, on one line."""


def uv(*arguments: str, offline: bool, stdin: str = "") -> str:
    """Its output."""
    variables, flags = for_uv(pip_settings())
    inherited = {name: value for name, value in os.environ.items() if name not in _ABOUT_ANOTHER_PROJECT}
    inherited |= {name: str(Path(inherited[name]).absolute()) for name in _PATHS if inherited.get(name)}
    # Like pip, trust what the system trusts. The second name replaces the first in newer releases of uv.
    trust = dict.fromkeys(("UV_NATIVE_TLS", "UV_SYSTEM_CERTS"), "true")
    environment = ({} if trust.keys() & inherited.keys() else trust) | inherited | variables
    flags = [*(flags if arguments[0] == "pip" else ()), *["--offline"] * offline]
    try:
        from uv import find_uv_bin

        with private_root() as folder:
            (folder / "pyproject.toml").write_text(_BOUNDARY, "utf-8")
            done = subprocess.run(
                [find_uv_bin(), *arguments, *flags, "--color=never", "--no-progress", "--no-python-downloads"],
                input=stdin,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                cwd=folder,
                env=environment,
            )
    except (ImportError, OSError) as error:
        raise InstallFailed(f"uv could not be started ({error}), which `pip install uv` mends") from None
    if done.returncode:
        raise InstallFailed(one_line(done.stderr) or f"uv exited with code {done.returncode}")
    return done.stdout


def one_line(said: str) -> str:
    lines = [line for line in said.splitlines() if not line.startswith(("warning:", "Using "))]
    text = " ".join(re.sub("[×╰─▶├│]", " ", " ".join(lines)).split()).removeprefix("error: ")
    return masked(text, paths=True)[:_LONGEST_ERROR].rstrip(". ")
