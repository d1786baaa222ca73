"""Conversion of the polygenic model into the null models and scale factors that scans use."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from gxg_cli.background.cache import NO_CACHE, GenotypeCache
from gxg_cli.background.cross_design import is_single_cross
from gxg_cli.background.eigendecomposition import RelationshipEigendecomposition
from gxg_cli.background.family_component import fit_family_component
from gxg_cli.background.large_effects import fit_large_effects
from gxg_cli.background.model import BackgroundModel
from gxg_cli.background.relationships import MAX_RANK
from gxg_cli.background.reml import fit_polygenic_model
from gxg_cli.background.scale_factors import estimate_pair_scales, fit_residual_model
from gxg_cli.background.variant_model import fit_binary_variant_model, fit_quantitative_variant_model
from gxg_cli.data.cohort import GenotypeSource, TraitCohort, VariantTable
from gxg_cli.errors import GxgError
from gxg_cli.runtime.summary import record_detail
from gxg_cli.stats.null_model import NullModel, compute_orthonormal_basis, fit_null_model


def fit_polygenic_background(
    cohort: TraitCohort,
    relationships: RelationshipEigendecomposition,
    variants: VariantTable,
    genotypes: GenotypeSource,
    thread_count: int,
    cache: GenotypeCache = NO_CACHE,
) -> BackgroundModel:
    """Fit the polygenic background, estimating scale factors on a sample of `variants` and `genotypes`.

    The heritability, and the single-variant tests of a quantitative trait, are those of the additive model.
    """
    basis = compute_orthonormal_basis(cohort.covariates)
    additive_fit = fit_polygenic_model(cohort.trait, basis, relationships)
    heritability = additive_fit.heritability
    fit = additive_fit
    # A single cross has no families: there, K∘K could only absorb true interactions.
    if cohort.sample_count <= MAX_RANK and not is_single_cross(variants, genotypes, cache):
        fit = fit_family_component(additive_fit, cohort.trait, basis)
    has_family_component = fit is not additive_fit
    record_detail(
        f"Variance components: {'additive and family' if has_family_component else 'additive'}",
        has_family_component=has_family_component,
    )
    axis_count = len(fit.covariance.fixed_effect_axes)
    record_detail(f"Ancestry axes set free: {axis_count}", fixed_effect_axis_count=axis_count)
    scan_fit, large_effect_count = fit_large_effects(fit, cohort, thread_count)
    record_detail(f"Large effects fitted: {large_effect_count}", large_effect_count=large_effect_count)
    if cohort.is_binary:
        null = _fit_logistic_null(cohort, fit.predict_leave_one_out(thread_count))
        pair_null = None
        if large_effect_count:
            fixed_effects = cohort.trait - scan_fit.deviations
            with suppress(GxgError):  # The variants may separate cases from controls completely.
                pair_null = _fit_logistic_null(
                    cohort, scan_fit.predict_leave_one_out(thread_count), fixed_effects
                )
        variant_model = fit_binary_variant_model(fit, null, variants, genotypes, thread_count)
        return BackgroundModel(null, True, heritability, variant_model=variant_model, pair_null=pair_null)

    null, rescaling = fit_residual_model(scan_fit, cohort.covariates)
    call_patterns = estimate_pair_scales(scan_fit, rescaling, basis, variants, genotypes, thread_count)
    return BackgroundModel(
        null,
        is_polygenic=True,
        heritability=heritability,
        covariance=fit.covariance,
        pair_scale=call_patterns.max_scale,
        pair_effect_scale=call_patterns.max_scale,
        call_patterns=call_patterns,
        variant_model=fit_quantitative_variant_model(
            additive_fit, cohort.covariates, variants, genotypes, thread_count
        ),
    )


def _fit_logistic_null(cohort: TraitCohort, *predictions: NDArray[np.float64]) -> NullModel:
    try:
        return fit_null_model(cohort.trait, np.column_stack([cohort.covariates, *predictions]), binary=True)
    except GxgError as error:  # The covariates alone were fitted earlier, so they are not the cause.
        raise GxgError(
            "The polygenic prediction separates cases from controls completely, as it does if samples are "
            "replicates of the same lines. Pass `keep` with one sample per line, or `trait=quantitative`."
        ) from error
