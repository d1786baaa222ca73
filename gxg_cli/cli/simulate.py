"""`gxg simulate`."""

from typing import Any

import click

import gxg_cli
from gxg_cli.cli.execution_options import resource_options
from gxg_cli.cli.gene_map_options import make_gene_map_options
from gxg_cli.cli.options import get_given_options, make_choice_option, make_prefix_option, make_value_option
from gxg_cli.cli.process import configure_process, log_failure
from gxg_cli.config.execution import ExecutionConfig
from gxg_cli.config.simulation import DEFAULT_H2, SimulationConfig


@click.command(
    epilog="\b\nExamples:\n"
    "  gxg simulate --model product --samples 2000 --snps 20000 --seed 1 --out sim\n"
    "  gxg simulate --bfile cohort --model additive --replicates 100 --out null"
)
@make_prefix_option("--out", "Start of the output files' names.", required=True)
@make_value_option("--seed", int, SimulationConfig.seed, "N", "The same seed and flags give the same files.")
@make_value_option("--samples", int, SimulationConfig.samples, "N", "Samples.")
@make_value_option("--snps", int, SimulationConfig.snps, "N", "SNPs, on 22 chromosomes.")
@make_value_option(
    "--generations",
    int,
    SimulationConfig.generations,
    "G",
    "Of drift and recombination in a growing population. More shorten LD; 0 gives independent SNPs.",
)
@make_value_option(
    "--founders",
    int,
    SimulationConfig.founders,
    "N",
    "The initial population size. 4, with --generations 50, give the long LD of a cross.",
)
@make_value_option(
    "--maf-range", float, SimulationConfig.maf_range, "LOW HIGH", "Of the SNPs' frequencies.", nargs=2
)
@make_value_option(
    "--missing-rate", float, SimulationConfig.missing_rate, None, "Fraction of calls set to missing."
)
@click.option(
    "--imputation-r2",
    type=float,
    metavar="R2",
    help="Write a .pgen of dosages that have this r2 with the true genotypes.",
)
@make_choice_option(
    "--model",
    DEFAULT_H2,
    SimulationConfig.model,
    "The first three plant interactions; the rest are null scenarios.",
)
@click.option(
    "--h2",
    type=float,
    help="Fraction of the variance that the planted effects explain.  "
    "[default: 0.1 for product; set by the model]",
)
@make_value_option("--causal-maf", float, SimulationConfig.causal_maf, None, "Frequency of the causal SNPs.")
@make_value_option(
    "--causal-ld", float, SimulationConfig.causal_ld, "D", "D between the pair's SNPs; 0 is unlinked."
)
@click.option(
    "--prevalence", type=float, help="Makes the trait binary, with this fraction of cases in the population."
)
@make_value_option(
    "--case-fraction", float, SimulationConfig.case_fraction, None, "Fraction of cases in the sample."
)
@make_value_option(
    "--replicates", int, SimulationConfig.replicates, "R", "Trait columns, with the same effects."
)
@make_prefix_option("--bfile", "Simulate only the trait, on this fileset; repeatable.", multiple=True)
@make_prefix_option("--pfile", "The same for a PLINK 2 fileset.", multiple=True)
@make_gene_map_options()
@resource_options
@click.pass_context
def simulate(context: click.Context, /, **_: Any) -> None:
    """Simulate genotypes and traits with known effects.

    Writes PREFIX.bed, .bim and .fam (or .pgen, .pvar and .psam), the trait in PREFIX.pheno, a gene map and
    pathways in PREFIX.genes and PREFIX.gmt, and the planted effects in PREFIX.truth.tsv.
    """
    options = get_given_options(context)
    SimulationConfig.from_arguments(options)
    execution = ExecutionConfig.from_arguments(options)
    with log_failure(execution, "simulate"):
        configure_process(execution)
        gxg_cli.simulate_cohort(**options)
