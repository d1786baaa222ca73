"""Dosages from genotype probabilities, which VCF and BGEN list in the same order."""

import numpy as np
from numpy.typing import NDArray


def compute_expected_dosages(
    probabilities: NDArray[np.floating], is_haploid: NDArray[np.bool_], allele_count: int
) -> NDArray[np.float64]:
    """Return each allele's dosage from 0 to 2, shape (allele_count, sample_count).

    `probabilities` has a row per sample: NaN if it is missing; else a value per allele if `is_haploid`, or
    per unordered genotype (00, 01, 11, 02, 12, 22, ...), followed by any padding.
    """
    identity = np.eye(allele_count)
    first, second = np.tril_indices(allele_count)
    copies = (identity[first] + identity[second])[: probabilities.shape[1]]
    dosages = np.einsum("sg,ga->as", probabilities[:, : len(copies)], copies)
    if is_haploid.any():
        dosages[:, is_haploid] = 2 * probabilities[is_haploid, :allele_count].T
    return dosages
