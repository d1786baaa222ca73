"""Anchors encoded as chunks: up to 15 samples with one genotype and nearly the same residual.

The samples of a chunk share one quantized residual, so the count of a partner's carriers in each chunk gives
both the cell counts and the residual sums. The anchor's reference genotype has no chunks, because its cells
follow by subtraction. Quantization is the only approximation in a table, and each anchor records its error.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxg_cli.pairs.prefilter.bit_plane.panels import LANE_COUNT
from gxg_cli.pairs.prefilter.bit_plane.profiles import TraitProfile
from gxg_cli.runtime.jit import compile_vector_kernel

CHUNK_SIZE = 15  # The largest 4-bit count.
# A chunk holds its samples' offsets in a plane, then its quantized values, then a bound of the absolute sums
# over all chunks up to this one.
CHUNK_RESIDUAL, CHUNK_WEIGHT, CHUNK_CUMULATIVE_BOUND, CHUNK_FIELD_COUNT = range(CHUNK_SIZE, CHUNK_SIZE + 4)
GROUP_COUNT = 3  # The two genotypes other than the reference, and the missing calls.
MAX_RESIDUAL_RANGE, MAX_WEIGHT_RANGE = 0.36, 0.25  # Within one chunk.
MIN_RESIDUAL_STEP, MIN_WEIGHT_STEP, SQUARED_RESIDUAL_STEP = 1 / 16, 1 / 32, 1 / 4
MAX_STEP_COUNT = 2000  # The sum over a chunk then fits in 16 bits.
RESIDUAL_MEAN, RESIDUAL_VARIANCE, WEIGHT_MEAN, WEIGHT_VARIANCE = range(4)  # As in `QuantizationErrors`.


class ResidualQuantization(NamedTuple):
    """The residuals and table weights in increasing order of residual, and their quantization grids."""

    order: NDArray[np.uint32]
    residuals: NDArray[np.float64]
    weights: NDArray[np.float64]
    residual_origin: float
    weight_origin: float
    residual_step: float
    weight_step: float
    max_weight_range: float
    max_chunk_count: int  # Of one anchor.

    @classmethod
    def from_trait(cls, trait: TraitProfile) -> ResidualQuantization:
        """Return the quantization of `trait`."""
        order = np.argsort(trait.residuals, kind="stable")
        residuals, weights = trait.residuals[order], trait.table_weights[order]
        residual_range = np.ptp(residuals)
        residual_step = max(MIN_RESIDUAL_STEP, residual_range / MAX_STEP_COUNT)
        weight_step, max_weight_range = SQUARED_RESIDUAL_STEP, np.inf
        if trait.is_binary:  # Without covariates, cases and controls then lie exactly on the grid.
            residual_step = residual_range / max(1, residual_range // residual_step)
            weight_step = max(MIN_WEIGHT_STEP, np.ptp(weights) / MAX_STEP_COUNT)
            max_weight_range = MAX_WEIGHT_RANGE
        split_count = residual_range / MAX_RESIDUAL_RANGE + np.abs(np.diff(weights)).sum() / max_weight_range
        median_rank = len(order) // 2
        grids = residuals[median_rank], weights[median_rank], residual_step, weight_step, max_weight_range
        max_chunk_count = len(order) // CHUNK_SIZE + GROUP_COUNT * (int(split_count) + 2)
        return cls(order.astype(np.uint32), residuals, weights, *grids, max_chunk_count)


class AnchorChunks(NamedTuple):
    """The output of `build_anchor_chunks`."""

    chunks: NDArray[np.int32]  # (chunks, CHUNK_FIELD_COUNT). Unused offsets refer to a plane's row of zeros.
    group_starts: NDArray[np.int64]  # (anchors · GROUP_COUNT + 1,): the first chunk of each group.
    errors: NDArray[np.float32]  # (anchors, 4, GROUP_COUNT).

    @classmethod
    def allocate_arrays(cls, anchor_count: int, quantization: ResidualQuantization) -> AnchorChunks:
        """Return uninitialized arrays for up to `anchor_count` anchors."""
        return cls(
            np.empty((anchor_count * quantization.max_chunk_count, CHUNK_FIELD_COUNT), dtype=np.int32),
            np.zeros(anchor_count * GROUP_COUNT + 1, dtype=np.int64),
            np.empty((anchor_count, 4, GROUP_COUNT), dtype=np.float32),
        )


@compile_vector_kernel
def build_anchor_chunks(
    calls: NDArray[np.int8],
    has_heterozygous_reference: NDArray[np.bool_],
    quantization: ResidualQuantization,
    group_ranks: NDArray[np.uint32],
    output: AnchorChunks,
) -> None:
    """Encode `calls` (anchors, samples). `group_ranks` (GROUP_COUNT, samples + 1) is scratch space."""
    sample_count, residuals, weights = calls.shape[1], quantization.residuals, quantization.weights
    chunks, group_starts, errors = output
    chunk = cumulative_bound = 0
    for anchor in range(len(calls)):
        first_genotype = 0 if has_heterozygous_reference[anchor] else 1
        first_count = homozygous_count = missing_count = np.uintp(0)
        for rank in range(sample_count):
            call = calls[anchor, quantization.order[rank]]
            group_ranks[0, first_count] = group_ranks[1, homozygous_count] = rank
            group_ranks[2, missing_count] = rank
            first_count += np.uintp(call == first_genotype)
            homozygous_count += np.uintp(call == 2)
            missing_count += np.uintp(call < 0)

        for group in range(GROUP_COUNT):
            count = np.intp((first_count, homozygous_count, missing_count)[group])
            start, residual_error_sum, weight_error_sum, weight_error_squares = 0, 0.0, 0.0, 0.0
            residual_error_squares = tail_total = tail_error_sum = tail_error_squares = 0.0
            while start < count:
                first_rank, size, residual_sum, weight_sum = group_ranks[group, start], 0, 0.0, 0.0
                while size < CHUNK_SIZE and start + size < count:
                    rank = group_ranks[group, start + size]
                    if residuals[rank] - residuals[first_rank] > MAX_RESIDUAL_RANGE:
                        break
                    if abs(weights[rank] - weights[first_rank]) > quantization.max_weight_range:
                        break
                    chunks[chunk, size] = rank * LANE_COUNT
                    residual_sum, weight_sum = residual_sum + residuals[rank], weight_sum + weights[rank]
                    size += 1
                for index in range(size, CHUNK_SIZE):
                    chunks[chunk, index] = sample_count * LANE_COUNT
                residual = np.rint(
                    (residual_sum / size - quantization.residual_origin) / quantization.residual_step
                )
                weight = np.rint((weight_sum / size - quantization.weight_origin) / quantization.weight_step)
                cumulative_bound += size * int(abs(residual) if abs(residual) > abs(weight) else abs(weight))
                chunks[chunk, CHUNK_RESIDUAL], chunks[chunk, CHUNK_WEIGHT] = residual, weight
                chunks[chunk, CHUNK_CUMULATIVE_BOUND] = cumulative_bound
                # Significant pairs depend mostly on the tails, where the errors are largest.
                tail_factor = 1.0 + (residual_sum / size) ** 2
                for index in range(start, start + size):
                    rank = group_ranks[group, index]
                    residual_error = residuals[rank] - residual * quantization.residual_step
                    weight_error = weights[rank] - weight * quantization.weight_step
                    residual_error_sum += residual_error
                    residual_error_squares += residual_error**2
                    tail_error_sum += tail_factor * residual_error
                    tail_error_squares += tail_factor * residual_error**2
                    weight_error_sum += weight_error
                    weight_error_squares += weight_error**2
                tail_total += tail_factor * size
                start, chunk = start + size, chunk + 1
            group_starts[anchor * GROUP_COUNT + group + 1] = chunk
            inverse_count, inverse_total = (1 / count, 1 / tail_total) if count else (0.0, 0.0)
            mean, weight_mean = residual_error_sum * inverse_count, weight_error_sum * inverse_count
            tail_variance = (tail_error_squares - 2 * mean * tail_error_sum) * inverse_total + mean**2
            # One outlier can dominate `tail_variance`, and its own error can be near the mean.
            variance = residual_error_squares * inverse_count - mean**2
            variance = tail_variance if tail_variance > variance else variance
            errors[anchor, RESIDUAL_MEAN, group], errors[anchor, WEIGHT_MEAN, group] = mean, weight_mean
            # `abs` only corrects rounding errors.
            errors[anchor, RESIDUAL_VARIANCE, group] = abs(variance)
            errors[anchor, WEIGHT_VARIANCE, group] = abs(
                weight_error_squares * inverse_count - weight_mean**2
            )
