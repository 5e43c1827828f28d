"""A class may leave tokens out of `get_vocab()`. Those exist that decode, and encode back to their id."""

from support.auditing import audit
from support.overriding import overriding

HIDING = """
def get_vocab(self):
    return {token: id for token, id in self.ids.items() if token not in self.controls}

def __len__(self):
    return len(self.ids) + 3

def tokenize(self, text, **kwargs):
    return [self.tokens[id] for id in self.model.encode(text, allowed_special="all")]
"""


def control_ids(repo):
    return audit(repo, select=("special-minting",)).check("special-minting").measures["control_ids"]


def test_control_tokens_that_the_vocabulary_omits_are_found(tmp_path):
    assert control_ids(overriding(tmp_path, HIDING)) == 8


def test_an_id_that_no_text_gives_is_no_token(tmp_path):
    assert control_ids(overriding(tmp_path, HIDING.partition("def tokenize")[0])) == 3
