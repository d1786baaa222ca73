"""Detection of a single experimental cross from its genotypes.

In a backcross, an F2 or a set of recombinant inbred lines, chromosomes segregate independently, so no
locus can confound a test on other chromosomes. The median χ² is still high if there are major loci,
because each is linked to a large fraction of the markers. That is signal, which a polygenic model absorbs.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from gxg_cli.background.cache import NO_CACHE, GenotypeCache
from gxg_cli.background.markers import read_standardized_markers, sample_markers
from gxg_cli.data.chromosomes import UNKNOWN_CHROMOSOME
from gxg_cli.data.cohort import GenotypeSource, VariantTable

# Structure that is too weak to detect inflates single-SNP tests in proportion to the sample count.
MAX_CROSS_SAMPLE_COUNT = 2000
CROSS_MARKER_COUNT = 400
MAX_CHROMOSOME_COUNT = 40
# Mean r² within chromosomes: 0.38 in an F2 at 100 cM each, 0.1 in inbred lines at 300 cM, near 0 if outbred.
MIN_LINKAGE_R2 = 0.05
# Per chromosome. Ancestry is detected best by the leading components, and close relatives by many.
COMPONENT_COUNTS = (2, 10)
MIN_COMPONENT_VARIANCE = 0.05  # In units of one marker's variance.
MAX_STRUCTURE_Z_SCORE = 4.0
WINSORIZED_Z_SCORE = 1.5


def is_single_cross(
    variants: VariantTable, genotypes: GenotypeSource, cache: GenotypeCache = NO_CACHE
) -> bool:
    """Return whether linkage spans whole chromosomes and there is no disequilibrium between them."""
    return cache.get_or_compute(genotypes, "single cross", lambda: _detect_single_cross(variants, genotypes))


def _detect_single_cross(variants: VariantTable, genotypes: GenotypeSource) -> bool:
    if genotypes.sample_count > MAX_CROSS_SAMPLE_COUNT:
        return False
    chromosomes = _read_chromosome_dosages(variants, genotypes)
    if len(chromosomes) < 2 or _estimate_linkage_r2(chromosomes) < MIN_LINKAGE_R2:
        return False
    components = [_compute_principal_components(dosages) for dosages in chromosomes]
    return all(
        _compute_structure_z_score([rows[:count] for rows in components]) < MAX_STRUCTURE_Z_SCORE
        for count in COMPONENT_COUNTS
    )


def _read_chromosome_dosages(variants: VariantTable, genotypes: GenotypeSource) -> list[NDArray[np.float32]]:
    """Return standardized dosages (markers, samples) for each chromosome that has two sampled markers.

    Chromosomes are identified by label, because a cross often has no base-pair positions.
    """
    markers = np.sort(sample_markers(variants, CROSS_MARKER_COUNT))
    labels = variants.labels["CHROM"].gather(markers).to_numpy()
    groups = [markers[labels == label] for label in np.unique(labels) if label != UNKNOWN_CHROMOSOME]
    largest_groups = sorted(groups, key=len, reverse=True)[:MAX_CHROMOSOME_COUNT]
    return [
        read_standardized_markers(variants, genotypes, group)[0] for group in largest_groups if len(group) > 1
    ]


def _estimate_linkage_r2(chromosomes: list[NDArray[np.float32]]) -> float:
    """Return the mean r² of markers on one chromosome, minus its expectation for independent markers."""
    estimates = []
    for dosages in chromosomes:
        squares = np.square(dosages)
        norms = squares.sum(axis=1)
        r2 = (np.square(dosages @ dosages.T) - squares @ squares.T) / np.outer(norms, norms)
        estimates.append(r2[np.triu_indices(len(r2), 1)])
    return float(np.concatenate(estimates).mean())


def _compute_principal_components(dosages: NDArray[np.float32]) -> NDArray[np.float64]:
    """Return orthonormal components (components, samples) in order of decreasing variance."""
    _, singular_values, components = np.linalg.svd(dosages.astype(np.float64), full_matrices=False)
    return components[singular_values**2 > MIN_COMPONENT_VARIANCE * dosages.shape[1]]


def _compute_structure_z_score(components: list[NDArray[np.float64]]) -> float:
    """Return the z score of the correlation between the components of different chromosomes.

    For components x and z, (Σxz)² / Σx²z² is χ² with 1 df in a single cross. Families and ancestry add
    the mean over samples of Σⱼkᵢⱼ², the squared relationships with all other samples, which is also the
    scale of the pair test's inflation. They affect every pair of chromosomes. Selective genotyping and
    lethal genotypes affect few, so the largest third of the chromosome pairs' z scores is winsorized.
    """
    z_scores = []
    for first, second in combinations(components, 2):
        null_variances = np.maximum(np.square(first) @ np.square(second).T, np.finfo(np.float32).eps)
        statistics = np.square(first @ second.T) / null_variances
        z_scores.append((statistics - 1).sum() / np.sqrt(2 * max(statistics.size, 1)))
    descending = np.sort(z_scores)[::-1]
    largest = descending[: len(descending) // 3]
    np.minimum(largest, WINSORIZED_Z_SCORE, out=largest)
    return float(descending.sum() / np.sqrt(len(descending)))
