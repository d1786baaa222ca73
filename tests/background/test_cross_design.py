"""Single crosses are detected from genotypes, and keep their large interactions."""

from dataclasses import replace

import numpy as np
import pytest

from gxg_cli.background import fit, polygenic
from gxg_cli.background.cross_design import is_single_cross
from gxg_cli.background.fit import fit_background
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.cohort import MISSING, UNPLACED
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.errors import GxgError
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.runtime.resources import Resources
from scripts.pair_search import search_pairs

DESIGNS = ["backcross", "f2", "inbred"]
CHROMOSOME_COUNT = 5
MARKERS_PER_CHROMOSOME = 24
CAUSAL_MARKERS = [12, 36, 60]  # The centers of the first three chromosomes.
REPLICATE_COUNT = 10


@pytest.fixture
def inflated_diagnosis(monkeypatch):
    """Report inflation for every trait. Major loci cause this in too few simulated crosses to test it."""
    monkeypatch.setattr(fit.InflationDiagnostics, "exceeds_threshold", lambda *_: True)


def simulate_calls(rng, design, sample_count):
    """Return calls (markers, samples) for chromosomes of about 100 cM."""

    def simulate_gametes(recombination_fraction):
        shape = (CHROMOSOME_COUNT, MARKERS_PER_CHROMOSOME, sample_count)
        is_crossover = rng.random(shape) < recombination_fraction
        is_crossover[:, 0] = rng.random((CHROMOSOME_COUNT, sample_count)) < 0.5
        return (is_crossover.cumsum(axis=1) % 2).reshape(-1, sample_count)

    if design == "inbred":
        return 2 * simulate_gametes(0.08)
    return sum(simulate_gametes(0.04) for _ in range(2 if design == "f2" else 1))


def make_cohort(calls, trait=None, binary=False):
    chromosomes, ranks = np.divmod(np.arange(len(calls)), MARKERS_PER_CHROMOSOME)
    trait = np.zeros(calls.shape[1]) if trait is None else trait
    return build_cohort_from_arrays(calls, trait, None, binary, chromosomes, 1 + 4_000_000 * ranks)


def count_detected_crosses(call_sets):
    return sum(is_single_cross(cohort.variants, cohort.genotypes) for cohort in map(make_cohort, call_sets))


def simulate_metabolite_cohort(rng, binary=False):
    """Return inbred lines in which one two-locus genotype has a large and variable trait value."""
    calls = simulate_calls(rng, "inbred", 160)
    first, second, modifier = calls[CAUSAL_MARKERS] > 0
    trait = (1 + 30 * (first & second)) * np.exp(modifier + 0.5 * rng.normal(size=160))
    return make_cohort(calls, trait > 10 if binary else trait, binary)


def search_all_pairs(cohort, mode):
    background = fit_background(cohort, mode, Resources())
    return search_pairs(cohort, background, PairSet.from_variants(cohort.variants, 1000), PairScanConfig())


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("distortion", ["none", "selective genotyping", "lethal genotype", "missing calls"])
def test_single_cross_is_detected(design, distortion):
    rng = np.random.default_rng(0)

    def simulate_distorted_calls():
        calls = simulate_calls(rng, design, 600)
        causal = calls[CAUSAL_MARKERS]
        if distortion == "selective genotyping":
            order = np.argsort(causal.sum(axis=0) / causal.std() + 1.5 * rng.normal(size=600))
            calls = calls[:, np.r_[order[:100], order[-100:]]]
        elif distortion == "lethal genotype":
            calls = calls[:, (causal[0] > 0) | (causal[1] == 0)]
        elif distortion == "missing calls":
            calls[np.arange(len(calls)) % 3 > 0, 70:] = MISSING
        return calls[:, :200]

    call_sets = (simulate_distorted_calls() for _ in range(REPLICATE_COUNT))
    assert count_detected_crosses(call_sets) >= REPLICATE_COUNT - 1


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("structure", ["two families", "replicated lines"])
def test_structured_cross_is_rejected(design, structure):
    rng = np.random.default_rng(0)
    call_sets = [simulate_calls(rng, design, 120) for _ in range(REPLICATE_COUNT)]
    for calls in call_sets:
        if structure == "two families":
            calls[rng.random(len(calls)) < 0.25, :60] = 0  # The second family's parents share these alleles.
        else:
            calls[:, 60:] = calls[:, :60]
    assert count_detected_crosses(call_sets) == 0


def test_cohort_without_linkage_is_rejected():
    assert count_detected_crosses([np.random.default_rng(0).binomial(2, 0.4, (120, 200))]) == 0


def test_cross_without_positions_is_detected():
    cohort = make_cohort(simulate_calls(np.random.default_rng(0), "f2", 150))
    unplaced_variants = replace(cohort.variants, chromosome_codes=np.full(len(cohort.variants), UNPLACED))
    assert is_single_cross(unplaced_variants, cohort.genotypes)


@pytest.mark.parametrize("binary", [False, True])
def test_inflation_selects_polygenic_model_only_in_structured_cross(binary, inflated_diagnosis):
    rng = np.random.default_rng(0)
    cohort = simulate_metabolite_cohort(rng, binary)
    assert not fit_background(cohort, "auto", Resources()).is_polygenic
    trait = np.r_[cohort.trait, rng.permutation(cohort.trait)]
    replicated = make_cohort(np.tile(cohort.genotypes.calls, 2), trait, binary)
    assert fit_background(replicated, "auto", Resources()).is_polygenic


def test_separation_by_replicated_lines_raises_error_naming_polygenic_prediction():
    cohort = simulate_metabolite_cohort(np.random.default_rng(0), binary=True)
    replicated = make_cohort(np.tile(cohort.genotypes.calls, 2), np.tile(cohort.trait, 2), binary=True)
    with pytest.raises(GxgError, match=r"polygenic prediction separates.*`keep`"):
        fit_background(replicated, "polygenic", Resources())


@pytest.mark.parametrize("mode", ["auto", "polygenic"])
def test_large_interaction_in_single_cross_is_called(mode, inflated_diagnosis):
    rng = np.random.default_rng(0)
    for cohort in (simulate_metabolite_cohort(rng) for _ in range(3)):
        top_pair = search_all_pairs(cohort, mode).row(0, named=True)
        assert top_pair["CALL"] == "interaction"
        assert cohort.variants.chromosome_codes[[top_pair["first"], top_pair["second"]]].tolist() == [0, 1]


def test_single_cross_has_no_family_component(summary, monkeypatch):
    cohort = simulate_metabolite_cohort(np.random.default_rng(0))
    fit_background(cohort, "polygenic", Resources())
    assert not summary["has_family_component"]
    monkeypatch.setattr(polygenic, "is_single_cross", lambda *_: False)
    fit_background(cohort, "polygenic", Resources())
    assert summary["has_family_component"]
