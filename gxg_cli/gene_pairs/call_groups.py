"""Samples that lack most calls of a term's genes, as in selective genotyping or merged studies.

Their features are near 0, so a test must not pool their trait mean and variance with the other samples'.
"""

import numpy as np
from numpy.typing import NDArray

from gxg_cli.data.cohort import MISSING
from gxg_cli.data.genotype_values import GenotypeValues
from gxg_cli.gene_pairs.projection import Rows, standardize_rows

MIN_CALLED_FRACTION = 0.5  # Of a gene's variants, for a sample to count as called.
MIN_GROUP_FRACTION = 0.1  # Of the samples. Fewer uncalled samples hardly change the pooled variance.
MIN_GROUP_SIZE = 10


def find_uncalled_samples(values: GenotypeValues) -> NDArray[np.bool_]:
    """Return a mask of the samples that lack most of a gene's `values` (variant_count, sample_count)."""
    return (values != MISSING).sum(axis=0, dtype=np.int32) < MIN_CALLED_FRACTION * len(values)


def make_call_group(is_uncalled: NDArray[np.bool_]) -> tuple[NDArray[np.bool_] | None, Rows]:
    """Return `is_uncalled` and its standardized indicator; None and no row if either group is too small."""
    uncalled_count, sample_count = np.count_nonzero(is_uncalled), len(is_uncalled)
    min_count = max(MIN_GROUP_SIZE, MIN_GROUP_FRACTION * sample_count)
    if not min_count <= uncalled_count <= sample_count - MIN_GROUP_SIZE:
        return None, np.empty((0, sample_count), np.float32)
    return is_uncalled, standardize_rows(is_uncalled[None])
