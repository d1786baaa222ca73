"""Validate on real genotypes that a large, untyped additive variant is not called an interaction.

Typed variants tag it, none with r² above 0.8. Each trait is analyzed alone, and with a true pair added.
"""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import stats

from gxg_cli.background.fit import diagnose_inflation, fit_covariate_model
from gxg_cli.background.inflation import LAMBDA_FIT_THRESHOLD
from gxg_cli.background.polygenic import fit_polygenic_background
from gxg_cli.background.relationships import decompose_genomic_relationships
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.cohort import ArrayGenotypes, TraitCohort, VariantTable
from gxg_cli.data.genotype_values import read_centered_genotypes
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.runtime.resources import Resources
from scripts.gxg_adapter import Values, compute_screen_scores, load_fileset, select_default_anchors
from scripts.measurements import Measurement
from scripts.pair_search import search_pairs
from scripts.simulation import standardize_values
from scripts.validation.pairs.config import PairCheckConfig

VARIANT_H2 = 0.4
MIN_TAG_R2, MAX_TAG_R2, MIN_TAG_COUNT = 0.2, 0.8, 3
MIN_UNTYPED_MAF, MIN_PLANTED_MAF = 0.1, 0.2
GAPS_KB = (PairScanConfig.gap, 0)
# The χ² of the planted product given its main effects, and the minimum fraction of significant ones called.
PLANTED_EFFECTS = {"clear": (100, 0.95), "marginal": (45, 0.0)}
SIGNIFICANCE_LEVEL = 0.01


@dataclass(frozen=True)
class UntypedVariant:
    standardized_calls: Values
    chromosome: str


class TwoStageSearch:
    """The two-stage search under `--background auto`, with one eigendecomposition for all traits."""

    def __init__(self, cohort: TraitCohort, thread_count: int) -> None:
        self._cohort, self._thread_count = cohort, thread_count
        self._relationships = decompose_genomic_relationships(
            *cohort.load_autosomal_genotypes(), Resources(thread_count)
        )

    def find_significant_pairs(self, trait: Values, gaps_kb: tuple[float, ...]) -> Iterator[pl.DataFrame]:
        """Yield the significant rows for each of `gaps_kb`."""
        cohort, thread_count = replace(self._cohort, trait=trait), self._thread_count
        background, markers = fit_covariate_model(cohort), cohort.load_autosomal_genotypes()
        if diagnose_inflation(background, *markers, thread_count).exceeds_threshold(LAMBDA_FIT_THRESHOLD):
            background = fit_polygenic_background(cohort, self._relationships, *markers, thread_count)
        anchors = select_default_anchors(compute_screen_scores(cohort, background))
        for gap_kb in gaps_kb:
            pair_set = PairSet.from_variants(cohort.variants, gap_kb, anchors)
            yield search_pairs(cohort, background, pair_set, PairScanConfig(), thread_count).drop_nulls(
                "CLUMP"
            )


def _remove_variants(
    config: PairCheckConfig, fileset: str, rng: np.random.Generator
) -> tuple[TraitCohort, list[UntypedVariant]]:
    """Select well-tagged variants. Return the cohort without them and their close proxies, and them."""
    variants, genotypes = load_fileset(config.data_directory / fileset)
    calls = standardize_values(read_centered_genotypes(genotypes, np.arange(len(variants))))
    is_typed, untyped_variants = np.ones(len(variants), bool), []
    for index in rng.permutation(np.flatnonzero(variants.labels["A1_FREQ"].to_numpy() > MIN_UNTYPED_MAF)):
        r2 = (calls @ calls[index] / calls.shape[1]) ** 2
        if is_typed[index] and (is_typed & (r2 > MIN_TAG_R2) & (r2 <= MAX_TAG_R2)).sum() >= MIN_TAG_COUNT:
            is_typed &= r2 <= MAX_TAG_R2
            untyped_variants.append(
                UntypedVariant(calls[index].astype(np.float64), variants.labels["CHROM"][int(index)])
            )
        if len(untyped_variants) == config.replicate_count:
            break
    typed_variants = VariantTable(
        variants.labels.filter(is_typed),
        variants.chromosome_codes[is_typed],
        variants.positions[is_typed],
        variants.genotype_counts[is_typed],
    )
    typed_genotypes = ArrayGenotypes(genotypes.read_hard_calls(np.flatnonzero(is_typed)))
    cohort = replace(
        build_cohort_from_arrays(typed_genotypes.calls, np.zeros(genotypes.sample_count)),
        variants=typed_variants,
        genotypes=typed_genotypes,
        load_autosomal_genotypes=lambda: (typed_variants, typed_genotypes),
    )
    return cohort, untyped_variants


def _draw_planted_pair(
    cohort: TraitCohort, chromosome: str, chi2: float, rng: np.random.Generator
) -> tuple[list[int], Values]:
    """Return two common variants, of which only the first is on `chromosome`, and their genetic values."""
    labels = cohort.variants.labels
    is_common, is_on_chromosome = labels["A1_FREQ"] > MIN_PLANTED_MAF, labels["CHROM"] == chromosome
    pair = [
        int(rng.choice((is_common & mask).arg_true().to_numpy()))
        for mask in (is_on_chromosome, ~is_on_chromosome)
    ]
    first, second = standardize_values(
        read_centered_genotypes(cohort.genotypes, np.array(pair)).astype(np.float64)
    )
    return pair, np.sqrt(chi2 * (1 - VARIANT_H2) / cohort.sample_count) * (first * second + first + second)


def measure_untyped_variant_calls(config: PairCheckConfig, fileset: str) -> Iterator[Measurement]:
    rng = np.random.default_rng(config.seed)
    cohort, untyped_variants = _remove_variants(config, fileset, rng)
    search, chromosomes = (
        TwoStageSearch(cohort, config.thread_count),
        cohort.variants.labels["CHROM"].to_numpy(),
    )
    counts: Counter[tuple[float | str, str]] = Counter()
    for variant, (effect_name, (chi2, _)) in zip(untyped_variants, itertools.cycle(PLANTED_EFFECTS.items())):
        noise = rng.normal(size=cohort.sample_count)
        trait = VARIANT_H2**0.5 * variant.standardized_calls + (1 - VARIANT_H2) ** 0.5 * noise
        for gap_kb, rows in zip(GAPS_KB, search.find_significant_pairs(trait, GAPS_KB), strict=True):
            is_local = (chromosomes[rows.select("first", "second").to_numpy()] == variant.chromosome).all(
                axis=1
            )
            is_called = (rows["CALL"] == "interaction").to_numpy()
            counts[gap_kb, "significant"] += len(rows) > 0
            counts[gap_kb, "local"] += (is_local & is_called).any()
            counts[gap_kb, "other"] += (~is_local & is_called).any()
        pair, genetic_values = _draw_planted_pair(cohort, variant.chromosome, chi2, rng)
        rows = next(search.find_significant_pairs(trait + genetic_values, (0,)))
        rows = rows.filter(pl.col("first").is_in(pair), pl.col("second").is_in(pair))
        counts[effect_name, "significant"] += len(rows)
        counts[effect_name, "called"] += len(rows.filter(CALL="interaction"))

    run_count = len(untyped_variants)
    max_false_calls = stats.binom.isf(SIGNIFICANCE_LEVEL, run_count, PairScanConfig.alpha)
    yield Measurement("runs", run_count, config.replicate_count)
    for gap_kb in GAPS_KB:
        label = f"--gap {gap_kb:g}: runs with"
        yield Measurement(f"{label} a significant pair", counts[gap_kb, "significant"])
        yield Measurement(
            f"{label} a call within the variant's chromosome", counts[gap_kb, "local"], maximum=0
        )
        yield Measurement(f"{label} any other call", counts[gap_kb, "other"], maximum=max_false_calls)
    for effect_name, (_, min_fraction) in PLANTED_EFFECTS.items():
        significant_count, label = counts[effect_name, "significant"], f"{effect_name} true pairs"
        yield Measurement(
            f"{label}: significant", significant_count, run_count / 4 if min_fraction else -np.inf
        )
        yield Measurement(
            f"{label}: called", counts[effect_name, "called"], min_fraction * significant_count or -np.inf
        )
