"""The scan of a pair set with a given background model, in memory and without a checkpoint."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.background.model import BackgroundModel
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.cohort import TraitCohort
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.pairs.postprocess import postprocess_pairs
from gxg_cli.pairs.scan import PairScan, PairScanResult
from gxg_cli.runtime.threads import map_on_threads


def scan_pairs(
    cohort: TraitCohort,
    background: BackgroundModel,
    pairs: PairSet,
    config: PairScanConfig,
    thread_count: int = 1,
    latent_curves: NDArray[np.float64] | None = None,
) -> PairScanResult:
    """Return the unsorted rows of `PairTest` that `config` reports."""
    scan = PairScan.from_cohort(cohort, background, pairs, config, latent_curves)
    results = map_on_threads(scan, scan.tasks, thread_count)
    return PairScanResult.concatenate_results([scan.make_empty_result(), *results])


def search_pairs(
    cohort: TraitCohort,
    background: BackgroundModel,
    pairs: PairSet,
    config: PairScanConfig,
    thread_count: int = 1,
) -> pl.DataFrame:
    """Return the rows of `scan_pairs` after `postprocess_pairs`."""
    rows = scan_pairs(cohort, background, pairs, config, thread_count).rows
    return postprocess_pairs(cohort, background, rows, pairs.test_count, config, thread_count)
