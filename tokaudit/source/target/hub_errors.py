"""Says why a request to the Hub failed: who refused, in their own words, and what to do."""

from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from huggingface_hub import constants, errors

from tokaudit.core.masking import masked
from tokaudit.source.target.ranges import RangeIgnored

_LOG_IN = "log in with `hf auth login` or set HF_TOKEN"
_LONGEST_QUOTE = 400
# The Hub's answers for any repository that the caller cannot see. The first misleads one who gave no password.
_NO_REASON = ("Invalid username or password", "Repository not found")
# These quote a malformed address or header in pieces, in which a secret cannot be told.
_MALFORMED = ("InvalidURL", "InvalidProxyURL", "InvalidHeader", "LocalProtocolError", "UnsupportedProtocol")


def explain(error: BaseException, repo_id: str, revision: str) -> str:
    # A download hides the Hub's answer behind "not in the cache".
    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    if (response := getattr(error, "response", None)) is None:
        return _unanswered(error, repo_id)
    what, remedy = _refusal(error, response, repo_id, revision)
    reason = _quoted(getattr(error, "server_message", None) or "")
    return f'{what}. The reason given: "{reason}". {remedy}' if reason not in ("", *_NO_REASON) else f"{what}. {remedy}"


def _refusal(error: BaseException, response: Any, repo_id: str, revision: str) -> tuple[str, str]:
    status = response.status_code
    if isinstance(error, errors.GatedRepoError):
        return f"{repo_id} is gated", f"Ask for access at https://huggingface.co/{repo_id}, then {_LOG_IN}."
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{repo_id} has no revision {revision}", "Give a branch, a tag, a commit or a pull request that it has."
    if isinstance(error, errors.DisabledRepoError):
        return f"{repo_id} has been disabled on the Hub", "Give a folder with a copy of it."
    if status == 402:
        return (
            f"The account's download allowance on the Hub is spent, so {repo_id} was refused (HTTP 402)",
            "Raise the allowance, set HF_TOKEN to another account's, or use --offline for a cached copy.",
        )
    if status in (401, 403, 404) and "X-Error-Code" not in response.headers and (host := _file_host(error)):
        return (
            f"The Hub serves the files of {repo_id} from {host}, and that request was refused (HTTP {status})",
            "Allow that host in your firewall or proxy, or set HF_ENDPOINT to a mirror.",
        )
    if isinstance(error, errors.EntryNotFoundError) and status == 404:
        return f"The Hub lists a file of {repo_id} that it does not serve", "Try again later, or give a folder."
    if isinstance(error, errors.RepositoryNotFoundError) or status == 404:
        return (
            f"{repo_id} was not found on the Hub, and there is no such folder here",
            f"Check the spelling; if the repository is private, {_LOG_IN}.",
        )
    if status in (401, 403):
        return (
            f"The Hub refused access to {repo_id} (HTTP {status})",
            f"Give your token the right to read it, or {_LOG_IN}, with a token that has it.",
        )
    if status == 429:
        return "The Hub's rate limit was reached (HTTP 429)", f"Wait a few minutes, {_LOG_IN}, or use --offline."
    return f"The Hub answered HTTP {status} for {repo_id}", "Try again later, or use --offline for a cached copy."


def _unanswered(error: BaseException, repo_id: str) -> str:
    # Spelled as it is sent, since a space would end the address for the masking.
    hub, name = f"The Hub at {constants.ENDPOINT.replace(' ', '%20')}", type(error).__name__
    if isinstance(error, RangeIgnored):
        return (
            f"{hub} ignores range requests for {repo_id}, and an audit downloads no weights. "
            "Set HF_ENDPOINT to a server that honours them, or `hf download` the weights first."
        )
    if isinstance(error, OSError) and error.filename:
        return f"The Hub cache could not be written: {error}. Free some room, or set HF_HUB_CACHE to a writable folder."
    if name in _MALFORMED:
        return (
            f"The request to the Hub for {repo_id} could not be made ({name}). "
            "Check HF_ENDPOINT, HF_TOKEN and the proxy variables, and percent-encode a password in an address."
        )
    cause = ": ".join(filter(None, [name, _quoted(str(error))]))
    if isinstance(error, ImportError) or "SOCKS support" in cause:
        return f"The Hub's client lacks a package ({cause}). Install it in tokaudit's environment."
    if isinstance(error, RuntimeError) or "xet" in cause.lower():
        return (
            f"The download of {repo_id} from the Hub's Xet storage failed ({cause}). "
            "Allow *.hf.co in your firewall or proxy, or set HF_HUB_DISABLE_XET=1."
        )
    if host := _file_host(error):
        return (
            f"The Hub serves the files of {repo_id} from {host}, which could not be reached ({cause}). "
            "Allow that host in your firewall or proxy, or set HF_ENDPOINT to a mirror."
        )
    return (
        f"{hub} could not be reached for {repo_id} ({cause}). Check the connection, or use --offline for a cached copy."
    )


def _file_host(error: Any) -> str | None:
    """The host to which the Hub redirected the request that failed, if it did."""
    # An error may have no request, and httpx then raises RuntimeError.
    with suppress(AttributeError, RuntimeError, ValueError):
        url = error.request.url if getattr(error, "response", None) is None else error.response.url
        asked, hub = urlsplit(str(url)), urlsplit(constants.ENDPOINT)
        if asked.hostname != hub.hostname or asked.port not in (None, hub.port):
            return asked.netloc.rpartition("@")[2]
    return None


def _quoted(words: str) -> str:
    """Masked before it is cut, since half an address is no longer known for one."""
    return masked(" ".join(words.split()))[:_LONGEST_QUOTE].rstrip(".")
