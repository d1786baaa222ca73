"""Tables with one column for each sample: the BED and covariate files of tensorQTL and QTLtools."""

from collections.abc import Iterable, Set
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from gxg_cli.config import limits
from gxg_cli.errors import make_file_error
from gxg_cli.io.column_store import ColumnStore
from gxg_cli.io.fields import find_delimiters, split_fields, split_line
from gxg_cli.io.sample_table import SampleTable

BED_CHROMOSOME_NAMES = ("chr", "chrom", "chromosome", "seqnames")
BED_LABEL_COUNT, QTLTOOLS_LABEL_COUNT = 4, 6  # QTLtools adds a group ID and a strand.
MIN_HEADER_MATCHES = 10


@dataclass(frozen=True)
class TransposedLayout:
    """A header of sample IDs, and rows that start with `label_count` fields which describe a variable."""

    delimiter: str
    header_line_number: int
    label_count: int
    iids: list[str]


def detect_transposed_layout(lines: pl.DataFrame, known_iids: Set[str]) -> TransposedLayout | None:
    """Return the layout if the first of the leading `lines` is a BED header, or a row of `known_iids`."""
    if len(lines) < 2:
        return None
    line_number, header = lines.row(0)
    for delimiter in find_delimiters(header):
        names = split_line(header, delimiter)
        while names and not names[-1]:
            names.pop()
        keys = [name.lower().removeprefix("#").removeprefix("x.") for name in names[:QTLTOOLS_LABEL_COUNT]]
        if "iid" in keys:
            return None
        first_row = split_line(lines["text"][1], delimiter)
        if keys[1:3] == ["start", "end"] and keys[0] in BED_CHROMOSOME_NAMES:
            has_strand = keys[5:] in (["strand"], ["strd"]) or first_row[5:6] in (["+"], ["-"])
            label_count = QTLTOOLS_LABEL_COUNT if has_strand else BED_LABEL_COUNT
            if len(names) > label_count:
                return TransposedLayout(delimiter, line_number, label_count, names[label_count:])
        elif len(known_iids & set(names)) >= max(
            MIN_HEADER_MATCHES, min(len(names), len(known_iids)) / 10
        ) and not _has_id_column(split_fields(lines["text"], delimiter), known_iids):
            # R's write.table gives the row names no header field.
            has_short_header = len(first_row) == len(names) + 1 and bool(first_row[-1])
            return TransposedLayout(delimiter, line_number, 1, names[not has_short_header :])
    return None


def _has_id_column(rows: pl.Series, known_iids: Set[str]) -> bool:
    """Return True if the first or second column has sample IDs: numeric IDs can match other values too."""
    for index in (0, 1):
        match_count = len(known_iids & set(rows.list.get(index, null_on_oob=True)))
        if match_count >= MIN_HEADER_MATCHES and (index == 0 or 2 * match_count > len(rows)):
            return True
    return False


def read_transposed_table(
    path: Path, layout: TransposedLayout, blocks: Iterable[pl.DataFrame]
) -> SampleTable:
    """Return the table in which each row of the file is a column, with intervals if it is a BED file."""
    store, label_blocks, row_count = ColumnStore(), [], 0
    field_count = layout.label_count + len(layout.iids)
    for block in blocks:
        block = block.filter(pl.col("line") > layout.header_line_number, ~pl.col("text").str.starts_with("#"))
        rows = split_fields(block["text"], layout.delimiter)
        is_invalid = (rows.list.len() < field_count) | (rows.list.slice(field_count).list.join("") != "")
        if is_invalid.any():
            row = is_invalid.arg_true()[0]
            problem = f"found {len(rows[row])} columns, expected {field_count}. Write NA for a missing value."
            raise make_file_error(path, problem, block["line"][row])
        cells = rows.list.slice(layout.label_count, len(layout.iids)).explode(empty_as_null=False)
        store.append_block(cells, range(row_count, row_count + len(rows)))
        row_count += len(rows)
        limits.check_limit(limits.MAX_TRAITS, row_count, "traits", path, "Split the file.")
        names = ["CHROM", "START", "END", "NAME"] if layout.label_count > 1 else ["NAME"]
        # Copy the text, so that the labels do not keep the whole block in memory.
        columns = {name: rows.list.get(index).to_list() for index, name in enumerate(names)}
        label_blocks.append(
            pl.DataFrame(columns, dict.fromkeys(names, pl.String)).with_columns(block["line"])
        )
    labels = pl.concat(label_blocks)
    if len(invalid := labels.filter(~pl.col("NAME").is_first_distinct() | (pl.col("NAME") == ""))):
        problem = f"the name '{invalid['NAME'][0]}' is empty or occurs twice. Give each row its own name."
        raise make_file_error(path, problem, invalid["line"][0])
    return SampleTable(
        path,
        layout.iids,
        columns={name: index for index, name in enumerate(labels["NAME"])},
        store=store,
        delimiter=layout.delimiter,
        column_line_numbers=labels["line"].cast(pl.Int64).to_numpy(),
        intervals=_parse_intervals(path, labels) if layout.label_count > 1 else None,
    )


def _parse_intervals(path: Path, labels: pl.DataFrame) -> pl.DataFrame:
    """Convert the 0-based, half-open intervals of a BED file to 1-based, inclusive ones."""
    start, end = (labels[name].cast(pl.Float64, strict=False) for name in ("START", "END"))
    is_valid = (start >= 0) & (start <= end) & (start % 1 == 0) & (end % 1 == 0) & (end < 2.0**62)
    if len(invalid := labels.filter(~is_valid.fill_null(False))):
        row = invalid.row(0, named=True)
        problem = (
            f"{row['NAME']} has start '{row['START']}' and end '{row['END']}'. Expected integers in order."
        )
        raise make_file_error(path, problem, row["line"])
    bounds = labels.select("CHROM", START=pl.min_horizontal(start + 1, end), END=end)
    return bounds.cast({"START": pl.Int64, "END": pl.Int64})
