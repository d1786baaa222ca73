"""The `calibration` command."""

import sys
from typing import Any

import click

from scripts.validation.calibration.analyses import ANALYSES
from scripts.validation.calibration.checks import CHECKS, run_check
from scripts.validation.calibration.scenarios import SCENARIOS
from scripts.validation.calibration.suite import TRAIT_TYPES, SuiteConfig, run_suite

GROUP_NAMES = tuple(dict.fromkeys(scenario.group.name for scenario in SCENARIOS.values()))


@click.command()
@click.option(
    "--scenario",
    "selected_names",
    type=click.Choice([*GROUP_NAMES, *SCENARIOS]),
    multiple=True,
    help="A group of scenarios, or one scenario.",
)
@click.option("--check", "check_names", type=click.Choice(list(CHECKS)), multiple=True)
@click.option("--trait", "trait_types", type=click.Choice(TRAIT_TYPES), multiple=True, default=TRAIT_TYPES)
@click.option(
    "--analysis",
    "analysis_names",
    type=click.Choice(list(ANALYSES)),
    multiple=True,
    default=SuiteConfig.analysis_names,
)
@click.option(
    "--background",
    "background_modes",
    type=click.Choice(["auto", "none", "polygenic"]),
    multiple=True,
    help="By default auto; none and polygenic for partly typed scenarios.",
)
@click.option("--datasets", "dataset_count", type=click.IntRange(1), default=SuiteConfig.dataset_count)
@click.option(
    "--replicates",
    "null_count",
    type=click.IntRange(0),
    default=SuiteConfig.null_count,
    help="Null traits per dataset.",
)
@click.option(
    "--planted",
    "planted_count",
    type=click.IntRange(0),
    help="Planted traits per dataset; by default 3 to 12.",
)
@click.option("--samples", "sample_count", default=SuiteConfig.sample_count, help="In population scenarios.")
@click.option(
    "--snps",
    "variant_count",
    default=SuiteConfig.variant_count,
    help="In population scenarios; a limit in the others, except crosses.",
)
@click.option("--seed", default=SuiteConfig.seed)
def calibration(selected_names: tuple[str, ...], check_names: tuple[str, ...], **options: Any) -> None:
    """Measure false positives and power of each analysis on simulated scenarios.

    A row gives observed over expected counts of null tests at two levels of P, and the null runs with an
    `interaction` call (FALSE_CALLS). It then counts the runs in which a planted interaction is SIGNIFICANT,
    and in which it is also called (FOUND). The last rows pool each group. A row fails these criteria:

    \b
    tail_LEVEL      a ratio is above 2, or 1.5 in partly typed and imputed scenarios
    false_calls     more than 5% of the null runs have a call
    power           fewer than 50% of the planted pairs are found
    confirmation    fewer than 90% of the significant planted pairs are found
    relative_power  in a cross, FOUND is below 95% of that of --background none

    Each allows for sampling error, except for a ratio with at least 150 expected and for relative power
    with at least 100 found. `panel` and `plink-panel` test all pairs of the genes nearest to the causal
    SNPs, with gxg and with PLINK 1.9, which is not assessed.

    Each --check measures the null tail of further tests under rare alleles and non-normal noise, and prints
    its own table. Without --scenario and --check, all scenarios and checks run.
    """
    if not selected_names and not check_names:
        selected_names, check_names = GROUP_NAMES, tuple(CHECKS)
    scenario_names = [
        name for name, scenario in SCENARIOS.items() if {name, scenario.group.name} & set(selected_names)
    ]
    has_failure = False
    for index, row in enumerate(run_suite(SuiteConfig(scenario_names=scenario_names, **options))):
        if index == 0:
            click.echo("#" + "\t".join(row))
        click.echo("\t".join("NA" if value is None else str(value) for value in row.values()))
        has_failure |= str(row["VERDICT"]).startswith("FAIL")
    for name in check_names:
        has_failure |= not run_check(name, options["seed"])
    sys.exit(int(has_failure))
