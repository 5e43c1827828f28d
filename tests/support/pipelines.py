"""A small, healthy diffusion pipeline, with the layout and the settings of the published ones."""

import io
import json
from functools import cache
from pathlib import Path

from sentencepiece import SentencePieceTrainer
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from support.mock_hub import safetensors_header
from support.repo import Repo, added_token
from support.tiny import TEXT

START, END = "<|startoftext|>", "<|endoftext|>"


def pipeline(path):
    """Two CLIP tokenizers, of which the second pads with `!`, and a T5."""
    repo = Repo(Path(path)).set("model_index.json", _class_name="StableDiffusion3Pipeline")
    _clip(repo, "", END)
    _clip(repo, "_2", "!")
    _t5(repo, "_3")
    return repo


def _clip(repo, suffix, pad):
    vocabulary, merges = _clip_model()
    folder, roles = f"tokenizer{suffix}", {"bos_token": START, "eos_token": END, "unk_token": END, "pad_token": pad}
    repo.write(f"{folder}/vocab.json", vocabulary).write(f"{folder}/merges.txt", f"#version: 0.2\n{merges}")
    added = {str(vocabulary[text]): added_token(text, normalized=text != "!") for text in roles.values()}
    settings = {"add_prefix_space": False, "clean_up_tokenization_spaces": True, "do_lower_case": True}
    settings |= {"errors": "replace", "model_max_length": 77, "tokenizer_class": "CLIPTokenizer"}
    repo.set(f"{folder}/tokenizer_config.json", added_tokens_decoder=added, **settings, **roles)
    repo.set(f"{folder}/special_tokens_map.json", **roles)
    # The published configs have these three ids, which the model never looks up.
    config = {"bos_token_id": 0, "eos_token_id": 2, "pad_token_id": 1, "max_position_embeddings": 77}
    config |= {"model_type": "clip_text_model", "vocab_size": len(vocabulary)}
    tables = {"token_embedding": (len(vocabulary), 4), "position_embedding": (77, 4)}
    tables = {f"text_model.embeddings.{name}.weight": shape for name, shape in tables.items()}
    _encoder(
        repo, suffix, "CLIPTokenizer", "CLIPTextModelWithProjection" if suffix else "CLIPTextModel", config, tables
    )


def _t5(repo, suffix):
    model, size = _t5_model()
    folder, roles = f"tokenizer{suffix}", {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    extra = [f"<extra_id_{number}>" for number in range(100)]
    added = {str(id): added_token(text) for id, text in [*enumerate(roles.values()), *enumerate(extra[::-1], size)]}
    settings = {"add_prefix_space": True, "clean_up_tokenization_spaces": True, "extra_ids": 100, "legacy": True}
    settings |= {"additional_special_tokens": extra, "model_max_length": 512, "tokenizer_class": "T5Tokenizer"}
    repo.write(f"{folder}/spiece.model", model)
    repo.set(f"{folder}/tokenizer_config.json", added_tokens_decoder=added, **settings, **roles)
    config = {"model_type": "t5", "vocab_size": size + 128, "is_encoder_decoder": True}
    config |= {"decoder_start_token_id": 0, "eos_token_id": 1, "pad_token_id": 0}
    _encoder(repo, suffix, "T5Tokenizer", "T5EncoderModel", config, {"shared.weight": (size + 128, 4)})


def _encoder(repo, suffix, tokenizer, model, config, tables):
    repo.set(f"text_encoder{suffix}/config.json", architectures=[model], **config)
    repo.write(f"text_encoder{suffix}/model.safetensors", safetensors_header(tables))
    parts = {f"tokenizer{suffix}": ["transformers", tokenizer], f"text_encoder{suffix}": ["transformers", model]}
    repo.set("model_index.json", **parts)


@cache
def _clip_model():
    tokenizer = Tokenizer(models.BPE(end_of_word_suffix="</w>"))
    tokenizer.normalizer = normalizers.Lowercase()
    words = [pre_tokenizers.Whitespace(), pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(words)
    tokenizer.train_from_iterator(
        TEXT, trainers.BpeTrainer(vocab_size=250, end_of_word_suffix="</w>", show_progress=False)
    )
    merges, alphabet = json.loads(tokenizer.to_str())["model"]["merges"], sorted(pre_tokenizers.ByteLevel.alphabet())
    tokens = dict.fromkeys([*alphabet, *(f"{each}</w>" for each in alphabet), *map("".join, merges), START, END])
    return {token: id for id, token in enumerate(tokens)}, "".join(f"{left} {right}\n" for left, right in merges)


@cache
def _t5_model():
    model, size = io.BytesIO(), 110
    SentencePieceTrainer.train(
        sentence_iterator=(line for text in TEXT for line in text.splitlines()), model_writer=model, vocab_size=size,
        character_coverage=1.0, pad_id=0, eos_id=1, unk_id=2, bos_id=-1, num_threads=1, minloglevel=2,
    )  # fmt: skip
    return model.getvalue(), size
