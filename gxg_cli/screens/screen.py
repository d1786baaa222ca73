"""The `VariantScreen` protocol, and access to the screens that `config.screen.SCREENS` registers."""

import pkgutil
from typing import Protocol, Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.background.cache import NO_CACHE, GenotypeCache
from gxg_cli.background.model import BackgroundModel
from gxg_cli.config.screen import SCREENS, ScreenConfig
from gxg_cli.data.cohort import GenotypeSource, TraitCohort
from gxg_cli.data.schemas.base import TableSchema
from gxg_cli.screens.marginal import MarginalScreen


class VariantScreen(Protocol):
    """A test of each variant on its own, for one trait. Picklable and thread-safe.

    Attributes
    ----------
    schema
        `SCREEN_SCHEMA`, followed by any columns of this screen.
    buffer_count
        The number of float64 arrays of length sample_count that a call of `test_variants` allocates.
    """

    schema: TableSchema
    buffer_count: int

    @classmethod
    def prepare_cohort(cls, cohort: TraitCohort, config: ScreenConfig) -> TraitCohort:
        """Return the cohort on which to fit the background, or raise `GxgError` if it is unsuitable."""
        ...

    @classmethod
    def needs_mixed_model(cls, cohort: TraitCohort, cache: GenotypeCache) -> bool:
        """Return whether `background=auto` must fit the model even if tests of the mean are not inflated."""
        ...

    @classmethod
    def from_cohort(
        cls, cohort: TraitCohort, background: BackgroundModel, config: ScreenConfig, cache: GenotypeCache
    ) -> Self:
        """Return the screen of a prepared `cohort`."""
        ...

    def test_variants(self, variant_indices: NDArray[np.intp]) -> pl.DataFrame:
        """Return the columns of `schema` from OBS_CT on, with P values as -log10 P and NaN for NA."""
        ...


def load_screen_class(name: str) -> type[VariantScreen]:
    """Import and return the screen that is registered as `name`."""
    return pkgutil.resolve_name(SCREENS[name].class_path)


def build_screen(
    cohort: TraitCohort, background: BackgroundModel, config: ScreenConfig, cache: GenotypeCache = NO_CACHE
) -> VariantScreen:
    """Return the screen `config.test` of a `cohort` that its `prepare_cohort` returned."""
    cache.select_cohort(cohort.genotypes)
    return load_screen_class(config.test).from_cohort(cohort, background, config, cache)


def compute_screen_statistics(
    genotypes: GenotypeSource,
    background: BackgroundModel,
    variant_indices: NDArray[np.intp],
    test: str = "latent",
) -> pl.DataFrame:
    """Return the rows of `variant_indices` for a `test` of the mean: "latent", "paper" or "marginal"."""
    screen_class = cast(type[MarginalScreen], load_screen_class(test))
    return screen_class(genotypes, background).test_variants(variant_indices)
