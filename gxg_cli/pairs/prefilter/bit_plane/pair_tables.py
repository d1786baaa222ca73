"""The bound for listed pairs, whose 3×3 tables are computed one pair at a time.

A variant is two bit vectors, the low and the high bits of its calls; both are set for a missing call. The
samples of a 64-bit word share one quantized residual and weight, so one population count times a packed
multiplier gives a word's contribution to a cell's count and to both of its sums.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxg_cli.pairs.prefilter.bit_plane.bound import (
    BoundKind,
    BoundThresholds,
    GroupTotals,
    QuantizationErrors,
    RobustInputs,
    can_reach_threshold,
    complete_table,
    has_few_joint_carriers,
)
from gxg_cli.pairs.prefilter.bit_plane.profiles import (
    PROFILE_SIZE,
    TraitProfile,
    TraitStatistics,
    VariantProfile,
)
from gxg_cli.pairs.prefilter.transposition import STRIP_SIZE
from gxg_cli.runtime.jit import compile_kernel
from gxg_cli.runtime.simd import (
    FLOAT_LANE_COUNT,
    REGISTER_BYTES,
    WORD_SIZE,
    Buffer,
    Value,
    Variable,
    allocate_aligned,
    compile_vector_function,
    compute_maximum,
    compute_minimum,
    iter_range,
    make_zeros,
    prefetch_range,
)

WORD_LANE_COUNT = REGISTER_BYTES // 8
MAX_VALUE_RANGE = 0.125  # Of the residuals, and of a binary trait's weights, within one word.
# The bit fields of a multiplier hold 1, the residual and the weight. No field overflows in one segment.
FIELD_OFFSETS, FIELD_WIDTHS = (0, 14, 39), (14, 25, 25)
SEGMENT_WORD_COUNT, MAX_STEP_COUNT = 128, 4095
PREFETCH_DISTANCE = 4  # In pairs. The CPU prefetches long rows by itself.
TOTAL_COUNT = 27  # (3 fields, 3 rows, 3 columns).
# A profile, then `QuantizationErrors`. For a quantitative trait, `weights` are the quantized Σr².
FEATURE_COUNT = PROFILE_SIZE + 12
REJECTED, CANDIDATE, LOW_JOINT = range(3)


class EncodedVariants(NamedTuple):
    """Variants in the form that `PairTableFilter.classify_pairs` takes."""

    words: Any  # int64 (variants, 2, words).
    features: Any  # float32 (variants, FEATURE_COUNT).

    @property
    def has_missing(self) -> bool:
        """Whether any of the variants has a missing call."""
        return bool(VariantProfile.from_array(self.features.T[:PROFILE_SIZE]).counts[2].any())


class _Parameters(NamedTuple):
    steps: tuple[Any, ...]  # Of the residuals and the weights.
    weight_total: Any  # Of the quantized weights of all samples.
    is_robust: Any  # Whether the test's variance is at least the HC3 variance.
    covariate_limits: tuple[Any, Any]  # The last two fields of `RobustInputs`.
    trait: TraitStatistics
    thresholds: BoundThresholds


@compile_vector_function
def _pack_strip(
    strips: Buffer,
    strip: Value,
    row_count: Value,
    samples: Buffer,
    byte_count: Value,
    scratch: Buffer,
    output: Buffer,
) -> None:
    calls, output = strips + strip * row_count * STRIP_SIZE, output + strip * STRIP_SIZE * 2 * byte_count
    for byte in iter_range(0, byte_count):
        rows = [calls.load_vector(samples[8 * byte + bit] * STRIP_SIZE, STRIP_SIZE) for bit in range(8)]
        for plane in range(2):
            packed = make_zeros(np.int8, STRIP_SIZE)
            for bit, row in enumerate(rows):
                packed |= ((row & 1 << plane) != 0).astype(np.int8) << bit
            scratch.store_vector(plane * STRIP_SIZE, packed)
        for lane in iter_range(0, STRIP_SIZE):
            for plane in range(2):
                output[(2 * lane + plane) * byte_count + byte] = scratch[plane * STRIP_SIZE + lane]


@compile_kernel
def _pack_words(
    strips: NDArray[np.int8], samples: NDArray[np.int32], scratch: NDArray[np.int8], output: NDArray[np.int8]
) -> None:
    for strip in range(len(strips)):
        _pack_strip(strips, strip, strips.shape[1], samples, len(samples) // 8, scratch, output)


def _load_group_masks(words: Buffer, offset: Value, word_count: Value, has_missing: bool) -> list[Value]:
    low, high = (words.load_vector(start + offset, WORD_LANE_COUNT) for start in (0, word_count))
    return [low & ~high, high & ~low, low & high] if has_missing else [low, high]


@compile_vector_function
def _tabulate_pair(
    anchors: Buffer,
    anchor: Value,
    partners: Buffer,
    partner: Value,
    multipliers: Buffer,
    word_count: Value,
    totals: Buffer,
    pair: Value,
    has_missing: bool,
) -> None:
    anchors, partners = anchors + anchor * 2 * word_count, partners + partner * 2 * word_count
    lane = pair & FLOAT_LANE_COUNT - 1
    totals += (pair - lane) * TOTAL_COUNT + lane
    for start in iter_range(0, word_count, SEGMENT_WORD_COUNT):
        cells = {
            index: Variable(make_zeros(np.int64, WORD_LANE_COUNT))
            for index in (range(9) if has_missing else (0, 1, 3, 4))
        }
        for word in iter_range(
            start, compute_minimum(start + SEGMENT_WORD_COUNT, word_count), WORD_LANE_COUNT
        ):
            rows, columns = (
                _load_group_masks(words, word, word_count, has_missing) for words in (anchors, partners)
            )
            multiplier = multipliers.load_vector(word, WORD_LANE_COUNT)
            for index, cell in cells.items():
                cell.value += (rows[index // 3] & columns[index % 3]).count_set_bits() * multiplier
        for index, cell in cells.items():
            packed = cell.value.sum_lanes()
            for field, (offset, width) in enumerate(zip(FIELD_OFFSETS, FIELD_WIDTHS, strict=True)):
                totals[(9 * field + index) * FLOAT_LANE_COUNT] += packed >> offset & (1 << width) - 1


@compile_vector_function
def _clear_totals(totals: Buffer, first_pair: Value) -> None:
    totals.store_vector(first_pair * TOTAL_COUNT, make_zeros(np.float32, TOTAL_COUNT * FLOAT_LANE_COUNT))


@compile_kernel
def _tabulate_pairs(
    anchors: NDArray[np.int64],
    anchor_rows: NDArray[np.int64],
    partners: NDArray[np.int64],
    partner_rows: NDArray[np.int64],
    multipliers: NDArray[np.int64],
    has_missing: bool,
    totals: NDArray[np.float32],
) -> None:
    """Fill `totals` (pairs / FLOAT_LANE_COUNT, TOTAL_COUNT, FLOAT_LANE_COUNT)."""
    word_count = len(multipliers)
    for pair in range(len(anchor_rows)):
        if pair % FLOAT_LANE_COUNT == 0:
            _clear_totals(totals, pair)
        if pair + PREFETCH_DISTANCE < len(anchor_rows) and word_count <= SEGMENT_WORD_COUNT:
            prefetch_range(anchors, anchor_rows[pair + PREFETCH_DISTANCE] * 2 * word_count, 2 * word_count)
        anchor, partner = anchor_rows[pair], partner_rows[pair]
        if has_missing:
            _tabulate_pair(anchors, anchor, partners, partner, multipliers, word_count, totals, pair, True)
        else:
            _tabulate_pair(anchors, anchor, partners, partner, multipliers, word_count, totals, pair, False)


def _gather_features(
    features: Buffer, rows: Buffer, field_count: int, scratch: Buffer
) -> NDArray[np.object_]:
    for lane in iter_range(0, FLOAT_LANE_COUNT):
        source = features + rows[lane] * FEATURE_COUNT
        for field in range(field_count):
            scratch[field * FLOAT_LANE_COUNT + lane] = source[field]
    offsets = range(0, field_count * FLOAT_LANE_COUNT, FLOAT_LANE_COUNT)
    return np.array([scratch.load_vector(offset, FLOAT_LANE_COUNT) for offset in offsets])


@compile_vector_function
def _classify_vector(
    pair: Value,
    totals: Buffer,
    features: list[Buffer],
    rows: list[Buffer],
    covariate_r2: Buffer,
    parameters: _Parameters,
    scratch: Buffer,
    outcomes: Buffer,
    *kind: bool,
) -> None:
    anchor_features = _gather_features(features[0], rows[0] + pair, FEATURE_COUNT, scratch)
    anchor = VariantProfile.from_array(anchor_features[:PROFILE_SIZE])
    partner = VariantProfile.from_array(_gather_features(features[1], rows[1] + pair, PROFILE_SIZE, scratch))
    offsets = range(0, TOTAL_COUNT * FLOAT_LANE_COUNT, FLOAT_LANE_COUNT)
    vectors = [totals.load_vector(pair * TOTAL_COUNT + offset, FLOAT_LANE_COUNT) for offset in offsets]
    counts, sums, weights = np.array(vectors).reshape(3, 3, 3)
    sums, weights = sums * parameters.steps[0], weights * parameters.steps[1]
    robust = None
    if not any(kind):
        squares = complete_table(weights, anchor.weights, partner.weights, parameters.weight_total)
        robust = RobustInputs(squares * parameters.is_robust, *parameters.covariate_limits)
    remaining_r2 = covariate_r2.load_vector(pair, FLOAT_LANE_COUNT) - partner.covariate_r2
    has_heterozygous_reference = make_zeros(np.int32) != 0
    is_low_joint = has_few_joint_carriers(counts, has_heterozygous_reference, partner, parameters.thresholds)
    is_candidate = ~is_low_joint & can_reach_threshold(
        GroupTotals(counts, sums, weights),
        anchor._replace(covariate_r2=compute_maximum(anchor.covariate_r2, remaining_r2)),
        has_heterozygous_reference,
        QuantizationErrors(*anchor_features[PROFILE_SIZE:].reshape(4, 3)),
        partner,
        parameters.trait,
        parameters.thresholds,
        BoundKind(*kind),
        robust,
    )
    outcomes.store_vector(
        pair, is_candidate.astype(np.int8) * CANDIDATE + is_low_joint.astype(np.int8) * LOW_JOINT
    )


@cache
def _build_classifier(kind: BoundKind) -> Callable[..., None]:
    is_genotypic, is_additive, is_binary = kind

    def classify_tables(
        totals: NDArray[np.float32],
        features: tuple[NDArray[np.float32], ...],
        rows: tuple[NDArray[np.int64], ...],
        covariate_r2: NDArray[np.float32],
        parameters: _Parameters,
        scratch: NDArray[np.float32],
        outcomes: NDArray[np.int8],
    ) -> None:
        for pair in range(0, len(outcomes), FLOAT_LANE_COUNT):
            _classify_vector(
                pair,
                totals,
                features,
                rows,
                covariate_r2,
                parameters,
                scratch,
                outcomes,
                is_genotypic,
                is_additive,
                is_binary,
            )

    return compile_kernel(classify_tables)


def _assign_word_slots(trait: TraitProfile) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the samples in increasing order of residual, and the bit index of each."""
    order = np.argsort(trait.residuals, kind="stable")
    steps = np.maximum(np.diff(trait.residuals[order]), np.abs(np.diff(trait.weights[order])))
    bins = np.cumulative_sum(steps, include_initial=True) // MAX_VALUE_RANGE
    _, bin_starts, bin_sizes = np.unique(bins, return_index=True, return_counts=True)
    slot_starts = np.cumulative_sum(bin_sizes + -bin_sizes % WORD_SIZE, include_initial=True)[:-1]
    return order, np.arange(len(order)) + np.repeat(slot_starts - bin_starts, bin_sizes)


class _WordValues(NamedTuple):
    """Two non-negative quantities for each word, quantized and packed."""

    multipliers: NDArray[np.int64]
    steps: NDArray[np.float64]  # (2,).
    values: NDArray[np.float64]  # (2, words), after quantization.

    @classmethod
    def from_values(cls, values: NDArray[np.float64], round_values: Callable[..., Any]) -> _WordValues:
        steps = values.max(axis=1).clip(1e-12) / (MAX_STEP_COUNT - 1)
        quantized = round_values(values / steps[:, None]).astype(np.int64)
        multipliers = 1 | quantized[0] << FIELD_OFFSETS[1] | quantized[1] << FIELD_OFFSETS[2]
        return cls(multipliers, steps, quantized * steps[:, None])


def _compute_totals(
    anchors: NDArray[np.int64],
    partners: NDArray[np.int64],
    rows: NDArray[np.int64],
    values: _WordValues,
    has_missing: bool,
) -> NDArray[np.float32]:
    """Return the totals, in quantization steps, of the pairs `rows` (2, pairs)."""
    totals = np.empty(
        (-(-rows.shape[1] // FLOAT_LANE_COUNT), TOTAL_COUNT, FLOAT_LANE_COUNT), dtype=np.float32
    )
    _tabulate_pairs(anchors, rows[0], partners, rows[1], values.multipliers, has_missing, totals)
    return totals


def _compute_group_sums(
    words: NDArray[np.int64], values: _WordValues, has_missing: bool
) -> NDArray[np.float64]:
    """Return the sums (2, groups, variants) of `values`: the diagonal of each variant's table with itself."""
    totals = _compute_totals(words, words, np.tile(np.arange(len(words)), (2, 1)), values, has_missing)
    diagonals = totals.reshape(-1, 3, 9, FLOAT_LANE_COUNT)[:, 1:, ::4].transpose(1, 2, 0, 3)
    return diagonals.reshape(2, 3, -1)[:, :, : len(words)] * values.steps[:, None, None]


class PairTableFilter:
    """Applies the bound to listed pairs. It is slower per pair than `BitPlanePrefilter`, and more selective.

    `is_robust` is whether the test's variance is at least the HC3 variance.
    """

    def __init__(
        self, trait: TraitProfile, thresholds: BoundThresholds, kind: BoundKind, is_robust: bool
    ) -> None:
        order, slots = _assign_word_slots(trait)
        words = slots // WORD_SIZE
        self._kind, self._word_count = kind, (words[-1] // WORD_LANE_COUNT + 1) * WORD_LANE_COUNT
        # Unused bits refer to the last row of a strip, which is zero.
        self._samples = np.full(self._word_count * WORD_SIZE, -1, dtype=np.int32)
        self._samples[slots] = order

        def average_by_word(values: NDArray[np.float64]) -> NDArray[np.float64]:
            sizes = np.bincount(words, minlength=self._word_count).clip(1)
            return np.array([np.bincount(words, row, self._word_count) / sizes for row in values])

        residuals = trait.residuals[order]
        values = np.array([residuals - residuals[0], trait.weights[order]])
        word_values = average_by_word(values)
        if not trait.is_binary:
            word_values[1] = 0
            word_values[1, : words[-1] + 1] = np.minimum.reduceat(
                residuals**2, np.unique(words, return_index=True)[1]
            )
        self._values = _WordValues.from_values(word_values, np.floor)
        errors = (values - self._values.values[:, words]) * [[1], [trait.is_binary]]
        # Significant pairs depend mostly on the tails, where the errors are largest.
        tail_factors = np.maximum(1, (1 + residuals**2) / 2)
        self._error_variances = _WordValues.from_values(average_by_word(errors**2 * tail_factors), np.ceil)

        products = trait.weighted_covariates * trait.residuals.astype(np.float32)
        leverages = (trait.weighted_covariates**2).sum(axis=0)
        self._parameters = _Parameters(
            tuple(self._values.steps),
            self._values.values[1, words].sum(),
            float(is_robust),
            (float(np.linalg.eigvalsh(products @ products.T).max(initial=0)), float(leverages.max())),
            trait.statistics,
            thresholds,
        )

    def allocate_variants(self, variant_count: int) -> EncodedVariants:
        """Return uninitialized arrays for `variant_count` variants."""
        words = allocate_aligned((variant_count, 2, self._word_count), np.int64)
        return EncodedVariants(words, np.empty((variant_count, FEATURE_COUNT), dtype=np.float32))

    def encode_strips(self, strips: NDArray[np.int8], profiles: NDArray[np.float32]) -> EncodedVariants:
        """Return the encoding of the result of `transpose_calls`, with the variants' `profiles`."""
        words, features = self.allocate_variants(len(strips) * STRIP_SIZE)
        scratch = np.empty(2 * STRIP_SIZE, dtype=np.int8)
        _pack_words(strips, self._samples % strips.shape[1], scratch, words.view(np.int8))
        words, features = words[: profiles.shape[1]], features[: profiles.shape[1]]
        features[:, :PROFILE_SIZE] = profiles.T
        profile = VariantProfile.from_array(features.T[:PROFILE_SIZE])
        has_missing, counts = bool(profile.counts[2].any()), profile.counts.clip(1)
        sums, weights = _compute_group_sums(words, self._values, has_missing)
        variances = _compute_group_sums(words, self._error_variances, has_missing) / counts
        if not self._kind.is_binary:
            profile.weights[:] = weights
        errors = (
            (profile.sums - sums) / counts,
            variances[0],
            (profile.weights - weights) / counts,
            variances[1],
        )
        features[:, PROFILE_SIZE:] = np.vstack(errors).T
        return EncodedVariants(words, features)

    def classify_pairs(
        self,
        anchors: EncodedVariants,
        partners: EncodedVariants,
        anchor_rows: NDArray[np.int64],
        partner_rows: NDArray[np.int64],
        covariate_r2: NDArray[np.float32] | None = None,
    ) -> tuple[NDArray[np.bool_], int]:
        """Return a mask of the pairs that can reach the threshold, and the count of those below `min_joint`.

        `covariate_r2` is, for each pair, a minimum for the sum of the variants' fields of that name.
        """
        pair_count = len(anchor_rows)
        padded_count = pair_count + -pair_count % FLOAT_LANE_COUNT
        rows, padded_r2 = (
            np.zeros((2, padded_count), dtype=np.int64),
            np.zeros(padded_count, dtype=np.float32),
        )
        rows[0, :pair_count], rows[1, :pair_count] = anchor_rows, partner_rows
        if covariate_r2 is not None:
            padded_r2[:pair_count] = covariate_r2
        has_missing = anchors.has_missing or partners.has_missing
        totals = _compute_totals(anchors.words, partners.words, rows, self._values, has_missing)
        scratch, outcomes = (
            np.empty(FEATURE_COUNT * FLOAT_LANE_COUNT, np.float32),
            np.empty(padded_count, np.int8),
        )
        _build_classifier(self._kind)(
            totals,
            (anchors.features, partners.features),
            tuple(rows),
            padded_r2,
            self._parameters,
            scratch,
            outcomes,
        )
        return outcomes[:pair_count] == CANDIDATE, int(np.count_nonzero(outcomes[:pair_count] == LOW_JOINT))
