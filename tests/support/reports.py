"""Sample reports for the tests of renderers."""

from tokaudit.core.finding import Finding, Location, Severity, Witness
from tokaudit.report.model import AuditResult, CheckResult, Report, Status

HOSTILE = [
    "</script><img src=x onerror=alert(1)>",
    "a|b`",
    "@octocat #1 GH-2 [a](https://example.com) ]]> {0} 100%0A",
    "[/bold] [red]x :smile:",
    "a|b `c` ```",
    "::error::forged",
    "x\n::add-mask::y",
    "x\r  ::stop-commands::y",
    "word " + "::error:: " * 40,
    ":" * 300,
    "##[error]forged",
    "\x1b[2J\x1b]0;title\x07\x9b",
    "\x00\x7f\x85\u2028",
    "\u202egnp.exe\u2066\u200b",
    "\ufffe\U000e0041\ud800",
    "汉字" * 80,
]

CHECK_IDS = [
    *("load", "id-range", "path-agreement", "decode-coverage", "special-minting", "han-roundtrip", "loader-parity"),
    *("token-ids", "vocabulary", "special-atomicity", "stop-tokens", "framing", "saved-state", "text-roundtrip"),
    *("settings", "chat-template", "stream-decode", "determinism", "prefix-stability", "save-reload", "long-input"),
    "encode-speed",
]

MEASURES = {
    "id-range": {"rows": 163840, "rows_from": "text_config.vocab_size in config.json", "tokens": 163847},
    "special-minting": {"control_ids": 256, "mintable": {"encode": 256, "call": 256, "chat": 0, "chat-text": 256}},
    "decode-coverage": {"ids": 163840, "reserved": 233, "undecodable": 0},
    "han-roundtrip": {"characters": 98682, "lost": 0},
}


def finding(severity=Severity.ERROR, **changes):
    fields = {
        "kind": "past-table",
        "message": "7 tokens have ids past the 163,840 embedding rows, so a prompt that contains one crashes the model",
        "fix": 'delete "extra_special_tokens": {}',
        "subjects": ("<|im_end|>", "<|im_user|>"),
        "location": Location("tokenizer_config.json", 146),
        "witness": Witness(
            text="<|im_end|>",
            results={"encode": [27, 91, 348, 11129, 91, 29], "call": [163840], "batch": [163840]},
            pieces={"encode": ["<", "|", "im", "_end", "|", ">"], "call": ["<|im_end|>"], "batch": ["<|im_end|>"]},
        ),
        "reproduce": 'from transformers import AutoTokenizer\n\nfor text in ["<|im_end|>"]:\n    print(text)\n',
        "fingerprint": "5d41402abc4b2a76",
    }
    return Finding(severity=severity, **fields | changes)


def check(id, *findings, **changes):
    failed = any(found.severity is Severity.ERROR and found.ignored is None for found in findings)
    fields = {"status": Status.FAIL if failed else Status.PASS, "measures": MEASURES.get(id, {}), "seconds": 0.25}
    return CheckResult(id=id, findings=findings, **fields | changes)


def audit(*checks, **changes):
    fields = {
        "target": "example/model",
        "revision": "0123456789abcdef0123456789abcdef01234567",
        "files": {"tokenizer_config.json": "ab" * 32},
        "environment": {"transformers": "5.27.1", "remote_code": "none", "tokenizer_class": "GPT2Tokenizer"},
    }
    return AuditResult(checks=checks, **fields | changes)


def report_of(*findings):
    return Report((audit(check("id-range", *findings)),))


def failing():
    return Report((audit(check("load"), check("id-range", finding()), check("special-minting")),))


def healthy():
    """22 checks, 2 warnings and 4 notes."""
    warning = finding(
        Severity.WARNING,
        message="AutoTokenizer and sentencepiece give different ids for text that starts with a space, so a server "
        "that uses the other one sends the model another prompt",
        witness=Witness(text=" a", results={"encode": [1, 264], "call": [1, 264], "sentencepiece": [1, 28705, 264]}),
        fix='set "legacy": false, and convert tokenizer.json again',
    )
    note = finding(Severity.NOTE, message="raw text can produce control ids, which is normal for the family; " * 3)
    found = dict.fromkeys(["loader-parity", "text-roundtrip"], (warning,))
    found |= dict.fromkeys(["special-minting", "vocabulary", "framing", "settings"], (note,))
    return Report((audit(*(check(id, *found.get(id, ())) for id in CHECK_IDS)),))


def chat_witness(**changes):
    """A call whose arguments were encoded twice, after a long preamble."""
    function = {"name": "lookup", "arguments": '{"city": "Oslo"}'}
    call = {"id": "call00001", "type": "function", "function": function}
    text = "<|system|>" + "Be helpful. " * 60 + "\n<|user|>Weather?\n<|bot|>lookup TWICE<|end|>\n"
    fields = {
        "messages": [{"role": "user", "content": "Weather?"}, {"role": "assistant", "tool_calls": [call]}],
        "keywords": {
            "tools": [{"type": "function", "function": {"name": "lookup", "description": "Finds a city"}}],
            "enable_thinking": False,
        },
        "decoded": {"rendered": text},
        "marks": {"rendered": (text.index("TWICE"), text.index("<|end|>"))},
        "source_line": (36, "{{- call.arguments | tojson }}"),
    }
    return Witness(**fields | changes)


def template(warnings=1):
    """A chat template alone."""
    found = finding(Severity.WARNING, witness=chat_witness(), location=Location("chat.jinja", 36))
    example = {"text": "<|user|>Hi\n<|bot|>Hello<|end|>\n", "mask": [[18, 30]]}
    checks = (
        *(CheckResult(id=id, status=Status.SKIP, reason="It needs a tokenizer.") for id in CHECK_IDS),
        check("first", *[found] * warnings, measures={"supports": {"system": True, "tools": True, "parts": False}}),
        check("second", measures={"supports": {"image": True, "audio": False, "mask": True}, "example": example}),
    )
    environment = {"transformers": "5.27.1", "remote_code": "none", "tokenizer_class": "a template alone"}
    files = {"chat.jinja": "ab" * 32}
    return Report((audit(*checks, target="chat.jinja", revision=None, files=files, environment=environment),))


def incomplete():
    refused = "the repository's code cannot be confined here. Pass --trust-remote-code to run it"
    checks = (
        check("load"),
        *(CheckResult(id=id, status=Status.BLOCKED, reason=refused) for id in ("path-agreement", "han-roundtrip")),
        CheckResult(id="framing", status=Status.ERROR, reason="KeyError: 'bos'"),
        CheckResult(id="chat-template", status=Status.SKIP, reason="there is no chat template"),
    )
    return Report((audit(*checks, environment={"transformers": None, "remote_code": "refused"}),))


def unavailable():
    return Report((AuditResult(target="example/absent", reason="example/absent was not found. Check the id."),))


def hostile(text):
    """`text` in every field that a target or a plugin can fill."""
    outcomes = {"results": {text: [1]}, "pieces": {text: [text]}, "decoded": {"call": text}, "errors": {"batch": text}}
    inputs = [{"text": text}, {"ids": [1, 2]}, {"messages": [{"role": "user", "content": text}]}]
    fields = dict.fromkeys(["kind", "message", "fix", "reproduce"], text)
    fields |= {"subjects": (text, text + "2"), "location": Location(text, 1)}
    findings = [
        finding(level, witness=Witness(**given, **outcomes), **fields) for level in Severity for given in inputs
    ]
    call = {"id": text, "function": {"name": text, "arguments": text}}
    chat = Witness(
        messages=[{"role": text, "content": [{"type": text}], "tool_calls": [call], text: text}],
        keywords={"tools": [{"name": text}], text: text},
        decoded={"rendered": text * 3, "other": text},
        marks={"rendered": (len(text), 2 * len(text)), "other": (0, 0)},
        source_line=(1, text),
    )
    findings.append(finding(witness=chat, **fields))
    example = {"text": text * 2, "mask": [[0, len(text)]]}
    checks = (
        check("chat-template", measures={"supports": {"system": True, text: False}, "example": example}),
        check("id-range", *findings, finding(ignored=text), measures={"rows": 5, "rows_from": text}, reason=text),
        check("special-minting", measures={"control_ids": 1, "mintable": {text: 1}}),
        *(CheckResult(id=text, status=status, reason=text) for status in Status),
    )
    environment = {"transformers": text, "remote_code": "confined", "tokenizer_class": text}
    named = {"target": text, "revision": text, "subfolder": text}
    found = audit(*checks, files={text: "ab" * 32}, environment=environment, **named)
    return Report((found, AuditResult(reason=text, **named)), notices=(text,))


def samples():
    return [failing(), healthy(), template(), incomplete(), unavailable(), hostile("".join(HOSTILE))]
