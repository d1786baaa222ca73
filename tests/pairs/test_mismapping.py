"""The `linked` call for loci on different chromosomes, in the searches of SNP pairs and gene pairs."""

import numpy as np
import pytest
from scipy import special

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.config.gene_pairs import GenePairConfig
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.gene_pairs.fit import fit_gene_pair_model
from gxg_cli.pairs.mismapping import MismappingDetector, compute_r2_matrix
from gxg_cli.pairs.pair_set import PairSet
from scripts.pair_search import search_pairs
from tests.helpers.genotypes import draw_genotypes

SAMPLE_COUNT = 3000
METHODS = ["pairs", "pathgxg"]


def get_call(method, calls, trait, is_binary):
    """Return CALL for the first two variants. Every variant is on a chromosome of its own."""
    cohort = build_cohort_from_arrays(calls, trait, binary=is_binary)
    background, first, second = fit_covariate_model(cohort), np.array([0]), np.array([1])
    if method == "pathgxg":
        fit = fit_gene_pair_model(
            cohort, background, {"A": first, "B": second}, (), GenePairConfig(weights=())
        )
        return fit.table.filter(TERM="pair")["CALL"].item()
    pairs = PairSet.from_variants(cohort.variants, 0, first, second)
    return search_pairs(cohort, background, pairs, PairScanConfig(alpha=1e-4))["CALL"].item()


def compute_r2(calls):
    return np.corrcoef(calls[:2])[0, 1] ** 2


def test_r2_matrix_uses_samples_called_at_both_variants():
    calls = draw_genotypes(
        np.random.default_rng(1), 5, 200, frequency_range=(0.2, 0.5), missing_rate=0.2, copy_probability=0.7
    )
    expected = [[compute_r2(np.array([x, z])[:, (x >= 0) & (z >= 0)]) for z in calls] for x in calls[:2]]
    assert compute_r2_matrix(calls[:2], calls) == pytest.approx(np.array(expected))
    assert not compute_r2_matrix(calls, np.zeros_like(calls)).any()


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_tags_of_one_variant_on_different_chromosomes_are_linked(method, is_binary):
    rng = np.random.default_rng(2)
    haplotypes = (
        draw_genotypes(rng, 2, 60_000, frequency_range=(0.2, 0.2), copy_probability=0.65).reshape(2, 2, -1)
        > 0
    )
    tags, trait = haplotypes.sum(axis=1), 2.0 * haplotypes.all(axis=0).sum(axis=0)
    samples = np.arange(SAMPLE_COUNT)
    if is_binary:
        trait = rng.random(len(trait)) < special.expit(trait - 5)
        samples = np.concatenate([np.flatnonzero(trait), np.flatnonzero(~trait)])[:SAMPLE_COUNT]
    else:
        trait = trait + rng.normal(size=len(trait))
    calls = np.vstack([tags[:, samples], draw_genotypes(rng, 60, SAMPLE_COUNT)])
    assert get_call(method, calls, trait[samples], is_binary) == "linked"


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_true_pair_is_called_if_population_structure_explains_its_r2(method, is_binary):
    rng = np.random.default_rng(3)
    differences = np.append([0.35, 0.35], rng.uniform(0, 0.45, 60))[:, None]
    calls = rng.binomial(2, 0.5 + differences * rng.choice([-1, 1], SAMPLE_COUNT))
    signal = 0.7 * (calls[0] - 1) * (calls[1] - 1)
    trait = signal + rng.normal(size=SAMPLE_COUNT)
    assert compute_r2(calls[:, trait <= 1]) > 0.2
    assert get_call(method, calls, trait > 1 if is_binary else trait, is_binary) == "interaction"


@pytest.mark.parametrize("method", METHODS)
def test_true_pair_is_called_if_case_ascertainment_explains_its_r2(method):
    rng = np.random.default_rng(4)
    population = draw_genotypes(rng, 2, 200_000, frequency_range=(0.08, 0.08))
    is_case = rng.random(200_000) < special.expit(-10 + 8 * population.prod(axis=0))
    samples = np.concatenate([np.flatnonzero(is_case)[:1000], np.flatnonzero(~is_case)[:2000]])
    calls = np.vstack([population[:, samples], draw_genotypes(rng, 60, len(samples))])
    assert compute_r2(calls) > 0.2
    assert get_call(method, calls, is_case[samples], is_binary=True) == "interaction"


@pytest.mark.parametrize("method", METHODS)
def test_true_pair_is_called_if_only_controls_have_high_r2(method):
    rng = np.random.default_rng(7)
    calls = rng.binomial(1, 0.5, (62, 400))
    is_case = rng.random(400) < np.where(calls[0] == calls[1], 0.85, 0.15)
    assert compute_r2(calls[:, ~is_case]) > 0.2 > 10 * compute_r2(calls)
    assert get_call(method, calls, is_case, is_binary=True) == "interaction"


def test_mismapped_segment_does_not_raise_its_own_limit():
    rng = np.random.default_rng(5)
    calls = np.vstack(
        [
            draw_genotypes(rng, 20, 500, frequency_range=(0.3, 0.3), copy_probability=0.97),
            draw_genotypes(rng, 40, 500),
        ]
    )
    cohort = build_cohort_from_arrays(calls, np.zeros(500), chromosome=np.arange(60) // 10)
    detector = MismappingDetector(cohort)
    assert detector.flag_pairs(np.array([[0, 19], [0, 30]])).tolist() == [True, False]
    assert detector.flag_genes(np.array([0, 30, 31]), np.array([40, 41, 19]))


def test_false_positive_rate_is_low_in_small_cohort():
    calls = draw_genotypes(np.random.default_rng(6), 120, 30, frequency_range=(0.2, 0.5))
    detector = MismappingDetector(
        build_cohort_from_arrays(calls, np.zeros(30), chromosome=np.arange(120) // 20)
    )
    pairs = np.argwhere(np.arange(120)[:, None] // 20 < np.arange(120) // 20)
    assert np.mean(compute_r2_matrix(calls, calls)[*pairs.T] > 0.2) > 0.01
    assert detector.flag_pairs(pairs).mean() < 0.003


@pytest.mark.parametrize("is_mismapped", [False, True])
def test_selective_genotyping_does_not_link_true_pair(is_mismapped):
    rng = np.random.default_rng(5)
    calls = rng.integers(2, size=(20, SAMPLE_COUNT))
    x, z = 2 * calls[:2] - 1
    trait = 0.4 * x * z + x + z + rng.normal(size=SAMPLE_COUNT)
    if is_mismapped:
        calls[:2] = calls[0] ^ (rng.random((2, SAMPLE_COUNT)) < 0.1)
    is_typed = (trait < np.quantile(trait, 0.2)) | (trait > np.quantile(trait, 0.8))
    assert compute_r2(calls[:, is_typed]) > 0.25
    detector = MismappingDetector(build_cohort_from_arrays(np.where(is_typed, calls, np.nan), trait))
    assert detector.flag_pairs(np.array([[0, 1]])).item() == is_mismapped
    assert detector.flag_genes(np.array([0]), np.array([1])) == is_mismapped
