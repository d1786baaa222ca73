"""The exact test of given pairs of variants."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import special

from gxg_cli.background.call_patterns import average_over_called
from gxg_cli.background.model import BackgroundModel
from gxg_cli.data.cohort import MISSING, GenotypeSource
from gxg_cli.data.genotype_values import round_dosages
from gxg_cli.pairs.design_kernels import RESULT_FIELDS
from gxg_cli.pairs.exact_kernels import PairBatch, fit_linear_pairs, fit_logistic_pairs
from gxg_cli.pairs.models import WHITE, PairModel
from gxg_cli.runtime.threads import run_with_idle_threads
from gxg_cli.stats.fit_result import NO_THRESHOLDS, TESTED
from gxg_cli.stats.null_model import MIN_LOGISTIC_WEIGHT, NullModel, compute_weighted_basis
from gxg_cli.stats.tails import compute_chi2_neg_log10_p, compute_f_neg_log10_p

BATCH_BYTES, LOGISTIC_BATCH_BYTES = 1 << 23, 1 << 20  # Of genotypes. Either takes up to about half a second.
BYTES_PER_DOSAGE = 8  # With its nearest genotype and the temporary array for rounding.
OUTLIER_COUNT = 32
MAX_INITIAL_LOG_ODDS = 10.0
MAX_PREFILTER_P = 0.1  # Above it, a prefilter saves little, and an F tail can be lighter than that of χ².

type ResultFields = dict[str, NDArray[np.float64]]


def compute_chi2_thresholds(model: PairModel, max_p: float, scale: float) -> NDArray[np.float64]:
    """Return the unscaled χ² below which a pair cannot reach `max_p`, by tested degrees of freedom (0 to 4).

    The thresholds are 0 for White's variance, which has no lower bound in terms of the classical one.
    """
    if max_p > MAX_PREFILTER_P or model.variance_estimator == WHITE:
        return NO_THRESHOLDS
    return special.chdtri(np.array([1, 1, 2, 3, 4]), max(max_p, 1e-300)) / scale * (1 - 1e-6)


def compute_initial_predictor(null: NullModel) -> NDArray[np.float64]:
    """Return the null model's linear predictor, scaled down to at most MAX_INITIAL_LOG_ODDS."""
    return null.linear_predictor / max(1.0, np.abs(null.linear_predictor).max() / MAX_INITIAL_LOG_ODDS)


def compute_pair_neg_log10_p(
    statistic: NDArray[np.float64],
    tested_df: NDArray[np.float64],
    residual_df: NDArray[np.float64],
    is_binary: bool,
) -> NDArray[np.float64]:
    """Return -log10 P of statistics on the χ² scale: from χ² if `is_binary`, and otherwise from F."""
    tested_df = np.maximum(tested_df, 1)
    if is_binary:
        return compute_chi2_neg_log10_p(statistic, tested_df)
    return compute_f_neg_log10_p(statistic / tested_df, tested_df, np.maximum(residual_df, 1))


def split_result_fields(results: NDArray[np.float64]) -> ResultFields:
    """Return a view of each column of `results` (pairs, RESULT_FIELDS), by name."""
    return dict(zip(RESULT_FIELDS, results.T, strict=True))


@dataclass(frozen=True)
class PairTest:
    """One test of one trait, for any pairs of variants. Picklable and thread-safe."""

    genotypes: GenotypeSource
    background: BackgroundModel
    model: PairModel
    min_joint_count: int = 10
    max_p: float = 1.0  # A pair that cannot reach it may get the outcome BELOW_THRESHOLD and no estimates.
    latent_curves: NDArray[np.float64] | None = None  # (variants, 3), for the test "paper".

    @property
    def uses_dosages(self) -> bool:
        """Whether the design is built from dosages, and not from hard calls."""
        return self.genotypes.has_dosages and self.model.uses_dosages

    @cached_property
    def chi2_thresholds(self) -> NDArray[np.float64]:
        """The result of `compute_chi2_thresholds` for this test."""
        return compute_chi2_thresholds(self.model, self.max_p, self.background.pair_scale)

    @cached_property
    def _scaled_null_model(self) -> tuple[NDArray[np.float64], NDArray[np.float64], float]:
        """The `weights` and `values` of `factor_cell_gram`, and the divisor of the residuals in `values`."""
        null = self.background.null
        weights, basis = compute_weighted_basis(null)
        norm = float(np.sqrt((null.residuals**2 / weights).sum()))
        return weights, np.ascontiguousarray(np.vstack([basis.T * weights, null.residuals / norm])), norm

    @cached_property
    def _outlier_indices(self) -> NDArray[np.intp]:
        return np.argsort(-np.abs(self.background.null.residuals), kind="stable")[:OUTLIER_COUNT]

    @cached_property
    def _logistic_null_model(self) -> NDArray[np.float64]:
        null = self.background.null
        means = np.clip(null.trait - null.residuals, MIN_LOGISTIC_WEIGHT, 1 - MIN_LOGISTIC_WEIGHT)
        return np.array([null.trait, means, self._scaled_null_model[0], compute_initial_predictor(null)])

    def __call__(self, first: NDArray[np.integer], second: NDArray[np.integer]) -> pl.DataFrame:
        """Return one row for each pair of variant indices, in the order given."""
        return self._build_table(first, second, split_result_fields(self.fit_pairs(first, second)))

    def fit_pairs(self, first: NDArray[np.integer], second: NDArray[np.integer]) -> NDArray[np.float64]:
        """Return the results (pairs, RESULT_FIELDS), before the scale factors of `background` apply."""
        results = np.empty((len(first), len(RESULT_FIELDS)))
        bytes_per_pair = 2 * self.genotypes.sample_count * (BYTES_PER_DOSAGE if self.uses_dosages else 1)
        batch_size = max(
            1, (LOGISTIC_BATCH_BYTES if self.background.null.binary else BATCH_BYTES) // bytes_per_pair
        )

        def fit_range(start: int) -> None:
            indices = slice(start, start + batch_size)
            batch, dosages = self._read_batch(first[indices], second[indices])
            self._fit_batch(batch, dosages, results[indices])
            self._scale_by_call_pattern(batch, split_result_fields(results[indices]))

        run_with_idle_threads(fit_range, range(0, len(first), batch_size))  # Hits gather in a few tiles.
        return results

    def _read_batch(
        self, first: NDArray[np.integer], second: NDArray[np.integer]
    ) -> tuple[PairBatch, NDArray[np.float32] | None]:
        variant_indices, rows = np.unique(np.concatenate([first, second]), return_inverse=True)
        dosages = self.genotypes.read_dosages(variant_indices) if self.uses_dosages else None
        batch = PairBatch(
            self.genotypes.read_hard_calls(variant_indices) if dosages is None else round_dosages(dosages),
            rows.reshape(2, -1),
            np.empty((0, 3)) if self.latent_curves is None else self.latent_curves[first],
            self.model.columns.copy(),
            self.model.tested_column_count,
            self.model.variance_estimator,
            self.model.min_cell_count,
            self.min_joint_count,
            self.chi2_thresholds,
        )
        return batch, dosages

    def _fit_batch(
        self, batch: PairBatch, dosages: NDArray[np.float32] | None, results: NDArray[np.float64]
    ) -> None:
        values = self._scaled_null_model[1]
        if self.background.null.binary:
            fit_logistic_pairs(batch, dosages, values, self._logistic_null_model, results)
        else:
            fit_linear_pairs(batch, dosages, values, self._outlier_indices, results)

    def _scale_by_call_pattern(self, batch: PairBatch, fields: ResultFields) -> None:
        """Adjust the `fields` of a quantitative trait in place to each pair's called samples.

        No statistic increases, so thresholds derived from `pair_scale` remain valid.
        """
        patterns = self.background.call_patterns
        if patterns is None or self.background.null.binary:
            return
        tested = np.flatnonzero(fields["outcome"] == TESTED)
        is_called = (batch.calls[batch.rows[:, tested]] != MISSING).all(axis=0)
        scales = patterns.compute_relative_scales(np.packbits(is_called, axis=1))
        mean_diagonal = average_over_called(patterns.precision_diagonal, is_called)
        fields["statistic"][tested] *= scales
        fields["effect"][tested] *= scales / mean_diagonal
        fields["standard_error"][tested] *= np.sqrt(scales) / mean_diagonal

    def _build_table(
        self, first: NDArray[np.integer], second: NDArray[np.integer], fields: ResultFields
    ) -> pl.DataFrame:
        background, is_binary = self.background, self.background.null.binary
        statistic = fields["statistic"] * background.pair_scale
        effect = standard_error = np.full(len(first), np.nan)
        if has_effect := self.model.tested_column_count == 1:
            effect_scale = background.pair_effect_scale * (1.0 if is_binary else self._scaled_null_model[2])
            effect = fields["effect"] * effect_scale
            standard_error = fields["standard_error"] * effect_scale / np.sqrt(background.pair_scale)
        is_tested = fields["outcome"] == TESTED
        neg_log10_p = np.full(len(first), np.nan)
        neg_log10_p[is_tested] = compute_pair_neg_log10_p(
            statistic[is_tested], fields["tested_df"][is_tested], fields["residual_df"][is_tested], is_binary
        )
        return pl.DataFrame(
            {
                "first": first.astype(np.int32),
                "second": second.astype(np.int32),
                "outcome": fields["outcome"].astype(np.int8),
                "OBS_CT": fields["sample_count"].astype(np.int32),
                "JOINT_CT": fields["joint_count"].astype(np.int32),
                "R2": fields["r2"],
                "BETA_INT": effect,
                "SE": standard_error,
                "T_STAT": np.sqrt(statistic) * np.where(effect < 0, -1, 1),
                "DF": fields["residual_df" if has_effect and not is_binary else "tested_df"].astype(np.int32),
                "NEG_LOG10_P": neg_log10_p,
            }
        )
