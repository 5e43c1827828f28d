"""Engines on small tokenizers, one of which runs the Python that a test sends it as text."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from support import tiny
from tokaudit.programs.engine import Engine, Host
from tokaudit.programs.launcher import Launcher
from tokaudit.programs.replies import is_ids

NAME = "org/tiny"
OBEDIENT = """

def _obey(self, text, plain=TinyTokenizer._tokenize, **kwargs):
    if text.startswith("!"):
        exec(text[1:], {"self": self})
        text = "done"
    return plain(self, text, **kwargs)


TinyTokenizer._tokenize = _obey
"""


@dataclass
class Workers:
    launcher: Launcher
    folder: Path

    def repo(self, build):
        return build(Path(tempfile.mkdtemp(dir=self.folder), NAME))

    def engine(self, repo, library, arguments, timeout=None, admit=lambda layers, runs_code: None):
        return Engine(Host(self.launcher, self.folder, timeout, admit), library, arguments, [repo.path.parents[1]])

    def native(self, repo, **host):
        return self.engine(repo, "tokenizers", {"file": str(repo.path / "tokenizer.json")}, **host)

    def pretrained(self, repo, use_declared=False, **host):
        config = repo.json("tokenizer_config.json")
        code = config.get("auto_map", {}).get("AutoTokenizer", [None])[0]
        arguments = {"root": str(repo.path.parents[1]), "name": NAME, "run_code": bool(code)}
        arguments |= {"declared": code or config["tokenizer_class"], "use_declared": use_declared}
        return self.engine(repo, "transformers", arguments, **host)

    def with_code(self, code, **host):
        """An engine whose repository runs `code` on import."""
        return self.pretrained(self.repo(tiny.coded).append(tiny.CODE, f"\n{code}\n"), **host)

    def obedient(self, **host):
        """An engine that runs any text which starts with `!`."""
        return self.with_code(OBEDIENT, **host)


def call(engine, *texts):
    return engine.run("call", texts, is_ids)
