"""Simulation II: 76 genes with LD, ten interacting pairs, and three levels of pathway support."""

from collections.abc import Iterator
from functools import cache, lru_cache

import numpy as np
from scipy import optimize

from gxg_cli.config.gene_pairs import WEIGHT_NAMES, SummaryMethod
from gxg_cli.stats.null_model import fit_null_model
from scripts.simulation import (
    PARTIAL_R2,
    GenePairs,
    GenePanel,
    GenePopulation,
    compute_burden,
    compute_gene_signal,
    compute_risks,
    format_gene_name,
)
from scripts.studies.pathgxg.trials import (
    SAMPLE_COUNT,
    GeneFeatures,
    SelectionRates,
    SelectionTrial,
    draw_quantitative_trait,
    fit_default_model,
)

GENE_COUNT = 76
# Two pathways of 12 and 67 genes share three.
PATHWAYS = [[format_gene_name(gene) for gene in genes] for genes in (range(12), range(9, GENE_COUNT))]
SCENARIOS = {"no support": (8, 2, 0), "random": (2, 7, 1), "strong": (1, 6, 3)}  # Pairs in 0, 1, 2 pathways.
WEIGHTINGS = {
    "size": ("size",),
    "size+path": ("size", "path"),
    "size+effect": ("size", "effect"),
    "all": WEIGHT_NAMES,
}
REPLICATES_PER_BATCH = 10
PREVALENCE = 0.07
POPULATION_SIZE = 16_000


@cache
def _get_population() -> GenePopulation:
    """Return 64 small, 9 medium and 3 large genes, with about the mean sizes of the paper's Table 1."""
    rng = np.random.default_rng(3)
    sizes = np.concatenate(
        [np.minimum(rng.geometric(1 / 9.5, 64), 33), rng.integers(34, 63, 9), [98, 100, 102]]
    )
    return GenePopulation(rng.permutation(sizes), rng)


def _draw_causal_terms(scenario: str, rng: np.random.Generator) -> tuple[list[int], GenePairs]:
    membership = np.array(
        [[format_gene_name(gene) in pathway for gene in range(GENE_COUNT)] for pathway in PATHWAYS], int
    )
    pairs = np.column_stack(np.triu_indices(GENE_COUNT, 1))
    support = (membership.T @ membership)[*pairs.T]
    selection = np.concatenate(
        [rng.choice(pairs[support == n], count, replace=False) for n, count in enumerate(SCENARIOS[scenario])]
    )
    main_genes = rng.choice(np.setdiff1d(np.arange(GENE_COUNT), selection), 2, replace=False)
    return main_genes.tolist(), [(first, second) for first, second in selection.tolist()]


@lru_cache(1)
def _get_panel(batch: int) -> GenePanel:
    return _get_population().draw_panel(batch * SAMPLE_COUNT + np.arange(SAMPLE_COUNT))


@lru_cache(3)
def _get_features(batch: int, summary: str, min_support: int = 0) -> GeneFeatures:
    return GeneFeatures.from_panel(_get_panel(batch), PATHWAYS, summary, min_support)


def _draw_traits(replicate_index: int) -> Iterator[tuple[str, int, np.ndarray, GenePairs]]:
    """Yield each scenario with its sample batch, a trait and its causal pairs."""
    rng, batch = np.random.default_rng([4, replicate_index]), replicate_index // REPLICATES_PER_BATCH
    for scenario in SCENARIOS:
        main_genes, pairs = _draw_causal_terms(scenario, rng)
        yield (
            scenario,
            batch,
            draw_quantitative_trait(_get_panel(batch), main_genes, pairs, rng, has_equal_variances=True),
            pairs,
        )


def compare_quantitative_weights(replicate_index: int) -> Iterator[SelectionRates]:
    """Yield the rates of each weighting, of the filter on support, and of Table 1."""
    for scenario, batch, trait, pairs in _draw_traits(replicate_index):
        trial = SelectionTrial(_get_features(batch, "pc1"), trait, pairs)
        for name, weights in WEIGHTINGS.items():
            yield SelectionRates(
                "quantitative", scenario, name, *trial.compute_rates(trial.select_terms(weights))
            )
        filtered_trial = SelectionTrial(_get_features(batch, "pc1", 1), trait, pairs)
        is_selected = filtered_trial.select_terms(WEIGHTINGS["size+effect"])
        yield SelectionRates(
            "quantitative",
            scenario,
            "hard filter",
            *filtered_trial.compute_rates(is_selected, GENE_COUNT * (GENE_COUNT - 1) // 2),
        )
        if scenario == "random":
            yield from _compute_table_one(
                {"pc1": trial, "product": SelectionTrial(_get_features(batch, "product"), trait, pairs)}
            )


def compare_summaries(replicate_index: int) -> Iterator[SelectionRates]:
    for scenario, batch, trait, pairs in _draw_traits(replicate_index):
        for summary in SummaryMethod:
            trial = SelectionTrial(_get_features(batch, summary), trait, pairs)
            yield SelectionRates(
                "summary", scenario, summary, *trial.compute_rates(trial.select_terms(WEIGHT_NAMES))
            )


def compare_calls(replicate_index: int) -> Iterator[SelectionRates]:
    """Compare selection with calls. In `any false pair`, `tpr` is whether a null pair is reported."""
    for scenario, batch, trait, pairs in _draw_traits(replicate_index):
        if scenario == "random":
            for method, is_causal, is_null in fit_default_model(_get_panel(batch), trait, pairs, PATHWAYS):
                yield SelectionRates("calls", scenario, method, is_causal.mean(), is_null.mean())
                yield SelectionRates("any false pair", scenario, method, float(is_null.any()), np.nan)


def _compute_table_one(trials: dict[str, SelectionTrial]) -> Iterator[SelectionRates]:
    for summary, trial in trials.items():
        for label, weights in {
            "no size weight": ("path", "effect"),
            "size weight": WEIGHT_NAMES,
        }.items():
            is_selected, method = trial.select_terms(weights), f"{summary}, {label}"
            yield SelectionRates("table 1", "all", method, *trial.compute_rates(is_selected))
            for name, fpr, variance_fraction in trial.compute_rates_by_size(is_selected, (33, 67)):
                yield SelectionRates("table 1", name, method, np.nan, fpr, variance_fraction)


def compare_binary_weights(replicate_index: int) -> Iterator[SelectionRates]:
    rng = np.random.default_rng([5, replicate_index])
    for scenario in SCENARIOS:
        main_genes, pairs = _draw_causal_terms(scenario, rng)
        sample_indices, trait = _sample_cases_and_controls(
            main_genes, pairs, replicate_index * POPULATION_SIZE + np.arange(POPULATION_SIZE), rng
        )
        trial = SelectionTrial(
            GeneFeatures.from_panel(_get_population().draw_panel(sample_indices), PATHWAYS),
            trait,
            pairs,
            is_binary=True,
        )
        for name, weights in WEIGHTINGS.items():
            yield SelectionRates("binary", scenario, name, *trial.compute_rates(trial.select_terms(weights)))


def _sample_cases_and_controls(
    main_genes: list[int], pairs: GenePairs, sample_indices: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return 750 cases and 750 controls, in whom the products have a partial Nagelkerke R² of 30%."""
    burdens = {
        gene: compute_burden(_get_population().draw_calls(gene, sample_indices))
        for gene in {*main_genes, *np.ravel(pairs).tolist()}
    }
    signal, uniforms = (
        compute_gene_signal(burdens, main_genes, pairs, has_equal_variances=True),
        rng.random(len(sample_indices)),
    )
    columns = np.column_stack([*(burdens[gene] for gene in main_genes), signal])
    trait = np.repeat([1.0, 0.0], SAMPLE_COUNT // 2)

    def select_samples(scale: float) -> np.ndarray:
        is_case = uniforms < compute_risks(scale * signal, PREVALENCE)
        return np.concatenate([np.flatnonzero(status)[: SAMPLE_COUNT // 2] for status in (is_case, ~is_case)])

    def compute_r2_excess(scale: float) -> float:
        selection = columns[select_samples(scale)]
        reduced_log_likelihood, full_log_likelihood = (
            np.log(1 - np.abs(fit_null_model(trait, model, True).residuals)).mean()
            for model in (selection[:, :-1], selection)
        )
        return (1 - np.exp(2 * (reduced_log_likelihood - full_log_likelihood))) / (
            1 - np.exp(2 * reduced_log_likelihood)
        ) - PARTIAL_R2

    return sample_indices[select_samples(optimize.brentq(compute_r2_excess, 0.3, 8, xtol=0.02))], trait
