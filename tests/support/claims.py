"""What a finding's witness must show, by the words of its kind. It is judged without the check's own code."""

import json
import re

MARKER = re.compile(r"\b[a-z]+_\d\b")


def _outcomes(witness):
    """For each path, all that it gave."""
    parts = (witness.results, witness.decoded, witness.errors)
    return [repr([part.get(path) for part in parts]) for path in dict.fromkeys(path for part in parts for path in part)]


def _differs(witness):
    return len(set(_outcomes(witness))) > 1


def _fails(witness):
    return bool(witness.errors)


def _changes_text(witness):
    return bool(witness.errors) or any(back != witness.text for back in witness.decoded.values())


def _prompt(witness):
    return next(iter(witness.decoded.values()))


def _texts(witness):
    contents = (each.get("content") for each in witness.messages)
    return [each.strip() for each in contents if isinstance(each, str) and each.strip()]


def _loses(witness):
    """A leaf is not in the prompt, or another value gives the same prompt."""
    prompt, sent = _prompt(witness), json.dumps([witness.messages, witness.keywords.get("tools")])
    calls = [call["function"]["name"] for each in witness.messages for call in each.get("tool_calls") or ()]
    is_nameless = any(name not in prompt.partition("question_1")[2] for name in calls)
    is_alike = len(witness.decoded) > 1 and not _differs(witness)
    return is_nameless or is_alike or any(leaf not in prompt for leaf in (*MARKER.findall(sent), *_texts(witness)))


def _repeats(witness):
    leaves = (*MARKER.findall(json.dumps(witness.messages)), *_texts(witness))
    return any(_prompt(witness).count(leaf) > 1 for leaf in leaves)


def _prints(pattern):
    return lambda witness: bool(re.search(pattern, _prompt(witness)))


def _is_in_pieces(witness):
    return all(len(ids) > 1 for ids in witness.results.values())


CLAIMS = {
    r".*different-(ids|text|prompt)|(minijinja|copies|equal-requests)-differs?": _differs,
    r"encode-vs-call|prefix-unstable": _differs,
    r"(render|minijinja|prompt)-fails|parts-fail|refuses-all": _fails,
    r"text-(changed|unknown|normalized)|han-(damaged|unknown)|added-token-garbled|clean-up-forced": _changes_text,
    r"(message|arguments)-dropped|definition-lost": _loses,
    r"message-repeated": _repeats,
    r"null-as-none": _prints("None"),
    r"parts-as-repr": _prints(r"\{'type'"),
    r"arguments-encoded-twice": _prints(r'\\"'),
    r"wrong-split|unreachable-token": _is_in_pieces,
}


def shows_its_claim(finding):
    """A witness that quotes a corpus row holds only pieces of it, and is not judged."""
    witness = finding.witness
    if not witness or not _outcomes(witness) or "…" in json.dumps([witness.text, witness.messages], ensure_ascii=False):
        return True
    if finding.check == "base-parity" and finding.kind == "text-changed":
        return _differs(witness)
    return all(shows(witness) for kinds, shows in CLAIMS.items() if re.fullmatch(kinds, finding.kind))
