"""The analyses of gene pairs."""

from typing import Unpack

from gxg_cli.api.options import AnalysisOptions, create_configs
from gxg_cli.config.base import NamesArgument, PathArgument, PathsArgument
from gxg_cli.config.gene_pairs import GenePairConfig, GenePairScanConfig
from gxg_cli.errors import ConfigurationError
from gxg_cli.pipeline.analysis import run_analysis
from gxg_cli.pipeline.cohort import Cohort
from gxg_cli.pipeline.gene_pairs import GenePairFitAnalysis, GenePairScanAnalysis
from gxg_cli.pipeline.results import AnalysisResult


def fit_gene_pairs(
    cohort: Cohort,
    *,
    gene_map: PathArgument,
    gene_map_format: str = GenePairConfig.gene_map_format,
    window: float = GenePairConfig.window,
    gmt: PathsArgument = (),
    pathway: NamesArgument = (),
    pathway_regex: str | None = None,
    genes: PathsArgument = (),
    gene_pairs: PathsArgument = (),
    summary: str = GenePairConfig.summary,
    weights: NamesArgument = GenePairConfig.weights,
    effect_weights: str = GenePairConfig.effect_weights,
    min_support: int = GenePairConfig.min_support,
    gap: float = GenePairConfig.gap,
    **options: Unpack[AnalysisOptions],
) -> AnalysisResult:
    """Select gene pairs by a pathway-weighted lasso and test every pair, as `gxg pathgxg fit` does.

    Parameters
    ----------
    cohort : Cohort
    gene_map, gene_map_format, window
        The gene map, its format, and the kilobases that extend each gene.
    gmt : path or list of paths, optional
        Pathways. By default, all genes of the map are candidates.
    pathway, pathway_regex : optional
        Select pathways by name, and by a case-insensitive regular expression.
    genes : path or list of paths, optional
        Lists of candidate genes, in place of the pathways' members.
    gene_pairs : path or list of paths, optional
        The only pairs to test: two columns of names, or a table of STRING or BioGRID.
    summary : {"pc1", "product", "pc80"}
        A pair's feature: the first component of its SNP products, the product of the genes' first
        components, or the components that explain 80%.
    weights : list of {"size", "path", "effect"}
        The weights on the penalty.
    effect_weights : {"iterative", "ridge", "ols"}
        The estimator behind the effect weight.
    min_support : int
        Leave out pairs that share fewer pathways.
    gap : float
        Leave out pairs of genes within this many kilobases.
    **options
        See `AnalysisOptions`. A fit has no shards.

    Returns
    -------
    AnalysisResult
        Its `table` has one row for each gene and each gene pair.
    """
    config, execution = create_configs(GenePairConfig, locals())
    if not execution.writes_tables:
        raise ConfigurationError("A fit has no shards, so it takes neither `parallel` nor `prepare`.")
    return run_analysis(GenePairFitAnalysis(config), cohort, execution)


def scan_gene_pairs(
    cohort: Cohort,
    *,
    gene_map: PathArgument,
    gene_map_format: str = GenePairScanConfig.gene_map_format,
    window: float = GenePairScanConfig.window,
    gmt: PathsArgument = (),
    pathway: NamesArgument = (),
    pathway_regex: str | None = None,
    genes: PathsArgument = (),
    gene_pairs: PathsArgument = (),
    min_support: int = GenePairScanConfig.min_support,
    gap: float = GenePairScanConfig.gap,
    max_p: float | None = None,
    **options: Unpack[AnalysisOptions],
) -> AnalysisResult:
    """Test the pairs of any number of genes for interaction, as `gxg pathgxg scan` does.

    Parameters
    ----------
    cohort : Cohort
    gene_map, gene_map_format, window, gmt, pathway, pathway_regex, genes, gene_pairs, min_support, gap
        As in `fit_gene_pairs`.
    max_p : float, optional
        Report the pairs with P up to this. By default 1e-5, or the significance threshold if it is larger.
    **options
        See `AnalysisOptions`.

    Returns
    -------
    AnalysisResult
        Its `table` has one row for each reported pair.
    """
    config, execution = create_configs(GenePairScanConfig, locals())
    return run_analysis(GenePairScanAnalysis(config), cohort, execution)
