"""The search for SNP pairs."""

from typing import Unpack

from gxg_cli.api.options import AnalysisOptions, create_configs
from gxg_cli.config.base import PathArgument, PathsArgument
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.pipeline.analysis import run_analysis
from gxg_cli.pipeline.cohort import Cohort
from gxg_cli.pipeline.pairs import PairAnalysis
from gxg_cli.pipeline.results import AnalysisResult


def scan_pairs(
    cohort: Cohort,
    *,
    all_pairs: bool = False,
    screen: PathArgument | None = None,
    anchors: PathsArgument = (),
    cis_window: float | None = None,
    partners: PathsArgument = (),
    pair_list: PathsArgument = (),
    anchor_p: float = PairScanConfig.anchor_p,
    top: int = PairScanConfig.top,
    max_anchors: int = PairScanConfig.max_anchors,
    test: str = PairScanConfig.test,
    max_p: float | None = None,
    correction: str = PairScanConfig.correction,
    gap: float = PairScanConfig.gap,
    min_joint: int = PairScanConfig.min_joint,
    a1_allele: PathsArgument = (),
    gene_map: PathArgument | None = None,
    gene_map_format: str = PairScanConfig.gene_map_format,
    window: float = PairScanConfig.window,
    **options: Unpack[AnalysisOptions],
) -> AnalysisResult:
    """Test pairs of SNPs for interaction, as `gxg limepi pairs` does.

    By default, a screen selects anchor SNPs, which are tested against all the others.

    Parameters
    ----------
    cohort : Cohort
    all_pairs : bool
        Test every pair, with no screen.
    screen : path, optional
        Take the anchors from the table of an earlier screen.
    anchors, partners : path or list of paths, optional
        Lists of SNP IDs: the anchors, and the SNPs to test them against.
    cis_window : float, optional
        The anchors are the SNPs within this many kilobases of each trait's gene, from a BED phenotype file.
    pair_list : path or list of paths, optional
        Test only these pairs: two IDs a line, or an earlier pairs table. Each gets a row.
    anchor_p, top, max_anchors
        Anchors have a screen P up to `anchor_p`. There are at least `top` and at most `max_anchors`.
    test : {"conditional", "genotypic", "rank", "plink", "paper"}
        Only the first three are calibrated. "rank" suits a quantitative trait with heavy tails.
    max_p : float, optional
        Report pairs with P up to this. By default 1e-5, or the Bonferroni threshold if that is larger.
    correction : {"bonferroni", "effective"}
        Correct P_ADJ for the number of pairs, or for the effective number of tests under LD.
    gap : float
        Skip pairs closer than this many kilobases.
    min_joint : int
        Skip pairs with fewer samples that carry both minor alleles.
    a1_allele : path or list of paths, optional
        SNP IDs, each with the allele that effects count.
    gene_map, gene_map_format, window
        A gene map for the columns GENE1 and GENE2, its format, and the kilobases that extend each gene.
    **options
        See `AnalysisOptions`.

    Returns
    -------
    AnalysisResult
        Its `table` has one row for each reported pair, smallest P first. `read_table("findings")`
        has one for each distinct signal.
    """
    config, execution = create_configs(PairScanConfig, locals())
    return run_analysis(PairAnalysis(config), cohort, execution)
