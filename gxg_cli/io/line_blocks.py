"""Text files as blocks of numbered lines, processed without a Python loop over the lines.

A block is a frame with the columns `line` (the line number, from 1) and `text`.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from gxg_cli.errors import make_file_error
from gxg_cli.io.text import iter_text_blocks

EMPTY_BLOCK = pl.DataFrame(schema={"line": pl.get_index_type(), "text": pl.String})


def iter_raw_line_blocks(path: str | Path) -> Iterator[pl.DataFrame]:
    """Yield nonempty blocks of the lines that are not blank, as they are in the file."""
    first_line_number = 1
    for text in iter_text_blocks(path):
        lines = pl.Series([text]).str.split("\n")[0]
        block = lines.to_frame("text").with_row_index("line", first_line_number)
        first_line_number += len(block)
        if len(block := block.filter(lines.str.strip_chars() != "")):
            yield block


def iter_line_blocks(path: str | Path) -> Iterator[pl.DataFrame]:
    """Yield blocks of the lines that are not blank, without quotes and surrounding white space."""
    return map(strip_lines, iter_raw_line_blocks(path))


def strip_lines(block: pl.DataFrame) -> pl.DataFrame:
    """Return `block` without quotes, surrounding white space, and the lines that this leaves empty."""
    lines = block["text"]
    if lines.str.contains('"', literal=True).any():
        lines = lines.str.replace_all('"', "", literal=True)
    return block.with_columns(lines.str.strip_chars()).filter(pl.col("text") != "")


def normalize_separators(block: pl.DataFrame) -> pl.DataFrame:
    """Return `block` with one tab in place of each run of spaces and tabs."""
    if not block["text"].str.contains_any([" ", "\t\t"]).any():
        return block
    return block.with_columns(pl.col("text").str.replace_all("[ \t]+", "\t"))


def split_columns(
    path: str | Path, block: pl.DataFrame, columns: Sequence[str], allow_more: bool = False
) -> pl.DataFrame:
    """Return the tab-separated fields of `block` as text `columns`, followed by `line`.

    A line with fewer fields is an error, and so is one with more unless `allow_more` is set.
    """
    overflow_column = "extra field"
    cells = block["text"].str.split_exact("\t", len(columns)).struct.unnest()
    cells.columns = [*columns, overflow_column]
    is_invalid = cells[columns[-1]].is_null()
    if not allow_more:
        is_invalid |= cells[overflow_column].is_not_null()
    if is_invalid.any():
        line_number, text = block.filter(is_invalid).row(0)
        raise make_file_error(
            path,
            f"found {text.count('\t') + 1} columns where {len(columns)} are expected ({' '.join(columns)}). "
            "Check for an empty field, a name that contains a space, or a truncated file.",
            line_number,
        )
    return cells.drop(overflow_column).with_columns(block["line"])
