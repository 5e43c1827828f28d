"""The Python that a worker runs in, and its variables: what it needs to start, and nothing that could be a secret."""

import os
import shlex
import site
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

INHERITED = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "SYSTEMROOT", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
INHERITED_BY_OWN_PYTHON = ("PYTHONHOME", "PYTHONNOUSERSITE", "PYTHONPYCACHEPREFIX")

FIXED = {
    "PATH": os.defpath,
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "PYTHONWARNINGS": "ignore",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "TRANSFORMERS_VERBOSITY": "error",
    # Both caches serve stale files. The import fixes the first, so it is relative: one for each scratch folder.
    "HF_MODULES_CACHE": ".modules",
    "TIKTOKEN_CACHE_DIR": "",
    # With a thread and a malloc arena for each of many cores, a healthy tokenizer maps more than the memory cap.
    "TOKENIZERS_PARALLELISM": "false",
    "RAYON_NUM_THREADS": "1",
    "FASTOKENS_BPE_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "2",
}


@dataclass(frozen=True)
class Python:
    executable: str
    install: str
    """The command that installs a package there."""


OWN_PYTHON = Python(sys.executable, "pip install")


def shell_word(text: str) -> str:
    return subprocess.list2cmdline([text]) if sys.platform == "win32" else shlex.quote(text)


def worker_environment(home: Path, python: Python = OWN_PYTHON) -> dict[str, str]:
    own = python == OWN_PYTHON  # In another Python, this one's paths would shadow the libraries under test.
    names = (*INHERITED, *(INHERITED_BY_OWN_PYTHON if own else ()))
    environment = {name: os.environ[name] for name in names if name in os.environ}
    # A relative entry means the working directory, which may be the audited repository.
    entries = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if Path(entry).is_absolute()]
    if entries and own:
        environment["PYTHONPATH"] = os.pathsep.join(entries)
    folders = dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP"), str(home))
    return environment | folders | FIXED | {"PYTHONUSERBASE": site.getuserbase()}
