"""A running server's tokenizer, as a check sees it."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from tokaudit.core.errors import Blocked, Skip, UsageError
from tokaudit.core.options import Options
from tokaudit.core.server_address import TOKEN_VARIABLE, parse_address
from tokaudit.core.wording import listed
from tokaudit.programs.failure import Failure
from tokaudit.programs.servers.dialects import Dialect, Endpoint, detect
from tokaudit.programs.servers.transport import LARGEST_REPLY, Limits, Reply, Transport

REQUESTS, SECONDS, SECONDS_EACH = 10_000, 300, 10
DEEP_FACTOR = 5
ABSENT = (404, 405, 501)

_SETUP = """import http.client, json, os
def server(route, field, body):
    headers = {{"Content-Type": "application/json"}}
    if token := os.environ.get({variable!r}):
        headers["Authorization"] = "Bearer " + token
    connection = http.client.{connection}({host!r}, timeout=30)
    connection.request("POST", route, json.dumps(body), headers)
    reply = connection.getresponse()
    if reply.status != 200:
        return f"HTTP {{reply.status}}: {{reply.read(300)}}"
    found = json.load(reply)
    return (found[0] if isinstance(found, list) else found)[field]\
"""


class Server:
    """The server that `--server` names. Use it in a `with` statement.

    An input that the server rejects gives a Failure, whose `cause` is the status, as in `HTTP 500`. A server that is
    down, busy or past its limits raises Blocked.
    """

    def __init__(self, options: Options) -> None:
        if options.server is None:
            raise Skip("It runs with --server URL.")
        try:
            self._address = parse_address(options.server)
        except UsageError as error:
            raise Blocked(str(error)) from None
        factor = DEEP_FACTOR if options.deep else 1
        limits = Limits(REQUESTS * factor, SECONDS * factor, options.timeout or SECONDS_EACH)
        self._transport = Transport(self._address, limits)
        try:
            self._dialect, models = detect(self._transport)
            self._model = self._choose(models, options.server_model)
            self._dialect = self._settled(self._dialect)
        except Blocked:
            self._transport.close()
            raise
        self.name = self._dialect.name
        self.url = str(self._address)
        """Without credentials."""
        self.model = self._transport.quote(self._model)
        self.adds_special_tokens = self._dialect.special_flag is not None
        """Whether it can be asked to add BOS and EOS."""
        self.joins_pieces = self._dialect.joins_pieces
        """Whether decoding keeps the space that SentencePiece puts before a text."""
        self.setup = _SETUP.format(
            variable=TOKEN_VARIABLE,
            connection="HTTPSConnection" if self._address.secure else "HTTPConnection",
            host=self._address.host,
        )
        """The Python that `encoding` and `decoding` need before them."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._transport.close()

    @property
    def requests(self) -> int:
        return self._transport.requests

    @property
    def decodes(self) -> bool:
        """False for vLLM's render server."""
        return self._dialect.detokenize is not None

    @property
    def renders(self) -> bool:
        """Whether it shows the ids of a conversation."""
        return self._dialect.chat is not None

    def encode(self, text: str, *, add_special_tokens: bool = False) -> list[int] | Failure:
        """One request, every time: a server's caches are part of what is tested."""
        # No tokenizer makes more of a character than its normal form has bytes.
        return self._ids(self._dialect.tokenize, text, self._flag(add_special_tokens), 64 * (len(text) + 1))

    def render(self, messages: Sequence[Mapping[str, Any]]) -> list[int] | Failure:
        """The ids of a conversation that waits for its answer."""
        return self._ids(self._served(self._dialect.chat), list(messages), {}, LARGEST_REPLY)

    def decode(self, ids: Sequence[int]) -> str | Failure:
        """With special tokens kept. Pass the text through `redact` before showing it."""
        text = self._ask(endpoint := self._served(self._dialect.detokenize), list(ids), {})
        if isinstance(text, Failure):
            return text
        if isinstance(text, str) and len(text) <= 10_000 * (len(ids) + 1):
            return text.encode(errors="replace").decode()
        raise self._malformed(endpoint, "the text of the ids")

    def redact(self, text: str) -> str:
        return self._address.redact(text)

    def encoding(self, text: str, *, add_special_tokens: bool = False) -> str:
        """Python that does what `encode` does, to the expression `text`."""
        return self._expression(self._dialect.tokenize, text, self._flag(add_special_tokens))

    def decoding(self, ids: str) -> str:
        """Python that does what `decode` does, to the expression `ids`."""
        return self._expression(self._served(self._dialect.detokenize), ids, {})

    def rendering(self, messages: str) -> str:
        """Python that does what `render` does, to the expression `messages`."""
        return self._expression(self._served(self._dialect.chat), messages, {})

    def _settled(self, dialect: Dialect) -> Dialect:
        """Two kinds of server give the same name, and only their routes tell them apart."""

        def serves(each: Dialect) -> bool:
            body = {"model": self._model, each.tokenize.input: "Hi"}
            return self._transport.send(each.tokenize.route, body).status not in ABSENT

        other = dialect.otherwise
        return other if other and not serves(dialect) and serves(other) else dialect

    def _served(self, endpoint: Endpoint | None) -> Endpoint:
        if not endpoint:
            raise Skip(f"{self.name} at {self.url} has no endpoint for that.")
        return endpoint

    def _ids(self, endpoint: Endpoint, given: object, flags: dict[str, bool], most: int) -> list[int] | Failure:
        ids = self._ask(endpoint, given, flags)
        if isinstance(ids, Failure) or (isinstance(ids, list) and len(ids) <= most and all(map(_is_id, ids))):
            return ids
        raise self._malformed(endpoint, "a list of ids")

    def _choose(self, models: list[str], wanted: str | None) -> str:
        if wanted in models or (wanted is None and len(models) == 1):
            return models[0] if wanted is None else wanted
        server = f"{self._dialect.name} at {self._address}"
        if not models:
            raise Blocked(f"{server} has no tokenizer loaded. Wait until it has, or start it with one.")
        serves = "serves" if wanted is None else f"has no model {wanted!r}, only"
        raise Blocked(f"{server} {serves} {listed(map(self._transport.quote, models))}. Name one with --server-model.")

    def _flag(self, add: bool) -> dict[str, bool]:
        if flag := self._dialect.special_flag:
            return {flag: add}
        if add:
            raise Skip(f"{self.name} cannot be asked to add special tokens.")
        return {}

    def _ask(self, endpoint: Endpoint, given: object, flags: dict[str, bool]) -> Any:
        body = {"model": self._model, endpoint.input: given, **endpoint.fixed, **flags}
        reply = self._transport.send(endpoint.route, body)
        self._transport.require_service(reply)
        if reply.status in ABSENT:
            raise Blocked(
                f"{self.name} at {self.url} does not serve {endpoint.route} ({self._transport.failure(reply)}). "
                "Give --server the server's own address, or let the proxy before it pass that route."
            )
        if endpoint.in_list and reply.status == 200 and isinstance(reply.data, list) and reply.data:
            reply = Reply(reply.status, reply.data[0])
        return reply.get(endpoint.output) if reply.status == 200 else self._transport.failure(reply)

    def _expression(self, endpoint: Endpoint, given: str, flags: dict[str, bool]) -> str:
        fields = {"model": self.redact(self._model), **endpoint.fixed, **flags}
        body = ", ".join([f"{endpoint.input!r}: {given}", *(f"{key!r}: {value!r}" for key, value in fields.items())])
        return f"server({self._address.prefix + endpoint.route!r}, {endpoint.output!r}, {{{body}}})"

    def _malformed(self, endpoint: Endpoint, expected: str) -> Blocked:
        return Blocked(
            f'{self.name} at {self.url} answered {endpoint.route} without {expected} in "{endpoint.output}". '
            "Check that no proxy changes its replies."
        )


def _is_id(value: object) -> bool:
    return type(value) is int and -(2**31) <= value < 2**32
