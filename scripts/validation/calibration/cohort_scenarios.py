"""Scenarios with partly typed or unevenly imputed variants, or with genotype-dependent covariates."""

from dataclasses import replace

import numpy as np

from gxg_cli.simulation.imputation import impute_genotypes
from gxg_cli.simulation.randomness import draw_random_keys
from scripts.gxg_adapter import Indices, Mask, Values
from scripts.validation.calibration.cross_scenarios import simulate_cross
from scripts.validation.calibration.dataset import (
    Dataset,
    DatasetRequest,
    GenotypeData,
    draw_traits,
    make_regular_map,
    scale_to_heritability,
)

SAMPLE_COUNT = 600
VARIANT_COUNT = 1000
CHROMOSOME_COUNT = 20
CAUSAL_COUNT = 8
SELECTIVE_CASE_FRACTION = 0.25
# For the scenarios whose scans are slow: many covariates, or a trait that differs among the typed samples.
SMALL_VARIANT_COUNT, MEDIUM_VARIANT_COUNT = 200, 400
SUBPOPULATION_COUNT = 16
FST = 0.2
BATCH_IMPUTATION_R2 = (0.95, 0.5)


def draw_unrelated_genotypes(frequencies: Values, rng: np.random.Generator) -> GenotypeData:
    """Draw independent variants; `frequencies` has one row per variant, and 1 or `SAMPLE_COUNT` columns."""
    calls = rng.binomial(2, frequencies, (len(frequencies), SAMPLE_COUNT)).astype(np.int8)
    return make_regular_map(calls, chromosome_count=CHROMOSOME_COUNT, spacing_bp=1_000_000, gene_size=2)


def limit_variant_count(request: DatasetRequest, variant_count: int) -> int:
    """Return at most `request.variant_count`, as a whole number of two-variant genes per chromosome."""
    unit = 2 * CHROMOSOME_COUNT
    return max(min(variant_count, request.variant_count) // unit, 1) * unit


def draw_additive_cohort(
    request: DatasetRequest, rng: np.random.Generator, variant_count: int = VARIANT_COUNT
) -> tuple[GenotypeData, Indices, Values]:
    """Return unrelated genotypes, their causal variants, and trait means with heritability 0.3."""
    variant_count = limit_variant_count(request, variant_count)
    genotypes = draw_unrelated_genotypes(rng.uniform(0.15, 0.5, (variant_count, 1)), rng)
    causal_indices = rng.choice(variant_count, CAUSAL_COUNT, replace=False)
    means = scale_to_heritability(genotypes.standardize_variants(causal_indices).sum(axis=0), 0.3)
    return genotypes, causal_indices, means


def add_selective_genotyping(dataset: Dataset, rng: np.random.Generator) -> Dataset:
    """Type two thirds of the variants only in the highest and the lowest fifth of the trait."""
    variant_count, sample_count = dataset.genotypes.calls.shape
    is_partly_typed = np.arange(variant_count) % 3 > 0
    tie_breakers = rng.random(int(sample_count))

    def select_missing_calls(trait: Values) -> Mask:
        quantiles = (np.lexsort((tie_breakers, trait)).argsort() + 0.5) / sample_count
        return np.outer(is_partly_typed, np.abs(quantiles - 0.5) < 0.3)

    return replace(dataset, select_missing_calls=select_missing_calls)


def simulate_selective_backcross(request: DatasetRequest) -> Dataset:
    """Simulate a backcross with selective genotyping."""
    dataset = simulate_cross("backcross", request, heritability=0.3, case_fraction=SELECTIVE_CASE_FRACTION)
    return add_selective_genotyping(dataset, np.random.default_rng([request.seed, 1]))


def simulate_selective_cohort(request: DatasetRequest) -> Dataset:
    """Simulate unrelated samples with selective genotyping."""
    rng = np.random.default_rng(request.seed)
    variant_count = MEDIUM_VARIANT_COUNT if request.is_binary else VARIANT_COUNT
    genotypes, causal_indices, means = draw_additive_cohort(request, rng, variant_count)
    traits = draw_traits(request, means, rng, case_fraction=SELECTIVE_CASE_FRACTION)
    planted_pair = genotypes.select_planted_pair(causal_indices, rng)
    return add_selective_genotyping(
        Dataset(genotypes, traits, request.is_binary, causal_indices, planted_pair), rng
    )


def simulate_merged_studies(request: DatasetRequest) -> Dataset:
    """Simulate two studies, with half of the variants typed only in the second.

    The second has a higher mean, and three times the noise SD if quantitative. Study is a covariate.
    """
    rng = np.random.default_rng(request.seed)
    genotypes, causal_indices, means = draw_additive_cohort(request, rng, MEDIUM_VARIANT_COUNT)
    is_second_study = np.arange(SAMPLE_COUNT) >= SAMPLE_COUNT // 2
    traits = draw_traits(request, means + is_second_study, rng, 1.0 + 2 * is_second_study, case_fraction=0.3)
    is_missing = np.outer(np.arange(len(genotypes.calls)) % 2 == 1, ~is_second_study)
    return Dataset(
        genotypes,
        traits,
        request.is_binary,
        causal_indices,
        genotypes.select_planted_pair(causal_indices, rng),
        covariates=is_second_study[:, None].astype(np.float64),
        select_missing_calls=lambda _: is_missing,
    )


def simulate_uneven_imputation(request: DatasetRequest) -> Dataset:
    """Simulate two batches of samples with the imputation r² of `BATCH_IMPUTATION_R2`.

    The first has a higher mean, and twice the noise SD if quantitative. Batch is a covariate.
    """
    rng = np.random.default_rng(request.seed)
    genotypes, causal_indices, means = draw_additive_cohort(request, rng)
    is_first_batch = np.arange(SAMPLE_COUNT) < SAMPLE_COUNT // 2
    traits = draw_traits(request, means + is_first_batch, rng, 1.0 + is_first_batch, case_fraction=0.3)
    first_dosages, second_dosages = (
        impute_genotypes(genotypes.calls, draw_random_keys(rng, len(genotypes.calls)), r2)
        for r2 in BATCH_IMPUTATION_R2
    )
    return Dataset(
        genotypes,
        traits,
        request.is_binary,
        causal_indices,
        genotypes.select_planted_pair(causal_indices, rng),
        covariates=is_first_batch[:, None].astype(np.float64),
        dosages=np.where(is_first_batch, first_dosages, second_dosages),
    )


def simulate_snp_covariates(request: DatasetRequest) -> Dataset:
    """Simulate an additive trait whose covariates are the two variants of the planted pair."""
    rng = np.random.default_rng(request.seed)
    genotypes, causal_indices, means = draw_additive_cohort(request, rng)
    planted_pair = genotypes.select_planted_pair(causal_indices, rng)
    traits, covariates = draw_traits(request, means, rng), genotypes.standardize_variants(planted_pair).T
    return Dataset(genotypes, traits, request.is_binary, causal_indices, planted_pair, covariates)


def simulate_polygenic_score(request: DatasetRequest) -> Dataset:
    """Simulate an additive trait whose covariate is a polygenic score dominated by the planted pair."""
    rng = np.random.default_rng(request.seed)
    genotypes, causal_indices, means = draw_additive_cohort(request, rng)
    planted_pair = genotypes.select_planted_pair(causal_indices, rng)
    weights = rng.normal(0, 0.03, len(genotypes.calls))
    weights[causal_indices] += 0.5
    weights[planted_pair] += 2
    score = weights @ genotypes.standardize_variants(np.arange(len(weights)))
    traits = draw_traits(request, means, rng)
    return Dataset(genotypes, traits, request.is_binary, causal_indices, planted_pair, score[:, None])


def simulate_snp_by_covariate(request: DatasetRequest) -> Dataset:
    """Simulate a variant that interacts with a covariate, which a second variant influences."""
    rng = np.random.default_rng(request.seed)
    genotypes, causal_indices, means = draw_additive_cohort(request, rng)
    confounded_pair = genotypes.select_planted_pair(causal_indices, rng)
    first, second = genotypes.standardize_variants(confounded_pair)
    covariate = 0.7 * second + 0.7 * rng.standard_normal(SAMPLE_COUNT)
    traits = draw_traits(request, means + 0.5 * first * covariate, rng)
    planted_pair = _select_unconfounded_pair(genotypes, causal_indices, confounded_pair, rng)
    return Dataset(
        genotypes,
        traits,
        request.is_binary,
        causal_indices,
        planted_pair,
        covariate[:, None],
        confounded_pair,
    )


def simulate_ancestry_by_snp(request: DatasetRequest) -> Dataset:
    """Simulate a variant whose effect differs among many subpopulations, with their PCs as covariates."""
    rng = np.random.default_rng(request.seed)
    subpopulation = np.arange(SAMPLE_COUNT) % SUBPOPULATION_COUNT
    ancestral, concentration = rng.uniform(0.3, 0.5, (VARIANT_COUNT, 1)), 1 / FST - 1
    frequencies = rng.beta(  # Balding and Nichols (1995).
        concentration * ancestral, concentration * (1 - ancestral), (VARIANT_COUNT, SUBPOPULATION_COUNT)
    )
    genotypes = draw_unrelated_genotypes(frequencies[:, subpopulation], rng)
    standardized = genotypes.standardize_variants(np.arange(VARIANT_COUNT))
    components = np.linalg.eigh(standardized.T @ standardized)[1][:, 1 - SUBPOPULATION_COUNT :]
    # The components come from all variants; only the first few are analyzed.
    variant_count = limit_variant_count(request, SMALL_VARIANT_COUNT)
    genotypes = make_regular_map(genotypes.calls[:variant_count], CHROMOSOME_COUNT, 1_000_000, gene_size=2)
    causal_indices = rng.choice(variant_count, CAUSAL_COUNT, replace=False)
    confounded_indices = causal_indices[:1]
    slopes, intercepts = rng.standard_normal((2, SUBPOPULATION_COUNT))[:, subpopulation]
    means = scale_to_heritability(slopes * standardized[confounded_indices[0]], 0.35) + 0.3 * intercepts
    means += 0.1 * standardized[causal_indices].sum(axis=0)
    return Dataset(
        genotypes,
        draw_traits(request, means, rng),
        request.is_binary,
        causal_indices,
        _select_unconfounded_pair(genotypes, causal_indices, confounded_indices, rng),
        components * np.sqrt(SAMPLE_COUNT),
        confounded_indices,
    )


def _select_unconfounded_pair(
    genotypes: GenotypeData, causal_indices: Indices, confounded_indices: Indices, rng: np.random.Generator
) -> Indices:
    """Return a planted pair that shares no chromosome with `confounded_indices`."""
    is_confounded = np.isin(genotypes.chromosome, genotypes.chromosome[confounded_indices])
    panel_genes = genotypes.select_panel_genes(causal_indices)
    genes = {name: indices for name, indices in panel_genes.items() if not is_confounded[indices[0]]}
    return replace(genotypes, genes=genes).select_planted_pair(causal_indices, rng)
