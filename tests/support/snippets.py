"""Runs `reproduce` snippets, each in a fork of one process that has transformers and cannot import tokaudit."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

SECONDS = 30


class Snippets:
    def __init__(self):
        environment = os.environ | {"HF_MODULES_CACHE": ".modules", "TRANSFORMERS_VERBOSITY": "error"}
        self.process = subprocess.Popen(
            [sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
        )

    def run(self, script, seconds=SECONDS):
        """The exit code, and all that the script printed."""
        print(json.dumps([script, seconds]), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def close(self):
        self.process.communicate()


def _serve():
    from transformers import AutoTokenizer  # noqa: F401

    sys.modules["tokaudit"] = None
    for line in sys.stdin:
        script, seconds = json.loads(line)
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "log")
            if not (child := os.fork()):
                _run(script, seconds, log)
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            print(json.dumps([code, log.read_text("utf-8", "replace")]), flush=True)


def _run(script, seconds, log):
    code = 1
    try:
        os.chdir(log.parent)
        tempfile.tempdir = str(log.parent)
        sys.stdout = sys.stderr = log.open("w", encoding="utf-8", buffering=1)
        for descriptor in (1, 2):
            os.dup2(sys.stdout.fileno(), descriptor)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        signal.alarm(seconds)
        exec(script, {"__name__": "__main__"})
        code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


if __name__ == "__main__":
    _serve()
