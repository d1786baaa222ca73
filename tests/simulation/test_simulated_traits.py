"""Tests of each trait model, by regression of the trait on the variants in the truth table."""

import numpy as np
import pytest
import statsmodels.api as sm

from gxg_cli.config.simulation import GenotypeSimulationConfig, TraitSimulationConfig
from gxg_cli.errors import ConfigurationError
from gxg_cli.simulation.dataset import simulate_dataset

SAMPLE_COUNT = 20_000


def make_dataset(model, generation_count=0, sample_count=SAMPLE_COUNT, **trait_options):
    genotype_config = GenotypeSimulationConfig(samples=sample_count, snps=400, generations=generation_count)
    return simulate_dataset(genotype_config, TraitSimulationConfig(model=model, **trait_options), seed=3)


def find_causal_indices(dataset):
    variant_ids = dataset.genome.ids.to_list()
    return np.array([variant_ids.index(name) for row in dataset.truth.rows() for name in row[1:3] if name])


def read_causal_genotypes(dataset):
    return dataset.genotypes.read_hard_calls(find_causal_indices(dataset)).astype(float)


def fit_regression(trait, *predictors, model_class=sm.OLS, **fit_options):
    return model_class(trait, np.column_stack([np.ones(len(trait)), *predictors])).fit(**fit_options)


def assert_slopes_close(result, expected):
    """Assert that every slope is within 4 standard errors of `expected`."""
    assert (np.abs(result.params[1:] - expected) < 4 * result.bse[1:]).all()


@pytest.mark.parametrize("generation_count", [0, 750])
def test_product_model_matches_beta_h2_and_maf_on_two_chromosomes(generation_count):
    dataset = make_dataset("product", generation_count, h2=0.2, causal_maf=0.2)
    x, z = read_causal_genotypes(dataset)
    result = fit_regression(dataset.traits[:, 0], x, z, x * z)
    assert_slopes_close(result, [0, 0, dataset.truth["BETA"][0]])
    assert result.rsquared == pytest.approx(0.2, abs=0.025)
    assert [x.mean() / 2, z.mean() / 2] == pytest.approx([0.2, 0.2], abs=0.055)
    assert len(set(dataset.genome.chromosome[find_causal_indices(dataset)])) == 2


@pytest.mark.parametrize(("maf", "ld"), [(0.5, -0.19), (0.5, -0.25), (0.2, 0.1), (0.3, -0.09)])
def test_causal_pair_matches_requested_maf_and_ld(maf, ld):
    x, z = read_causal_genotypes(make_dataset("product", causal_maf=maf, causal_ld=ld))
    assert np.cov(x, z)[0, 1] / 2 == pytest.approx(ld, abs=0.006)
    assert [x.mean() / 2, z.mean() / 2] == pytest.approx([maf, maf], abs=0.01)


@pytest.mark.parametrize("ld", [0, 0.1])
def test_pure_model_has_no_marginal_effects(ld):
    dataset = make_dataset("pure", h2=0.05, causal_ld=ld)
    x, z = read_causal_genotypes(dataset)
    assert_slopes_close(fit_regression(dataset.traits[:, 0], x, z), [0, 0])
    assert fit_regression(dataset.traits[:, 0], x, z, x * z).rsquared == pytest.approx(0.05, abs=0.012)


@pytest.mark.parametrize(("model", "coding"), [("additive", lambda x: x), ("dominance", lambda x: x == 1)])
def test_main_effect_models_have_no_interaction(model, coding):
    dataset = make_dataset(model)
    genotypes = read_causal_genotypes(dataset)
    result = fit_regression(dataset.traits[:, 0], *coding(genotypes), genotypes[0] * genotypes[1])
    assert_slopes_close(result, [*dataset.truth["BETA"], 0])


def test_variance_model_changes_scale_but_not_mean():
    dataset = make_dataset("variance")
    genotypes, trait = read_causal_genotypes(dataset), dataset.traits[:, 0]
    assert_slopes_close(fit_regression(np.log(np.abs(trait)), *genotypes), dataset.truth["BETA"].to_numpy())
    assert_slopes_close(fit_regression(trait, *genotypes, cov_type="HC3"), 0)


def test_skewed_model_is_lognormal_and_noise_model_is_normal():
    for values in (np.log(make_dataset("skewed").traits), make_dataset("noise").traits):
        assert np.quantile(values, [0.025, 0.5, 0.975]) == pytest.approx([-1.96, 0, 1.96], abs=0.07)


def test_stratified_model_attributes_h2_to_ancestry():
    trait = make_dataset("stratified", h2=0.3).traits[:, 0]
    assert fit_regression(trait, np.arange(SAMPLE_COUNT) % 4 == 0).rsquared == pytest.approx(0.3, abs=0.02)


def test_hidden_variant_is_not_genotyped_but_partially_tagged():
    dataset = make_dataset("hidden-variant", 750, sample_count=3000, h2=0.3)
    assert len(dataset.genome) == 400
    assert dataset.truth["ID1"][0] not in dataset.genome.ids
    trait_r2 = np.corrcoef(dataset.traits[:, 0], dataset.read_all_genotypes())[0, 1:] ** 2
    assert 0.03 < trait_r2.max() < 0.27
    assert np.array_equal(np.concatenate(list(dataset.genome.genes.values())), np.arange(400))


def test_gene_pair_model_multiplies_burdens_of_genes_in_first_pathway():
    dataset = make_dataset("gene-pairs", sample_count=10_000, h2=0.5)

    def compute_burden(gene_name):
        genotypes = dataset.genotypes.read_hard_calls(dataset.genome.genes[gene_name])
        order, trim_count = np.argsort(genotypes.mean(axis=1), kind="stable"), len(genotypes) // 4
        return genotypes[order[trim_count : len(order) - trim_count]].sum(axis=0)

    terms = [
        compute_burden(first_gene) * (compute_burden(second_gene) if second_gene else 1)
        for _, first_gene, second_gene, *_ in dataset.truth.rows()
    ]
    result = fit_regression(dataset.traits[:, 0], *terms)
    assert dataset.truth["TERM"].to_list() == ["gene-pair", "gene-pair", "gene"]
    assert_slopes_close(result, dataset.truth["BETA"].to_numpy())
    assert result.rsquared == pytest.approx(0.5, abs=0.03)
    assert {*dataset.truth["ID1"], *dataset.truth["ID2"].drop_nulls()} <= set(dataset.pathways["PATHWAY1"])


def test_binary_replicates_are_case_control_samples_with_true_odds_ratio():
    dataset = make_dataset("product", prevalence=0.02, case_fraction=0.4, replicates=3)
    x, z = read_causal_genotypes(dataset)
    population_mean = read_causal_genotypes(make_dataset("product")).prod(axis=0).mean()
    for status in dataset.traits.T:
        assert status.sum() == 0.4 * SAMPLE_COUNT
        result = fit_regression(status, x, z, x * z, model_class=sm.Logit, disp=0)
        assert_slopes_close(result, [0, 0, dataset.truth["BETA"][0]])
        # At low prevalence, controls match the population only if samples are ascertained by status.
        assert (x * z)[status == 0].mean() == pytest.approx(population_mean, rel=0.12)
    assert abs(np.corrcoef(dataset.traits.T)[0, 1]) < 0.3


@pytest.mark.parametrize("h2", [0.2, 0.99])
def test_binary_variance_model_attains_prevalence(h2):
    dataset = make_dataset("variance", prevalence=0.01, h2=h2)
    (genotypes,) = read_causal_genotypes(dataset)
    (population_genotypes,) = read_causal_genotypes(make_dataset("variance", prevalence=0.5, h2=0))
    is_case = dataset.traits[:, 0] == 1
    # The population is a mixture of cases and controls, weighted by the prevalence.
    mixture_mean = 0.01 * genotypes[is_case].mean() + 0.99 * genotypes[~is_case].mean()
    assert mixture_mean == pytest.approx(population_genotypes.mean(), abs=0.03)


def test_unattainable_prevalence_raises():
    with pytest.raises(ConfigurationError, match="unattainable"):
        make_dataset("variance", prevalence=0.01, h2=1 - 1e-9)
