"""`python -m tokaudit`."""

import sys

if __name__ == "__main__":
    # `-m` puts the working directory first on the path. It may be the audited repository, with a `typer.py` of its own.
    if not sys.flags.safe_path:
        del sys.path[0]

    from tokaudit.cli import main

    main()
