"""Conversion of result tables that a spreadsheet, R or pandas saved, back to tab-separated lines."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from gxg_cli.io.fields import WHITESPACE, find_delimiters, split_fields, split_line

DECIMAL_COMMA_PATTERN = r"^([-+]?\d+),(\d+(?:[eE][-+]?\d+)?)$"
R_HEADER_PATTERN = r"^X\.(CHROM1?|TERM|RATIO)$"  # R replaces the header's "#" by "X.".
REWRITTEN_TSV_PATTERN = r'"|\t\t|\t$|\d,\d|^X\.'
DETECTION_LINE_COUNT = 100


@dataclass(frozen=True)
class CsvDialect:
    """The delimiter of a table, and whether its rows start with an index, as R and pandas write."""

    delimiter: str
    has_row_names: bool
    short_header_line: int | None = None  # R's write.table gives the row names no header field.

    def convert_block(self, block: pl.DataFrame) -> pl.DataFrame:
        """Return `block` with tabs between the fields, NA in the empty ones, and decimal points."""
        is_tsv = self.delimiter == "\t" and not self.has_row_names
        if is_tsv and not block["text"].str.contains(REWRITTEN_TSV_PATTERN).any():
            return block
        fields = pl.col("text").list
        block = block.with_columns(split_fields(block["text"], self.delimiter))
        if self.has_row_names:
            block = block.with_columns(
                fields.slice(pl.col("line").ne_missing(self.short_header_line).cast(int))
            )
        field = pl.element().str.replace(DECIMAL_COMMA_PATTERN, "$1.$2").str.replace(R_HEADER_PATTERN, "#$1")
        converted = fields.eval(field.replace("", "NA")).list.join("\t")
        return block.filter(fields.join("") != "").with_columns(converted)


def detect_csv_dialect(block: pl.DataFrame, key_columns: Collection[str]) -> CsvDialect | None:
    """Return the dialect of a table whose first line names one of `key_columns`, or None if it is plain."""
    line_number, header = block.row(0)
    if not any(name in header for name in key_columns):
        return None
    for delimiter in find_delimiters(header):
        names = [name.removeprefix("#").removeprefix("X.") for name in split_line(header, delimiter)]
        if sum(map(bool, names)) < 2 or not any(name in key_columns for name in names):
            continue
        rows = split_fields(block["text"][1:DETECTION_LINE_COUNT], delimiter)
        has_extra_field = (rows.list.len() == len(names) + 1) & rows.list.first().str.contains(r"^\d+$")
        if len(rows) and has_extra_field.all() and not header.startswith("#"):
            return CsvDialect(delimiter, has_row_names=True, short_header_line=line_number)
        if delimiter != WHITESPACE or header.startswith(('"', "X.")):
            return CsvDialect(delimiter, has_row_names=not names[0])
    return None
