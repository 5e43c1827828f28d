"""fastokens on a class's own pipeline, for whole datasets. The parent holds its results to the class's."""

import json
from binascii import b2a_base64
from typing import Any

from .transformers_internals import DECODING, ENCODING, inherits


class FastEncoder:
    """Raises where fastokens is not installed, lacks one of the steps, or would pass by a method of the class."""

    def __init__(self, tokenizer: Any) -> None:
        import fastokens
        import numpy

        if not inherits(tokenizer, ENCODING + DECODING):
            raise TypeError("The class encodes or decodes in a way of its own.")
        backend = tokenizer.backend_tokenizer
        self._encoder = fastokens.Tokenizer.from_json_str(backend.to_str())
        self._encoder.no_truncation()
        self._sizes = None
        if backend.decoder and json.loads(backend.decoder.__getstate__())["type"] == "ByteLevel":
            sizes = [len(backend.id_to_token(id) or "") for id in range(backend.get_vocab_size())]
            for id, token in backend.get_added_tokens_decoder().items():
                sizes[id] = 0 if id == tokenizer.unk_token_id else len(token.content.encode())
            self._sizes = numpy.array(sizes)

    def __call__(self, text: str, decode: bool) -> tuple[str, str | None]:
        """The ids as `wire.packed` gives them, and their text where that is asked for and may have lost something."""
        import numpy

        raw, _ = self._encoder.encode_batch_flat([text])
        ids, back = numpy.frombuffer(raw, "<u4"), None
        # Tokens that spell as many bytes as the text has have lost none, and counting is faster than decoding.
        if decode and (self._sizes is None or self._sizes[ids].sum() != len(text.encode())):
            back = self._encoder.decode(ids.tolist(), skip_special_tokens=False)
        return b2a_base64(raw, newline=False).decode(), back
