import base64
import importlib.util
import json
import os

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from support.auditing import kinds, run_check
from tokaudit import byte_spelling

PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
CONTROLS = ["<unk>", "<s>", "</s>", "[INST]", "[/INST]"]
TOKENS = [*(bytes([byte]) for byte in range(256)), b"th", b"12"]


@pytest.mark.skipif(
    not importlib.util.find_spec("mistral_common") and not os.environ.get("CI"), reason="It needs the mistral extra."
)
@pytest.mark.parametrize(
    ("pattern", "found"), [(PATTERN, {}), (PATTERN.replace(r" ?\p{N}+", r"\p{N}"), {"different-ids": "error"})]
)
def test_tekken_is_compared_on_text_that_spells_no_control_token(tmp_path, pattern, found):
    pieces = [*CONTROLS, *map(byte_spelling, TOKENS)]
    fast = Tokenizer(models.BPE({piece: id for id, piece in enumerate(pieces)}, [("t", "h"), ("1", "2")]))
    fast.pre_tokenizer, fast.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    fast.add_special_tokens(CONTROLS)
    fast.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
    sizes = {"num_vocab_tokens": len(TOKENS), "default_vocab_size": len(pieces), "default_num_special_tokens": 5}
    tekken = {
        "config": {"pattern": pattern, "version": "v7", **sizes},
        "vocab": [
            {"rank": rank, "token_bytes": base64.b64encode(raw).decode(), "token_str": None}
            for rank, raw in enumerate(TOKENS)
        ],
        "special_tokens": [{"rank": rank, "token_str": text, "is_control": True} for rank, text in enumerate(CONTROLS)],
    }
    (tmp_path / "tekken.json").write_text(json.dumps(tekken))
    result = run_check("loader-parity", tmp_path)
    assert "mistral-common" in result.measures["compared_with"] and kinds(result) == found
