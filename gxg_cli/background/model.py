"""The fitted background model, which is all that the analyses use of this package."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from gxg_cli.background.call_patterns import CallPatterns
from gxg_cli.background.variant_model import MixedVariantModel
from gxg_cli.stats.null_model import NullModel


class Covariance(Protocol):
    """The fitted covariance V of the trait between samples, up to a constant factor. Picklable."""

    def whiten_columns(self, columns: NDArray[np.floating]) -> NDArray[np.floating]:
        """Return V^(-1/2) @ `columns`, with the symmetric root, in the precision of `columns`."""
        ...


@dataclass(frozen=True)
class BackgroundModel:
    """The null model that scans run on.

    With a polygenic model, a quantitative `null.trait` is the polygenic residual, proportional to
    V⁻¹(y - Xb); a binary trait has the leave-one-out prediction among the covariates of `null`.
    """

    null: NullModel
    is_polygenic: bool = False
    heritability: float | None = None
    covariance: Covariance | None = None  # For exact GLS: set for a quantitative trait if `is_polygenic`.
    # Factors that make a scan's χ² statistic and effect on `null` match GLS on average.
    pair_scale: float = 1.0
    pair_effect_scale: float = 1.0
    variant_model: MixedVariantModel | None = None  # Set if `is_polygenic`.
    # In place of a binary `null`, if SNPs have large effects: their sum is one more covariate.
    pair_null: NullModel | None = None
    # Adjusts both scale factors to each pair's called samples; `pair_scale` is then their upper bound.
    call_patterns: CallPatterns | None = None

    def get_pair_scan_model(self) -> BackgroundModel:
        """Return the model of the pair scan, without the large arrays that only other steps use."""
        return replace(
            self, null=self.pair_null or self.null, covariance=None, variant_model=None, pair_null=None
        )
