"""The `PairPrefilter` of the rank test: another prefilter on its proxy, with lower thresholds."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gxg_cli.pairs.exact_test import PairTest
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.pairs.prefilter.base import CandidateBatch, PairPrefilter
from gxg_cli.pairs.prefilter.selection import PREFILTER_TYPES, select_prefilter_type
from gxg_cli.pairs.rank_test import RankPairTest

# Variants are grouped by the smallest of these that covers their margin.
MARGIN_LIMITS = (0.125, 0.25, 0.5, 1.0, 2.0, np.inf)


class RankPrefilter:
    """Runs one prefilter for each combination of an anchor group and a partner group."""

    def __init__(self, test: PairTest, pairs: PairSet) -> None:
        assert isinstance(test, RankPairTest)
        self._test = test
        self._get_prefilter = cache(partial(_create_prefilter, test.classical_proxy_test, pairs))

    @staticmethod
    def supports_model(test: PairTest) -> bool:
        """Return True for a rank test with a threshold."""
        return isinstance(test, RankPairTest) and bool(test.chi2_thresholds.any())

    @staticmethod
    def estimate_memory(sample_count: int, covariate_count: int, partner_count: int) -> int:
        """Return the largest estimate of the prefilters that it may run."""
        return max(
            inner.estimate_memory(sample_count, covariate_count, partner_count) for inner in PREFILTER_TYPES
        )

    def find_candidates(
        self, anchor_indices: NDArray[np.int64], partner_indices: NDArray[np.int64]
    ) -> Iterator[CandidateBatch]:
        """Yield a superset of the pairs of these variants that reach `test.max_p`."""
        groups = product(self._group_by_margin(anchor_indices), self._group_by_margin(partner_indices))
        for (anchor_margin, anchors), (partner_margin, partners) in groups:
            threshold = float(self._test.compute_proxy_threshold(anchor_margin, partner_margin))
            yield from self._get_prefilter(threshold).find_candidates(anchors, partners)

    def _group_by_margin(self, variant_indices: NDArray[np.int64]) -> list[tuple[float, NDArray[np.int64]]]:
        groups = np.searchsorted(MARGIN_LIMITS, self._test.proxy.compute_margins(variant_indices))
        return [(MARGIN_LIMITS[group], variant_indices[groups == group]) for group in np.unique(groups)]


def _create_prefilter(proxy_test: PairTest, pairs: PairSet, chi2_threshold: float) -> PairPrefilter:
    test = replace(proxy_test, max_p=float(special.chdtrc(1, chi2_threshold)))
    return select_prefilter_type(test, pairs)(test, pairs)
