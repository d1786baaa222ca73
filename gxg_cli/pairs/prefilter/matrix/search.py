"""The search for candidate pairs between two blocks of variants."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from gxg_cli.pairs.prefilter.matrix.blocks import VariantBlock, iter_slices, map_fields, standardize_dosages
from gxg_cli.pairs.prefilter.matrix.chunk_sizes import (
    BLOCK_CHUNK_FACTOR,
    CPU_CHUNK_SIZES,
    MAX_SUMS_FACTOR,
    MIN_CHUNK_VARIANT_COUNT,
    ChunkSizes,
)
from gxg_cli.pairs.prefilter.matrix.margin import Array, CohortMoments, VariantMoments, compute_min_score
from gxg_cli.pairs.prefilter.matrix.pair_sums import (
    COLUMN_PAIRS,
    COLUMN_TERMS,
    PairBatch,
    compute_product_variances,
    count_matrix_products,
    sum_by_block,
    sum_by_pair,
)
from gxg_cli.pairs.prefilter.matrix.regression import select_by_regression
from gxg_cli.pairs.prefilter.matrix.trait import ScaledTrait

CORRELATION_SD_QUANTILE, NORMAL_QUANTILE = 0.95, 1.96  # Of absolute values.
MIN_PRODUCT_VARIANCE = 1e-3
PAIR_SUMS_COST = 200  # The time of `sum_by_pair` for one pair, in elements of a matrix product.


class PairKeys(NamedTuple):
    """int64 (variants,). A pair is searched if its partner's rank is above its anchor's, outside the gap."""

    ranks: Array
    positions: Array


class Candidates(NamedTuple):
    """Pair i consists of row `anchor_rows[i]` and row `partner_rows[i]` of two blocks."""

    anchor_rows: Array
    partner_rows: Array
    low_joint_count: int  # The searched pairs with fewer than `min_joint` joint carriers.
    first_tier_count: int  # The pairs that passed the first tier.


def _slice_rows(fields: Any, rows: slice) -> Any:
    return map_fields(lambda field: field[rows, ...], fields)


class MatrixSearch:
    """Finds a superset of the pairs whose test of u·v reaches a threshold. Thread-safe.

    Parameters
    ----------
    min_statistic
        The χ² statistic, with 1 degree of freedom, that a pair must reach.
    has_quadratic
        Whether the main effects include u² and v².
    reference_dosages : (variants, samples)
        Variants from across the genome, on which the dependence of unlinked variants is measured.
    """

    def __init__(
        self,
        trait: ScaledTrait,
        min_statistic: float,
        has_quadratic: bool,
        min_joint: int,
        gap: int,
        reference_dosages: Array,
        chunk_sizes: ChunkSizes = CPU_CHUNK_SIZES,
    ) -> None:
        self.trait, self.xp, self.chunk_sizes = trait, trait.xp, chunk_sizes
        self.has_quadratic, self.min_joint, self.gap = has_quadratic, min_joint, gap
        if not trait.is_binary:  # t² ≥ T if score² / V ≥ T·RSS / (df + T), with the reduced model's RSS.
            residual_df = trait.sample_count - trait.covariate_count - 2
            min_statistic *= min(1.0, trait.sample_count / (residual_df + min_statistic))
        correlation_sd = max(
            trait.sample_count**-0.5,
            trait.correlation_error_sd,
            self._measure_correlation_sd(reference_dosages),
        )
        self.cohort = CohortMoments(
            math.sqrt(min_statistic), correlation_sd, trait.is_binary, trait.log_odds_scale, trait.asymmetry
        )

    def _measure_correlation_sd(self, dosages: Array) -> float:
        """Return the standard deviation of the correlation of one variant's u² with another's v²."""
        xp, variant_count = self.xp, dosages.shape[0]
        if variant_count < 2:
            return 0.0
        block = self.prepare_block([dosages], variant_count)
        squares = (block.standardized**2 - 1) / xp.maximum(block.moments.square_sd, 0.1)[:, None]
        correlations = (squares * self.trait.weights) @ squares.T / self.trait.sample_count
        indices = xp.arange(variant_count)
        magnitudes = xp.sort(xp.abs(correlations[indices[:, None] < indices]))
        return float(magnitudes[int(CORRELATION_SD_QUANTILE * (magnitudes.shape[0] - 1))]) / NORMAL_QUANTILE

    def prepare_block(self, batches: Iterable[Array], variant_count: int) -> VariantBlock:
        """Return one block from batches (variants, samples) of dosages or hard calls, negative if missing."""
        xp, sample_count, start = self.xp, self.trait.sample_count, 0
        step = max(MIN_CHUNK_VARIANT_COUNT, 2 * self.chunk_sizes.elementwise_size // sample_count)

        def allocate_rows(field: Array) -> Array:
            return xp.empty((variant_count, *field.shape[1:]), dtype=field.dtype)

        def store_rows(target: Array, source: Array) -> None:
            target[start : start + source.shape[0], ...] = source

        for batch in batches:
            for rows in iter_slices(batch.shape[0], step):
                chunk = standardize_dosages(xp.asarray(batch[rows, :]), self.trait, self.has_quadratic)
                if start == 0:
                    block = map_fields(allocate_rows, chunk)
                map_fields(store_rows, block, chunk)
                start += rows.stop - rows.start
        return block

    def find_candidates(
        self, anchors: VariantBlock, anchor_keys: PairKeys, partners: VariantBlock, partner_keys: PairKeys
    ) -> Iterator[Candidates]:
        """Yield the candidates among the searched pairs, each once, as rows of the two blocks."""
        xp, side = self.xp, self.chunk_sizes.product_side
        for rows in iter_slices(anchors.standardized.shape[0], side):
            first, first_keys = _slice_rows(anchors, rows), _slice_rows(anchor_keys, rows)
            weighted = first.standardized * self.trait.score_weights
            for columns in iter_slices(partners.standardized.shape[0], side):
                second, second_keys = _slice_rows(partners, columns), _slice_rows(partner_keys, columns)
                if bool(xp.max(second_keys.ranks) <= xp.min(first_keys.ranks)):
                    continue
                found = self._search_product(weighted, first, first_keys, second, second_keys)
                yield found._replace(
                    anchor_rows=found.anchor_rows + rows.start,
                    partner_rows=found.partner_rows + columns.start,
                )

    def _search_product(
        self,
        weighted: Array,
        first: VariantBlock,
        first_keys: PairKeys,
        second: VariantBlock,
        second_keys: PairKeys,
    ) -> Candidates:
        """Return the candidates among all pairs of two blocks. `weighted` is the anchors' r·u / √n."""
        xp, split, low_joint_count = self.xp, self.trait.positive_count, 0
        # Splitting the product by the sign of r gives an estimate of each correlation at no extra cost.
        positive = weighted[:, :split] @ second.standardized[:, :split].T
        negative = weighted[:, split:] @ second.standardized[:, split:].T
        is_candidate = xp.empty(positive.shape, dtype=xp.bool)
        for rows in iter_slices(positive.shape[0], self.chunk_sizes.elementwise_size // positive.shape[1]):
            moments = [VariantMoments(*(field[rows][:, None] for field in first.moments)), second.moments]
            if not self.trait.covariate_count:  # Scalars save several passes over the pairs.
                moments = [part._replace(structure=0.0, covariate_product=0.0) for part in moments]
            is_candidate[rows, :] = self._apply_margin(
                positive[rows, :], negative[rows, :], moments[0], moments[1]
            )

        is_low_joint = self._find_low_joint(first, second)
        if is_low_joint is not None:
            is_searched = self._is_searched(map_fields(lambda field: field[:, None], first_keys), second_keys)
            low_joint_count = int(xp.count_nonzero(is_low_joint & is_searched))
            is_candidate &= ~is_low_joint

        (indices,) = xp.nonzero(xp.reshape(is_candidate, (-1,)))
        pairs = PairBatch(first, second, indices // positive.shape[1], indices % positive.shape[1])
        pairs = pairs.select_pairs(self._is_searched(*self._gather_fields(pairs, first_keys, second_keys)))
        first_tier_count = pairs.rows.shape[0]
        if first_tier_count:
            pairs = self._refine_candidates(pairs, positive, negative)
        return Candidates(pairs.rows, pairs.columns, low_joint_count, first_tier_count)

    def _apply_margin(
        self,
        positive: Array,
        negative: Array,
        first: VariantMoments,
        second: VariantMoments,
        product_variance: Array | None = None,
    ) -> Array:
        correlation = self.trait.positive_multiplier * positive + self.trait.negative_multiplier * negative
        is_known = product_variance is not None
        min_score = compute_min_score(
            correlation, first, second, self.cohort, 0.0, product_variance if is_known else 1.0, is_known
        )
        return ~(abs(positive + negative) < min_score)  # NaN passes.

    def _gather_fields(self, pairs: PairBatch, first: Any, second: Any) -> tuple[Any, Any]:
        """Return named tuples of per-anchor and per-partner arrays with one element for each pair."""
        return (
            map_fields(lambda field: self.xp.take(field, pairs.rows), first),
            map_fields(lambda field: self.xp.take(field, pairs.columns), second),
        )

    def _refine_candidates(self, pairs: PairBatch, positive: Array, negative: Array) -> PairBatch:
        """Return the pairs that pass the second tier, given the first tier's matrix products."""
        xp, trait, size = self.xp, self.trait, self.chunk_sizes.elementwise_size
        width = len(COLUMN_PAIRS) + (len(COLUMN_TERMS) + 1) * (1 + trait.covariate_count)  # Of `PairSums`.
        pair_count, max_pair_count = pairs.rows.shape[0], MAX_SUMS_FACTOR * size // width
        block_cost = count_matrix_products(trait, pairs) * math.prod(positive.shape)
        if block_cost < PAIR_SUMS_COST * min(pair_count, max_pair_count):
            sum_samples, chunk_size = sum_by_block, BLOCK_CHUNK_FACTOR * size
        else:
            sum_samples, chunk_size = sum_by_pair, 2 * size
            variances = xp.maximum(compute_product_variances(trait, pairs, chunk_size), MIN_PRODUCT_VARIANCE)
            moments = self._gather_fields(pairs, pairs.anchors.moments, pairs.partners.moments)
            indices = pairs.rows, pairs.columns
            pairs = pairs.select_pairs(
                self._apply_margin(positive[indices], negative[indices], *moments, variances)
            )

        masks = [xp.empty((0,), dtype=xp.bool)]
        for batch in map(pairs.select_pairs, iter_slices(pairs.rows.shape[0], max_pair_count)):
            sums = sum_samples(trait, batch, chunk_size)
            masks += [
                select_by_regression(trait, self.cohort, batch.select_pairs(chunk), _slice_rows(sums, chunk))
                for chunk in iter_slices(batch.rows.shape[0], 2 * size // width)
            ]
        return pairs.select_pairs(xp.concat(masks))

    def _is_searched(self, first: PairKeys, second: PairKeys) -> Array:
        is_outside_gap = (second.positions >= first.positions + self.gap) | (
            second.positions <= first.positions - self.gap
        )
        return is_outside_gap & (second.ranks > first.ranks)

    def _find_low_joint(self, first: VariantBlock, second: VariantBlock) -> Array | None:
        """Return a mask (anchors, partners) of the pairs below `min_joint`, or None if there are none.

        Counting stops as soon as every pair has enough joint carriers, which is early for common variants.
        """
        xp, sample_count = self.xp, self.trait.sample_count
        if self.min_joint <= 0:
            return None
        joint_fraction = float(xp.min(first.carrier_fraction) * xp.min(second.carrier_fraction))
        step = (self.min_joint + 6 * self.min_joint**0.5) / max(joint_fraction, 1 / sample_count)
        max_step = BLOCK_CHUNK_FACTOR * self.chunk_sizes.elementwise_size // self.chunk_sizes.product_side
        counts, start = 0.0, 0
        while start < sample_count:
            samples = slice(start, min(start + int(min(step, max_step)), sample_count))
            left, right = (xp.astype(block.is_carrier[:, samples], xp.float32) for block in (first, second))
            counts += left @ right.T
            if float(xp.min(counts)) >= self.min_joint:
                return None
            start, step = samples.stop, max(step / 2, samples.stop / 4)
        return counts < self.min_joint
