import unicodedata
from importlib.resources import files

import pytest

from tokaudit_corpora import NAMES, conversations, texts


def is_plain(text):
    odd = [c for c in text if c in "\u2581\ufffd" or (unicodedata.category(c)[0] == "C" and c not in "\t\n\r")]
    return not odd and text == text.strip() == unicodedata.normalize("NFKC", text)


def test_texts_are_distinct_encodable_and_small():
    assert len(set(texts())) == len(texts()) == sum(len(texts(name)) for name in NAMES)
    assert len("".join(texts()).encode()) < 25_000


def test_every_file_is_a_corpus_and_hides_no_character():
    data = [file for file in files("tokaudit_corpora").iterdir() if file.name.endswith(".jsonl")]
    assert {file.name.removesuffix(".jsonl") for file in data} == set(NAMES)
    assert all(line.decode().isprintable() for file in data for line in file.read_bytes().splitlines())


@pytest.mark.parametrize("name", ["prose", "chinese", "code", "numbers", "emoji"])
def test_most_texts_can_prove_an_error(name):
    assert sum(map(is_plain, texts(name))) > 0.7 * len(texts(name))


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(ValueError, match="prose, chinese"):
        texts("poems")


@pytest.mark.parametrize("name", conversations())
def test_each_message_can_be_told_from_the_others(name):
    said = []
    for message in conversations()[name]["messages"]:
        content = message["content"]
        said += [content] if isinstance(content, str) else [part["text"] for part in content]
        said += filter(None, [message.get("reasoning_content")])
    assert all(map(is_plain, said))
    assert all(sum(text in other for other in said) == 1 for text in said)


def test_a_caller_cannot_spoil_the_conversations():
    conversations()["single"]["messages"].clear()
    assert conversations()["single"] == {"messages": [{"role": "user", "content": "Hi"}]}
