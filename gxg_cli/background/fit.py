"""Selection and fitting of a cohort's background model."""

import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gxg_cli.background.cache import NO_CACHE, GenotypeCache
from gxg_cli.background.cross_design import is_single_cross
from gxg_cli.background.inflation import LAMBDA_FIT_THRESHOLD, Inflation, estimate_variant_inflation
from gxg_cli.background.model import BackgroundModel
from gxg_cli.background.pair_inflation import estimate_pair_inflation
from gxg_cli.background.polygenic import fit_polygenic_background
from gxg_cli.background.relationships import (
    decompose_genomic_relationships,
    decompose_supplied_relationships,
    has_enough_markers,
)
from gxg_cli.background.score_test import ScoreTest
from gxg_cli.data.cohort import GenotypeSource, TraitCohort, VariantTable
from gxg_cli.errors import GxgError, ResourceLimitError
from gxg_cli.runtime.resources import Resources
from gxg_cli.runtime.summary import record_detail, record_info, record_warning
from gxg_cli.stats.inflation import LAMBDA_WARNING_THRESHOLD
from gxg_cli.stats.null_model import fit_null_model

MAX_POLYGENIC_SAMPLE_COUNT = 200_000

type VariantSet = tuple[VariantTable, GenotypeSource]


@dataclass(frozen=True)
class InflationDiagnostics:
    """λ of pairs and of single variants, and whether population structure contributes to the latter."""

    pair_inflation: Inflation
    variant_inflation: Inflation
    is_structured: bool

    def exceeds_threshold(self, threshold: float) -> bool:
        """Return True if confounding raises either λ above `threshold`."""
        return self.pair_inflation.exceeds_threshold(threshold) or (
            self.is_structured and self.variant_inflation.exceeds_threshold(threshold)
        )

    def format_warning(self) -> str:
        """Return a sentence that reports both values."""
        return (
            f"P values may be too small: lambda is {self.pair_inflation} for pairs and "
            f"{self.variant_inflation} for single SNPs."
        )


def fit_covariate_model(cohort: TraitCohort) -> BackgroundModel:
    """Return the background of unrelated samples, which has only the covariates."""
    return BackgroundModel(fit_null_model(cohort.trait, cohort.covariates, cohort.is_binary))


def fit_background(
    cohort: TraitCohort,
    mode: str,
    resources: Resources,
    grm: NDArray[np.floating] | None = None,
    cache: GenotypeCache = NO_CACHE,
) -> BackgroundModel:
    """Select and fit the background model, and record the diagnostics in the run summary.

    Parameters
    ----------
    mode : {"auto", "polygenic", "none"}
        With "auto", the polygenic model is fitted if the tests are inflated or `grm` is given.
    grm : (sample_count, sample_count)
        A relationship matrix in the cohort's sample order.
    cache
        Holds trait-independent results for later calls with the same `cohort.genotypes`.
    """
    cache.select_cohort(cohort.genotypes)
    covariate_model = fit_covariate_model(cohort)
    genome = markers = (cohort.variants, cohort.genotypes)
    diagnostics = diagnose_inflation(covariate_model, *markers, resources.thread_count, cache)
    is_requested = mode == "polygenic" or (mode == "auto" and grm is not None)
    is_conclusively_calibrated = (
        diagnostics.pair_inflation.null_upper_bound <= LAMBDA_WARNING_THRESHOLD
        and not diagnostics.exceeds_threshold(LAMBDA_FIT_THRESHOLD)
    )
    if mode != "none" and grm is None and (is_requested or not is_conclusively_calibrated):
        genome = cache.get_or_compute(cohort.genotypes, "autosomes", cohort.load_autosomal_genotypes)
        if len(genome[0]) > len(cohort.variants):
            # A few selected regions can hide inflation, or show true signal as inflation.
            markers = genome
            diagnostics = diagnose_inflation(covariate_model, *markers, resources.thread_count, cache)
    pair_inflation, variant_inflation = diagnostics.pair_inflation, diagnostics.variant_inflation
    record_detail(f"Inflation before: {pair_inflation}", pair_inflation_before=pair_inflation.value)
    record_detail(
        f"SNP inflation before: {variant_inflation}", variant_inflation_before=variant_inflation.value
    )

    warning = diagnostics.format_warning()
    if mode == "none":
        _record_no_background("none, as asked", "requested")
        if diagnostics.exceeds_threshold(LAMBDA_WARNING_THRESHOLD) and not is_single_cross(*markers, cache):
            record_warning(
                "inflation_uncorrected", f"{warning} `background=auto` corrects for relatives and ancestry."
            )
    elif not is_requested and not diagnostics.exceeds_threshold(LAMBDA_FIT_THRESHOLD):
        _record_no_background("none needed", "not_inflated")
    elif grm is None and not has_enough_markers(genome[0]):
        hint = (
            f"The fileset's {len(genome[0]):,} common autosomal SNPs are too few to estimate relationships. "
            "Pass `grm` with a matrix from genome-wide SNPs, or principal components with `covar`."
        )
        if is_requested:
            raise GxgError(hint)
        _record_no_background("none, too few SNPs for relationships", "too_few_variants")
        record_warning(
            "too_few_variants_for_relationships",
            f"{warning} On a small panel, true signal can be the cause. {hint}",
        )
    elif not is_requested and is_single_cross(*genome, cache):
        _record_no_background("none needed, the samples form one cross", "single_cross")
    elif cohort.sample_count > MAX_POLYGENIC_SAMPLE_COUNT:
        raise ResourceLimitError(
            f"{'' if is_requested else f'{warning} '}The polygenic model takes up to "
            f"{MAX_POLYGENIC_SAMPLE_COUNT:,} samples, not {cohort.sample_count:,}. Make a polygenic "
            "prediction of the trait with a tool built for this size, such as regenie, add it as a column "
            "of the `covar` file, and pass `background=none`."
        )
    else:
        return _fit_and_check_model(cohort, genome, grm, markers, resources, cache)
    return covariate_model


def is_confounded(cohort: TraitCohort, cache: GenotypeCache = NO_CACHE) -> bool:
    """Return whether the trait's tests are inflated in a way that the polygenic model can correct."""
    cache.select_cohort(cohort.genotypes)
    diagnostics = diagnose_inflation(fit_covariate_model(cohort), cohort.variants, cohort.genotypes, 1, cache)
    if not diagnostics.exceeds_threshold(LAMBDA_FIT_THRESHOLD):
        return False
    genome = cache.get_or_compute(cohort.genotypes, "autosomes", cohort.load_autosomal_genotypes)
    return has_enough_markers(genome[0]) and not is_single_cross(*genome, cache)


def diagnose_inflation(
    background: BackgroundModel,
    variants: VariantTable,
    genotypes: GenotypeSource,
    thread_count: int,
    cache: GenotypeCache = NO_CACHE,
) -> InflationDiagnostics:
    """Estimate the inflation of score tests on `background.null`, from a sample of `variants`."""
    test = ScoreTest.from_null_model(background.null)
    return InflationDiagnostics(
        estimate_pair_inflation(test, variants, genotypes, thread_count, cache=cache),
        *estimate_variant_inflation(test, variants, genotypes, thread_count, cache),
    )


def _record_no_background(description: str, reason: str) -> None:
    record_detail(f"Background: {description}", background="none", background_reason=reason)


def _fit_and_check_model(
    cohort: TraitCohort,
    genome: VariantSet,
    grm: NDArray[np.floating] | None,
    markers: VariantSet,
    resources: Resources,
    cache: GenotypeCache,
) -> BackgroundModel:
    record_info("Background: polygenic", background="polygenic")
    if grm is None:
        relationships = cache.get_or_compute(
            genome[1], "relationships", lambda: decompose_genomic_relationships(*genome, resources)
        )
    else:
        relationships = cache.get_or_compute(
            genome[1],
            ("relationships", zlib.crc32(np.ascontiguousarray(grm).data)),
            lambda: decompose_supplied_relationships(grm, resources),
        )
    background = fit_polygenic_background(cohort, relationships, *markers, resources.thread_count, cache)
    test = ScoreTest.from_null_model(background.get_pair_scan_model().null)
    inflation = estimate_pair_inflation(
        test, *markers, resources.thread_count, background.pair_scale, background.call_patterns, cache
    )
    record_info(f"Heritability: {background.heritability:.3f}", heritability=background.heritability)
    record_info(f"Inflation after: {inflation}", pair_inflation_after=inflation.value)
    if inflation.exceeds_threshold(LAMBDA_WARNING_THRESHOLD):
        record_warning(
            "residual_inflation",
            f"P values may be too small: lambda is still {inflation} for pairs under the polygenic model. "
            "Add any batch, site or other grouping of the samples to `covar`.",
        )
    return background
