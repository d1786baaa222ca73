"""Clumping of the pairs that tag the same two loci."""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import UNPLACED, GenotypeSource, TraitCohort
from gxg_cli.data.genotype_values import read_centered_genotypes

MIN_TAG_R2 = 0.2
CALLS_PER_READ = 1 << 22


def split_into_read_blocks(indices: NDArray[np.int64], genotypes: GenotypeSource) -> list[NDArray[np.int64]]:
    """Split `indices` into blocks of at most CALLS_PER_READ genotypes, or of one variant."""
    block_size = max(1, CALLS_PER_READ // genotypes.sample_count)
    return [indices[start : start + block_size] for start in range(0, len(indices), block_size)]


def flag_tags(
    genotypes: GenotypeSource, variant_indices: NDArray[np.int64], lead_index: int, min_r2: float = MIN_TAG_R2
) -> NDArray[np.bool_]:
    """Return whether each of `variant_indices`, which may repeat, has r² ≥ `min_r2` with `lead_index`."""
    unique_indices, inverse = np.unique(variant_indices, return_inverse=True)
    flags = []
    for block in split_into_read_blocks(unique_indices, genotypes):
        centered = read_centered_genotypes(genotypes, np.append(block, lead_index))
        squared_norms = np.vecdot(centered, centered)
        flags.append((centered[:-1] @ centered[-1]) ** 2 >= min_r2 * (squared_norms[:-1] * squared_norms[-1]))
    return np.concatenate(flags)[inverse]


def assign_clump_numbers(
    cohort: TraitCohort, pairs: NDArray[np.int64], max_clump_count: int
) -> NDArray[np.int64]:
    """Return clump numbers from 1 for `pairs` (pairs, 2) in order of P; 0 after `max_clump_count` clumps.

    The best unassigned pair leads a new clump, which takes every pair whose two variants tag those of the
    lead. A tag is on the lead variant's chromosome, or one of the two is unplaced.
    """
    if not len(pairs):
        return np.empty(0, dtype=np.int64)
    ordered_pairs, chromosomes = np.vstack([pairs, pairs[:, ::-1]]), cohort.variants.chromosome_codes
    group_chromosomes, group_indices = np.unique(chromosomes[ordered_pairs], axis=0, return_inverse=True)
    group_members = np.split(
        np.argsort(group_indices, kind="stable"), np.bincount(group_indices).cumsum()[:-1]
    )
    numbers = np.zeros(len(pairs), dtype=np.int64)
    lead = 0
    for number in range(1, min(max_clump_count, len(pairs)) + 1):
        lead += int(numbers[lead:].argmin()) if numbers[lead] else 0
        if numbers[lead]:
            break
        lead_chromosomes = chromosomes[pairs[lead]]
        is_unplaced = (group_chromosomes == UNPLACED) | (lead_chromosomes == UNPLACED)
        is_eligible = ((group_chromosomes == lead_chromosomes) | is_unplaced).all(axis=1)
        members = np.concatenate([group_members[group] for group in np.flatnonzero(is_eligible)])
        members = members[numbers[members % len(pairs)] == 0]
        for side in range(2):
            members = members[flag_tags(cohort.genotypes, ordered_pairs[members, side], pairs[lead, side])]
        numbers[members % len(pairs)] = number
    return numbers
