"""Check that the prefilter of `pathgxg scan` passes every gene pair that the exact test would report."""

from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path

import click
import numpy as np

import gxg_cli
from gxg_cli.background.fit import fit_background, fit_covariate_model
from gxg_cli.background.model import BackgroundModel
from gxg_cli.data.cohort import MISSING, TraitCohort
from gxg_cli.gene_pairs.pair_set import plan_gene_pairs
from gxg_cli.gene_pairs.prefilter import GenePairPrefilter
from gxg_cli.gene_pairs.scan import build_combined_test
from gxg_cli.gene_pairs.scan_jobs import MAX_PREFILTERED_P
from gxg_cli.gene_pairs.trait_model import fit_trait_model
from gxg_cli.io.gene_maps import read_gene_map
from gxg_cli.runtime.executor import ThreadExecutor
from gxg_cli.runtime.resources import Resources
from scripts.gxg_adapter import Indices
from scripts.measurements import DATA_DIRECTORY_TYPE, Measurement, report_and_exit, seed_option
from scripts.simulation import GenePanel, GenePopulation, compute_risks, standardize_values

LEVELS = (MAX_PREFILTERED_P, 1e-4, 1e-5, 1e-8)
SAMPLE_COUNT = 1500
SCENARIOS = ("LD", "rare variants", "merged studies")
MOUSE_TRAITS = (("BLACK", "quantitative"), ("BLACK", "binary"), ("BODY_WEIGHT", "quantitative"))
MOUSE_REGION_GENES = ("a", "Tyrp1")


def measure_losses(
    cohort: TraitCohort, background: BackgroundModel, genes: Mapping[str, Indices]
) -> Iterator[Measurement]:
    pair_set = plan_gene_pairs(cohort.variants, genes, gap_kb=1000)
    test = build_combined_test(cohort, fit_trait_model(cohort, background), pair_set, ThreadExecutor())
    pairs, gene_indices = pair_set.list_pairs(), range(len(genes))
    neg_log10_p = test.test_pairs(pairs)["P"].to_numpy()
    for level in LEVELS:
        prefilter = GenePairPrefilter(test, level)
        stack = prefilter.stack_genes(list(gene_indices))
        is_passed = prefilter.find_candidates(stack, stack, pair_set.get_mask(gene_indices, gene_indices))[
            *pairs.T
        ]
        is_reported = neg_log10_p >= -np.log10(level)
        detail = f"of {is_reported.sum():,}; {is_passed.mean():.1%} of {len(pairs):,} pairs pass"
        yield Measurement(
            f"pairs lost at P < {level:g}", (is_reported & ~is_passed).sum(), maximum=0, detail=detail
        )


def measure_simulated(scenario: str, is_binary: bool, gene_count: int, seed: int) -> Iterator[Measurement]:
    """Plant 12 interactions among genes that come in correlated triples, so many P values are small."""
    rng = np.random.default_rng([seed, SCENARIOS.index(scenario), is_binary])
    maf_range = (0.01, 0.2) if scenario == "rare variants" else (0.05, 0.5)
    regions = GenePopulation(rng.integers(3, 46, gene_count // 3), rng, maf_range=maf_range).draw_panel(
        np.arange(SAMPLE_COUNT)
    )
    calls = [part for region in regions.gene_calls for part in np.array_split(region, 3)]
    causal = standardize_values(
        np.array(
            [
                gene[gene.var(axis=1).argmax()]
                for gene in (calls[index] for index in rng.permutation(len(calls))[:24])
            ]
        )
    )
    means = (causal[::2] * causal[1::2]).sum(axis=0) * 0.2 + causal[:4].sum(axis=0) * 0.15
    noise_sd, covariates = np.ones(SAMPLE_COUNT), rng.normal(size=(SAMPLE_COUNT, 2))
    if scenario == "merged studies":
        covariates[:, 0] = is_first_study = np.arange(SAMPLE_COUNT) < SAMPLE_COUNT // 2
        noise_sd[is_first_study] = 3
        calls = [
            np.where(is_first_study & (index % 2 == 0), np.int8(MISSING), gene)
            for index, gene in enumerate(calls)
        ]
    means += covariates[:, 0]
    trait = (
        rng.random(SAMPLE_COUNT) < compute_risks(4 * means, 0.3)
        if is_binary
        else means + noise_sd * rng.normal(size=SAMPLE_COUNT)
    )
    panel = GenePanel(calls)
    cohort = panel.make_cohort(trait.astype(np.float64), is_binary, covariates)
    return measure_losses(cohort, fit_covariate_model(cohort), panel.genes)


def measure_mice(
    data_directory: Path, name: str, trait_type: str, gene_count: int, seed: int
) -> Iterator[Measurement]:
    """Use random genes: half from the chromosomes of the two coat color genes, and half from the rest."""
    directory = data_directory / "mouse"
    cohort = gxg_cli.load_cohort(
        bfile=directory / "clean", pheno=directory / "pheno.tsv", pheno_name=name, trait=trait_type
    ).loader.load_cohort(name)
    gene_map = read_gene_map(data_directory / "gene_maps/glist-mm10")
    genes = {
        name: indices
        for name, indices in zip(gene_map.names, gene_map.assign_variants(cohort.variants, 20), strict=True)
        if len(indices)
    }
    names, codes = np.array(list(genes)), cohort.variants.chromosome_codes
    is_near = np.isin(
        [codes[indices[0]] for indices in genes.values()],
        [codes[genes[name][0]] for name in MOUSE_REGION_GENES],
    )
    rng = np.random.default_rng(seed)
    selected = [
        str(name)
        for mask in (is_near, ~is_near)
        for name in rng.choice(names[mask], gene_count // 2, replace=False)
    ]
    background = fit_background(cohort, "auto", Resources(), None)
    return measure_losses(cohort, background, {name: genes[name] for name in selected})


@click.command()
@click.option("--genes", "gene_count", default=150)
@click.option("--data", "data_directory", type=DATA_DIRECTORY_TYPE, help="Public cohorts, for the mice.")
@seed_option
def pathgxg_prefilter(gene_count: int, data_directory: Path | None, seed: int) -> None:
    """Test all gene pairs exactly, and count the reported ones that the prefilter would reject."""

    def iter_checks() -> Iterator[tuple[str, Iterator[Measurement]]]:
        for scenario, is_binary in product(SCENARIOS, (False, True)):
            yield (
                f"{scenario}, {'binary' if is_binary else 'quantitative'}",
                measure_simulated(scenario, is_binary, gene_count, seed),
            )
        for name, trait_type in MOUSE_TRAITS if data_directory else ():
            assert data_directory is not None
            yield (
                f"mice, {name}, {trait_type}",
                measure_mice(data_directory, name, trait_type, gene_count, seed),
            )

    report_and_exit(iter_checks())
