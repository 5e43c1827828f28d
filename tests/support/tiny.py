"""Small, healthy tokenizer folders, built with the real libraries. A test starts from one and breaks it."""

import base64
import io
import json
import string
from collections import Counter
from functools import cache
from pathlib import Path

from sentencepiece import SentencePieceProcessor, SentencePieceTrainer
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from support.repo import CONTROL_IDS, Repo
from tokaudit.programs.worker.backend import byte_spelling

CODE = "tokenization_tiny.py"
CONTEXT = 2048
CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
TEXT = [
    "The quick brown fox jumps over the lazy dog, and the dog is not amused.",
    "Hello world! Hello there, it's a test of the tokenizer and of the model.",
    "The user writes to the assistant, and the system tells the assistant how to answer the user.",
    "system", "user", "assistant",
    "def add(first, second):\n    return first + second\n\n\nprint(add(12, 345))",
    "In 2024 the price rose from 100 to 1234.50, which is more than we thought.",
    "你好，世界。今天的天气很好，我们在学习中文。",
    "Привет, мир! Ça va très bien, merci.",
]  # fmt: skip


def byte_level(path):
    """A byte-level BPE with ChatML, which loads as the plain fast class. Its control tokens come last."""
    repo = _decoder_model(path, len(_byte_level_ranks()), tokenizer_class="PreTrainedTokenizerFast")
    return _with_chatml(repo.write("tokenizer.json", json.loads(_byte_level_json())))


def coded(path):
    """tiktoken ranks, and the class `TinyTokenizer` in `CODE`. Three of its eight control ids are ChatML's."""
    ranks = _byte_level_ranks()
    auto_map = {"AutoTokenizer": ["tokenization_tiny.TinyTokenizer", None]}
    repo = _decoder_model(path, len(ranks) + CONTROL_IDS, tokenizer_class="TinyTokenizer", auto_map=auto_map)
    repo.write("tiktoken.model", "".join(f"{base64.b64encode(raw).decode()} {id}\n" for raw, id in ranks.items()))
    repo.write(CODE, Path(__file__).with_name(CODE).read_bytes())
    return _with_chatml(repo, first_id=len(ranks))


def sentencepiece(path):
    """A Llama-like BPE with byte fallback, as tokenizer.model and tokenizer.json. It adds `<s>` and has no template.

    It has no dummy prefix: with one, SentencePiece and `tokenizers` disagree on a leading space.
    """
    model, fast = _sentencepiece_files()
    roles = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
    settings = {"add_bos_token": True, "add_eos_token": False, "add_prefix_space": False, "legacy": False}
    repo = _decoder_model(path, 0, tokenizer_class="LlamaTokenizer", **roles, **settings)
    repo.write("tokenizer.model", model).write("tokenizer.json", json.loads(fast))
    repo.set("config.json", vocab_size=len(repo.vocabulary()))
    ids = {role: repo.add_token(text) for role, text in roles.items()}
    return _with_ids(repo, bos_token_id=ids["bos_token"], eos_token_id=ids["eos_token"])


def wordpiece(path):
    """An uncased BERT, as vocab.txt and tokenizer.json. What its small alphabet lacks becomes `[UNK]`."""
    roles = {f"{role}_token": f"[{role.upper()}]" for role in ("pad", "unk", "cls", "sep", "mask")}
    tokens = [*roles.values(), *_word_pieces()]
    tokenizer = Tokenizer(models.WordPiece({token: id for id, token in enumerate(tokens)}, unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    tokenizer.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", [(text, tokens.index(text)) for text in ("[CLS]", "[SEP]")]
    )
    repo = Repo(Path(path)).write("tokenizer.json", json.loads(tokenizer.to_str()))
    repo.write("vocab.txt", "".join(f"{token}\n" for token in tokens))
    repo.set("tokenizer_config.json", tokenizer_class="BertTokenizer", do_lower_case=True, model_max_length=512)
    repo.set("config.json", model_type="bert", architectures=["BertForMaskedLM"], vocab_size=len(tokens))
    for text in roles.values():
        repo.add_token(text)
    return repo.set("tokenizer_config.json", **roles).set("config.json", max_position_embeddings=512, pad_token_id=0)


def _decoder_model(path, rows, **settings):
    repo = Repo(Path(path))
    repo.set("config.json", model_type="llama", architectures=["LlamaForCausalLM"], vocab_size=rows)
    repo.set("config.json", max_position_embeddings=CONTEXT)
    return repo.set("tokenizer_config.json", **settings, model_max_length=CONTEXT, clean_up_tokenization_spaces=False)


def _with_chatml(repo, first_id=None):
    controls = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
    if first_id is not None:
        names = {str(id): {"content": text} for id, text in enumerate(controls, first_id)}
        repo.set("tokenizer_config.json", added_tokens_decoder=names)
    pad, _, eos = map(repo.add_token, controls)
    repo.set("tokenizer_config.json", eos_token="<|im_end|>", pad_token="<|endoftext|>", chat_template=CHATML)
    return _with_ids(repo, bos_token_id=None, eos_token_id=eos, pad_token_id=pad)


def _with_ids(repo, **ids):
    repo.set("generation_config.json", **{key: id for key, id in ids.items() if id is not None})
    return repo.set("config.json", **ids)


@cache
def _byte_level_json():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor, tokenizer.decoder = processors.ByteLevel(trim_offsets=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer.train_from_iterator(
        TEXT, trainers.BpeTrainer(vocab_size=400, initial_alphabet=alphabet, show_progress=False)
    )
    return tokenizer.to_str()


@cache
def _byte_level_ranks():
    byte_of = {byte_spelling(bytes([byte])): byte for byte in range(256)}
    return {
        bytes(map(byte_of.get, token)): id for token, id in json.loads(_byte_level_json())["model"]["vocab"].items()
    }


@cache
def _word_pieces():
    """Every character alone and as a continuation, then whole words. WordPiece's trainer breaks ties at random."""
    text = normalizers.BertNormalizer().normalize_str(" ".join(TEXT))
    words = Counter(word for word, _ in pre_tokenizers.BertPreTokenizer().pre_tokenize_str(text))
    alphabet = sorted({*string.ascii_lowercase, *string.digits, *string.punctuation, *"".join(words)})
    inner = {*string.ascii_lowercase, *string.digits, *"".join(word[1:] for word in words)}
    continuations = [f"##{character}" for character in sorted(inner)]
    return [*alphabet, *continuations, "##ing", "##ed", *(word for word, _ in words.most_common() if len(word) > 1)]


@cache
def _sentencepiece_files():
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=(line for text in TEXT for line in text.splitlines()), model_writer=model, model_type="bpe",
        vocab_size=450, byte_fallback=True, character_coverage=1.0, normalization_rule_name="identity",
        add_dummy_prefix=False, remove_extra_whitespaces=False, num_threads=1, minloglevel=2,
    )  # fmt: skip
    processor = SentencePieceProcessor(model_proto=model.getvalue())
    ids = {processor.id_to_piece(id): id for id in range(processor.get_piece_size())}
    # The pieces are in the order of their scores, and any two that spell a third can merge.
    splits = ((piece[:cut], piece[cut:]) for piece in ids for cut in range(1, len(piece)))
    merges = [(left, right) for left, right in splits if left in ids and right in ids]
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="never", split=False)
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", "<s> $A <s>:1 $B:1", [("<s>", ids["<s>"])])
    return model.getvalue(), tokenizer.to_str()
