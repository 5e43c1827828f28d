"""Audits many targets: in parallel, from a cache, or on a cluster."""
