"""The result table of the power analysis, and the subsets of its rows that are plotted."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy import special

from gxg_cli.config.power import SCENARIO_PARAMETERS
from gxg_cli.power.model import SEARCH_STRATEGIES, PowerModel
from gxg_cli.power.scenario import PowerScenario, compute_paper_t_statistics, compute_product_variance


@dataclass(frozen=True)
class PowerCurve:
    """Indices of the table rows along which the scenario parameter in `column` varies."""

    column: str
    row_indices: list[int]


def _to_parameters(scenario: PowerScenario) -> dict[str, Any]:
    return dict(zip(SCENARIO_PARAMETERS, astuple(scenario), strict=True))


def _make_scenario(parameters: Mapping[str, Any]) -> PowerScenario:
    """Return the default scenario with `parameters` overridden."""
    return PowerScenario(*{**_to_parameters(PowerScenario()), **parameters}.values())


def build_grid_scenarios(
    parameter_values: Mapping[str, Sequence[Any]],
) -> tuple[list[PowerScenario], list[PowerCurve]]:
    """Return the Cartesian product of `parameter_values`, whose keys are in `SCENARIO_PARAMETERS`.

    Also return one curve per parameter that varies, with the other parameters at their middle values.
    """
    scenarios = [
        _make_scenario(dict(zip(parameter_values, values, strict=True)))
        for values in itertools.product(*parameter_values.values())
    ]
    middle_values = {name: values[len(values) // 2] for name, values in parameter_values.items()}
    varying_names = [name for name, values in parameter_values.items() if len(values) > 1]
    curves = []
    for name in varying_names or [next(iter(parameter_values))]:
        sweep = [_make_scenario(middle_values | {name: value}) for value in sorted(parameter_values[name])]
        curves.append(PowerCurve(name.upper(), [scenarios.index(scenario) for scenario in sweep]))
    return scenarios, curves


def build_paper_scenarios() -> tuple[list[PowerScenario], list[PowerCurve]]:
    """Return the scenarios of the LIMEpi paper's curves over heritability, MAF and LD, and those curves.

    The MAF and LD curves keep β and the noise variance of the default scenario, so heritability varies.
    """
    default = PowerScenario()
    noise_variance = compute_product_variance(default.maf, default.ld) * (1 - default.h2) / default.h2

    def make_fixed_noise_scenario(maf: float, ld: float) -> PowerScenario:
        return replace(
            default, h2=1 / (1 + noise_variance / compute_product_variance(maf, ld)), maf=maf, ld=ld
        )

    sweeps = {
        "H2": [replace(default, h2=step / 200) for step in range(1, 21)],
        "MAF": [make_fixed_noise_scenario(step / 40, 0.0) for step in range(2, 21)],
        "LD": [make_fixed_noise_scenario(0.5, step / 40) for step in range(-10, 11)],
    }
    scenarios: list[PowerScenario] = []
    curves = []
    for column, sweep in sweeps.items():
        curves.append(PowerCurve(column, list(range(len(scenarios), len(scenarios) + len(sweep)))))
        scenarios += sweep
    return scenarios, curves


def build_power_table(scenarios: Sequence[PowerScenario], alpha: float, target_power: float) -> pl.DataFrame:
    """Return one row per scenario: the paper's t statistics, power, and sample sizes for `target_power`.

    `alpha` is the family-wise error rate.
    """
    # Computed first, so that an invalid scenario raises before any expensive work.
    t_statistics = [compute_paper_t_statistics(scenario) for scenario in scenarios]
    rows = []
    for scenario, (latent_t, marginal_t, exhaustive_t) in zip(scenarios, t_statistics, strict=True):
        model = PowerModel(scenario, alpha)
        test_counts = np.array(
            [scenario.variant_count, math.comb(scenario.variant_count, 2)], dtype=np.float64
        )
        variant_threshold, pair_threshold = -special.stdtrit(
            scenario.sample_count - 1, alpha / test_counts / 2
        )
        row = {name.upper(): value for name, value in _to_parameters(scenario).items()} | {
            "T_LATENT": latent_t,
            "T_MARGINAL": marginal_t,
            "T_EXHAUSTIVE": exhaustive_t,
            "T_SNP_THRESHOLD": variant_threshold,
            "T_PAIR_THRESHOLD": pair_threshold,
        }
        for search in SEARCH_STRATEGIES:
            row[f"POWER_{search.upper()}"] = round(model.compute_power(search, scenario.sample_count), 3)
        for search in SEARCH_STRATEGIES:
            row[f"N_{search.upper()}"] = model.find_required_sample_count(search, target_power)
        rows.append(row)
    return pl.DataFrame(
        rows, schema_overrides={f"N_{search.upper()}": pl.Int64 for search in SEARCH_STRATEGIES}
    )
