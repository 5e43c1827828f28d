from pathlib import Path

import pytest


@pytest.fixture(
    scope="module",
    params=sorted(each.parent for each in Path(__file__).parent.glob("*/report.json")),
    ids=lambda folder: folder.name,
)
def release(request):
    """The folder that `record.py` filled for one release, named after its commit."""
    return request.param
