"""A tokenizer folder that a test edits."""

import base64
import json
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tokaudit.programs.worker.backend import byte_spelling

CONTROL_IDS = 8
"""The ids that the class in tokenization_tiny.py keeps after its ranks."""


def added_token(text, special=True, **flags):
    """An added token as tokenizer.json and tokenizer_config.json spell it."""
    defaults = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    return {"content": text, **defaults, "special": special, **flags}


@dataclass(frozen=True)
class Repo:
    path: Path

    def __fspath__(self):
        return str(self.path)

    def __str__(self):
        return str(self.path)

    def read(self, file):
        return (self.path / file).read_text("utf-8")

    def json(self, file):
        return json.loads(self.read(file))

    def write(self, file, content):
        """Write text, bytes, or anything else as JSON."""
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
        (self.path / file).parent.mkdir(parents=True, exist_ok=True)
        (self.path / file).write_bytes(content.encode() if isinstance(content, str) else content)
        return self

    def append(self, file, text):
        return self.write(file, self.read(file) + text)

    def remove(self, file):
        (self.path / file).unlink()
        return self

    def replace(self, file, old, new):
        text = self.read(file)
        assert old in text, f"{file} does not contain {old!r}"
        return self.write(file, text.replace(old, new))

    @contextmanager
    def edit(self, file):
        """The file's JSON, written back afterwards. A missing file starts as an empty object."""
        data = self.json(file) if (self.path / file).exists() else {}
        yield data
        self.write(file, data)

    def set(self, file, /, **keys):
        with self.edit(file) as data:
            data.update(keys)
        return self

    def add_token(self, text, special=True, grow=True, **flags):
        """Declare an added token in every file that lists them, and return its id.

        A new text takes the next id, and with `grow` the config gains a row for it. A known text keeps its id.
        """
        known = self.vocabulary()
        id, token = known.get(text, max(known.values()) + 1), added_token(text, special, **flags)
        with self.edit("tokenizer_config.json") as config:
            config.setdefault("added_tokens_decoder", {})[str(id)] = token
        if (self.path / "tokenizer.json").exists():
            with self.edit("tokenizer.json") as data:
                others = [other for other in data["added_tokens"] if other["id"] != id]
                data["added_tokens"] = sorted([*others, {"id": id, **token}], key=lambda entry: entry["id"])
        if grow:
            with self.edit("config.json") as config:
                config["vocab_size"] = max(config["vocab_size"], id + 1)
        return id

    def id_of(self, text):
        """The id of a token, spelled as the vocabulary spells it (`Ġthe`, `▁the`, `<|im_end|>`)."""
        return self.vocabulary()[text]

    def vocabulary(self):
        if (self.path / "tokenizer.json").exists():
            data = self.json("tokenizer.json")
            ids = data["model"]["vocab"] | {token["content"]: token["id"] for token in data["added_tokens"]}
        else:
            rows = map(str.split, self.read("tiktoken.model").splitlines())
            ids = {byte_spelling(base64.b64decode(token)): int(rank) for token, rank in rows}
        config = self.json("tokenizer_config.json")
        names = {int(id): token["content"] for id, token in config.get("added_tokens_decoder", {}).items()}
        if "auto_map" in config and not (self.path / "tokenizer.json").exists():
            names = {id: f"<|reserved_{id}|>" for id in range(len(ids), len(ids) + CONTROL_IDS)} | names
        return ids | {text: id for id, text in names.items()}
