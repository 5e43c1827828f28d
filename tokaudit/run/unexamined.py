"""What a target holds besides its tokenizer, so that a pass is not read as a safe checkpoint."""

from tokaudit.source.snapshot.model import Snapshot

_ENDINGS = {
    "code": (".py", ".pyc", ".pyd", ".ipynb", ".so", ".dll", ".dylib", ".sh", ".exe", ".whl"),
    # NumPy's files hold pickles where their arrays are of objects.
    "pickles": (".bin", ".pt", ".pth", ".ckpt", ".pkl", ".pickle", ".joblib", ".dill", ".nemo", ".npy", ".npz"),
    "weights": (".safetensors", ".gguf", ".onnx", ".onnx_data", ".h5", ".keras", ".msgpack", ".ot", ".pb", ".tflite"),
}


def unexamined(snapshot: Snapshot) -> dict[str, tuple[str, ...]]:
    """Kind -> files. Only names tell the kind, since these files are never read."""
    found: dict[str, list[str]] = {kind: [] for kind in (*_ENDINGS, "other")}
    for name in snapshot.unread:
        kind = next((kind for kind, endings in _ENDINGS.items() if name.lower().endswith(endings)), "other")
        found[kind].append(name)
    if snapshot.gguf:  # Its metadata was read, and its tensors were not.
        found["weights"].append(snapshot.gguf.original.file or snapshot.gguf.name)
    return {kind: tuple(sorted(set(names))) for kind, names in found.items()}
