"""Run scenarios and analyses, and yield the rows of the calibration table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from scripts.validation.calibration.acceptance_criteria import Row, summarize_runs
from scripts.validation.calibration.analyses import ANALYSES, RunResult
from scripts.validation.calibration.dataset import DatasetRequest
from scripts.validation.calibration.scenarios import SCENARIOS, ScenarioGroup
from scripts.validation.calibration.trial import ObservedGenotypes, Trial

TRAIT_TYPES = ("quantitative", "binary")
NONCENTRALITIES = (100, 50, 200)  # Of consecutive planted traits.

type ResultsByKey = defaultdict[tuple[str, str], list[RunResult]]  # By background mode and analysis name.


@dataclass(frozen=True, kw_only=True)
class SuiteConfig:
    """The selection and size of a suite. Counts of traits are per dataset."""

    scenario_names: Sequence[str] = tuple(SCENARIOS)
    trait_types: Sequence[str] = TRAIT_TYPES
    analysis_names: Sequence[str] = tuple(name for name, analysis in ANALYSES.items() if analysis.is_default)
    background_modes: Sequence[str] = ()  # Empty selects those of each scenario's group.
    dataset_count: int = 4
    null_count: int = 10
    planted_count: int | None = None  # None selects that of each scenario's group.
    sample_count: int = 1500
    variant_count: int = 2000
    seed: int = 1


def run_suite(config: SuiteConfig) -> Iterator[Row]:
    """Yield the rows of each scenario, then those of each group with its scenarios pooled."""
    pooled: dict[tuple[ScenarioGroup, str], ResultsByKey] = defaultdict(lambda: defaultdict(list))
    for name, trait_type in product(config.scenario_names, config.trait_types):
        group = SCENARIOS[name].group
        results: ResultsByKey = defaultdict(list)
        for trial in generate_trials(name, trait_type, config):
            for analysis_name in config.analysis_names:
                results[trial.background_mode, analysis_name].append(ANALYSES[analysis_name].run(trial))
        yield from _summarize_results(name, trait_type, group, results, config)
        for key, run_results in results.items():
            pooled[group, trait_type][key] += run_results
    for (group, trait_type), results in pooled.items():
        yield from _summarize_results(f"all-{group.name}", trait_type, group, results, config)


def generate_trials(scenario_name: str, trait_type: str, config: SuiteConfig) -> Iterator[Trial]:
    """Yield the null and planted trials of a scenario. They do not depend on the other scenarios selected."""
    scenario = SCENARIOS[scenario_name]
    group = scenario.group
    modes = config.background_modes or group.background_modes
    planted_modes = dict.fromkeys(filter(None, [*modes, group.baseline_mode]))
    planted_count = group.planted_count if config.planted_count is None else config.planted_count
    seed_prefix = f"{config.seed}{list(SCENARIOS).index(scenario_name):02}{TRAIT_TYPES.index(trait_type)}"
    for index in range(config.dataset_count):
        request = DatasetRequest(
            is_binary=trait_type == "binary",
            index=index,
            seed=int(f"{seed_prefix}{index:04}"),
            trait_count=max(config.null_count, planted_count, 1),
            sample_count=config.sample_count,
            variant_count=config.variant_count,
        )
        dataset = scenario.simulate(request)
        genotypes = ObservedGenotypes(dataset)
        for trait in dataset.null_traits[: config.null_count]:
            observed = genotypes.apply_study_design(trait)
            for mode in modes:
                yield Trial(observed, trait, False, mode, group.pair_levels)
        for trait_index, null_trait in enumerate(dataset.null_traits[:planted_count]):
            rng = np.random.default_rng([request.seed, 2, trait_index])
            trait = dataset.plant_interaction(
                null_trait, NONCENTRALITIES[trait_index % len(NONCENTRALITIES)], rng
            )
            observed = genotypes.apply_study_design(trait)
            for mode in planted_modes:
                yield Trial(observed, trait, True, mode, group.pair_levels)


def _summarize_results(
    label: str, trait_type: str, group: ScenarioGroup, results: ResultsByKey, config: SuiteConfig
) -> Iterator[Row]:
    for mode, name in product(config.background_modes or group.background_modes, config.analysis_names):
        baseline_results = results[group.baseline_mode, name] if group.baseline_mode else []
        row: Row = {"SCENARIO": label, "TRAIT": trait_type, "BACKGROUND": mode, "ANALYSIS": name}
        yield row | summarize_runs(results[mode, name], ANALYSES[name], group, baseline_results)
