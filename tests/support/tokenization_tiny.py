"""A repository's own tokenizer class: tiktoken ranks, then a block of control ids."""

import base64
from pathlib import Path
from typing import ClassVar

import tiktoken
from transformers import PreTrainedTokenizer

HIDDEN_BYTES = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
GLYPHS = {byte: 0x100 + index for index, byte in enumerate(HIDDEN_BYTES)}


class TinyTokenizer(PreTrainedTokenizer):
    vocab_files_names: ClassVar = {"vocab_file": "tiktoken.model"}
    model_input_names: ClassVar = ["input_ids", "attention_mask"]
    control_ids = 8
    pat_str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"

    def __init__(self, vocab_file, **kwargs):
        self.vocab_file = vocab_file
        rows = map(bytes.split, Path(vocab_file).read_bytes().splitlines())
        ranks = {base64.b64decode(token): int(rank) for token, rank in rows}
        named = {int(id): str(token) for id, token in kwargs.get("added_tokens_decoder", {}).items()}
        block = range(len(ranks), len(ranks) + self.control_ids)
        self.controls = {named.get(id, f"<|reserved_{id}|>"): id for id in block}
        self.model = tiktoken.Encoding(
            "tiny", pat_str=self.pat_str, mergeable_ranks=ranks, special_tokens=self.controls
        )
        self.ids = {raw.decode("latin-1").translate(GLYPHS): rank for raw, rank in ranks.items()} | self.controls
        self.tokens = {id: token for token, id in self.ids.items()}
        super().__init__(**kwargs)

    @property
    def vocab_size(self):
        return len(self.ids)

    def get_vocab(self):
        return self.ids | self.added_tokens_encoder

    def _tokenize(self, text, **kwargs):
        return [self.tokens[id] for id in self.model.encode_ordinary(text)]

    def _convert_token_to_id(self, token):
        return self.ids.get(token)

    def _convert_id_to_token(self, index):
        return self.tokens[index]

    def convert_tokens_to_string(self, tokens):
        pieces = [self.model.decode_single_token_bytes(self.ids[t]) if t in self.ids else t.encode() for t in tokens]
        return b"".join(pieces).decode(errors="replace")

    def _decode(self, token_ids, skip_special_tokens=False, **kwargs):
        ids = [token_ids] if isinstance(token_ids, int) else token_ids
        return self.convert_tokens_to_string(self.convert_ids_to_tokens(ids, skip_special_tokens=skip_special_tokens))

    def save_vocabulary(self, save_directory, filename_prefix=None):
        copy = Path(save_directory, f"{filename_prefix}-tiktoken.model" if filename_prefix else "tiktoken.model")
        copy.write_bytes(Path(self.vocab_file).read_bytes())
        return (str(copy),)
