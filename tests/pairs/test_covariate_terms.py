"""The selection of locus × covariate terms, through the follow-ups of SNP pairs and gene pairs."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special, stats

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.config.gene_pairs import GenePairConfig
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.gene_pairs.fit import fit_gene_pair_model
from gxg_cli.pairs.covariate_terms import BaseModel, TermScoreTest, select_covariate_terms
from gxg_cli.pairs.pair_set import PairSet
from scripts.pair_search import search_pairs
from tests.helpers.genotypes import draw_genotypes

SAMPLE_COUNT = 1500
GENE_SIZE = 4
ALPHA = 1e-7  # A search's Bonferroni threshold, for the single pair that these cohorts test.


def standardize_values(values):
    return (values - values.mean(axis=-1, keepdims=True)) / values.std(axis=-1, keepdims=True)


def draw_trait(rng, signal, is_binary):
    if is_binary:
        return rng.random(len(signal)) < special.expit(2.2 * signal)
    return signal + rng.normal(size=len(signal))


def draw_genes(rng):
    return [
        draw_genotypes(rng, GENE_SIZE, SAMPLE_COUNT, frequency_range=(0.3, 0.4), copy_probability=0.85)
        for _ in range(2)
    ]


def get_call(method, genes, trait, covariates, is_binary):
    """Return CALL for the two genes, or for their first SNPs; None if the pair is not significant."""
    chromosomes = np.repeat([0, 1], GENE_SIZE)
    cohort = build_cohort_from_arrays(
        np.vstack(genes), trait, np.transpose(covariates), is_binary, chromosomes
    )
    background = fit_covariate_model(cohort)
    if method == "pathgxg":
        members = {"A": np.arange(GENE_SIZE), "B": GENE_SIZE + np.arange(GENE_SIZE)}
        fit = fit_gene_pair_model(cohort, background, members, (), GenePairConfig(weights=(), alpha=ALPHA))
        rows = fit.table.filter(TERM="pair")
    else:
        pairs = PairSet.from_variants(cohort.variants, 0, np.array([0]), np.array([GENE_SIZE]))
        rows = search_pairs(cohort, background, pairs, PairScanConfig(max_p=1.0, alpha=ALPHA))
    return rows["CALL"][0] if rows["P_ADJ"][0] >= -np.log10(ALPHA) else None


def simulate_true_pair(rng, scenario):
    """Return genes, signal and covariates, for an interaction whose loci the covariates contain."""
    genes = draw_genes(rng)
    x, z = standardize_values(genes[0][0]), standardize_values(genes[1][0])
    noise = rng.normal(size=(4, SAMPLE_COUNT))
    covariates = {
        "snp": [genes[1][0], *noise],
        "both_snps": [genes[0][0], genes[1][0], *noise],
        "genotype_indicators": [genes[1][0] == 1, genes[1][0] == 2, *noise],
        "polygenic_score": [x + 1.5 * z + noise[1], noise[0]],
        "score_and_true_modifier": [z + 0.5 * noise[1], noise[0]],
    }[scenario]
    signal = 0.22 * x * z + 0.2 * x * noise[0] * (scenario == "score_and_true_modifier")
    return genes, signal, np.array(covariates, dtype=np.float64)


def simulate_modifier(rng, scenario):
    """Return genes, signal and covariates, for a SNP × covariate effect that mimics an interaction."""
    genes = draw_genes(rng)
    x, z = standardize_values(genes[0][0]), standardize_values(genes[1][0])
    modifier = standardize_values(0.7 * z + rng.normal(size=SAMPLE_COUNT))
    if scenario == "many_components":  # Each of 20 orthogonal components has a small part of the ancestry.
        axes = np.vstack([modifier, rng.normal(size=(19, SAMPLE_COUNT))])
        covariates = stats.ortho_group.rvs(20, random_state=rng) @ axes
    else:
        covariates = np.array([modifier, z] if scenario == "modifier_and_snp" else [modifier])
    return genes, 0.4 * x * modifier, covariates


def simulate_calls(simulate, scenario, method, is_binary, replicate_count):
    """Return the calls of the significant replicates."""
    rng, calls = np.random.default_rng(1), []
    for _ in range(replicate_count):
        genes, signal, covariates = simulate(rng, scenario)
        calls.append(get_call(method, genes, draw_trait(rng, signal, is_binary), covariates, is_binary))
    return [call for call in calls if call is not None]


TRUE_PAIR_SCENARIOS = [
    "snp",
    "both_snps",
    "genotype_indicators",
    "polygenic_score",
    "score_and_true_modifier",
]
MODIFIER_SCENARIOS = ["modifier", "modifier_and_snp", "many_components"]


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("method", ["pairs", "pathgxg"])
@pytest.mark.parametrize("scenario", TRUE_PAIR_SCENARIOS)
def test_true_pair_is_called_when_covariate_contains_its_snp(scenario, method, is_binary):
    calls = simulate_calls(simulate_true_pair, scenario, method, is_binary, 10)
    # By chance, about one run in 20 keeps the terms of a score. An exact copy of a SNP never has a term.
    max_loss_count = 2 if "score" in scenario else 0
    assert len(calls) >= 5
    assert calls.count("interaction") >= len(calls) - max_loss_count


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("method", ["pairs", "pathgxg"])
@pytest.mark.parametrize("scenario", MODIFIER_SCENARIOS)
def test_snp_by_covariate_effect_is_not_called(scenario, method, is_binary):
    calls = simulate_calls(simulate_modifier, scenario, method, is_binary, 10)
    assert len(calls) >= 5
    assert set(calls) <= {"explained", "unconfirmed"}


def make_base_model(design, trait, is_binary):
    return BaseModel(design, np.float64(trait), is_binary, np.ones(len(trait), dtype=bool), np.asarray)


@pytest.mark.parametrize("is_binary", [False, True])
def test_joint_p_value_equals_statsmodels(is_binary):
    rng = np.random.default_rng(2)
    design = np.vstack([np.ones(300), rng.normal(size=(2, 300))])
    terms = rng.normal(size=(3, 300)) + design[1]
    trait = np.float64(draw_trait(rng, 0.3 * design[2] + 0.15 * terms[0], is_binary))
    test = TermScoreTest(make_base_model(design, trait, is_binary), terms, np.ones(3))
    if is_binary:
        null_fit = sm.GLM(trait, design.T, sm.families.Binomial()).fit()
        expected = np.ravel(null_fit.score_test(exog_extra=terms.T)[1])[0]
    else:
        full_fit = sm.OLS(trait, np.vstack([design, terms]).T).fit()
        expected = full_fit.compare_f_test(sm.OLS(trait, design.T).fit())[1]
    assert test.compute_p_value(np.ones(3, dtype=bool)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("is_binary", [False, True])
def test_terms_are_selected_at_nominal_rate_under_null(is_binary):
    """Two tests at 0.05 select terms in 5% to 10% of the runs."""
    rng, selection_count, run_count = np.random.default_rng(3), 0, 400
    for _ in range(run_count):
        loci, covariates = standardize_values(rng.binomial(2, 0.35, (2, 300))), rng.normal(size=(3, 300))
        design = np.vstack([np.ones(300), covariates, loci, loci[0] * loci[1]])
        model = make_base_model(design, draw_trait(rng, 0.3 * design[-1], is_binary), is_binary)
        selected = select_covariate_terms(model, covariates, loci, loci[:, None], model.sample_mask)
        selection_count += selected.any()
    assert stats.binom.ppf(0.001, run_count, 0.05) <= selection_count <= 0.1 * run_count


def test_no_term_is_selected_if_model_separates_cases():
    rng = np.random.default_rng(4)
    loci, covariates = standardize_values(rng.binomial(2, 0.35, (2, 100))), rng.normal(size=(1, 100))
    design = np.vstack([np.ones(100), covariates, loci, loci[0] * loci[1]])
    model = make_base_model(design, design[-1] > 0, is_binary=True)
    assert not select_covariate_terms(model, covariates, loci, loci[:, None], model.sample_mask).any()
