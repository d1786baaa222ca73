"""The scan of a pair set: for each tile, a prefilter and then the exact test of its candidates."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Lock

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.background.model import BackgroundModel
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.cohort import TraitCohort
from gxg_cli.pairs.absorbed_test import AbsorbedPairTest
from gxg_cli.pairs.exact_test import PairTest
from gxg_cli.pairs.models import PAIR_MODELS
from gxg_cli.pairs.pair_set import PairSet, Tile
from gxg_cli.pairs.prefilter.base import PairPrefilter, PassThroughPrefilter
from gxg_cli.pairs.prefilter.selection import select_prefilter_type
from gxg_cli.pairs.rank_prefilter import RankPrefilter
from gxg_cli.pairs.rank_residuals import draw_tie_noise
from gxg_cli.pairs.rank_test import RankPairTest
from gxg_cli.stats.fit_result import ERROR_CODES, FEW_JOINT, TESTED
from gxg_cli.stats.levels import find_level_indices

REFIT_WORK_PER_TILE = 1 << 28  # Exact fits times samples in a tile: a few seconds.
# Pairs times samples in a tile that takes some 10 ms, without and with a prefilter. Less is mostly overhead.
MIN_EXACT_TILE_WORK, MIN_PREFILTERED_TILE_WORK = 1 << 21, 1 << 28
_PREFILTER_LOCK = Lock()


@dataclass(frozen=True)
class PairScanResult:
    """Rows of `PairTest`, and the number of pairs known to have each outcome code."""

    rows: pl.DataFrame
    outcome_counts: NDArray[np.int64]

    @classmethod
    def from_rows(cls, rows: pl.DataFrame) -> PairScanResult:
        """Return `rows` with the counts of their outcomes."""
        return cls(rows, np.bincount(rows["outcome"].to_numpy(), minlength=len(ERROR_CODES)))

    @classmethod
    def concatenate_results(cls, results: Iterable[PairScanResult]) -> PairScanResult:
        """Return the rows and the summed counts of one or more results."""
        results = list(results)
        outcome_counts = np.sum([result.outcome_counts for result in results], axis=0)
        tables = [result.rows for result in results if len(result.rows)] or [results[0].rows]
        return cls(pl.concat(tables), outcome_counts)


def build_pair_test(
    cohort: TraitCohort,
    background: BackgroundModel,
    config: PairScanConfig,
    *,
    max_p: float = 1.0,
    latent_curves: NDArray[np.float64] | None = None,
) -> PairTest:
    """Return the test that `config` names. The test "paper" requires `latent_curves`."""
    if config.test == "paper" and latent_curves is None:
        raise ValueError('The test "paper" requires latent_curves.')
    scan_background, model = background.get_pair_scan_model(), PAIR_MODELS[config.test]
    if model.uses_ranks:
        tie_noise = draw_tie_noise(cohort.trait)
        return RankPairTest(
            cohort.genotypes, scan_background, model, config.min_joint, max_p, tie_noise=tie_noise
        )
    if not cohort.is_binary and (levels := find_level_indices(cohort.covariates)) is not None:
        return AbsorbedPairTest(
            cohort.genotypes,
            scan_background,
            model,
            config.min_joint,
            max_p,
            latent_curves,
            level_indices=levels,
        )
    return PairTest(cohort.genotypes, scan_background, model, config.min_joint, max_p, latent_curves)


@dataclass(frozen=True)
class PairScan:
    """The test of a pair set, tile by tile. Picklable. No row depends on the tiling or on the prefilter."""

    test: PairTest
    pairs: PairSet

    @classmethod
    def from_cohort(
        cls,
        cohort: TraitCohort,
        background: BackgroundModel,
        pairs: PairSet,
        config: PairScanConfig,
        latent_curves: NDArray[np.float64] | None = None,
    ) -> PairScan:
        """Return the scan of `pairs` for the rows that `config` reports."""
        max_p = config.compute_max_reported_p(pairs.test_count)
        test = build_pair_test(cohort, background, config, max_p=max_p, latent_curves=latent_curves)
        return cls(test, pairs.sort_by_frequency(cohort.variants.genotype_counts))

    def __reduce__(self) -> tuple:
        """Omit the cached prefilter, which depends on the CPU."""
        return PairScan, (self.test, self.pairs)

    @cached_property
    def prefilter_type(self) -> type[PairPrefilter]:
        """The class of the prefilter."""
        if RankPrefilter.supports_model(self.test):
            return RankPrefilter
        return select_prefilter_type(self.test, self.pairs)

    @cached_property
    def _prefilter(self) -> PairPrefilter:
        return self.prefilter_type(self.test, self.pairs)

    @property
    def uses_prefilter(self) -> bool:
        """Whether any pairs are rejected without an exact test."""
        return self.prefilter_type is not PassThroughPrefilter

    @property
    def refit_fraction(self) -> float:
        """The approximate fraction of pairs that get an exact test under the null hypothesis."""
        return min(1.0, 10 * self.test.max_p) if self.uses_prefilter else 1.0

    @cached_property
    def tasks(self) -> list[Tile]:
        """The tiles, which contain each pair once."""
        sample_count = self.test.genotypes.sample_count
        refit_fraction = max(self.refit_fraction, 1e-12)
        max_work = REFIT_WORK_PER_TILE / refit_fraction
        min_work = min(MIN_EXACT_TILE_WORK / refit_fraction, MIN_PREFILTERED_TILE_WORK)
        return self.pairs.build_tiles(sample_count, max_work / sample_count, min_work / sample_count)

    @cached_property
    def _empty_rows(self) -> pl.DataFrame:
        return self.test(*np.empty((2, 0), dtype=np.int64))

    def make_empty_result(self) -> PairScanResult:
        """Return a result with no rows."""
        return PairScanResult(self._empty_rows, np.zeros(len(ERROR_CODES), dtype=np.int64))

    def __call__(self, tile: Tile) -> PairScanResult:
        """Return the rows of `tile` that reach `test.max_p`."""
        anchors = self.pairs.anchors[tile.anchors.start : tile.anchors.stop]
        partners = self.pairs.partners[tile.partners.start : tile.partners.stop]
        results = [self.make_empty_result()]
        with _PREFILTER_LOCK:  # All threads share one prefilter and its caches.
            prefilter = self._prefilter
        for batch in prefilter.find_candidates(anchors, partners):
            results[0].outcome_counts[FEW_JOINT] += batch.low_joint_count
            if len(batch.anchor_indices):
                results.append(self._test_pairs(batch.anchor_indices, batch.partner_indices))
        return PairScanResult.concatenate_results(results)

    def _test_pairs(self, anchors: NDArray[np.int64], partners: NDArray[np.int64]) -> PairScanResult:
        is_swapped = self.pairs.is_anchor[partners] & (partners < anchors)  # Two anchors are in file order.
        rows = self.test(np.where(is_swapped, partners, anchors), np.where(is_swapped, anchors, partners))
        is_reported = rows["outcome"].to_numpy() == TESTED
        is_reported &= rows["NEG_LOG10_P"].to_numpy() >= -np.log10(self.test.max_p)
        return replace(PairScanResult.from_rows(rows), rows=rows[np.flatnonzero(is_reported)])
