"""Checks plain data against a type. msgspec is imported on first use, which an audit without a config never makes."""

from typing import Any, TypeVar

T = TypeVar("T")


def converted(value: object, kind: type[T]) -> T:
    """The value as this type, with unknown keys passed over. Raises ValueError, which names the place that is wrong.

    It takes what `json` has parsed, since msgspec's own parser refuses lone surrogates, which findings are about.
    """
    import msgspec

    return msgspec.convert(value, kind)


def fits(value: object, kind: Any) -> bool:
    try:
        converted(value, kind)
    except ValueError:
        return False
    return True
