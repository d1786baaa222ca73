"""UTF-8 text files, plain or compressed, with any line ending and an optional byte-order mark."""

import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from xopen import xopen

from gxg_cli.errors import InputFileError, make_file_error

STANDARD_INPUT = "-"
BLOCK_CHARACTER_COUNT = 1 << 21


def iter_text_blocks(path: str | Path) -> Iterator[str]:
    """Yield blocks of whole lines, joined by newlines, from `path` or from standard input for `-`."""
    if str(path) == STANDARD_INPUT:
        yield from _decode_blocks(path, sys.stdin.buffer)
        return
    with Path(path).open("rb") as file:
        # Without a name, xopen detects the compression from the content.
        file.raw.name = ""  # type: ignore[attr-defined]
        yield from _decode_blocks(path, file)


def _decode_blocks(path: str | Path, file: BinaryIO) -> Iterator[str]:
    stream = xopen(file, "rb", threads=0)
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="backslashreplace")
    try:
        while block := text.read(BLOCK_CHARACTER_COUNT) + text.readline():
            if "\0" in block[:1024]:
                raise make_file_error(path, "it is not UTF-8 text. Save it as plain text or CSV, in UTF-8.")
            yield block.removesuffix("\n")
    except Exception as error:  # Each decompression library has its own exception types.
        if stream is file or isinstance(error, InputFileError | MemoryError):
            raise
        problem = "the compressed data are corrupt or truncated. Copy the file again."
        raise make_file_error(path, problem) from error
    finally:
        text.detach()  # The caller owns `file`.


def iter_numbered_lines(path: str | Path) -> Iterator[tuple[int, str]]:
    """Yield the line number (from 1) and the text of each line that is not blank."""
    lines = (line for block in iter_text_blocks(path) for line in block.split("\n"))
    return ((line_number, line) for line_number, line in enumerate(lines, 1) if line and not line.isspace())
