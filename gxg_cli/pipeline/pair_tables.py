"""The labeled tables of a pair search."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.data.schemas.pairs import (
    CELL_SCHEMA,
    FINDING_SCHEMA,
    PAIR_SCHEMA,
    PAIR_SCHEMA_WITH_GENES,
    get_side_column,
)
from gxg_cli.loading.variant_lookup import UNMATCHED_INDEX, AlleleOrientation, VariantMatches
from gxg_cli.pairs.cell_table import build_cell_table
from gxg_cli.pairs.findings import build_findings
from gxg_cli.pairs.postprocess import get_variant_pairs
from gxg_cli.pipeline.context import AnalysisContext
from gxg_cli.pipeline.gene_annotator import GeneAnnotator

ROWS_PER_WRITE = 100_000
SIDE_COLUMNS = {1: "first", 2: "second"}


@dataclass(frozen=True)
class PairTables:
    """Adds variant labels and gene names to the results of one trait, and orients their effects."""

    context: AnalysisContext
    test_name: str
    orientation: AlleleOrientation
    annotator: GeneAnnotator | None

    def iter_labeled_rows(self, table: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """Yield the rows of the pairs table in batches, for a result of `postprocess_pairs`."""
        return map(self._label_pair_rows, table.iter_slices(ROWS_PER_WRITE))

    def iter_listed_rows(
        self, table: pl.DataFrame, sides: tuple[VariantMatches, VariantMatches], error_codes: NDArray[np.str_]
    ) -> Iterator[pl.DataFrame]:
        """Yield a row for each line of a pair list, with its variants in the order of the line."""
        lines = pl.DataFrame(
            {"first": sides[0].variant_indices, "second": sides[1].variant_indices, "line_error": error_codes}
        )
        keys = {"low": pl.min_horizontal("first", "second"), "high": pl.max_horizontal("first", "second")}
        results = table.with_row_index("rank").cast({"first": pl.Int64, "second": pl.Int64})
        rows = (
            lines.with_row_index("line")
            .with_columns(**keys)
            .join(results.with_columns(**keys).drop("first", "second"), list(keys), how="left")
            .with_columns(ERRCODE=pl.coalesce("ERRCODE", "line_error"))
            .sort("rank", "line", nulls_last=True)
        )
        for batch in rows.iter_slices(ROWS_PER_WRITE):
            yield self._label_pair_rows(batch, [side.labels[batch["line"]] for side in sides])

    def build_findings(self, table: pl.DataFrame, thread_count: int) -> pl.DataFrame:
        """Return the trait's findings, with all columns of FINDING_SCHEMA but P_ADJ_STUDY and Q_STUDY."""
        rows = self._add_labels(
            build_findings(self.context.cohort, self.context.background, self.test_name, table, thread_count)
        )
        columns: list[pl.Expr | pl.Series] = []
        for side, column in SIDE_COLUMNS.items():
            indices = rows[column].to_numpy()
            signs = np.where(self.orientation.is_a2_counted[indices], -1.0, 1.0)
            signs[self.orientation.is_strand_ambiguous[indices]] = np.nan
            genes = self.annotator.find_nearest_genes(indices) if self.annotator else pl.lit(None, pl.String)
            columns += [pl.col(f"BETA{side}") * pl.Series(signs), genes.alias(f"NEAREST_GENES{side}")]
        return self._mark_ambiguous_strands(rows.with_columns(columns))

    def write_tables(self, batches: Iterable[pl.DataFrame], findings: pl.DataFrame) -> None:
        """Write `batches` as the pairs table, and the cells of `findings`. Pass those on to the outputs."""
        outputs = self.context.outputs
        with outputs.open_table(PAIR_SCHEMA_WITH_GENES if self.annotator else PAIR_SCHEMA) as writer:
            for batch in batches:
                writer.write_rows(batch)
            # Inside the block, so that a failure here leaves the pairs table of an earlier run in place.
            if outputs.accepts_table(CELL_SCHEMA.stem):
                cells = build_cell_table(self.context.cohort, findings, self.orientation.is_a2_counted)
                outputs.write_table(CELL_SCHEMA, cells)
        if outputs.accepts_table(FINDING_SCHEMA.stem):
            outputs.findings = findings

    def _label_pair_rows(self, rows: pl.DataFrame, labels: list[pl.DataFrame] | None = None) -> pl.DataFrame:
        rows = self._mark_ambiguous_strands(self._add_labels(rows, labels))
        if self.annotator:
            for side, column in SIDE_COLUMNS.items():
                indices = rows[column].to_numpy()
                genes = self.annotator.get_gene_names(np.maximum(indices, 0))
                genes = genes.scatter(np.flatnonzero(indices == UNMATCHED_INDEX), None)
                rows = rows.with_columns(genes.alias(f"GENE{side}"))
        return rows

    def _mark_ambiguous_strands(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Set ERRCODE to STRAND where the sign of the effect is unknown, and remove the signed statistics."""
        if not self.orientation.is_strand_ambiguous.any():
            return rows
        is_ambiguous = pl.Series(self.orientation.is_strand_ambiguous[get_variant_pairs(rows)].any(axis=1))
        signed_columns = ["BETA_INT"] if self.test_name == "genotypic" else ["BETA_INT", "T_STAT"]
        return rows.with_columns(
            pl.when(~is_ambiguous).then(pl.col(signed_columns)),
            ERRCODE=pl.when(is_ambiguous, pl.col("ERRCODE") == ".")
            .then(pl.lit("STRAND"))
            .otherwise("ERRCODE"),
        )

    def _add_labels(self, rows: pl.DataFrame, labels: list[pl.DataFrame] | None = None) -> pl.DataFrame:
        """Add both variants' labels, by default from the cohort, and make the interaction count their A1."""
        signs, columns = np.ones(len(rows)), []
        if labels is None:
            both_sides = self.context.cohort.variants.labels[get_variant_pairs(rows).T.ravel()]
            labels = [both_sides.head(len(rows)), both_sides.slice(len(rows))]
        for side, column in SIDE_COLUMNS.items():
            indices = rows[column].to_numpy()
            side_labels = labels[side - 1]
            is_flipped = self.orientation.is_a2_counted[indices] & (indices != UNMATCHED_INDEX)
            if is_flipped.any():
                flipped = side_labels.with_columns(A1="A2", A2="A1", A1_FREQ=1 - pl.col("A1_FREQ"))
                side_labels = pl.DataFrame(
                    [series.zip_with(pl.Series(is_flipped), side_labels[series.name]) for series in flipped]
                )
                signs[is_flipped] *= -1
            columns += [series.alias(get_side_column(series.name, side)) for series in side_labels]
        rows = rows.hstack(columns)
        if self.test_name == "genotypic" or (signs > 0).all():
            return rows
        return rows.with_columns(pl.col("BETA_INT", "T_STAT") * pl.Series(signs))
