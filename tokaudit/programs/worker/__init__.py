"""The worker: Python 3.10 code that imports nothing else of tokaudit, so that any environment can run it."""
