"""Reads a snapshot's copy of a GGUF file, which has the metadata and no tensors."""

from dataclasses import replace

from tokaudit.source.files.gguf_header import BrokenGguf, Header, read_header

FAULT_NOTE = b"\n\0The original of this copy is broken: "
"""A copy cannot show what is wrong with the part that it leaves out, so it ends with a note of that."""
_LONGEST_NOTE = 2048


def read_copy(raw: bytes) -> Header:
    """The metadata in a snapshot's copy, with the original's fault."""
    body, noted, note = raw.rpartition(FAULT_NOTE)
    fault = note.decode(errors="replace") if noted and len(note) < _LONGEST_NOTE else None
    content = body if fault else raw
    try:
        header = read_header(lambda start, length: content[start : start + length], len(content))
    except BrokenGguf as error:
        return Header(fault=fault or str(error))
    return replace(header, fault=fault or header.fault)
