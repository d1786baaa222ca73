"""The reader of result tables, which may have passed through awk, sort, head, cat, R or a spreadsheet."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.data.schemas.base import INTEGER, P_VALUE, REAL, TEXT, ColumnType, TableSchema
from gxg_cli.data.schemas.gene_pairs import TERM_SCHEMA, TUNING_SCHEMA
from gxg_cli.data.schemas.pairs import CELL_SCHEMA, PAIR_SCHEMA_WITH_GENES
from gxg_cli.data.schemas.screen import SCREEN_SCHEMA
from gxg_cli.errors import make_file_error
from gxg_cli.io.csv_dialect import detect_csv_dialect
from gxg_cli.io.line_blocks import EMPTY_BLOCK, iter_raw_line_blocks, split_columns, strip_lines

ROW_BATCH_SIZE = 1 << 15
KEY_COLUMNS = ("ID", "ID1", "SNP1", "TERM", "RATIO")  # Every result table has one of these.
COLUMN_TYPES = {
    name: column_type
    for schema in (SCREEN_SCHEMA, PAIR_SCHEMA_WITH_GENES, CELL_SCHEMA, TERM_SCHEMA, TUNING_SCHEMA)
    for name, column_type in schema.columns.items()
}
# Uppercase names that follow a "#" or include a key column; or the first two columns of a known schema.
IS_HEADER = (
    pl.col("text").str.contains(r"^#?[A-Z][A-Z0-9_]*(\t#?[A-Z][A-Z0-9_]*)*$")
    & pl.col("text").str.contains(r"^#.*\t|(^|\t)#?(CHROM1?|TERM|ID1?|SNP1)(\t|$)")
) | pl.col("text").str.contains_any(["CHROM\tPOS\t", "CHROM1\tPOS1\t", "TERM\tGENE1\t", "RATIO\tSTEP\t"])


@dataclass(frozen=True)
class ResultTable:
    """The `cells` of a table as text, with the line number of each row."""

    path: str | Path
    cells: pl.DataFrame
    line_numbers: NDArray[np.int64]

    def require_columns(self, names: Sequence[str]) -> None:
        """Raise `InputFileError` unless the table has all columns in `names`."""
        _require_columns(self.path, self.cells.columns, names)

    def parse_numbers(self, name: str) -> NDArray[np.float64]:
        """Return the values of a column, with NaN for NA."""
        values = self.cells[name].cast(pl.Float64, strict=False)
        self._check_cells(name, (values.is_null() & (self.cells[name] != "NA")).to_numpy(), "a number")
        return values.to_numpy(writable=True)

    def parse_neg_log10(self, name: str) -> NDArray[np.float64]:
        """Return -log10 of a column of P values, computed from the text where a float would underflow."""
        values = self.parse_numbers(name)
        self._check_cells(name, (values < 0) | (values > 1), "a P value")
        underflows = np.flatnonzero(values < np.finfo(np.float64).tiny)
        parts = self.cells[name].gather(underflows).str.to_lowercase().str.split_exact("e", 1).struct.unnest()
        values[underflows], exponents = parts.cast(pl.Float64).fill_null(0).to_numpy().T
        with np.errstate(divide="ignore"):
            neg_log10_p = 0.0 - np.log10(values)
        neg_log10_p[underflows] -= exponents
        return neg_log10_p

    def parse_columns(self, schema: TableSchema | None = None) -> pl.DataFrame:
        """Return the columns with their types in `schema` or in any known schema; P values as -log10 P."""
        types = COLUMN_TYPES if schema is None else COLUMN_TYPES | dict(schema.columns)
        return pl.DataFrame([self._parse_column(name, types.get(name, REAL)) for name in self.cells.columns])

    def _parse_column(self, name: str, column_type: ColumnType) -> pl.Series:
        if column_type is TEXT:
            return self.cells[name]
        values = self.parse_neg_log10(name) if column_type is P_VALUE else self.parse_numbers(name)
        column = pl.Series(name, values, nan_to_null=True)
        return column.cast(pl.Int64, strict=False) if column_type is INTEGER else column

    def _check_cells(self, name: str, is_invalid: NDArray[np.bool_], expected: str) -> None:
        if is_invalid.any():
            row = int(is_invalid.argmax())
            problem = f"{name} is '{self.cells[name][row]}', not {expected}. Use the table as it was written."
            raise make_file_error(self.path, problem, self.line_numbers[row])


def read_results(
    path: str | Path, required: Sequence[str] = (), default_columns: Sequence[str] = ()
) -> ResultTable:
    """Read the table in `path`, or on standard input for `-`. Without a header, it has `default_columns`."""
    return parse_results(path, read_lines(path), required, default_columns)


def read_lines(path: str | Path) -> pl.DataFrame:
    """Return `normalize_lines` of the whole file."""
    return normalize_lines(iter_raw_line_blocks(path))


def normalize_lines(raw_blocks: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Return the columns `line` and `text`, with tabs between the fields whatever the file's delimiter."""
    blocks: list[pl.DataFrame] = []
    dialect = None
    for block in raw_blocks:
        if not blocks:
            dialect = detect_csv_dialect(block, KEY_COLUMNS)
        blocks.append(strip_lines(dialect.convert_block(block) if dialect else block))
    lines = pl.concat([EMPTY_BLOCK, *blocks])
    if not lines["text"].str.contains(" ", literal=True).any():
        return lines
    text = pl.col("text")  # awk joins the fields of a modified line by spaces.
    trimmed, retabbed = text.str.replace_all(" *\t *", "\t"), text.str.replace_all(" +", "\t")
    return lines.with_columns(pl.when(text.str.contains("\t")).then(trimmed).otherwise(retabbed))


def find_header(path: str | Path, lines: pl.DataFrame) -> list[str]:
    """Return the column names, from any line since sorting moves the header; empty if there is no header."""
    headers = lines.filter(IS_HEADER).with_columns(pl.col("text").str.replace("#", ""))
    headers = headers.unique("text", maintain_order=True, keep="first")
    if len(headers) > 1:
        problem = "a second header differs from the first. Pass one table."
        raise make_file_error(path, problem, headers["line"][1])
    names = headers["text"][0].split("\t") if len(headers) else []
    if len(set(names)) < len(names):
        raise make_file_error(path, "the header has a duplicate column name. Keep one.", headers["line"][0])
    return names


def parse_results(
    path: str | Path,
    lines: pl.DataFrame,
    required: Sequence[str] = (),
    default_columns: Sequence[str] = (),
    only: Collection[str] | None = None,
) -> ResultTable:
    """Return the table in the `lines` of `read_lines`, restricted to the columns in `only` if that is set."""
    if lines.is_empty():
        raise make_file_error(path, "it is empty. Check that the command which wrote it succeeded.")
    columns = find_header(path, lines)
    rows = lines.filter(~pl.col("text").str.starts_with("#") & ~IS_HEADER)
    if not columns:
        if re.match(r"#?[A-Z]\w*[,;]\w+[,;]", lines["text"][0]):
            problem = "its header lacks the columns of a result table. Check the file name."
            raise make_file_error(path, problem)
        if rows.is_empty() or rows["text"][0].count("\t") + 1 != len(default_columns):
            problem = "it has no header line. Keep it when you filter, as in awk 'NR==1 || ...'."
            raise make_file_error(path, problem)
        columns = list(default_columns)
    _require_columns(path, columns, required)
    selected = [name for name in columns if only is None or name in only]
    batches = (rows.slice(start, ROW_BATCH_SIZE) for start in range(0, len(rows) + 1, ROW_BATCH_SIZE))
    cells = pl.concat(split_columns(path, batch, columns).select(*selected, "line") for batch in batches)
    return ResultTable(path, cells.drop("line"), cells["line"].cast(pl.Int64).to_numpy())


def _require_columns(path: str | Path, columns: Sequence[str], required: Sequence[str]) -> None:
    if absent := [name for name in required if name not in columns]:
        raise make_file_error(path, f"it lacks the column {', '.join(absent)}. Check the type of the table.")
