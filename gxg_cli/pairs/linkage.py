"""The rule for loci that are too closely linked for their interaction to be called."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_LINKED_DISTANCE_BP = 10_000_000
MIN_LINKED_R2 = 0.01


def are_loci_linked(
    is_same_chromosome: ArrayLike,
    is_placed: ArrayLike,
    distance_bp: ArrayLike,
    r2: ArrayLike,
    is_polygenic: bool,
) -> NDArray[np.bool_]:
    """Return whether both loci could tag one untyped variant, which no regression on typed ones rules out.

    Under the polygenic model, relatives share haplotypes along whole chromosomes. For unplaced loci only `r2`
    counts.
    """
    is_correlated = np.greater(r2, MIN_LINKED_R2)
    is_near = np.less_equal(np.abs(distance_bp), MAX_LINKED_DISTANCE_BP)
    is_linked = np.logical_and(is_same_chromosome, is_near | is_correlated | is_polygenic)
    return np.where(is_placed, is_linked, is_correlated)
