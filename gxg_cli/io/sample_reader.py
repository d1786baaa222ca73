"""The reader of sample tables and sample lists."""

import dataclasses
import itertools
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from gxg_cli.config import limits
from gxg_cli.errors import make_file_error
from gxg_cli.io.column_store import ColumnStore
from gxg_cli.io.line_blocks import EMPTY_BLOCK, iter_raw_line_blocks
from gxg_cli.io.sample_id_columns import IdColumns, detect_id_columns, get_default_id_columns
from gxg_cli.io.sample_layout import TableLayout, detect_layout
from gxg_cli.io.sample_table import EmptyTableError, SampleTable
from gxg_cli.io.sample_transposed import detect_transposed_layout, read_transposed_table

MIN_LEADING_LINE_COUNT, MAX_LEADING_LINE_COUNT = 12, 200  # The layout is detected from these lines.
PEDIGREE_COLUMNS = {"FID", "IID", "SID", "PAT", "MAT"}
OXFORD_TYPE_CODES = {"0", "D", "C", "P", "B"}


def read_sample_table(
    path: Path, samples: SampleTable | None = None, default_prefix: str = "PHENO"
) -> SampleTable:
    """Read a table of traits, covariates or pedigree columns.

    Parameters
    ----------
    samples : SampleTable, optional
        The fileset's samples. If no header names the IID column, their IDs identify it, or show that the
        table is transposed. Without them, the first two columns are FID and IID.
    default_prefix : str
        Without a header, the columns of values are named by this prefix and a number.
    """
    leading_lines, blocks = _read_leading_lines(path)
    known_iids = set(samples.iids) if samples else set()
    if samples and (transposed_layout := detect_transposed_layout(leading_lines, known_iids)):
        return read_transposed_table(path, transposed_layout, blocks)
    layout = detect_layout(path, leading_lines, known_iids, allow_ragged=False)
    column_types = _find_oxford_types(layout, leading_lines)
    row_blocks = (_check_rows(path, layout, layout.split_rows(block)) for block in blocks)
    table = _store_rows(path, layout, row_blocks)
    if layout.header is not None:
        table = _assign_columns(table, layout.header, layout, skipped_row_count=int(bool(column_types)))
        columns = {name: index for name, index in table.columns.items() if column_types.get(name) != "0"}
        return dataclasses.replace(table, columns=columns, column_types=column_types)
    id_columns = get_default_id_columns(layout.column_count)
    if samples:
        id_columns = detect_id_columns(table, layout.column_count, samples)
    names = _name_columns(layout, leading_lines, id_columns, default_prefix)
    table = _assign_columns(table, names, layout, skipped_row_count=int(id_columns.has_header))
    return dataclasses.replace(table, has_header=id_columns.has_header)


def read_sample_list(path: Path, samples: SampleTable) -> list[SampleTable]:
    """Read a list of `samples`, whose lines may differ in length.

    Without a header, a line has an IID alone, or starts with FID and IID. Each form gets its own table.
    """
    leading_lines, blocks = _read_leading_lines(path)
    layout = detect_layout(path, leading_lines, set(samples.iids), allow_ragged=True)
    if layout.header is None:
        layout = dataclasses.replace(layout, column_count=max(layout.column_count, 2))
    # A trailing comment is not an ID.
    row_blocks = (
        layout.split_rows(block.with_columns(pl.col("text").str.replace(r"\s#\s.*", ""))) for block in blocks
    )
    padded_blocks = (_pad_rows(rows, layout.column_count) for rows in row_blocks)
    table = _store_rows(path, layout, padded_blocks)
    if layout.header is not None:
        return [_assign_columns(table, layout.header, layout, skipped_row_count=0)]
    id_columns = detect_id_columns(table, layout.column_count, samples)
    if id_columns.has_header:
        names = [
            name if name in ("FID", "IID") else ""
            for name in _name_columns(layout, leading_lines, id_columns, "")
        ]
        return [_assign_columns(table, names, layout, skipped_row_count=1)]
    rows = pl.DataFrame({"first": table.store.read_column(0), "second": table.store.read_column(1)})
    rows = rows.with_columns(line=pl.Series(table.line_numbers))
    tables = []
    for (has_fid,), part in rows.group_by((pl.col("second") != "").alias("has_fid"), maintain_order=True):
        first, second = part["first"].replace("", "0").to_list(), part["second"].to_list()
        fids, iids = (first, second) if has_fid else (None, first)
        tables.append(SampleTable(path, iids, fids, has_header=False, line_numbers=part["line"].to_list()))
    return tables


def _read_leading_lines(path: Path) -> tuple[pl.DataFrame, Iterator[pl.DataFrame]]:
    """Return the leading lines and all blocks, without PLINK's `##` lines and a spreadsheet's empty rows."""
    is_content = pl.col("text").str.contains(r'[^\s;,"]') & ~pl.col("text").str.starts_with("##")
    blocks = (block.filter(is_content) for block in iter_raw_line_blocks(path))
    leading_blocks = []
    for block in blocks:
        leading_blocks.append(block)
        if sum(map(len, leading_blocks)) >= MIN_LEADING_LINE_COUNT:
            break
    leading_lines = pl.concat([EMPTY_BLOCK, *leading_blocks]).head(MAX_LEADING_LINE_COUNT)
    return leading_lines, itertools.chain(leading_blocks, blocks)


def _find_oxford_types(layout: TableLayout, leading_lines: pl.DataFrame) -> dict[str, str]:
    """Return the type code of each column if the first row is the type line of an Oxford .sample file."""
    if layout.header is None or layout.header[0].upper() not in ("FID", "IID"):
        return {}
    first_rows = layout.split_rows(leading_lines.filter(pl.col("line") > layout.first_line_number).head(1))
    codes = first_rows["fields"].explode(empty_as_null=False).to_list()
    id_count = 1 + (layout.header[0].upper() == "FID")
    has_type_line = set(codes) <= OXFORD_TYPE_CODES and codes[:id_count] == ["0"] * id_count
    # With zeros alone, the line could be a sample named 0.
    if has_type_line and (set(codes) != {"0"} or layout.header[id_count:] in ([], ["missing"])):
        return dict(zip(layout.header, codes, strict=False))
    return {}


def _check_rows(path: Path, layout: TableLayout, rows: pl.DataFrame) -> pl.DataFrame:
    for line_number, fields in layout.find_invalid_rows(rows).head(1).rows():
        raise make_file_error(
            path,
            f"found {len(fields)} columns, but line {layout.first_line_number} has {layout.column_count}. "
            "Write NA for a missing value, quote text that contains a space or a comma, name every column in "
            "the header, and start a comment line with #.",
            line_number,
        )
    return rows


def _pad_rows(rows: pl.DataFrame, column_count: int) -> pl.DataFrame:
    return rows.with_columns(pl.col("fields").list.concat(pl.lit([""] * column_count)))


def _store_rows(path: Path, layout: TableLayout, row_blocks: Iterable[pl.DataFrame]) -> SampleTable:
    """Return a table of all the cells, whose IDs and column names are still unset."""
    store, row_hashes = ColumnStore(), []
    line_numbers: list[int] = []
    for rows in filter(len, row_blocks):
        fields = rows["fields"].list.head(layout.column_count)
        line_numbers += rows["line"].to_list()
        limits.check_limit(limits.MAX_SAMPLES, len(line_numbers), "samples", path, "Analyze them in parts.")
        column_major_order = np.arange(len(rows) * layout.column_count).reshape(len(rows), -1).T.ravel()
        cells = fields.explode(empty_as_null=False).gather(column_major_order)
        store.append_block(cells, range(layout.column_count))
        row_hashes.append(fields.list.join("\n").hash().to_numpy())
    if not line_numbers:
        raise EmptyTableError.from_path(path)
    return SampleTable(
        path,
        iids=[],
        store=store,
        delimiter=layout.delimiter,
        line_numbers=line_numbers,
        row_hashes=np.concatenate(row_hashes),
    )


def _name_columns(
    layout: TableLayout, leading_lines: pl.DataFrame, id_columns: IdColumns, default_prefix: str
) -> list[str]:
    """Return FID and IID for the ID columns, no name for their copies, and a name for each other column."""
    id_names = dict.fromkeys(id_columns.copy_indices, "") | {id_columns.iid_index: "IID"}
    if id_columns.fid_index is not None:
        id_names[id_columns.fid_index] = "FID"
    if id_columns.has_header:
        first_line = leading_lines.filter(pl.col("line") == layout.first_line_number)
        names = [*layout.split_rows(first_line)["fields"][0], *[""] * layout.column_count]
        return [id_names.get(index, names[index]) for index in range(layout.column_count)]
    default_names = (f"{default_prefix}{number}" for number in itertools.count(1))
    return [id_names[i] if i in id_names else next(default_names) for i in range(layout.column_count)]


def _assign_columns(
    table: SampleTable, names: list[str], layout: TableLayout, skipped_row_count: int
) -> SampleTable:
    """Return `table` with the IDs and columns that `names` denote, without its first rows."""
    assert table.line_numbers is not None and table.row_hashes is not None
    if len(table.line_numbers) <= skipped_row_count:
        raise EmptyTableError.from_path(table.path)
    keys = [name.upper() for name in names]
    columns = {names[index]: index for index, key in enumerate(keys) if key and key not in PEDIGREE_COLUMNS}
    if duplicates := [name for name, count in Counter(names).items() if count > 1 and name in columns]:
        problem = f"two columns are named '{duplicates[0]}'. Rename one."
        raise make_file_error(table.path, problem, layout.first_line_number)
    table.store.skipped_row_count = skipped_row_count

    def read_optional_ids(key: str) -> list[str] | None:
        if key not in keys:
            return None
        return list(map(sys.intern, table.store.read_column(keys.index(key)).replace("", "0").to_list()))

    return dataclasses.replace(
        table,
        iids=table.store.read_column(keys.index("IID")).to_list(),
        fids=read_optional_ids("FID"),
        sids=read_optional_ids("SID"),
        columns=columns,
        line_numbers=table.line_numbers[skipped_row_count:],
        row_hashes=table.row_hashes[skipped_row_count:],
    )
