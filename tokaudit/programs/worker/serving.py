"""Uses a tokenizer as an inference server does: id by id, call after call, from threads and against the clock."""

import gc
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

THREADS = 4


class Serving:
    """Operations that every backend has, built on its others."""

    tokenizer: Any

    def stream(self, ids: list[int]) -> dict[str, Any]:
        """The text that each id releases, and what the same decoder makes of all the ids at once."""
        from tokenizers import Tokenizer, decoders

        outer = getattr(self, "tokenizer", None)
        inner = getattr(outer, "backend_tokenizer", outer)
        if isinstance(inner, Tokenizer) and hasattr(decoders, "DecodeStream"):  # It came with tokenizers 0.21.
            stream = decoders.DecodeStream(skip_special_tokens=False)
            chunks = [stream.step(inner, id) or "" for id in ids]
            return {"chunks": chunks, "whole": inner.decode(ids, skip_special_tokens=False)}
        # Servers turn clean-up off. Any keyword switches some classes to other code, so it is given only if needed.
        cleans = getattr(outer, "clean_up_tokenization_spaces", False)
        keywords = {"clean_up_tokenization_spaces": False} if cleans else {}
        chunks, start, read = [], 0, 0
        for end in range(1, len(ids) + 1):
            sent = self.step(["decode", ids[start:read], keywords]) if read else ""
            text = self.step(["decode", ids[start:end], keywords])
            if len(text) > len(sent) and not text.endswith("\ufffd"):
                chunks.append(text[len(sent) :])
                start, read = read, end
            else:
                chunks.append("")
        return {"chunks": chunks, "whole": self.step(["decode", ids, keywords])}

    def step(self, call: list[Any]) -> Any:
        operation, given, keywords = call
        return getattr(self, operation)(given, **keywords)

    def race(self, calls: list[list[Any]], rounds: int) -> bool:
        """Whether some call gives another result, or raises, while other threads make the other calls."""
        alone = [self.step(call) for call in calls]
        gate = threading.Barrier(THREADS)

        def differs(thread: int) -> bool:
            shift = thread * len(calls) // THREADS + thread
            order = [(index + shift) % len(calls) for index in range(len(calls) * rounds)]
            gate.wait()
            try:
                return any(self.step(calls[index]) != alone[index] for index in order)
            except BaseException:  # a Rust panic is no Exception
                return True

        interval = sys.getswitchinterval()
        sys.setswitchinterval(1e-5)  # By default a thread finishes many calls before it is interrupted.
        try:
            with ThreadPoolExecutor(THREADS) as pool:
                try:
                    return any(list(pool.map(differs, range(THREADS))))
                finally:
                    gate.abort()  # Frees the others where a thread could not start.
        finally:
            sys.setswitchinterval(interval)

    def cost(self, text: str, through: str) -> dict[str, Any]:
        """CPU time, which other processes don't add to, and the length of the result."""
        gc.disable()
        try:
            started = time.process_time()
            result = self.step([through, [text] if through == "batch" else text, {}])
            seconds = time.process_time() - started
        finally:
            gc.enable()
        return {"seconds": seconds, "length": len(result[0] if through == "batch" else result)}
