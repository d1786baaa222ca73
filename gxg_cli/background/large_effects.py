"""Variants of large effect, as fixed effects of the model whose residual the pair scan tests.

The polygenic model absorbs only the part of a large effect that relatives predict. The remainder is not
linear in the variant, so the main effects of a pair cannot remove it, and it causes false interactions.
"""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.background.call_patterns import average_over_called
from gxg_cli.background.eigendecomposition import iter_tiles
from gxg_cli.background.markers import compute_class_terms
from gxg_cli.background.reml import PolygenicFit, fit_polygenic_model
from gxg_cli.background.scale_factors import VARIANT_BATCH_SIZE
from gxg_cli.background.score_test import MIN_RESIDUAL_FRACTION
from gxg_cli.data.cohort import MISSING, TraitCohort
from gxg_cli.data.genotype_values import GenotypeValues, read_genotype_values, standardize_genotypes
from gxg_cli.runtime.jit import compile_vector_kernel
from gxg_cli.runtime.threads import map_on_threads
from gxg_cli.stats.null_model import compute_orthonormal_basis

MIN_ENTRY_CHI2 = 25.0
MAX_TERM_COUNT = 30
SAMPLES_PER_TERM = 20
MAX_PASS_COUNT = 4
VALUES_PER_TASK = 1 << 20
MIN_TERM_VARIANCE = 1e-6


def fit_large_effects(fit: PolygenicFit, cohort: TraitCohort, thread_count: int) -> tuple[PolygenicFit, int]:
    """Return `fit` with forward-selected terms as fixed effects, and the number of those terms."""
    max_term_count = min(MAX_TERM_COUNT, cohort.sample_count // SAMPLES_PER_TERM)
    selected_terms = np.empty((0, cohort.sample_count))
    for _ in range(MAX_PASS_COUNT):
        candidates = _build_terms(cohort, _select_candidates(fit, cohort, thread_count))
        selected_indices = _run_forward_selection(fit, candidates, max_term_count - len(selected_terms))
        if not selected_indices:
            break
        extended_terms = np.vstack([selected_terms, candidates[selected_indices]])
        basis = compute_orthonormal_basis(np.column_stack([cohort.covariates, extended_terms.T]))
        if (
            np.var(cohort.trait - basis @ (basis.T @ cohort.trait))
            < MIN_RESIDUAL_FRACTION * cohort.trait.var()
        ):
            break  # A Mendelian trait, which would leave no residual to scan.
        selected_terms = extended_terms
        fit = fit_polygenic_model(cohort.trait, basis, fit.covariance.relationships)
    return fit, len(selected_terms)


def _build_terms(cohort: TraitCohort, variant_indices: NDArray[np.intp]) -> NDArray[np.float32]:
    """Return standardized allele counts, then heterozygote terms, shape (2·variant_count, sample_count)."""
    values = read_genotype_values(cohort.genotypes, variant_indices)
    heterozygotes, is_called = compute_class_terms(values)[0], values != MISSING
    # The variance of h is m(1 - m) - E[h(1 - h)], whose last term is 0 for hard calls.
    means, uncertainties = (
        average_over_called(terms, is_called).astype(np.float32)[:, None]
        for terms in (heterozygotes, heterozygotes * (1 - heterozygotes))
    )
    heterozygotes = (heterozygotes - means) * is_called
    heterozygotes /= np.sqrt(np.maximum(means * (1 - means) - uncertainties, MIN_TERM_VARIANCE))
    return np.vstack([standardize_genotypes(values, cohort.variants, variant_indices), heterozygotes])


def _select_candidates(fit: PolygenicFit, cohort: TraitCohort, thread_count: int) -> NDArray[np.intp]:
    """Return the indices of the variants whose terms correlate most with the residual."""
    counts, residuals = cohort.variants.genotype_counts, fit.residuals.astype(np.float32)
    polymorphic = np.flatnonzero(counts.max(axis=1) < counts.sum(axis=1))

    def compute_batch_scores(batch: slice) -> NDArray[np.float64]:
        scores = np.empty(len(polymorphic[batch]))
        _compute_term_scores(read_genotype_values(cohort.genotypes, polymorphic[batch]), residuals, scores)
        return scores

    batches = iter_tiles(len(polymorphic), max(8, VALUES_PER_TASK // cohort.sample_count))
    scores = np.concatenate([np.empty(0), *map_on_threads(compute_batch_scores, batches, thread_count)])
    return np.sort(polymorphic[np.argsort(-scores, kind="stable")[:VARIANT_BATCH_SIZE]])


@compile_vector_kernel
def _compute_term_scores(
    values: GenotypeValues, residuals: NDArray[np.float32], scores: NDArray[np.float64]
) -> None:
    """Fill `scores` with the larger squared product of each variant's `_build_terms` with `residuals`."""
    for variant in range(len(values)):
        count = r = x = xx = xr = h = hh = hr = np.float32(0)
        for sample in range(len(residuals)):
            is_called, dosage = np.float32(values[variant, sample] >= 0), np.float32(values[variant, sample])
            dosage *= is_called
            heterozygote, residual = dosage * (np.float32(2) - dosage), residuals[sample]
            count, r = count + is_called, r + is_called * residual
            x, xx, xr = x + dosage, xx + dosage * dosage, xr + dosage * residual
            h, hh, hr = h + heterozygote, hh + heterozygote * heterozygote, hr + heterozygote * residual
        scores[variant] = max(
            (xr - r * x / count) ** 2 / max(float(xx / count - (x / count) ** 2), MIN_TERM_VARIANCE),
            (hr - r * h / count) ** 2 / max(float(hh / count - (h / count) ** 2), MIN_TERM_VARIANCE),
        )


def _run_forward_selection(
    fit: PolygenicFit, candidates: NDArray[np.float32], max_term_count: int
) -> list[int]:
    """Return the indices of the `candidates` that enter a forward selection by generalized least squares."""
    information = candidates @ fit.apply_precision(candidates.T) * fit.variance
    scores = candidates @ fit.residuals
    min_information = MIN_RESIDUAL_FRACTION * fit.variance * len(fit.residuals)
    selected_indices: list[int] = []
    while len(selected_indices) < min(max_term_count, len(candidates)):
        statistics = scores**2 / np.where(
            information.diagonal() > min_information, information.diagonal(), np.inf
        )
        best = int(statistics.argmax())
        if statistics[best] < MIN_ENTRY_CHI2:
            break
        selected_indices.append(best)
        slopes = information[best] / information[best, best]
        scores, information = (
            scores - slopes * scores[best],
            information - np.outer(slopes, information[best]),
        )
    return selected_indices
