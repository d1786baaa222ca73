"""The kernel that computes the score S = Σ r·u·v / √n of each pair by table look-up, and applies the margin.

For a strip of partners, r·v is rounded to int8. For each group of five slots, a table holds the 243 possible
sums Σ(x - 1)·r·v, and the five genotypes x of an anchor form its index. Many anchors share each table.
The sums are exact in the rounded values, whose scale is chosen so that no block can overflow.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxg_cli.pairs.prefilter.lookup.layout import (
    BLOCK_GROUP_COUNT,
    BLOCK_SIZE,
    GROUP_SIZE,
    MAX_SEGMENT_BLOCK_COUNT,
    SampleLayout,
)
from gxg_cli.pairs.prefilter.lookup.moments import FEATURE_COUNT, VariantFeatures, compute_pair_limits
from gxg_cli.pairs.prefilter.matrix.margin import CohortMoments
from gxg_cli.pairs.prefilter.search_keys import SearchKeys, is_pair_searched
from gxg_cli.pairs.prefilter.transposition import STRIP_SIZE
from gxg_cli.runtime.jit import compile_kernel
from gxg_cli.runtime.simd import (
    FLOAT_LANE_COUNT,
    Buffer,
    Value,
    Variable,
    allocate_aligned_zeros,
    compile_vector_function,
    compute_maximum,
    execute_if,
    iter_range,
    iter_set_bits,
    iter_until_false,
    make_zeros,
    select_values,
)

TABLE_SIZE = 3**GROUP_SIZE * STRIP_SIZE
STRIP_CODE_COUNT = BLOCK_GROUP_COUNT * STRIP_SIZE  # The table indices of one strip of anchors in one block.
MAX_BLOCK_SUM, TARGET_BLOCK_SUM = 127, 116  # Of |rounded value|. Rounding adds to the target.
MAX_SURVIVOR_COUNT = 1 << 15  # The kernel returns after the strip in which it exceeds this.


class EncodedAnchors(NamedTuple):
    """Anchors, padded to whole strips."""

    codes: Any  # uint8 (blocks, strips, BLOCK_GROUP_COUNT, STRIP_SIZE): the table indices.
    features: Any  # (anchors, FEATURE_COUNT).
    keys: SearchKeys


class PartnerStrips(NamedTuple):
    """Partners, padded to whole strips."""

    calls: Any  # The result of `transpose_calls`.
    features: Any  # (strips, FEATURE_COUNT, STRIP_SIZE).
    keys: SearchKeys
    anchor_counts: Any  # (strips,): later anchors have no pair with the strip.


class ScoreParameters(NamedTuple):
    """The arguments that are constant in a scan."""

    layout: SampleLayout
    cohort: CohortMoments
    min_joint_fraction: Any
    gap_bp: Any


class ScoreBuffers(NamedTuple):
    """The scratch space and the output of the kernel."""

    gathered: Any  # (slots of a segment, STRIP_SIZE): the calls.
    rounded: Any  # The same shape.
    tables: Any  # (BLOCK_GROUP_COUNT, TABLE_SIZE).
    sums: Any  # (segments, anchors, STRIP_SIZE).
    steps: Any  # (segments, 2, STRIP_SIZE): the rounding step of r·v/√n, and Σ r·v/√n after rounding.
    rounding_variances: Any  # (STRIP_SIZE,).
    survivors: Any  # (capacity, 2): the indices of an anchor and a partner.
    survivor_count: Any  # (1,).

    @classmethod
    def allocate_arrays(cls, layout: SampleLayout, anchor_count: int) -> ScoreBuffers:
        """Return the buffers for up to `anchor_count` anchors."""
        segment_count = len(layout.correlation_multipliers)
        return cls(
            gathered=allocate_aligned_zeros((MAX_SEGMENT_BLOCK_COUNT * BLOCK_SIZE, STRIP_SIZE), np.int8),
            rounded=allocate_aligned_zeros((MAX_SEGMENT_BLOCK_COUNT * BLOCK_SIZE, STRIP_SIZE), np.int8),
            tables=allocate_aligned_zeros((BLOCK_GROUP_COUNT, TABLE_SIZE), np.int8),
            sums=allocate_aligned_zeros(
                (segment_count, anchor_count + -anchor_count % STRIP_SIZE, STRIP_SIZE), np.int16
            ),
            steps=allocate_aligned_zeros((segment_count, 2, STRIP_SIZE), np.float32),
            rounding_variances=allocate_aligned_zeros((STRIP_SIZE,), np.float32),
            survivors=np.empty((MAX_SURVIVOR_COUNT + anchor_count * STRIP_SIZE, 2), dtype=np.int64),
            survivor_count=np.zeros(1, dtype=np.int64),
        )


@compile_vector_function
def _encode_block(
    calls: Buffer,
    call_offset: Value,
    imputed: Buffer,
    strip: Value,
    samples: Buffer,
    block: Value,
    codes: Buffer,
    code_offset: Value,
) -> None:
    replacement = imputed.load_vector(strip * STRIP_SIZE, STRIP_SIZE)
    for group in iter_range(0, BLOCK_GROUP_COUNT):
        code = make_zeros(np.int8, STRIP_SIZE)
        for digit in reversed(range(GROUP_SIZE)):
            sample = samples[block * BLOCK_SIZE + group * GROUP_SIZE + digit]
            genotypes = calls.load_vector(call_offset + sample * STRIP_SIZE, STRIP_SIZE)
            code = 3 * code + select_values(genotypes < 0, replacement, genotypes)
        codes.store_vector(code_offset + group * STRIP_SIZE, code)


@compile_kernel
def encode_anchor_strips(
    calls: NDArray[np.int8],
    imputed: NDArray[np.int8],
    samples: NDArray[np.int32],
    first_strip: int,
    codes: NDArray[np.uint8],
) -> None:
    """Write the table indices of the strips `calls` to `EncodedAnchors.codes`, from `first_strip` on."""
    for strip in range(len(calls)):
        for block in range(len(codes)):
            code_offset = (block * codes.shape[1] + first_strip + strip) * STRIP_CODE_COUNT
            _encode_block(
                calls, strip * calls.shape[1] * STRIP_SIZE, imputed, strip, samples, block, codes, code_offset
            )


def _load_partner_features(partners: PartnerStrips, strip: Value, lane: Value) -> VariantFeatures:
    features = partners.features + (strip * FEATURE_COUNT * STRIP_SIZE + lane)
    vectors = [features.load_vector(field * STRIP_SIZE, FLOAT_LANE_COUNT) for field in range(FEATURE_COUNT)]
    return VariantFeatures.from_array(np.array(vectors))


@compile_vector_function
def _round_segment(
    partners: PartnerStrips,
    strip: Value,
    row_count: Value,
    layout: SampleLayout,
    segment: Value,
    buffers: ScoreBuffers,
) -> None:
    """Fill `buffers.rounded` and the segment's `buffers.steps`."""
    start, stop = (layout.segment_starts[segment + index] * BLOCK_SIZE for index in range(2))
    calls = partners.calls + strip * row_count * STRIP_SIZE
    for slot in iter_range(start, stop):  # Gather once, so that the passes below read sequentially.
        genotypes = calls.load_vector(layout.samples[slot] * STRIP_SIZE, STRIP_SIZE)
        buffers.gathered.store_vector((slot - start) * STRIP_SIZE, genotypes)
    for lane in iter_range(0, STRIP_SIZE, FLOAT_LANE_COUNT):
        partner = _load_partner_features(partners, strip, lane)

        def iter_products(block_start: Value, lane: Value = lane, mean: Value = partner.mean) -> Any:
            for slot in iter_range(block_start, block_start + BLOCK_SIZE):
                offset = (slot - start) * STRIP_SIZE + lane
                genotypes = buffers.gathered.load_vector(offset, FLOAT_LANE_COUNT).astype(np.float32)
                yield (
                    slot,
                    offset,
                    select_values(genotypes < 0, 0.0, (genotypes - mean) * layout.residuals[slot]),
                )

        largest = Variable(make_zeros(np.float32, FLOAT_LANE_COUNT) + 1e-20)
        for block_start in iter_range(start, stop, BLOCK_SIZE):
            block_sum = Variable(make_zeros(np.float32, FLOAT_LANE_COUNT))
            for _, _, products in iter_products(block_start):
                block_sum.value += abs(products)
            largest.value = compute_maximum(largest.value, block_sum.value)

        scale, total = (
            Variable(TARGET_BLOCK_SUM / largest.value),
            Variable(make_zeros(np.int32, FLOAT_LANE_COUNT)),
        )
        for is_repeated in iter_until_false():
            total.value, is_overflow = make_zeros(np.int32), Variable(scale.value < 0)
            for block_start in iter_range(start, stop, BLOCK_SIZE):
                block_sum = Variable(make_zeros(np.int32, FLOAT_LANE_COUNT))
                for slot, offset, products in iter_products(block_start):
                    rounded = math.floor(products * scale.value + layout.dithers[slot]).astype(np.int32)
                    buffers.rounded.store_vector(offset, rounded)
                    block_sum.value += abs(rounded)
                    total.value += rounded
                is_overflow.value |= block_sum.value > MAX_BLOCK_SUM
            scale.value *= select_values(is_overflow.value, TARGET_BLOCK_SUM / MAX_BLOCK_SUM, 1.0)
            is_repeated.value = is_overflow.value.pack_bits() != 0
        steps, step = buffers.steps + (2 * segment * STRIP_SIZE + lane), partner.inverse_sd / scale.value
        steps.store_vector(0, step)
        steps.store_vector(STRIP_SIZE, step * total.value)


@compile_vector_function
def _build_tables(rounded: Buffer, block_index: Value, tables: Buffer) -> None:
    for group in iter_range(0, BLOCK_GROUP_COUNT):
        source = rounded + (block_index * BLOCK_SIZE + group * GROUP_SIZE) * STRIP_SIZE
        terms = [source.load_vector(digit * STRIP_SIZE, STRIP_SIZE) for digit in range(GROUP_SIZE)]
        row_offset = Variable(group * TABLE_SIZE)

        def store_rows(
            partial_sum: Value, digit: int, terms: list[Value] = terms, offset: Variable = row_offset
        ) -> None:
            if digit < 0:
                tables.store_vector(offset.value, partial_sum)
                offset.value += STRIP_SIZE
                return
            current = Variable(partial_sum - terms[digit])
            for _ in iter_range(0, 3):
                store_rows(current.value, digit - 1)
                current.value += terms[digit]

        store_rows(make_zeros(np.int8, STRIP_SIZE), GROUP_SIZE - 1)


@compile_vector_function
def _add_table_rows(
    codes: Buffer,
    code_offset: Value,
    anchor_count: Value,
    tables: Buffer,
    sums: Buffer,
    sum_offset: Value,
    is_first: Value,
) -> None:
    for first in iter_range(0, anchor_count, STRIP_SIZE):
        strip_codes = codes + (code_offset + first * BLOCK_GROUP_COUNT)
        for lane in iter_range(0, STRIP_SIZE):
            rows = (
                tables.load_vector(
                    group * TABLE_SIZE + strip_codes[group * STRIP_SIZE + lane] * STRIP_SIZE, STRIP_SIZE
                )
                for group in range(BLOCK_GROUP_COUNT)
            )
            block_sum, offset = (
                sum(rows, make_zeros(np.int8, STRIP_SIZE)),
                sum_offset + (first + lane) * STRIP_SIZE,
            )
            previous = select_values(is_first, 0, sums.load_vector(offset, STRIP_SIZE))
            sums.store_vector(offset, previous + block_sum.astype(np.int16))


@compile_vector_function
def _select_survivors(
    anchors: EncodedAnchors,
    partners: PartnerStrips,
    strip: Value,
    segment_count: Value,
    segment_stride: Value,
    parameters: ScoreParameters,
    buffers: ScoreBuffers,
    is_binary: bool,
) -> None:
    """Append the pairs of a strip that the margin cannot reject to `buffers.survivors`."""
    layout = parameters.layout
    rounding_variance = Variable(make_zeros(np.float32, STRIP_SIZE))
    for segment in iter_range(0, segment_count):  # Hoeffding's bound for errors with a range of one step.
        slot_count = (layout.segment_starts[segment + 1] - layout.segment_starts[segment]) * BLOCK_SIZE
        rounding_variance.value += (
            0.25 * slot_count * buffers.steps.load_vector(2 * segment * STRIP_SIZE, STRIP_SIZE) ** 2
        )
    buffers.rounding_variances.store_vector(0, rounding_variance.value)

    for index in iter_range(0, partners.anchor_counts[strip]):
        anchor = VariantFeatures.from_array(
            np.array([anchors.features[index * FEATURE_COUNT + field] for field in range(FEATURE_COUNT)])
        )
        for lane in iter_range(0, STRIP_SIZE, FLOAT_LANE_COUNT):
            score, correlation = (Variable(make_zeros(np.float32, FLOAT_LANE_COUNT)) for _ in range(2))
            for segment in iter_range(0, segment_count):
                sums = buffers.sums + (segment * segment_stride + index * STRIP_SIZE + lane)
                step, total = (
                    buffers.steps.load_vector((2 * segment + row) * STRIP_SIZE + lane, FLOAT_LANE_COUNT)
                    for row in range(2)
                )
                segment_score = step * sums.load_vector(0, FLOAT_LANE_COUNT) + (1 - anchor.mean) * total
                score.value += segment_score
                correlation.value += segment_score * layout.correlation_multipliers[segment]
            min_score, has_enough_carriers = compute_pair_limits(
                correlation.value * anchor.inverse_sd,
                anchor,
                _load_partner_features(partners, strip, lane),
                parameters.cohort._replace(is_binary=is_binary),
                buffers.rounding_variances.load_vector(lane, FLOAT_LANE_COUNT),
                parameters.min_joint_fraction,
            )
            is_survivor = ~((abs(score.value) * anchor.inverse_sd < min_score) & has_enough_carriers)
            with execute_if(is_survivor.pack_bits() != 0):
                partner = strip * STRIP_SIZE + lane
                is_survivor &= is_pair_searched(
                    SearchKeys(*(keys[index] for keys in anchors.keys)),
                    SearchKeys(*(keys.load_vector(partner, FLOAT_LANE_COUNT) for keys in partners.keys)),
                    parameters.gap_bp,
                )
                for bit in iter_set_bits(is_survivor.pack_bits()):
                    survivor = buffers.survivors + 2 * buffers.survivor_count[0]
                    survivor[0], survivor[1] = index, partner + bit
                    buffers.survivor_count[0] += 1


@cache
def build_score_kernel(is_binary: bool) -> Callable[..., int]:
    """Return the kernel that fills `buffers.survivors` from `first_strip` on, and returns the next strip."""

    def search_strips(
        anchors: EncodedAnchors,
        partners: PartnerStrips,
        first_strip: int,
        parameters: ScoreParameters,
        buffers: ScoreBuffers,
    ) -> int:
        segment_starts, codes = parameters.layout.segment_starts, anchors.codes
        rounded, tables, sums = buffers.rounded, buffers.tables, buffers.sums
        segment_stride = sums.shape[1] * STRIP_SIZE
        buffers.survivor_count[0] = 0
        for strip in range(first_strip, len(partners.calls)):
            if buffers.survivor_count[0] > MAX_SURVIVOR_COUNT:
                return strip
            anchor_count = partners.anchor_counts[strip]
            if anchor_count == 0:
                continue
            for segment in range(len(sums)):
                _round_segment(partners, strip, partners.calls.shape[1], parameters.layout, segment, buffers)
                first_block = segment_starts[segment]
                for block in range(first_block, segment_starts[segment + 1]):
                    _build_tables(rounded, block - first_block, tables)
                    code_offset = block * codes.shape[1] * STRIP_CODE_COUNT
                    _add_table_rows(
                        codes,
                        code_offset,
                        anchor_count,
                        tables,
                        sums,
                        segment * segment_stride,
                        block == first_block,
                    )
            _select_survivors(
                anchors, partners, strip, len(sums), segment_stride, parameters, buffers, is_binary
            )
        return len(partners.calls)

    return compile_kernel(search_strips)
