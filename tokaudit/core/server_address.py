"""Where a server is and how to sign in to it. The secrets are kept apart, so that nothing else can print them."""

import base64
import json
import os
import re
from dataclasses import dataclass, field
from urllib.parse import SplitResult, quote, unquote, urlsplit

from tokaudit.core.errors import UsageError

TOKEN_VARIABLE = "TOKAUDIT_SERVER_TOKEN"

# The URL is not repeated: one that does not parse may hold a password anywhere.
_BAD_URL = (
    "--server takes a URL such as http://127.0.0.1:8000, with no query. "
    f"Percent-encode a password in it, and put a bearer token in {TOKEN_VARIABLE}."
)


@dataclass(frozen=True)
class Address:
    secure: bool
    host: str
    """With its port, where the URL has one."""
    prefix: str
    authorization: str | None = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    def __str__(self) -> str:
        return f"{'https' if self.secure else 'http'}://{self.host}{self.prefix}"

    def redact(self, text: str) -> str:
        """A server's words without the credentials, which some repeat."""
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return text


def parse_address(url: str) -> Address:
    parts = _valid_parts(url)
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not re.fullmatch("[!-~]*", token):
        raise UsageError(f"{TOKEN_VARIABLE} holds a space or a character outside ASCII. Set it to the token alone.")
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    basic = base64.b64encode(f"{user}:{password}".encode()).decode() if user or password else ""
    given = (token, basic, password or user)
    spellings = {each for text in given for each in (text, quote(text, safe=""), json.dumps(text)[1:-1]) if each}
    return Address(
        secure=parts.scheme == "https",
        host=parts.netloc.rpartition("@")[2],
        # OpenAI clients are given a base URL that ends in /v1, and most tokenize endpoints lie outside it.
        prefix=quote(parts.path.rstrip("/").removesuffix("/v1"), safe="/%:"),
        authorization=f"Bearer {token}" if token else f"Basic {basic}" if basic else None,
        secrets=tuple(sorted(spellings, key=lambda text: (-len(text), text))),
    )


def _valid_parts(url: str) -> SplitResult:
    if not isinstance(url, str) or re.search(r"[\x00-\x20\x7f?#]", url):
        raise UsageError(_BAD_URL)
    try:
        parts = urlsplit(url)
        valid = parts.port != 0 and (parts.hostname or "").encode("idna") and url.encode()
    except ValueError:
        raise UsageError(_BAD_URL) from None
    if not valid or parts.scheme not in ("http", "https") or "@" in parts.path:
        raise UsageError(_BAD_URL)
    return parts
