"""The in-process calls into gxg that several scripts share."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.background.model import BackgroundModel
from gxg_cli.config.cohort import CohortConfig
from gxg_cli.config.gene_pairs import GenePairConfig
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.cohort import GenotypeSource, TraitCohort, VariantTable
from gxg_cli.gene_pairs.feature_scan import FeatureJob, TermScanResult, scan_terms
from gxg_cli.gene_pairs.fit import fit_gene_pair_model
from gxg_cli.gene_pairs.pair_set import plan_gene_pairs
from gxg_cli.gene_pairs.scan import build_combined_test
from gxg_cli.gene_pairs.terms import ModelTerms, build_terms
from gxg_cli.gene_pairs.trait_model import fit_trait_model
from gxg_cli.io import simulation_writer
from gxg_cli.io.bed_codec import encode_bed_rows
from gxg_cli.loading.cohort_loader import load_genotypes
from gxg_cli.pairs.pair_set import select_anchors
from gxg_cli.runtime.executor import ThreadExecutor
from gxg_cli.runtime.resources import Resources
from gxg_cli.screens.screen import compute_screen_statistics

type Calls = NDArray[np.int8]
type Indices = NDArray[np.int64]
type Mask = NDArray[np.bool_]
type Values = NDArray[np.float64]


def load_fileset(prefix: Path) -> tuple[VariantTable, GenotypeSource]:
    """Load a PLINK 1 fileset with the default filters."""
    return load_genotypes(CohortConfig(bfile=(str(prefix),)), Resources())[1:]


def write_fileset(
    prefix: Path, call_blocks: Iterable[Calls], variants: pl.DataFrame, trait: NDArray[np.number]
) -> pl.DataFrame:
    """Write a PLINK 1 fileset and return its FID and IID. `variants` has the columns CHROM, ID and POS."""
    sample_ids = pl.DataFrame(
        {key: [f"sample{index}" for index in range(len(trait))] for key in ("FID", "IID")}
    )
    chromosome, position = variants["CHROM"].to_numpy(), variants["POS"].to_numpy()
    simulation_writer.write_bed(Path(f"{prefix}.bed"), map(encode_bed_rows, call_blocks))
    simulation_writer.write_bim(Path(f"{prefix}.bim"), chromosome, variants["ID"], position)
    simulation_writer.write_fam(Path(f"{prefix}.fam"), sample_ids, pl.Series("TRAIT", trait))
    return sample_ids


def read_table(source: Path | bytes) -> pl.DataFrame:
    """Read a tab-separated table from its path or its content."""
    return pl.read_csv(source, separator="\t", null_values="NA", infer_schema_length=None)


def compute_screen_scores(cohort: TraitCohort, background: BackgroundModel, test: str = "latent") -> Values:
    """Return the screen's -log10 P of every variant."""
    table = compute_screen_statistics(cohort.genotypes, background, np.arange(len(cohort.variants)), test)
    return table["NEG_LOG10_P"].to_numpy()


def select_default_anchors(neg_log10_p: Values) -> Indices:
    """Return the anchors of the two-stage search with default flags."""
    return select_anchors(neg_log10_p, PairScanConfig())[0]


def fit_gene_pair_table(
    cohort: TraitCohort,
    genes: Mapping[str, Indices],
    pathways: Sequence[Collection[str]] = (),
    background: BackgroundModel | None = None,
    settings: GenePairConfig | None = None,
) -> pl.DataFrame:
    """Return the gene-pair rows of PathGxG, with P values as -log10 P. By default there is no mixed model."""
    fit = fit_gene_pair_model(
        cohort, background or fit_covariate_model(cohort), genes, pathways, settings or GenePairConfig()
    )
    return fit.table.filter(TERM="pair")


def compute_gene_pair_tests(
    cohort: TraitCohort, genes: Mapping[str, Indices], background: BackgroundModel | None = None
) -> pl.DataFrame:
    """Return the combined test of every gene pair, as -log10 P, without the follow-up."""
    pair_set, model = (
        plan_gene_pairs(cohort.variants, genes),
        fit_trait_model(cohort, background or fit_covariate_model(cohort)),
    )
    return build_combined_test(cohort, model, pair_set, ThreadExecutor()).test_pairs(pair_set.list_pairs())


def compute_gene_features(
    cohort: TraitCohort,
    genes: Mapping[str, Indices],
    pathways: Sequence[Collection[str]] = (),
    summary: str = "pc1",
    min_support: int = 0,
) -> tuple[ModelTerms, TermScanResult]:
    """Return PathGxG's terms, without a gap between genes, and their features."""
    terms = build_terms(plan_gene_pairs(cohort.variants, genes, pathways, 0, min_support))
    job = FeatureJob(cohort.genotypes, terms, summary, fit_trait_model(cohort, fit_covariate_model(cohort)))
    return terms, scan_terms(job, Resources(), ThreadExecutor())
