"""The implementation that `--command` names, which speaks JSON lines."""
