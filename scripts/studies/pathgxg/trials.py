"""Select gene pairs under any weights, and compute true and false positive rates."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.gene_pairs.feature_scan import TermScanResult
from gxg_cli.gene_pairs.selection import LassoSelector
from gxg_cli.gene_pairs.terms import ModelTerms
from gxg_cli.gene_pairs.trait_model import TraitModel, fit_trait_model
from scripts.gxg_adapter import compute_gene_features, fit_gene_pair_table
from scripts.simulation import GenePairs, GenePanel, compute_burden, compute_gene_signal, format_gene_name

SAMPLE_COUNT = 1500


class SelectionRates(NamedTuple):
    """The fractions of causal and of null pairs that a method selected in one replicate."""

    experiment: str
    setting: str
    method: str
    tpr: float
    fpr: float
    var_explained: float = np.nan


@dataclass(frozen=True)
class GeneFeatures:
    terms: ModelTerms
    scan: TermScanResult

    @classmethod
    def from_panel(
        cls, panel: GenePanel, pathways: Sequence[list[str]], summary: str = "pc1", min_support: int = 0
    ) -> GeneFeatures:
        """Compute features for any trait; the tests of the placeholder trait are not used."""
        cohort = panel.make_cohort(np.resize([0.0, 1.0], SAMPLE_COUNT))
        return cls(*compute_gene_features(cohort, panel.genes, pathways, summary, min_support))

    def match_pairs(self, pairs: GenePairs) -> np.ndarray:
        pair_keys = [min(pair) * 1000 + max(pair) for pair in pairs]
        return (
            np.isin(self.terms.first_gene_indices * 1000 + self.terms.second_gene_indices, pair_keys)
            & self.terms.is_pair
        )


class SelectionTrial:
    """One trait on one set of features, under any weights."""

    def __init__(
        self, features: GeneFeatures, trait: np.ndarray, pairs: GenePairs, is_binary: bool = False
    ) -> None:
        self.features, self.pairs = features, pairs
        self.selector = LassoSelector(
            features.scan, features.terms.is_pair, _fit_trait_model(trait, is_binary)
        )

    def select_terms(
        self, weights: Collection[str], effect: str = "iterative", support: np.ndarray | None = None
    ) -> np.ndarray:
        terms = self.features.terms
        if support is not None:
            terms = replace(terms, pathway_support=support, pathway_count=20)
        columns = self.selector.compute_weights(terms, weights, effect)
        return self.selector.select_terms(np.prod(list(columns.values()), axis=0)).beta != 0

    def compute_rates(
        self, is_selected: np.ndarray, total_pair_count: int | None = None
    ) -> tuple[float, float]:
        """Return TPR and FPR. Pairs of `total_pair_count` that a filter removed count as not selected."""
        is_causal, is_pair = self.features.match_pairs(self.pairs), self.features.terms.is_pair
        null_count = (total_pair_count or is_pair.sum()) - len(self.pairs)
        return is_selected[is_causal].sum() / len(self.pairs), is_selected[
            is_pair & ~is_causal
        ].sum() / null_count

    def compute_rates_by_size(
        self, is_selected: np.ndarray, limits: tuple[int, int]
    ) -> Iterator[tuple[str, float, float]]:
        """Yield FPR and variance explained by size class. `limits` are the maximum small and medium sizes."""
        terms = self.features.terms
        classes = np.searchsorted(limits, terms.variant_counts)
        low, high = np.sort([classes[terms.first_gene_indices], classes[terms.second_gene_indices]], axis=0)
        for first, second in zip(*np.triu_indices(3), strict=True):
            is_in_class = (
                (low == first) & (high == second) & terms.is_pair & ~self.features.match_pairs(self.pairs)
            )
            if is_in_class.any():
                yield (
                    "SML"[first] + "SML"[second],
                    is_selected[is_in_class].mean(),
                    np.nanmean(self.features.scan.variance_fraction[is_in_class]),
                )


def _fit_trait_model(trait: np.ndarray, is_binary: bool = False) -> TraitModel:
    cohort = GenePanel([np.zeros((1, len(trait)), np.int8)]).make_cohort(trait, is_binary)
    return fit_trait_model(cohort, fit_covariate_model(cohort))


def draw_quantitative_trait(
    panel: GenePanel, main_genes: Sequence[int], pairs: GenePairs, rng: np.random.Generator, **model: bool
) -> np.ndarray:
    burdens = {
        gene: compute_burden(panel.gene_calls[gene]) for gene in {*main_genes, *np.ravel(pairs).tolist()}
    }
    return compute_gene_signal(burdens, main_genes, pairs, **model) + rng.normal(size=SAMPLE_COUNT)


def fit_default_model(
    panel: GenePanel, trait: np.ndarray, pairs: GenePairs, pathways: Sequence[list[str]] = ()
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield whether each causal and each null pair is `selected`, then `called`, with default flags."""
    cohort = panel.make_cohort(trait)
    table = fit_gene_pair_table(cohort, panel.genes, pathways)
    names = {(format_gene_name(first), format_gene_name(second)) for first, second in pairs}
    is_causal = np.array([pair in names for pair in table.select("GENE1", "GENE2").rows()])
    for method, is_reported in {
        "selected": table["SELECTED"] == 1,
        "called": table["CALL"] == "interaction",
    }.items():
        yield method, is_reported.to_numpy()[is_causal], is_reported.to_numpy()[~is_causal]
