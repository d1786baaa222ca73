"""The gated rank-of-residuals test of given pairs of variants."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import MISSING
from gxg_cli.pairs.exact_kernels import PairBatch
from gxg_cli.pairs.exact_test import PairTest, split_result_fields
from gxg_cli.pairs.models import CLASSICAL, PAIR_MODELS
from gxg_cli.pairs.rank_kernels import fit_rank_pairs
from gxg_cli.pairs.rank_proxy import RankProxy
from gxg_cli.stats.fit_result import BELOW_THRESHOLD, TESTED
from gxg_cli.stats.ranks import compute_normal_quantiles

MIN_ROOT_MARGIN = 0.05


@dataclass(frozen=True)
class RankPairTest(PairTest):
    """A `PairTest` for the model "rank". It ranks only the pairs whose proxy is near the threshold."""

    tie_noise: NDArray[np.float64] = field(kw_only=True)  # From `draw_tie_noise`.

    @cached_property
    def proxy(self) -> RankProxy:
        """The fixed scores that approximate those of every pair."""
        return RankProxy(self.genotypes, self.background.null, self.tie_noise)

    @cached_property
    def proxy_test(self) -> PairTest:
        """The conditional test on the proxy's scores, without scale factors."""
        background = replace(self.background, null=self.proxy.null, pair_scale=1.0, call_patterns=None)
        return PairTest(self.genotypes, background, PAIR_MODELS["conditional"], self.min_joint_count)

    @cached_property
    def classical_proxy_test(self) -> PairTest:
        """`proxy_test` with the classical variance, to which the margins refer."""
        return replace(self.proxy_test, model=replace(self.proxy_test.model, variance_estimator=CLASSICAL))

    def compute_proxy_threshold(
        self, first_margins: float | NDArray[np.float64], second_margins: float | NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Return the χ² of the proxy below which variants with these margins cannot reach `max_p`."""
        margins = MIN_ROOT_MARGIN + np.hypot(first_margins, second_margins)
        return np.maximum(np.sqrt(self.chi2_thresholds[1]) - margins, 0) ** 2

    def fit_pairs(self, first: NDArray[np.integer], second: NDArray[np.integer]) -> NDArray[np.float64]:
        """Return the results (pairs, RESULT_FIELDS), before the scale factors of `background` apply."""
        if not self.chi2_thresholds.any():
            return super().fit_pairs(first, second)
        results = self.classical_proxy_test.fit_pairs(first, second)
        fields = split_result_fields(results)
        thresholds = self.compute_proxy_threshold(*map(self.proxy.compute_margins, (first, second)))
        is_candidate = fields["statistic"] >= thresholds
        fields["outcome"][fields["outcome"] == TESTED] = BELOW_THRESHOLD
        fields["effect"][:] = fields["standard_error"][:] = fields["statistic"][:] = np.nan
        results[is_candidate] = super().fit_pairs(first[is_candidate], second[is_candidate])
        return results

    def _fit_batch(
        self, batch: PairBatch, dosages: NDArray[np.float32] | None, results: NDArray[np.float64]
    ) -> None:
        values = self._scaled_null_model[1]
        is_called = (batch.calls[batch.rows] != MISSING).all(axis=0)
        sample_counts = np.bitwise_count(np.packbits(is_called, axis=1)).sum(axis=1)
        for sample_count in np.unique(sample_counts).tolist():
            pairs, quantiles = (
                np.flatnonzero(sample_counts == sample_count),
                compute_normal_quantiles(sample_count),
            )
            group, group_results = batch._replace(rows=batch.rows.take(pairs, axis=1)), results[pairs]
            fit_rank_pairs(group, dosages, values, self.tie_noise, quantiles, group_results)
            results[pairs] = group_results
