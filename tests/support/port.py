"""An implementation for `--command`. Its argument plants one fault."""

import json
import os
import subprocess
import sys
import time

from tokenizers import Tokenizer

FAULT = sys.argv[1]
tokenizer = Tokenizer.from_file(os.environ["TOKAUDIT_TOKENIZER"] + "/tokenizer.json")
seen = {}


def encode(text, add_special_tokens):
    if FAULT == "dies-on-text" and "7" in text:
        sys.exit("panicked at digit")
    if FAULT == "hangs-on-text" and "東" in text:
        time.sleep(600)
    text = text[:5000] if FAULT == "cuts-long-text" else text
    key = text if FAULT == "forgets-flag" else (text, add_special_tokens)
    return {"ids": seen.setdefault(key, tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)}


def decode(ids, skip_special_tokens):
    if FAULT == "dies-on-spare-row" and None in map(tokenizer.id_to_token, ids):
        os.abort()
    return {"text": tokenizer.decode(ids, skip_special_tokens and FAULT != "never-skips")}


def stream(ids, skip_special_tokens):
    if FAULT == "cuts-characters":
        return {"chunks": [tokenizer.decode([id], skip_special_tokens) for id in ids]}
    return {"chunks": [""] * (len(ids) - 1) + [tokenizer.decode(ids, skip_special_tokens)]}


def render(messages, tools, add_generation_prompt):
    turns = (each for each in messages if each["role"] != "system" or FAULT != "drops-system")
    text = "".join(f"<|im_start|>{each['role']}\n{each['content']}<|im_end|>\n" for each in turns)
    return {"text": text + "<|im_start|>assistant\n" * add_generation_prompt}


if FAULT == "silent":
    subprocess.run(["sleep", "600"])
while FAULT == "floods":
    sys.stdout.write("x" * 2**16)
for line in sys.stdin:
    request = json.loads(line)
    operation = request.pop("op")
    reply = (
        {"unsupported": True} if FAULT == "only-encodes" and operation != "encode" else globals()[operation](**request)
    )
    print({"logs": "loading", "strings": '{"ids": ["1"]}'}.get(FAULT) or json.dumps(reply), flush=True)
