"""Numba kernels that compare a panel of scores with each gene pair's limit. See prefilter.py."""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.gene_pairs.projection import Rows
from gxg_cli.runtime.jit import compile_vector_kernel

# The first tier's lower bounds on variance, relative to the mean over a gene pair's tag products.
MIN_TAG_VARIANCE_RATIO = 0.4
MIN_COMPONENT_VARIANCE_RATIO = 0.6

# The scores, the index of their first column among the second vectors, and each side's vectors and starts.
type ScorePanel = tuple[Rows, int, Rows, NDArray[np.intp], Rows, NDArray[np.intp]]
# Per sample: squared residuals and classical variances. Per gene pair: a factor on the latter, and the mean
# variance of a product's score.
type VarianceTerms = tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.float32], NDArray[np.float32]]


@compile_vector_kernel
def _compute_score_variance(
    first: NDArray[np.float32], second: NDArray[np.float32], terms: VarianceTerms, classical_factor: float
) -> float:
    """Return the larger of the sandwich and the classical variance of the score of `first`∘`second`."""
    squares, variances = terms[0], terms[1]
    sandwich = classical = np.float32(1e-30)
    for sample in range(len(first)):
        product = first[sample] * second[sample]
        sandwich += product * product * squares[sample]
        classical += product * product * variances[sample]
    return max(float(sandwich), classical_factor * float(classical))


@compile_vector_kernel
def flag_tag_pairs(
    panel: ScorePanel,
    terms: VarianceTerms,
    limits: NDArray[np.float64],
    is_pair: NDArray[np.bool_],
    is_candidate: NDArray[np.bool_],
) -> None:
    """Set `is_candidate` for the pairs in which any product's z² reaches `limits`."""
    scores, offset, first, first_starts, second, second_starts = panel
    for gene in range(limits.shape[0]):
        for partner in range(limits.shape[1]):
            if not is_pair[gene, partner]:
                continue
            limit = limits[gene, partner]
            min_square = MIN_TAG_VARIANCE_RATIO * terms[3][gene, partner] * limit
            for row in range(first_starts[gene], first_starts[gene + 1]):
                for column in range(second_starts[partner], second_starts[partner + 1]):
                    square = scores[row - first_starts[0], column - offset] ** 2
                    if square >= min_square and not is_candidate[gene, partner]:
                        variance = _compute_score_variance(
                            first[row], second[column], terms, terms[2][gene, partner]
                        )
                        is_candidate[gene, partner] = square >= limit * variance


@compile_vector_kernel
def flag_component_sums(
    panel: ScorePanel,
    weights: tuple[NDArray[np.float64], NDArray[np.float64]],
    terms: VarianceTerms,
    limits: NDArray[np.float64],
    is_pair: NDArray[np.bool_],
    is_candidate: NDArray[np.bool_],
) -> None:
    """Set `is_candidate` for the pairs whose weighted sum of z² reaches `limits`."""
    scores, offset, first, first_starts, second, second_starts = panel
    for gene in range(limits.shape[0]):
        for partner in range(limits.shape[1]):
            if not is_pair[gene, partner] or is_candidate[gene, partner]:
                continue
            for is_second_tier in (False, True):
                total, variance = 0.0, MIN_COMPONENT_VARIANCE_RATIO * terms[3][gene, partner]
                for row in range(first_starts[gene], first_starts[gene + 1]):
                    for column in range(second_starts[partner], second_starts[partner + 1]):
                        if is_second_tier:
                            variance = _compute_score_variance(
                                first[row], second[column], terms, terms[2][gene, partner]
                            )
                        square = scores[row - first_starts[0], column - offset] ** 2
                        total += weights[0][row] * weights[1][column] * square / variance
                if total < limits[gene, partner]:
                    break
                is_candidate[gene, partner] = is_second_tier
