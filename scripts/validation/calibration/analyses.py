"""The registry of analyses. Each runs with default settings on a `Trial`."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from gxg_cli.config.gene_pairs import GenePairConfig
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.gene_pairs.pair_set import plan_gene_pairs
from gxg_cli.gene_pairs.scan import scan_gene_pair_set
from gxg_cli.pairs.pair_set import PairSet
from scripts.gxg_adapter import (
    Indices,
    Mask,
    Values,
    fit_gene_pair_table,
    select_default_anchors,
    write_fileset,
)
from scripts.pair_search import search_pairs
from scripts.subprocesses import run_command
from scripts.validation.calibration.trial import Trial

ALPHA = 0.05
SCAN_GENE_COUNT = 500


@dataclass(frozen=True)
class NullResult:
    """The outcome of a run on a null trait."""

    test_count: int  # Tests of true null hypotheses.
    neg_log10_p: Values  # Of those tests; at least all that reach the assessed levels.
    has_call: bool | None  # Whether any result is called an interaction; None if the analysis makes no calls.


@dataclass(frozen=True)
class PlantedResult:
    """The outcome of a run on a trait with a planted interaction."""

    is_significant: bool  # Before the confirmation step.
    is_found: bool


type RunResult = NullResult | PlantedResult


@dataclass(frozen=True)
class Analysis:
    """An analysis and its acceptance criteria.

    Attributes
    ----------
    levels
        The P values at which null tests are counted; None selects the scenario's `pair_levels`.
    min_power
        The minimum fraction of planted interactions found.
    is_assessed
        False for an external tool, which is only reported.
    is_default
        Whether the analysis runs when none is selected.
    """

    run: Callable[[Trial], RunResult]
    levels: tuple[float, float] | None = None
    min_power: float = 0.5
    is_assessed: bool = True
    is_default: bool = True


def run_screen(trial: Trial) -> RunResult:
    """Run the screen. It finds the planted pair if it selects one of its variants as an anchor."""
    if trial.is_planted:
        is_found = bool(
            np.isin(
                trial.observed.convert_indices(trial.observed.dataset.planted_pair),
                select_default_anchors(trial.screen_neg_log10_p),
            ).any()
        )
        return PlantedResult(is_found, is_found)
    neg_log10_p = trial.screen_neg_log10_p[trial.observed.is_null_variant]
    return NullResult(int(np.isfinite(neg_log10_p).sum()), neg_log10_p, None)


def run_two_stage(trial: Trial) -> RunResult:
    return _run_pair_scan(
        trial,
        select_default_anchors(trial.screen_neg_log10_p),
        np.arange(len(trial.observed.variant_indices)),
    )


def run_all_pairs(trial: Trial) -> RunResult:
    indices = np.arange(len(trial.observed.variant_indices))
    return _run_pair_scan(trial, indices, indices)


def run_panel_pairs(trial: Trial) -> RunResult:
    return _run_pair_scan(trial, trial.observed.panel_indices, trial.observed.panel_indices)


def run_plink_panel_pairs(trial: Trial) -> RunResult:
    """Run PLINK 1.9's --epistasis. A call is a pair beyond --gap that passes the Bonferroni threshold."""
    indices, cohort = trial.observed.panel_indices, trial.cohort
    threshold = ALPHA / (len(indices) * (len(indices) - 1) / 2)
    chromosome, position = trial.observed.chromosome, cohort.variants.positions
    variants = pl.DataFrame({"CHROM": chromosome[indices] + 1, "ID": indices, "POS": position[indices]})
    with tempfile.TemporaryDirectory() as directory:
        prefix = Path(directory) / "panel"
        write_fileset(
            prefix,
            [cohort.genotypes.read_hard_calls(indices)],
            variants,
            trial.trait.astype(np.int8) + 1 if cohort.is_binary else trial.trait,
        )
        flags = ["--epistasis", "--epi1", max(*trial.pair_levels, threshold), "--threads", 1]
        run_command("plink1.9", "--bfile", prefix, *flags, "--out", prefix)
        lines = prefix.with_suffix(".epi.cc" if cohort.is_binary else ".epi.qt").read_text().splitlines()
    rows = [line.split() for line in lines[1:]]
    pairs = np.array([(row[1], row[3]) for row in rows], dtype=np.int64).reshape(-1, 2)
    p_values = np.array([max(float(row[-1]), 1e-300) for row in rows])
    first, second = pairs.T
    is_within_gap = np.abs(position[first] - position[second]) < 1000 * PairScanConfig.gap
    is_called = (p_values <= threshold) & ~(is_within_gap & (chromosome[first] == chromosome[second]))
    if trial.is_planted:
        return _summarize_planted_run(trial, pairs, is_called, is_called)
    neg_log10_p = -np.log10(p_values[trial.observed.is_null_pair[first, second]])
    return NullResult(_count_null_pairs(trial, indices, indices), neg_log10_p, bool(is_called.any()))


def run_gene_pair_fit(trial: Trial) -> RunResult:
    """Run `pathgxg fit` on the panel."""
    genes, pathways = trial.observed.panel_genes, trial.observed.dataset.genotypes.pathways
    table = fit_gene_pair_table(trial.cohort, genes, pathways, trial.background)
    return _summarize_gene_pairs(trial, genes, table)


def run_gene_pair_scan(trial: Trial) -> RunResult:
    """Run `pathgxg scan` on up to `SCAN_GENE_COUNT` genes: those nearest to the causal variants."""
    dataset = trial.observed.dataset
    genes = trial.observed.convert_genes(
        dataset.genotypes.select_panel_genes(dataset.causal_indices, SCAN_GENE_COUNT)
    )
    pair_set = plan_gene_pairs(trial.cohort.variants, genes, dataset.genotypes.pathways, GenePairConfig.gap)
    max_p = None if trial.is_planted else max(trial.pair_levels)
    table = scan_gene_pair_set(trial.cohort, trial.background, pair_set, max_p=max_p)
    return _summarize_gene_pairs(trial, genes, table)


def _summarize_gene_pairs(trial: Trial, genes: dict[str, Indices], table: pl.DataFrame) -> RunResult:
    """Return the outcome of `table`. A gene is represented by its first variant."""
    observed = trial.observed
    names = table.select("GENE1", "GENE2").rows()
    pairs = np.array([[genes[name][0] for name in pair] for pair in names], dtype=np.int64).reshape(-1, 2)
    is_called = table["CALL"].eq_missing("interaction").to_numpy()
    if trial.is_planted:
        return _summarize_planted_run(trial, pairs, table["P_ADJ"].to_numpy() >= -np.log10(ALPHA), is_called)
    null_genes = [indices[0] for indices in genes.values() if not observed.is_confounded[indices].any()]
    chromosomes = observed.chromosome[null_genes]
    test_count = int((chromosomes[:, None] < chromosomes).sum())
    is_null = np.isin(pairs, null_genes).all(axis=1) & np.not_equal(*observed.chromosome[pairs].T)
    return NullResult(test_count, table["P"].to_numpy()[is_null], bool(is_called.any()))


def _run_pair_scan(trial: Trial, anchors: Indices, partners: Indices) -> RunResult:
    settings = PairScanConfig(max_p=None if trial.is_planted else max(trial.pair_levels))
    pair_set = PairSet.from_variants(trial.cohort.variants, settings.gap, anchors, partners)
    table = search_pairs(trial.cohort, trial.background, pair_set, settings)
    pairs = table.select("first", "second").to_numpy().astype(np.int64)
    is_called = table["CALL"].eq_missing("interaction").to_numpy()
    if trial.is_planted:
        return _summarize_planted_run(trial, pairs, table["P_ADJ"].to_numpy() >= -np.log10(ALPHA), is_called)
    neg_log10_p = table["NEG_LOG10_P"].to_numpy()[trial.observed.is_null_pair[*pairs.T]]
    return NullResult(_count_null_pairs(trial, anchors, partners), neg_log10_p, bool(is_called.any()))


def _count_null_pairs(trial: Trial, anchors: Indices, partners: Indices) -> int:
    """Count each unordered null pair once; `anchors` is a subset of `partners`."""
    is_null_pair = trial.observed.is_null_pair[anchors]
    return int(is_null_pair[:, partners].sum() - is_null_pair[:, anchors].sum() // 2)


def _summarize_planted_run(
    trial: Trial, pairs: Indices, is_significant: Mask, is_called: Mask
) -> PlantedResult:
    is_planted = trial.observed.match_planted_pair(pairs)
    return PlantedResult(bool(is_significant[is_planted].any()), bool(is_called[is_planted].any()))


ANALYSES = {
    "screen": Analysis(run_screen, (1e-2, 1e-3)),
    "two-stage": Analysis(run_two_stage),
    "all-pairs": Analysis(run_all_pairs),
    "gene-fit": Analysis(run_gene_pair_fit, (5e-2, 1e-2)),
    "gene-scan": Analysis(run_gene_pair_scan),
    "panel": Analysis(run_panel_pairs, is_default=False),
    "plink-panel": Analysis(run_plink_panel_pairs, is_assessed=False, is_default=False),
}
