"""Marks for tests of what only some releases of transformers do."""

import pytest
import transformers

needs_v5 = pytest.mark.skipif(transformers.__version__.startswith("4."), reason="Only transformers 5 behaves so.")
