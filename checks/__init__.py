"""The built-in checks. They use only tokaudit's public API, and load through the same entry point as any plugin."""

from .decode_coverage import decode_coverage
from .han_roundtrip import han_roundtrip
from .id_range import id_range
from .load import load
from .loader_parity import loader_parity
from .path_agreement import path_agreement
from .special_minting import special_minting

CHECKS = (load, id_range, path_agreement, decode_coverage, special_minting, han_roundtrip, loader_parity)
