"""Real inference servers on free ports of 127.0.0.1."""

import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException

import pytest

from tokaudit.programs.driver_source import driver_source
from tokaudit.programs.worker.inference.vllm import Vllm

HOST = "127.0.0.1"
START_SECONDS = 240


def free_ports(count):
    listeners = [socket.create_server((HOST, 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in listeners]
    for each in listeners:
        each.close()
    return ports


def smg(folder):
    """SMG with this tokenizer and no model. It has a second port for metrics, and binds every interface unless told."""
    require(importlib.util.find_spec("smg"), "SMG is not installed: pip install smg.")
    port, metrics = free_ports(2)
    command = [sys.executable, "-m", "smg.launch_router", "--host", HOST, "--port", port]
    command += ["--prometheus-host", HOST, "--prometheus-port", metrics, "--enable-igw", "--tokenizer-path", folder]
    return _serving(command, port, "/v1/tokenizers", b'"name"')


def llama_server(model, *flags):
    program = require(shutil.which("llama-server"), "llama-server is not on PATH: it is in conda-forge's llama.cpp.")
    (port,) = free_ports(1)
    command = [program, "--host", HOST, "--port", port, "-m", model, "-c", 256, "-t", 1, "--no-warmup", *flags]
    return _serving(command, port, "/health", b"ok")


def vllm_render(program, folder, *flags):
    (port,) = free_ports(1)
    return _serving([program, "render", folder, "--host", HOST, "--port", port, *flags], port, "/v1/models", b"vllm")


def vllm(python, folder):
    """vLLM's own server, as far as it runs with no GPU and no weights."""
    (port,) = free_ports(1)
    start = f"{driver_source(Vllm)}\nVllm.prepare()\nimport runpy\n"
    start += "runpy.run_module('vllm.entrypoints.launchers.render.entry', run_name='__main__')"
    command = ["env", f"VLLM_HOST_IP={HOST}", "HF_HUB_OFFLINE=1", python, "-c", start]
    return _serving([*command, "--model", folder, "--host", HOST, "--port", port], port, "/v1/models", b"vllm")


def one_layer_model(repo, path, pre="gpt-2", **keys):
    """A GGUF model with random weights and the repository's BPE, which is the least that llama-server starts with."""
    require(importlib.util.find_spec("gguf"), "The gguf package is not installed.")
    import gguf
    import numpy

    data, vocabulary = repo.json("tokenizer.json"), repo.vocabulary()
    tokens, width = sorted(vocabulary, key=vocabulary.get), 32
    controls = {token["content"] for token in data["added_tokens"]}
    kinds = gguf.TokenType
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(1)
    writer.add_context_length(256)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_token_list(tokens)
    if data["model"].get("byte_fallback"):
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([-float(id) for id in range(len(tokens))])
        writer.add_add_space_prefix(False)
        writer.add_add_bos_token(keys.get("add_bos", True))
    else:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(pre)
        writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in data["model"]["merges"]])
        writer.add_bos_token_id(vocabulary["<|endoftext|>"])
        writer.add_add_bos_token(keys.get("add_bos", False))
    writer.add_eos_token_id(repo.json("config.json")["eos_token_id"])
    writer.add_token_types(
        [kinds.CONTROL if text in controls else kinds.BYTE if text[:3] == "<0x" else kinds.NORMAL for text in tokens]
    )
    shapes = {"token_embd": (len(tokens), width), "output_norm": (width,)}
    shapes |= {f"blk.0.{name}_norm": (width,) for name in ("attn", "ffn")}
    squares = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
    shapes |= {f"blk.0.{name}": (width, width) for name in squares}
    random = numpy.random.default_rng(0)
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", random.random(shape, dtype=numpy.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def require(found, reason):
    if not found and os.environ.get("CI"):
        pytest.fail(f"{reason} CI must run this test.", pytrace=False)
    return found or pytest.skip(reason)


@contextmanager
def _serving(command, port, route, ready):
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + START_SECONDS
            while ready not in _get(port, route):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    pytest.fail(f"The server did not start:\n{log.read()[-2000:].decode(errors='replace')}")
                time.sleep(0.05)
            yield f"http://{HOST}:{port}"
        finally:
            process.kill()
            process.wait()


def _get(port, route):
    connection = HTTPConnection(HOST, port, timeout=5)
    try:
        with suppress(OSError, HTTPException):
            connection.request("GET", route)
            return connection.getresponse().read()
        return b""
    finally:
        connection.close()
