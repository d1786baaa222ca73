"""Simulation I: eleven genes without LD, three interacting pairs, and each weight in turn."""

from collections.abc import Iterator, Sequence

import numpy as np

from gxg_cli.config.gene_pairs import WEIGHT_NAMES
from scripts.simulation import GenePopulation
from scripts.studies.pathgxg.trials import (
    SAMPLE_COUNT,
    GeneFeatures,
    SelectionRates,
    SelectionTrial,
    draw_quantitative_trait,
    fit_default_model,
)

# Genes A to K; F has only a main effect.
GENE_SIZES = (42, 7, 48, 77, 46, 20, 31, 99, 84, 72, 14)
MAIN_GENES, PAIRS = [5], {"A×B": (0, 1), "C×D": (2, 3), "I×J": (8, 9)}
# Of 20 pathways: the support of each causal pair, and the total support of the null pairs.
SUPPORT = {"little": ((2, 1, 0), 92), "moderate": ((11, 10, 9), 166), "strong": ((20, 19, 18), 160)}
MIXED_SUPPORT = ((20, 10, 0), 166)


def compare_weights(replicate_index: int) -> Iterator[SelectionRates]:
    rng = np.random.default_rng([1, replicate_index])
    panel = GenePopulation(GENE_SIZES, rng, has_ld=False, maf_range=(0.1, 0.5)).draw_panel(
        np.arange(SAMPLE_COUNT)
    )
    features, pairs = GeneFeatures.from_panel(panel, ()), list(PAIRS.values())
    trial = SelectionTrial(features, draw_quantitative_trait(panel, MAIN_GENES, pairs, rng), pairs)

    def draw_support(causal_support: Sequence[int], null_support: int) -> np.ndarray:
        is_null = features.terms.is_pair & ~features.match_pairs(pairs)
        support = rng.multinomial(null_support, is_null / is_null.sum())
        support[features.match_pairs(pairs)] = causal_support
        return support

    mixed_support = draw_support(*MIXED_SUPPORT)
    for method, weights in {"without": ("path", "effect"), "with": WEIGHT_NAMES}.items():
        is_selected = trial.select_terms(weights, support=mixed_support)
        overall_rates = trial.compute_rates(is_selected)
        yield SelectionRates("size weight", "all pairs", method, *overall_rates)
        for name, pair in PAIRS.items():
            yield SelectionRates(
                "size weight, by pair", name, method, is_selected[features.match_pairs([pair])].mean(), np.nan
            )
        for name, fpr, _ in trial.compute_rates_by_size(is_selected, (30, 69)):
            yield SelectionRates("size weight, by size", name, method, np.nan, fpr)
    yield SelectionRates("effect weight", "all pairs", "iterative", *overall_rates)
    yield SelectionRates(
        "effect weight",
        "all pairs",
        "none",
        *trial.compute_rates(trial.select_terms(("size", "path"), support=mixed_support)),
    )
    for method in ("ols", "ridge"):
        yield SelectionRates(
            "effect weight",
            "all pairs",
            method,
            *trial.compute_rates(trial.select_terms(WEIGHT_NAMES, method, mixed_support)),
        )
    unweighted_rates = trial.compute_rates(trial.select_terms(("size", "effect")))
    for name, support in SUPPORT.items():
        yield SelectionRates("pathway weight", name, "without", *unweighted_rates)
        yield SelectionRates(
            "pathway weight",
            name,
            "with",
            *trial.compute_rates(trial.select_terms(WEIGHT_NAMES, support=draw_support(*support))),
        )


def compare_with_additive_model(replicate_index: int) -> Iterator[SelectionRates]:
    """Compare Simulation I with a model in which each product is replaced by its main effects.

    In that model, `tpr` is the fraction of the formerly causal pairs selected. In the experiment
    `any pair`, it is whether any pair was selected.
    """
    rng, pairs = np.random.default_rng([2, replicate_index]), list(PAIRS.values())
    for has_ld in (False, True):
        panel = GenePopulation(GENE_SIZES, rng, has_ld, (0.1, 0.5)).draw_panel(np.arange(SAMPLE_COUNT))
        for is_additive in (False, True):
            trait = draw_quantitative_trait(panel, MAIN_GENES, pairs, rng, is_additive=is_additive)
            setting = f"{'LD' if has_ld else 'no LD'}, {'additive' if is_additive else 'products'}"
            for method, is_causal, is_null in fit_default_model(panel, trait, pairs):
                yield SelectionRates("planted pairs", setting, method, is_causal.mean(), is_null.mean())
                yield SelectionRates(
                    "any pair", setting, method, float(is_causal.any() or is_null.any()), np.nan
                )
