"""One trait of a dataset, prepared for analysis, with the ground truth in the cohort's variant indices."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gxg_cli.background.cache import GenotypeCache
from gxg_cli.background.fit import fit_background
from gxg_cli.background.model import BackgroundModel
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.cohort import MISSING, TraitCohort
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.runtime.resources import Resources
from scripts.gxg_adapter import Indices, Mask, Values, compute_screen_scores
from scripts.validation.calibration.dataset import Dataset

MIN_MAF = 0.01  # The default of --maf.
CACHE_BYTES = 1 << 28


@dataclass(frozen=True)
class ObservedGenotypes:
    """The genotypes of `dataset` that an analysis reads. Trials with the same `is_missing` share them."""

    dataset: Dataset
    is_missing: Mask | None = None
    cache: GenotypeCache = field(default_factory=lambda: GenotypeCache(CACHE_BYTES))

    @cached_property
    def variant_indices(self) -> Indices:
        """The index in the dataset of each variant of the cohort."""
        return np.flatnonzero(self.dataset.genotypes.maf >= MIN_MAF)

    @cached_property
    def chromosome(self) -> Indices:
        return self.dataset.genotypes.chromosome[self.variant_indices]

    @cached_property
    def base_cohort(self) -> TraitCohort:
        """The cohort with the first null trait."""
        dataset, indices = self.dataset, self.variant_indices
        values = dataset.genotypes.calls if dataset.dosages is None else dataset.dosages
        if self.is_missing is not None:
            values = np.where(self.is_missing, MISSING, values)
        return build_cohort_from_arrays(
            values[indices],
            dataset.null_traits[0],
            dataset.covariates,
            dataset.is_binary,
            self.chromosome,
            dataset.genotypes.position[indices],
        )

    @cached_property
    def panel_genes(self) -> dict[str, Indices]:
        """The genes nearest to the causal variants: the input of the slow analyses."""
        return self.convert_genes(self.dataset.genotypes.select_panel_genes(self.dataset.causal_indices))

    @cached_property
    def panel_indices(self) -> Indices:
        return np.unique(np.concatenate(list(self.panel_genes.values())))

    @cached_property
    def is_null_variant(self) -> Mask:
        """Whether each variant is on a chromosome without an effect."""
        dataset = self.dataset
        effect_indices = np.concatenate([dataset.causal_indices, dataset.confounded_indices])
        return ~np.isin(self.chromosome, dataset.genotypes.chromosome[effect_indices])

    @cached_property
    def is_confounded(self) -> Mask:
        return np.isin(self.variant_indices, self.dataset.confounded_indices)

    @cached_property
    def is_null_pair(self) -> Mask:
        """Symmetric mask of the unconfounded pairs on two chromosomes that pass --min-joint."""
        is_carrier = self.base_cohort.genotypes.read_hard_calls(np.arange(len(self.variant_indices))) > 0
        carriers = (is_carrier & ~self.is_confounded[:, None]).astype(np.float32)
        is_testable = carriers @ carriers.T >= PairScanConfig.min_joint
        return is_testable & (self.chromosome[:, None] != self.chromosome)

    def convert_indices(self, dataset_indices: Indices) -> Indices:
        """Return the cohort's indices of those of `dataset_indices` that pass the MAF filter."""
        return np.flatnonzero(np.isin(self.variant_indices, dataset_indices))

    def convert_genes(self, genes: dict[str, Indices]) -> dict[str, Indices]:
        """Return `genes` in the cohort's indices, without those that the MAF filter leaves empty."""
        converted = {name: self.convert_indices(indices) for name, indices in genes.items()}
        return {name: indices for name, indices in converted.items() if len(indices)}

    def match_planted_pair(self, pairs: Indices) -> Mask:
        """Return whether each of `pairs` (pair_count, 2) is on the two chromosomes of the planted pair."""
        planted_chromosomes = self.dataset.genotypes.chromosome[self.dataset.planted_pair]
        return (np.sort(self.chromosome[pairs], axis=1) == planted_chromosomes).all(axis=1)

    def apply_study_design(self, trait: Values) -> ObservedGenotypes:
        """Return the genotypes that the study types for `trait`."""
        select_missing_calls = self.dataset.select_missing_calls
        if select_missing_calls is None:
            return self
        return ObservedGenotypes(self.dataset, select_missing_calls(trait))


@dataclass(frozen=True)
class Trial:
    """The input of one run. The analyses of a trial share its background model and its screen."""

    observed: ObservedGenotypes
    trait: Values
    is_planted: bool
    background_mode: str
    pair_levels: tuple[float, float]

    @cached_property
    def cohort(self) -> TraitCohort:
        return replace(self.observed.base_cohort, trait=self.trait)

    @cached_property
    def background(self) -> BackgroundModel:
        return fit_background(self.cohort, self.background_mode, Resources(), cache=self.observed.cache)

    @cached_property
    def screen_neg_log10_p(self) -> Values:
        return compute_screen_scores(self.cohort, self.background)
