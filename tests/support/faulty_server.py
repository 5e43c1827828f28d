"""A server on 127.0.0.1 in the dialect of vLLM, for faults that the real one lacks. A test overrides a method."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

FIELDS = {"/tokenize": {"model", "prompt", "add_special_tokens"}, "/detokenize": {"model", "tokens"}}


class Rejected(Exception):
    """Its arguments are a status and a message."""


def _loaded(repo):
    config = repo.json("tokenizer_config.json")
    tokens = {key: value for key, value in config.items() if key.endswith("_token") and isinstance(value, str)}
    file = str(repo.path / "tokenizer.json")
    return PreTrainedTokenizerFast(tokenizer_file=file, chat_template=config.get("chat_template"), **tokens)


class FaultyServer:
    def __init__(self, authorization=None, **repos):
        self.tokenizers = {name: Tokenizer.from_str(repo.read("tokenizer.json")) for name, repo in repos.items()}
        self.chats = {name: _loaded(repo) for name, repo in repos.items()}
        self.authorization, self.routes = authorization, []

    def encode(self, tokenizer, text, add):
        return tokenizer.encode(text, add_special_tokens=add).ids

    def decode(self, tokenizer, ids):
        return tokenizer.decode(ids, skip_special_tokens=False)

    def answer(self, route, body):
        if route == "/v1/models":
            cards = [{"id": name, "object": "model", "owned_by": "vllm"} for name in self.tokenizers]
            return {"object": "list", "data": cards}
        if route not in FIELDS:
            raise Rejected(404, "Not Found")
        if "messages" in body:
            prompt = self.chats[body["model"]].apply_chat_template(
                body["messages"], tokenize=False, add_generation_prompt=True
            )
            return {"tokens": self.tokenizers[body["model"]].encode(prompt, add_special_tokens=False).ids}
        if body.keys() - FIELDS[route]:
            raise Rejected(400, "unknown field")
        tokenizer = self.tokenizers[body["model"]]
        if route == "/detokenize":
            return {"prompt": self.decode(tokenizer, body["tokens"])}
        ids = self.encode(tokenizer, body["prompt"], body.get("add_special_tokens", True))
        return {"count": len(ids), "max_model_len": 2048, "tokens": ids}

    def respond(self, handler, body):
        try:
            if self.authorization not in (None, sent := handler.headers["Authorization"]):
                raise Rejected(401, f"{sent} is not valid")
            status, reply = 200, self.answer(handler.path, body)
        except Rejected as why:
            status, reply = why.args[0], {"error": {"message": why.args[1], "code": why.args[0]}}
        raw = json.dumps(reply).encode()
        handler.wfile.write(b"HTTP/1.1 %d -\r\nContent-Length: %d\r\n\r\n%s" % (status, len(raw), raw))

    def __enter__(self):
        mock = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self):
                mock.routes.append(self.path)
                with suppress(ConnectionError):
                    mock.respond(self, json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}"))

            do_POST = do_GET

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()


class FaultyMistralServer(FaultyServer):
    """vLLM's MistralTokenizer, which hands text and ids to mistral-common. Older releases skip control tokens."""

    def __init__(self, file, skips_special=False):
        from mistral_common.tokens.tokenizers.base import SpecialTokenPolicy
        from mistral_common.tokens.tokenizers.sentencepiece import SentencePieceTokenizer
        from mistral_common.tokens.tokenizers.tekken import Tekkenizer

        super().__init__()
        self.tokenizers = {
            "m": Tekkenizer.from_file(file) if str(file).endswith(".json") else SentencePieceTokenizer(file)
        }
        self.policy = SpecialTokenPolicy.IGNORE if skips_special else SpecialTokenPolicy.KEEP

    def encode(self, tokenizer, text, add):
        return tokenizer.encode(text, bos=add, eos=False)

    def decode(self, tokenizer, ids):
        return tokenizer.decode(ids, special_token_policy=self.policy)
