"""Measure how well each search ranks the two causal variants above the others."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy import special

import gxg_cli
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.pairs.pair_set import select_anchors
from gxg_cli.simulation.dataset import simulate_dataset
from scripts.gxg_adapter import Indices, Values
from scripts.studies.limepi.exhaustive import compute_product_t_squared
from scripts.studies.limepi.scenarios import ALPHA, CHROMOSOME_22, SCENARIOS

MAX_PAIR_P = 1e-3  # Variants without a pair at this P share the lowest rank.
SCREEN_TESTS = {"paper": "paper", "latent": "latent", "marginal": "marginal", "default": "latent"}


def compute_auc(scores: Values, causal_indices: Indices) -> float:
    """Return the probability that a causal variant outranks another; a tie counts half."""
    scores = np.nan_to_num(scores).astype(np.float32)
    return float((1 + np.sign(scores[causal_indices, None] - np.delete(scores, causal_indices))).mean() / 2)


def compute_rankings(replicate_count: int, seed: int) -> pl.DataFrame:
    """Return a row for each scenario, replicate and search."""
    rows = [
        {"SCENARIO": label, **row}
        for label in SCENARIOS
        for replicate in range(replicate_count)
        for row in _evaluate_searches(label, seed * 100_000 + replicate)
    ]
    return pl.DataFrame(rows)


def _evaluate_searches(label: str, seed: int) -> Iterator[dict[str, Any]]:
    """Yield a row per search. Anchors pass the Bonferroni threshold, except in `default` (gxg's rule).

    `paper` and `exhaustive` have the paper's pair tests, and the others gxg's.
    """
    dataset = simulate_dataset(CHROMOSOME_22, SCENARIOS[label], seed)
    calls, trait = dataset.read_all_genotypes(), dataset.traits[:, 0]
    variant_count, variant_indices = len(calls), np.arange(len(calls))
    cohort = gxg_cli.Cohort.from_arrays(calls.T, trait, variant_ids=variant_indices.astype(str))
    causal_indices = np.flatnonzero(dataset.genome.ids.is_in(dataset.truth.select("ID1", "ID2").row(0)))
    bonferroni_rule: dict[str, Any] = {"anchor_p": ALPHA / variant_count, "top": 0}

    def scan_rows(**options: Any) -> pl.DataFrame:
        table = gxg_cli.scan_pairs(cohort, max_p=MAX_PAIR_P, background="none", **options).table
        return table.select(pl.col("ID1", "ID2").cast(pl.Int64), "NEG_LOG10_P")

    def evaluate_second_stage(anchors: Indices, rows: pl.DataFrame) -> dict[str, Any]:
        rows = rows.filter(pl.col("ID1").is_in(anchors) | pl.col("ID2").is_in(anchors))
        pairs, neg_log10_p = rows.select("ID1", "ID2").to_numpy(), rows["NEG_LOG10_P"].to_numpy()
        best_neg_log10_p = np.zeros(variant_count)
        np.maximum.at(best_neg_log10_p, pairs.astype(np.int64), neg_log10_p[:, None])
        pair_count = math.comb(variant_count, 2) - math.comb(variant_count - len(anchors), 2)
        significant_pairs = pairs[neg_log10_p >= -np.log10(ALPHA / max(pair_count, 1))]
        return {
            "AUC2": compute_auc(best_neg_log10_p, causal_indices),
            "FOUND": bool(np.isin(significant_pairs, causal_indices).all(axis=1).any()),
        }

    all_pair_rows = scan_rows(all_pairs=True)
    for search, test in SCREEN_TESTS.items():
        screen = gxg_cli.screen_variants(cohort, test=test, background="none").table
        scores = np.full(variant_count, np.nan)
        scores[screen["ID"].cast(pl.Int64)] = screen["NEG_LOG10_P"]
        anchors = select_anchors(scores, PairScanConfig(**{} if search == "default" else bonferroni_rule))[0]
        rows = scan_rows(test="paper", **bonferroni_rule) if search == "paper" else all_pair_rows
        yield {
            "SEARCH": search,
            "AUC1": compute_auc(scores, causal_indices),
            **evaluate_second_stage(anchors, rows),
        }
    all_pairs_result = evaluate_second_stage(variant_indices, all_pair_rows)
    yield {"SEARCH": "--all", "AUC1": all_pairs_result["AUC2"], **all_pairs_result}

    t_squared = compute_product_t_squared(calls, trait)
    exhaustive_auc = compute_auc(np.maximum(t_squared.max(axis=0), t_squared.max(axis=1)), causal_indices)
    is_found = t_squared[*causal_indices] >= special.chdtri(1, ALPHA / math.comb(variant_count, 2))
    yield {"SEARCH": "exhaustive", "AUC1": exhaustive_auc, "AUC2": exhaustive_auc, "FOUND": bool(is_found)}
