"""The registry of scenarios, in groups that share their acceptance criteria."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from scripts.validation.calibration import cohort_scenarios
from scripts.validation.calibration.cross_scenarios import simulate_cross
from scripts.validation.calibration.dataset import Dataset, DatasetRequest
from scripts.validation.calibration.population_scenarios import NULL_MODELS, simulate_population


@dataclass(frozen=True)
class ScenarioGroup:
    """Settings shared by related scenarios, whose runs are also assessed together.

    Attributes
    ----------
    background_modes
        The values of `--background` that are assessed.
    baseline_mode
        A value of `--background` whose power the assessed modes must match.
    pair_levels
        The P values at which null SNP pairs are counted.
    max_ratio
        The limit on observed over expected counts.
    planted_count
        The default number of traits with a planted interaction, per dataset.
    """

    name: str
    background_modes: tuple[str, ...] = ("auto",)
    baseline_mode: str | None = None
    pair_levels: tuple[float, float] = (1e-4, 1e-5)
    max_ratio: float = 2.0
    planted_count: int = 3


@dataclass(frozen=True)
class Scenario:
    group: ScenarioGroup
    simulate: Callable[[DatasetRequest], Dataset]


POPULATION = ScenarioGroup("population")
CROSS = ScenarioGroup("cross", baseline_mode="none", pair_levels=(1e-3, 1e-5), planted_count=12)
PARTLY_TYPED = ScenarioGroup("partly-typed", ("none", "polygenic"), pair_levels=(1e-3, 1e-5), max_ratio=1.5)
COVARIATE = ScenarioGroup("covariate", planted_count=6)
IMPUTED = ScenarioGroup("imputed", max_ratio=1.5)

# A scenario's seeds depend on its index here, so append new scenarios.
SCENARIOS = {
    **{model: Scenario(POPULATION, partial(simulate_population, model)) for model in NULL_MODELS},
    **{design: Scenario(CROSS, partial(simulate_cross, design)) for design in ("backcross", "f2", "inbred")},
    "selective-backcross": Scenario(PARTLY_TYPED, cohort_scenarios.simulate_selective_backcross),
    "selective-cohort": Scenario(PARTLY_TYPED, cohort_scenarios.simulate_selective_cohort),
    "merged-studies": Scenario(PARTLY_TYPED, cohort_scenarios.simulate_merged_studies),
    "polygenic-score": Scenario(COVARIATE, cohort_scenarios.simulate_polygenic_score),
    "snp-covariates": Scenario(COVARIATE, cohort_scenarios.simulate_snp_covariates),
    "snp-by-covariate": Scenario(COVARIATE, cohort_scenarios.simulate_snp_by_covariate),
    "ancestry-by-snp": Scenario(COVARIATE, cohort_scenarios.simulate_ancestry_by_snp),
    "even-imputation": Scenario(IMPUTED, partial(simulate_population, "additive", imputation_r2=0.8)),
    "uneven-imputation": Scenario(IMPUTED, cohort_scenarios.simulate_uneven_imputation),
}
