"""Reading of the result tables, by their schemas."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from gxg_cli.data.schemas.base import TEXT, TableSchema
from gxg_cli.data.schemas.gene_pairs import GENE_PAIR_SCHEMA, TERM_SCHEMA, TUNING_SCHEMA
from gxg_cli.data.schemas.pairs import CELL_SCHEMA, FINDING_SCHEMA, PAIR_SCHEMA_WITH_GENES
from gxg_cli.data.schemas.screen import SCREEN_SCHEMA
from gxg_cli.io.result_reader import ResultTable, parse_results, read_lines

PAIR_LOCUS_COLUMNS = ("CHROM1", "POS1", "ID1", "CHROM2", "POS2", "ID2")


@dataclass(frozen=True)
class TableFormat:
    """The columns that the report reads from a table.

    Attributes
    ----------
    required, optional
        An optional column that the file lacks is filled with nulls. By default, all others are optional.
    last_columns
        Each column at which a table without a header can end, besides the last of `schema`.
    """

    schema: TableSchema
    required: Sequence[str]
    optional: Sequence[str] | None = None
    last_columns: Sequence[str] = ()

    @property
    def optional_columns(self) -> Sequence[str]:
        """The columns that are read if present."""
        return self.optional or [name for name in self.schema.columns if name not in self.required]

    def get_layout(self, column_count: int) -> Sequence[str]:
        """Return the columns of a table without a header; none if `column_count` fits no layout."""
        names = self.schema.column_names[:column_count]
        return names if names and names[-1] in (*self.last_columns, self.schema.column_names[-1]) else ()


TABLE_FORMATS = {
    table_format.schema.stem: table_format
    for table_format in (
        TableFormat(
            SCREEN_SCHEMA,
            ("CHROM", "POS", "ID"),
            ("P", "NEG_LOG10_P", "BETA_INT", "SE_INT", "BETA_VAR", "SE_VAR"),
        ),
        TableFormat(PAIR_SCHEMA_WITH_GENES, (*PAIR_LOCUS_COLUMNS, "CLUMP", "CALL"), last_columns=["ERRCODE"]),
        TableFormat(
            CELL_SCHEMA, (*PAIR_LOCUS_COLUMNS, "CLUMP", "CALL", "A1_CT1", "A1_CT2", "OBS_CT", "MEAN")
        ),
        TableFormat(TERM_SCHEMA, ("TERM", "GENE1", "GENE2", "CALL"), last_columns=["P_CHECKED"]),
        TableFormat(FINDING_SCHEMA, ("TRAIT", *PAIR_LOCUS_COLUMNS, "CALL")),
        TableFormat(GENE_PAIR_SCHEMA, ("GENE1", "GENE2", "CALL")),
        TableFormat(TUNING_SCHEMA, ("RATIO", "LAMBDA1", "BIC", "CHOSEN")),
    )
}


def read_table(path: Path, stem: str) -> pl.DataFrame:
    """Read the columns of `TABLE_FORMATS[stem]` from `path`, and TRAIT if it has one.

    P values are converted to -log10 P. NA is read as null, except in names.
    """
    table_format, lines = TABLE_FORMATS[stem], read_lines(path)
    required, optional = table_format.required, table_format.optional_columns
    layout = table_format.get_layout(lines["text"][0].count("\t") + 1 if len(lines) else 0)
    table = parse_results(path, lines, required, layout, only=[*required, *optional, "TRAIT"])
    cells = table.cells
    if "NEG_LOG10_P" in cells.columns:
        cells = cells.drop("P", strict=False)
    elif "P" in optional:
        table.require_columns(["P"])
    missing_columns = {name: pl.lit("NA") for name in optional if name not in cells.columns}
    rows = ResultTable(path, cells.with_columns(**missing_columns), table.line_numbers).parse_columns(
        table_format.schema.with_columns(TRAIT=TEXT)
    )
    if "NEG_LOG10_P" in rows.columns:
        rows = rows.with_columns(P=pl.coalesce("NEG_LOG10_P", "P")).drop("NEG_LOG10_P")
    return rows.with_columns(
        pl.col(r"^(CALL|ERRCODE|A[12]_\d|TOP_ID\d|NEAREST_GENES\d)$").replace("NA", None),
        pl.col(r"^CHROM\d?$").str.replace(r"^(\d+)\.0$", "$1"),  # pandas writes 1 as 1.0 if a column has NA.
    )
