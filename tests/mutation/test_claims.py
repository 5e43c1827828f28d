from dataclasses import replace

import pytest

from support.claims import shows_its_claim
from tokaudit import Witness, warning

ASKED = [{"role": "user", "content": "question_1"}]


@pytest.mark.parametrize(
    ("kind", "proof", "empty"),
    [
        ("different-ids", {"results": {"a": [1], "b": [2]}}, {"results": {"a": [1], "b": [1]}}),
        ("text-changed", {"text": "a", "decoded": {"call": "b"}}, {"decoded": {"call": "a"}}),
        ("message-dropped", {"messages": ASKED, "decoded": {"rendered": ""}}, {"decoded": {"rendered": "question_1"}}),
        ("render-fails", {"errors": {"rendered": "TypeError"}}, {"errors": {}, "decoded": {"rendered": ""}}),
    ],
)
def test_the_harness_rejects_a_witness_that_shows_nothing(kind, proof, empty):
    finding = warning(kind, "It is so.", fix="Mend it.", witness=Witness(**proof))
    assert shows_its_claim(finding)
    assert not shows_its_claim(replace(finding, witness=Witness(**proof | empty)))
