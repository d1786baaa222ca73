"""The trait's mean in the nine two-locus genotypes of the best pairs."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.data.cohort import TraitCohort
from gxg_cli.pairs.models import CELL_COUNT, X, Z
from gxg_cli.pairs.postprocess import get_variant_pairs

MAX_LEAD_COUNT = 100
MIN_PAIR_COUNT = 10


def _select_top_pairs(findings: pl.DataFrame) -> pl.DataFrame:
    """Return the significant `findings`, interactions first, then suggestive ones up to MIN_PAIR_COUNT."""
    significant = findings.drop_nulls("CLUMP").sort(pl.col("CALL") != "interaction", maintain_order=True)
    suggestive = findings.filter(pl.col("CLUMP").is_null()).head(max(0, MIN_PAIR_COUNT - len(significant)))
    return pl.concat([significant.head(MAX_LEAD_COUNT), suggestive])


def build_cell_table(
    cohort: TraitCohort, findings: pl.DataFrame, is_a2_counted: NDArray[np.bool_]
) -> pl.DataFrame:
    """Repeat each of the best `findings` nine times, with the cells' A1_CT1, A1_CT2, OBS_CT, MEAN and SE.

    A cell is defined by the nearest genotypes. `is_a2_counted` has one element for each variant.
    """
    rows = _select_top_pairs(findings)
    pairs = get_variant_pairs(rows)
    counts, means, standard_errors = np.full((3, len(rows), CELL_COUNT), np.nan)
    for row, pair in enumerate(pairs):
        calls = cohort.genotypes.read_hard_calls(pair)
        is_called = (calls >= 0).all(axis=0)
        x, z = np.where(is_a2_counted[pair, None], 2 - calls, calls)[:, is_called]
        cells, trait = 3 * x + z, cohort.trait[is_called]
        counts[row] = np.bincount(cells, minlength=CELL_COUNT)
        with np.errstate(divide="ignore", invalid="ignore"):
            means[row] = np.bincount(cells, trait, CELL_COUNT) / counts[row]
            sums_of_squares = np.bincount(cells, (trait - means[row, cells]) ** 2, CELL_COUNT)
            standard_errors[row] = np.sqrt(sums_of_squares / (counts[row] * (counts[row] - 1)))
    return rows[np.repeat(np.arange(len(rows)), CELL_COUNT)].with_columns(
        A1_CT1=np.tile(X, len(rows)).astype(np.int64),
        A1_CT2=np.tile(Z, len(rows)).astype(np.int64),
        OBS_CT=counts.ravel().astype(np.int64),
        MEAN=means.ravel(),
        SE=standard_errors.ravel(),
    )
