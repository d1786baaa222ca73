"""The follow-up test that a significant pair must pass to be called an interaction."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import batched
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxg_cli.background.model import BackgroundModel
from gxg_cli.config.pairs import MIN_CONFIRMED_NEG_LOG10_P
from gxg_cli.data.cohort import MISSING, TraitCohort
from gxg_cli.data.genotype_values import center_genotypes, read_genotype_values
from gxg_cli.pairs.additive_tags import AdditiveTagSelector
from gxg_cli.pairs.adjusted_test import AdjustedTest, PairTerms
from gxg_cli.pairs.clumps import CALLS_PER_READ
from gxg_cli.pairs.covariate_terms import BaseModel, select_covariate_terms
from gxg_cli.pairs.models import CONSERVATIVE, EXCLUDED_CELL, PAIR_MODELS, PairModel
from gxg_cli.runtime.threads import map_on_threads

MAX_ACCEPTED_PAIR_COUNT = 30
MIN_SAMPLES_PER_TERM = 10  # Limits the covariate terms, and separately the terms of accepted pairs.
MIN_RETAINED_FRACTION = 0.8


class _FirstStage(NamedTuple):
    neighbors: list[int]  # The accepted pairs in the model.
    covariate_terms: NDArray[np.float64]
    neg_log10_p: float


def estimate_confirmation_memory(cohort: TraitCohort) -> int:
    """Return the approximate peak bytes of each thread of `confirm_pairs`."""
    column_count = 3 * cohort.covariates.shape[1] + 50
    return 64 * column_count * cohort.sample_count + 16 * CALLS_PER_READ


def get_confirmation_model(test_name: str) -> PairModel:
    """Return the model of `test_name` if it is calibrated, and otherwise that of the conditional test."""
    model = PAIR_MODELS[test_name]
    return model if model.variance_estimator == CONSERVATIVE else PAIR_MODELS["conditional"]


def compute_confirmation_thresholds(
    test_name: str,
    neg_log10_p: NDArray[np.float64],
    threshold: float | NDArray[np.float64],
    shrinkage: float = 0,
) -> NDArray[np.float64]:
    """Return the -log10 P_CHECKED that each significant pair must reach.

    An artifact can make thousands of pairs significant, so this is the run's `threshold` (as -log10 P). But
    any additional term changes P slightly: with a calibrated test, a pair need only keep
    MIN_RETAINED_FRACTION of `neg_log10_p`, or all but the fraction `shrinkage` that such terms take from it.
    """
    if get_confirmation_model(test_name).name != test_name:
        return np.full(len(neg_log10_p), threshold)
    retained_fraction = min(MIN_RETAINED_FRACTION, 1 - shrinkage)
    return np.minimum(np.maximum(retained_fraction * neg_log10_p, MIN_CONFIRMED_NEG_LOG10_P), threshold)


def _select_pair_covariate_terms(
    test: AdjustedTest,
    variant_indices: NDArray[np.int64],
    pair: PairTerms,
    extra_columns: list[NDArray[np.float64]],
) -> NDArray[np.float64]:
    """Return the rows of `pair.covariate_products` that the data support, given whitened `extra_columns`."""
    if not len(pair.covariate_products):
        return pair.covariate_products
    cohort = test.cohort
    values = read_genotype_values(cohort.genotypes, variant_indices)
    design = np.vstack([test.covariates, *extra_columns, pair.columns])
    selected = select_covariate_terms(
        BaseModel(design, test.trait, cohort.is_binary, pair.cells != EXCLUDED_CELL, test.whiten_columns),
        cohort.covariates.T[: len(pair.covariate_products) // 2],
        center_genotypes(values),
        [np.array([x, x * (2 - x)]) for x in values.astype(np.float64)],
        (values != MISSING).all(axis=0),
    )
    return pair.covariate_products[selected]


def confirm_pairs(
    cohort: TraitCohort,
    background: BackgroundModel,
    test_name: str,
    leads: NDArray[np.int64],
    thresholds: NDArray[np.float64],
    thread_count: int = 1,
) -> Iterator[float]:
    """Yield -log10 P_CHECKED of `leads` (pairs, 2), in order. A pair that reaches `thresholds` is accepted.

    The model gains the variant × covariate terms that the data support, and the accepted pairs that share a
    chromosome with the pair, since one true interaction causes false ones. Only a pair that passes gets the
    more expensive terms: the other accepted pairs, and additive tags from its own chromosomes.

    The first stage runs ahead on threads, and is repeated if a newly accepted pair changes its model.
    """
    test = AdjustedTest(cohort, background, get_confirmation_model(test_name))
    tag_selector = AdditiveTagSelector(test, thread_count)
    max_term_count = cohort.sample_count // MIN_SAMPLES_PER_TERM
    max_accepted_count = min(MAX_ACCEPTED_PAIR_COUNT, 1 + max_term_count // len(test.model.columns))
    chromosomes = [set(codes) for codes in cohort.variants.chromosome_codes[leads].tolist()]
    accepted: list[int] = []

    @lru_cache(2 * MAX_ACCEPTED_PAIR_COUNT)
    def get_columns(lead: int) -> NDArray[np.float64]:
        return next(test.iter_pair_terms(leads[[lead]])).columns

    def select_accepted(lead: int) -> tuple[list[int], list[int]]:
        """Return the accepted pairs for the model of `lead`, and those of them that share a chromosome."""
        others = sorted(accepted, key=lambda other: -len(chromosomes[other] & chromosomes[lead]))
        others = others[:max_accepted_count]
        return others, [other for other in others if chromosomes[other] & chromosomes[lead]]

    def run_first_stage(task: tuple[int, PairTerms]) -> _FirstStage:
        lead, pair = task
        neighbors = select_accepted(lead)[1]
        neighbor_terms = [get_columns(other) for other in neighbors]
        covariate_terms = _select_pair_covariate_terms(test, leads[lead], pair, neighbor_terms)
        return _FirstStage(
            neighbors, covariate_terms, test.compute_neg_log10_p(pair, covariate_terms, *neighbor_terms)
        )

    for tasks in batched(
        enumerate(test.iter_pair_terms(leads, max_term_count // 2)), thread_count, strict=False
    ):
        stages = list(map_on_threads(run_first_stage, tasks, thread_count))
        for (lead, pair), stage in zip(tasks, stages, strict=True):
            others, neighbors = select_accepted(lead)
            if stage.neighbors != neighbors:
                stage = run_first_stage((lead, pair))
            neg_log10_p = stage.neg_log10_p
            if neg_log10_p >= thresholds[lead]:
                extra_columns = np.vstack([stage.covariate_terms, *map(get_columns, others)])
                tags = tag_selector.select_tags(leads[lead], np.vstack([extra_columns, pair.main_effects]))
                if len(tags) or others != neighbors:
                    neg_log10_p = test.compute_neg_log10_p(pair, extra_columns, tags)
            if neg_log10_p >= thresholds[lead]:
                accepted.append(lead)
            yield neg_log10_p
