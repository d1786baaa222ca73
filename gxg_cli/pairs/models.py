"""The pair tests, each defined by the values of its design columns in the nine two-locus genotypes.

The cell of a sample is 3·x + z, where x and z count A1 at the first and at the second variant. For dosages,
a column is the polynomial of degree 2 in x and in z through its nine values. The heterozygote indicator
thus becomes 2x - x², which is equivalent to x² in a model that contains x.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

CELL_COUNT = 9
EXCLUDED_CELL = 9  # The cell of a sample that is excluded from a fit.

# Variance estimators of a linear fit. A logistic fit uses Wald's test for CLASSICAL, and else Firth's.
CLASSICAL, WHITE, CONSERVATIVE = 0, 1, 2

X, Z = (values.ravel().astype(np.float64) for values in np.mgrid[:3, :3])


@dataclass(frozen=True)
class PairModel:
    """The design and the variance estimator of one choice of `test`."""

    name: str
    columns: NDArray[np.float64]  # (columns, cells): the main effects, then the tested terms.
    tested_column_count: int
    variance_estimator: int
    min_cell_count: int = 0  # Samples in smaller cells are excluded.
    uses_dosages: bool = True  # False if the model takes the nearest genotype.
    uses_ranks: bool = False  # Whether the statistic comes from `fit_rank_terms`.


def _stack_columns(*columns: NDArray[np.float64 | np.bool_]) -> NDArray[np.float64]:
    return np.array(columns, dtype=np.float64)


_MAIN_EFFECTS = (X, Z, X == 1, Z == 1)
PAIR_MODELS = {
    model.name: model
    for model in (
        PairModel("conditional", _stack_columns(*_MAIN_EFFECTS, X * Z), 1, CONSERVATIVE),
        PairModel(
            "genotypic",
            _stack_columns(*_MAIN_EFFECTS, X * Z, (X == 1) * Z, X * (Z == 1), (X == 1) & (Z == 1)),
            4,
            CONSERVATIVE,
            min_cell_count=10,
            uses_dosages=False,
        ),
        PairModel("rank", _stack_columns(*_MAIN_EFFECTS, X * Z), 1, CONSERVATIVE, uses_ranks=True),
        PairModel("plink", _stack_columns(X, Z, X * Z), 1, CLASSICAL),
        # The anchor's fitted latent curve replaces column 0.
        PairModel("paper", _stack_columns(X, X * Z), 1, WHITE),
    )
}
