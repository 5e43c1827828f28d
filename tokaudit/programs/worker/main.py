"""The script that starts a worker. It is run by path, in an environment that may not have tokaudit."""

import importlib
import importlib.util
import sys
from pathlib import Path

PACKAGE = "tokaudit_worker"

if __name__ == "__main__":
    here = Path(__file__).resolve().parent
    # As a package, these modules shadow nothing that a library or a repository imports.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    spec = importlib.util.spec_from_file_location(PACKAGE, here / "__init__.py", submodule_search_locations=[str(here)])
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"{PACKAGE}.launcher").main(int(sys.argv[1]))
