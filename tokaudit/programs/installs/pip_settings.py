"""The user's index and certificate settings for pip, as the variables that uv reads."""

import configparser
import os
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

_PLAIN = {"index-url": "UV_INDEX_URL", "trusted-host": "UV_INSECURE_HOST", "proxy": "HTTPS_PROXY"}
_FILES = {"cert": "SSL_CERT_FILE", "client-cert": "SSL_CLIENT_CERT"}
_UV_SOURCES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL")


def pip_settings() -> dict[str, str]:
    """What `pip install` would go by. pip itself cannot be asked, since pipx and uv install tokaudit without it."""
    parser = configparser.RawConfigParser(strict=False)
    parser.optionxform = _key  # type: ignore[method-assign]
    for file in _config_files():
        with suppress(configparser.Error, UnicodeError):
            parser.read(file, "utf-8")
    settings = {key: value for name in ("global", "install") if name in parser for key, value in parser[name].items()}
    settings |= {_key(name[4:]): value for name, value in os.environ.items() if name.startswith("PIP_")}
    return {key: " ".join(value.split()) for key, value in settings.items() if value.strip()}


def for_uv(settings: dict[str, str]) -> tuple[dict[str, str], list[str]]:
    """Variables and flags for uv. A variable that the user has set for uv wins."""
    if any(os.environ.get(name) for name in _UV_SOURCES):
        settings = {key: value for key, value in settings.items() if "index" not in key}
    variables = {name: settings[key] for key, name in _PLAIN.items() if key in settings}
    if bundle := os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE"):
        settings = {"cert": bundle} | settings
    variables |= {name: str(_absolute(settings[key])) for key, name in _FILES.items() if key in settings}
    if extra := settings.get("extra-index-url"):
        # pip takes the best version of any index, where uv would stop at the first index that has the name.
        variables |= {"UV_EXTRA_INDEX_URL": extra, "UV_INDEX_STRATEGY": "unsafe-best-match"}
    if links := list(filter(None, map(_link, settings.get("find-links", "").split()))):
        variables["UV_FIND_LINKS"] = ",".join(links)
    variables = {name: value for name, value in variables.items() if not os.environ.get(name)}
    return variables, ["--no-index"] * (settings.get("no-index", "").lower() in ("1", "true", "yes", "on"))


def _key(optionstr: str) -> str:
    return optionstr.lower().replace("_", "-").removeprefix("--")


def _absolute(name: str) -> Path:
    return Path(os.path.expanduser(name)).absolute()  # noqa: PTH111 - unlike Path's, it never raises


def _link(link: str) -> str | None:
    """pip passes over a folder that is missing, and uv would fail."""
    if "://" in link and not link.startswith("file://"):
        return link
    path = _absolute(unquote(link.removeprefix("file://")) if link.startswith("file://") else link)
    return str(path) if path.exists() else None


def _config_files() -> list[Path]:
    """Later ones win."""
    if (named := os.environ.get("PIP_CONFIG_FILE")) == os.devnull:
        return []
    name, get = "pip.ini" if sys.platform == "win32" else "pip.conf", os.environ.get
    if sys.platform == "win32":
        system, user = [f"{get('PROGRAMDATA')}/pip"], ["~/pip", f"{get('APPDATA')}/pip"]
    else:
        system = [*(f"{folder}/pip" for folder in (get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")), "/etc"]
        user = ["~/.pip", f"{get('XDG_CONFIG_HOME') or '~/.config'}/pip"]
    if sys.platform == "darwin":
        system, user = [*system, "/Library/Application Support/pip"], [*user, "~/Library/Application Support/pip"]
    if named and Path(named).is_file():
        user = []
    files = [_absolute(folder) / name for folder in (*system, *user, sys.prefix)]
    return [*files, Path(named)] if named else files
