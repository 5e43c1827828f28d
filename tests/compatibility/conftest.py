from pathlib import Path

import pytest


@pytest.fixture(scope="module", params=sorted(Path(__file__).parent.glob("*.*.*/")), ids=lambda folder: folder.name)
def release(request):
    """The folder that `record.py` filled for one release."""
    return request.param
