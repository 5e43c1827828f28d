"""The tokenizer and the template engine of transformers.js, in Node."""

import json
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..runtime import Repository, served
from .declaration import DoesNotApply, InferenceRuntime, NodePackages, Reading
from .templates import read_template, template_arguments

JAVASCRIPT = """
const { Tokenizer } = require("@huggingface/tokenizers"), { Template } = require("@huggingface/jinja");
const fs = require("fs"), read = (file) => JSON.parse(fs.readFileSync(file, "utf8"));
let tokenizer;
const methods = {
  load: (file, config) => void (tokenizer = new Tokenizer(read(file), fs.existsSync(config) ? read(config) : {})),
  encode: (text, add_special_tokens) => tokenizer.encode(text, { add_special_tokens }).ids,
  decode: (ids) => tokenizer.decode(ids, { skip_special_tokens: false }),
  render: (template, values) => new Template(template).render(values),
};
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const [method, ...given] = JSON.parse(line);
  let reply;
  try { reply = { result: methods[method](...given) }; } catch (error) { reply = { error: String(error) }; }
  process.stdout.write(JSON.stringify(reply) + "\\n");
});
"""


class TokenizersJs:
    def __init__(self, folder: Path, encodes: bool, file: str = "", place: Any = (), tokens: Any = None) -> None:
        self.process: Any = subprocess.Popen(["node", "-e", JAVASCRIPT], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.template, self.tokens = file and read_template(folder / file, place), tokens
        if encodes:
            self.call("load", str(folder / "tokenizer.json"), str(folder / "tokenizer_config.json"))
        else:
            self.call("render", "", {})

    def call(self, *request: Any) -> Any:
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        if not (line := self.process.stdout.readline()):
            raise ChildProcessError(self.process.wait())
        if "error" in (reply := json.loads(line)):
            raise RuntimeError(reply["error"])
        return reply.get("result")

    def encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        if None in (ids := self.call("encode", text, add_special_tokens)):
            raise ValueError("an id is undefined")
        return list(ids)

    def decode(self, ids: list[int]) -> str:
        return str(self.call("decode", ids))

    def render(self, messages: list[Any], **keywords: Any) -> str:
        values = {"tools": None, "documents": None, **self.tokens, "messages": messages, **keywords}
        return str(self.call("render", self.template, values))


def _plan(repository: Repository) -> Reading:
    encodes, template = "tokenizer.json" in repository.files, {}
    with suppress(*[DoesNotApply] * encodes):
        template = template_arguments(repository, "tokenizer.json or a chat template")
    file = "tokenizer.json" if encodes else None
    return Reading(file=file, arguments={"encodes": encodes, **template}, renders=bool(template))


TOKENIZERS_JS = InferenceRuntime(
    name="tokenizers.js",
    source=NodePackages({"@huggingface/tokenizers": "0.2.0", "@huggingface/jinja": "0.5.13"}, 1),
    tracker="github.com/huggingface/tokenizers.js",
    plan=_plan,
    driver=TokenizersJs,
    grants=("programs",),
    environment={"OPENSSL_CONF": "/dev/null", "UV_USE_IO_URING": "0"},
    traits=served(adds_framing=True),
)
