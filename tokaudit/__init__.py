"""Audit a model's tokenizer. `audit` runs an audit; the other names are for reading reports and writing checks."""

# The public names are those of __init__.pyi, and each is imported on first use. So is lazy_loader: under
# `python -m tokaudit`, this file runs while the working directory, which may be the audited one, is still on the path.


def __getattr__(name: str) -> object:
    import lazy_loader

    load, _, names = lazy_loader.attach_stub(__name__, __file__)
    globals().update(__getattr__=load, __all__=names)
    return names if name == "__all__" else load(name)


def __dir__() -> list[str]:
    from tokaudit import __all__

    return list(__all__)
