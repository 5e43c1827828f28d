"""Tells a load that failed for want of something on this machine from one that the files made fail."""

from tokaudit.engines.engine import LoadFailure
from tokaudit.engines.recipes import Recipe
from tokaudit.errors import Blocked

_DISTRIBUTIONS = {"PIL": "pillow", "cv2": "opencv-python", "sklearn": "scikit-learn", "yaml": "pyyaml"}
"""Packages whose name on PyPI is not the one that code imports."""


def blame_host(failure: LoadFailure, recipe: Recipe) -> None:
    """Raises Blocked, with the remedy, where the fault is this machine's."""
    if (runtime := recipe.runtime) and runtime.extra and failure.missing_packages:
        raise Blocked(f"Reading {recipe.file} needs {runtime.name}, which this Python lacks. Run: {runtime.install}")
    if names := [_DISTRIBUTIONS.get(name, name) for name in failure.missing_packages]:
        raise Blocked(
            f"The tokenizer needs {', '.join(names)}, which this Python lacks. "
            f"If you trust that package: pip install {' '.join(names)}"
        )
