import subprocess
import sys

TABLES = """
import sys
from tokaudit.programs.worker.transformers_internals import import_transformers

transformers = import_transformers() if sys.argv[1] == "deferred" else __import__("transformers")
early = sorted(name for name in transformers._class_to_module if name.endswith(("Tokenizer", "TokenizerFast")))
print(early, transformers.GPT2Tokenizer, transformers.BertConfig, hasattr(transformers, "NoSuchName"))
dir(transformers.models)
for module in (transformers, transformers.models):
    print(sorted(module._class_to_module.items()), sorted(module._modules), sorted({*module.__all__}))
"""


def test_the_deferred_scan_gives_the_tables_of_a_plain_import():
    plain, deferred = (
        subprocess.run([sys.executable, "-c", TABLES, way], capture_output=True, text=True, check=True).stdout
        for way in ("plain", "deferred")
    )
    assert "GPT2Tokenizer" in plain
    assert (deferred == plain) is True  # pytest would take minutes over their difference.
