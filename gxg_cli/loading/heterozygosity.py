"""Observed and expected heterozygosity, which identify hemizygous chromosomes and inbred samples."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import MISSING
from gxg_cli.data.genotype_values import round_dosages
from gxg_cli.io.file_genotypes import FileGenotypes
from gxg_cli.io.sample_file import FEMALE, MALE
from gxg_cli.loading.merged_fileset import MergedFileset

MAX_INSPECTED_VARIANTS = 500
MIN_COMMON_FREQUENCY = 0.05
MAX_CERTAIN_DOSAGE_ERROR = 0.1  # PLINK's threshold for a hard call.
CALL_BATCH_SIZE = 1 << 21
# Observed over expected heterozygosity below this means one copy of a chromosome, or an inbred line.
HAPLOID_HETEROZYGOSITY = 0.4
# A stricter ratio, for decisions that are made for each of many chromosomes or samples.
MAX_HOMOZYGOUS_RATIO = 0.2
MIN_EXPECTED_HETEROZYGOTES = 10
# The search for hemizygous chromosomes reads at most this much.
MAX_SAMPLES_PER_SEX, MAX_VARIANTS_PER_CHROMOSOME, MAX_INSPECTED_CHROMOSOMES = 500, 64, 200
MIN_VARIANTS_WITHOUT_FEMALES = 10


@dataclass(frozen=True)
class Heterozygosity:
    """The heterozygous calls of each sample of a fileset; the expectation is under Hardy-Weinberg."""

    observed: NDArray[np.float64]
    expected: NDArray[np.float64]
    common_variant_count: int

    def is_diploid(self, sample_mask: NDArray[np.bool_]) -> bool | None:
        """Return whether these samples are heterozygous, or None if too few such calls are expected."""
        expected = self.expected[sample_mask].sum()
        if expected < MIN_EXPECTED_HETEROZYGOTES:
            return None
        return bool(self.observed[sample_mask].sum() > HAPLOID_HETEROZYGOSITY * expected)


def measure_heterozygosity(fileset: MergedFileset, variant_mask: NDArray[np.bool_]) -> Heterozygosity:
    """Count heterozygous calls at an evenly spaced subset of the variants in `variant_mask`."""
    variants, samples = np.flatnonzero(variant_mask), np.flatnonzero(fileset.is_in_every_fileset)
    genotypes = fileset.select_genotypes(
        samples, variants[:: max(1, len(variants) // MAX_INSPECTED_VARIANTS)]
    )
    observed, expected = np.zeros((2, len(fileset.sex)))
    common_variant_count, batch_size = 0, max(1, CALL_BATCH_SIZE // len(samples))
    for start in range(0, genotypes.variant_count, batch_size):
        calls = _read_certain_calls(
            genotypes, np.arange(start, min(start + batch_size, genotypes.variant_count))
        )
        probabilities, is_common = _compute_heterozygote_probabilities(calls)
        observed[samples] += (calls == 1).sum(axis=0)
        expected[samples] += probabilities.sum(axis=0)
        common_variant_count += int(is_common.sum())
    return Heterozygosity(observed, expected, common_variant_count)


def find_hemizygous_chromosomes(fileset: MergedFileset, chromosome_codes: NDArray[np.int32]) -> list[int]:
    """Return the codes of the chromosomes on which only the males lack heterozygous calls.

    The males must be heterozygous on the other chromosomes, which excludes inbred lines. The females must be
    heterozygous on this one, which excludes Y, MT and a locus that is fixed in subpopulations. Counts are
    averaged over a chromosome's variants, so that linkage disequilibrium cannot inflate the evidence.
    """
    males, females = (
        _select_evenly(
            np.flatnonzero(fileset.is_in_every_fileset & (fileset.sex == sex)), MAX_SAMPLES_PER_SEX
        )
        for sex in (MALE, FEMALE)
    )
    if len(males) < MIN_EXPECTED_HETEROZYGOTES:
        return []
    samples = np.union1d(males, females)
    is_male = fileset.sex[samples] == MALE
    sizes = np.bincount(chromosome_codes)
    codes = np.sort(np.argsort(-sizes, kind="stable")[:MAX_INSPECTED_CHROMOSOMES])
    order, ends = np.argsort(chromosome_codes, kind="stable"), np.cumsum(sizes)

    # (chromosomes, 2): males, then females.
    observed, expected = np.zeros((2, len(codes), 2))
    variant_counts = np.zeros(len(codes))
    for row, code in enumerate(codes):
        variants = _select_evenly(order[ends[code] - sizes[code] : ends[code]], MAX_VARIANTS_PER_CHROMOSOME)
        calls = _read_certain_calls(fileset.select_genotypes(samples, variants), np.arange(len(variants)))
        probabilities, is_common = _compute_heterozygote_probabilities(calls)
        variant_counts[row] = is_common.sum()
        for column, sample_mask in enumerate((is_male, ~is_male)):
            cells = np.ix_(is_common, sample_mask)
            observed[row, column] = (calls[cells] == 1).sum()
            expected[row, column] = probabilities[cells].sum()

    is_informative = expected >= MIN_EXPECTED_HETEROZYGOTES * np.maximum(variant_counts, 1)[:, None]
    is_candidate = is_informative[:, 0] & (observed[:, 0] < MAX_HOMOZYGOUS_RATIO * expected[:, 0])
    if len(females) >= MIN_EXPECTED_HETEROZYGOTES:
        is_candidate &= observed[:, 1] > HAPLOID_HETEROZYGOSITY * expected[:, 1]
    else:
        is_candidate &= variant_counts >= MIN_VARIANTS_WITHOUT_FEMALES
    other_observed, other_expected = observed[~is_candidate, 0].sum(), expected[~is_candidate, 0].sum()
    has_female_control = len(females) >= MIN_EXPECTED_HETEROZYGOTES and other_expected == 0
    if other_observed > HAPLOID_HETEROZYGOSITY * other_expected or has_female_control:
        return codes[is_candidate].tolist()
    return []


def _read_certain_calls(genotypes: FileGenotypes, variant_indices: NDArray[np.intp]) -> NDArray[np.int8]:
    """Return hard calls, missing where a dosage is uncertain: a haploid one could round to 1."""
    values = genotypes.read_stored_values(variant_indices)
    calls = round_dosages(values)
    if genotypes.stores_dosages:
        calls[np.abs(values - calls) > MAX_CERTAIN_DOSAGE_ERROR] = MISSING
    return calls


def _select_evenly(indices: NDArray[np.intp], max_count: int) -> NDArray[np.intp]:
    return indices[:: max(1, -(-len(indices) // max_count))]


def _compute_heterozygote_probabilities(
    calls: NDArray[np.int8],
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return 2pq for each call (variants, samples), 0 if it is missing; and which variants are common."""
    is_called = calls >= 0
    frequency = calls.clip(0).sum(axis=1) / np.maximum(2 * is_called.sum(axis=1), 1)
    is_common = np.minimum(frequency, 1 - frequency) > MIN_COMMON_FREQUENCY
    return (2 * frequency * (1 - frequency))[:, None] * is_called, is_common
