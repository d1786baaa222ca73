from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import special

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.config.gene_pairs import GenePairConfig
from gxg_cli.errors import ConfigurationError, GxgError
from gxg_cli.gene_pairs import selection
from gxg_cli.gene_pairs.feature_scan import FeatureJob, scan_terms
from gxg_cli.gene_pairs.fit import check_fit_size, fit_gene_pair_model
from gxg_cli.gene_pairs.pair_set import plan_gene_pairs
from gxg_cli.gene_pairs.terms import build_terms
from gxg_cli.gene_pairs.trait_model import fit_trait_model
from gxg_cli.gene_pairs.weights import compute_effect_weights
from gxg_cli.runtime.executor import ThreadExecutor
from gxg_cli.runtime.resources import MIB, Resources
from tests.helpers.genes import (
    DenseCovariance,
    PicklingExecutor,
    compute_explicit_components,
    draw_gene,
    fit_genes,
    make_cohort,
)
from tests.helpers.genotypes import draw_dosages

VARIANT_COUNTS = [6, 10, 3, 8, 1, 21]
PATHWAYS = [["G0", "G1", "G2"], ["G0", "G1", "G5"], ["G3", "G4"], ["G5"]]


@pytest.fixture(scope="module")
def simulated_data():
    """Calls by gene, a quantitative trait and a binary trait; G0 × G1 interact, and G3 is additive."""
    rng = np.random.default_rng(1)
    genes = [draw_gene(rng, variant_count, 1200) for variant_count in VARIANT_COUNTS]
    first, second, _, additive_burden = (calls.mean(axis=0) for calls in genes[:4])
    mean = 2.2 * first * second + 1.2 * additive_burden
    return genes, mean + rng.normal(size=1200), rng.random(1200) < special.expit(2 * mean - 2.5)


def index_by_term(table, column):
    return {(first, second): value for first, second, value in table.select("GENE1", "GENE2", column).rows()}


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("summary", ["pc1", "product", "pc80"])
def test_fit_recovers_causal_terms(simulated_data, summary, binary):
    table = fit_genes(
        simulated_data[0],
        simulated_data[1 + binary],
        GenePairConfig(summary=summary),
        PATHWAYS,
        binary=binary,
    ).table
    assert table.filter(CALL="interaction").select("GENE1", "GENE2").rows() == [("G0", "G1")]
    assert table.select("GENE1", "GENE2", "SELECTED").row(0) == ("G0", "G1", 1)
    assert index_by_term(table, "CALL")["G3", None] == "main"
    first, second = (int(table[column][0].removeprefix("snp")) for column in ("TOP_ID1", "TOP_ID2"))
    assert first < 6 <= second < 16
    is_reported = (table["TERM"] == "pair") & (table["CALL"] != ".")
    assert (table["TOP_ID1"].is_not_null() == is_reported).all()


@pytest.mark.parametrize("binary", [False, True])
def test_fit_uses_dosages(simulated_data, binary):
    rng, trait = np.random.default_rng(2), simulated_data[1 + binary]
    dosages = [draw_dosages(rng, calls) for calls in simulated_data[0][:4]]
    rows = [
        fit_genes(genes, trait, binary=binary).table.row(0, named=True)
        for genes in (dosages, list(map(np.rint, dosages)))
    ]
    assert (rows[0]["GENE1"], rows[0]["GENE2"], rows[0]["CALL"]) == ("G0", "G1", "interaction")
    assert rows[0]["VAR_EXPLAINED"] == pytest.approx(
        compute_explicit_components(*dosages[:2])[1][0], rel=1e-4
    )
    assert rows[0]["P"] != rows[1]["P"]


@pytest.mark.parametrize("method", ["iterative", "ridge", "ols"])
def test_causal_pair_has_lowest_effect_weight(simulated_data, method):
    pairs = fit_genes(*simulated_data[:2], GenePairConfig(effect_weights=method)).table.filter(TERM="pair")
    assert pairs.sort("W_EFFECT").select("GENE1", "GENE2", "SELECTED").row(0) == ("G0", "G1", 1)


def test_weights_and_adjusted_p_match_formulas(simulated_data):
    table = fit_genes(*simulated_data[:2], pathways=PATHWAYS).table
    size, path, support = (index_by_term(table, column) for column in ("W_SIZE", "W_PATH", "PATHWAY_CT"))
    assert [size["G4", None], size["G0", None], size["G5", None]] == [1, 1.25, 2]
    assert [size["G2", "G4"], size["G0", "G1"], size["G1", "G5"]] == pytest.approx([1, 1 + 57 / 207, 2])
    assert [support["G0", "G1"], support["G0", "G2"], support["G0", "G3"]] == [2, 1, 0]
    assert support["G5", None] == 2
    assert [path["G0", "G1"], path["G0", "G2"], path["G0", "G3"], path["G0", None]] == [0.75, 0.875, 1, 1]
    pairs = table.filter(TERM="pair")
    expected = pairs["P"] - (pairs["W_PATH"] * (1 / pairs["W_PATH"]).sum()).log10()
    assert pairs["P_ADJ"].to_numpy() == pytest.approx(expected.clip(0).to_numpy())


@pytest.mark.parametrize("weight_names", [(), ("size",), ("path",), ("effect",), ("size", "effect")])
def test_disabled_weight_equals_one(simulated_data, weight_names):
    table = fit_genes(*simulated_data[:2], GenePairConfig(weights=weight_names), PATHWAYS).table
    for name in ("size", "path", "effect"):
        assert (table[f"W_{name.upper()}"] != 1).any() == (name in weight_names)


def test_effect_weights_substitute_zero_estimates():
    estimates, is_pair = np.array([0, -0.5, 0, 2e-4, 0.1]), np.array([False, False, True, True, True])
    assert compute_effect_weights(estimates, is_pair) == pytest.approx([1000, 2, 5000, 5000, 10])


@pytest.mark.parametrize("binary", [False, True])
def test_coefficients_satisfy_kkt_conditions_at_minimum_bic(simulated_data, binary):
    genes, trait = simulated_data[0], simulated_data[1 + binary].astype(float)
    fit = fit_genes(genes, trait, pathways=PATHWAYS, binary=binary)
    best_point = fit.tuning.filter(CHOSEN=1).row(0, named=True)
    assert best_point["BIC"] == pytest.approx(fit.tuning["BIC"].min(), abs=1e-3)
    features = np.array(
        [
            compute_explicit_components(*(genes[int(name[1:])] for name in names if name))[0][0]
            for names in fit.table.select("GENE1", "GENE2").rows()
        ]
    )
    beta = fit.table["BETA"].to_numpy()
    predictor, unit = beta @ features, 1 if binary else trait.std()
    if binary:
        for _ in range(50):
            predictor += 4 * np.mean(trait - special.expit(predictor))
        residuals = trait - special.expit(predictor)
        deviance = -2 * np.log(1 - np.abs(residuals)).sum()
    else:
        residuals = (trait - trait.mean() - predictor) / unit
        deviance = 1200 * (np.log(2 * np.pi * np.mean(residuals**2)) + 1)
    assert best_point["BIC"] == pytest.approx(deviance + np.count_nonzero(beta) * np.log(1200), abs=0.02)
    base_penalties = np.where(fit.table["TERM"] == "pair", best_point["LAMBDA2"], best_point["LAMBDA1"])
    penalties = base_penalties * fit.table.select("W_SIZE", "W_PATH", "W_EFFECT").to_numpy().prod(axis=1)
    scores = features @ residuals / 1200
    assert scores[beta != 0] == pytest.approx((penalties * np.sign(beta))[beta != 0], abs=3e-5)
    assert (np.abs(scores) <= penalties + 3e-5).all()


def test_pathway_support_breaks_tie_between_duplicate_genes(simulated_data):
    cohort, genes = make_cohort(*simulated_data[:2])
    genes |= {"duplicate of G1": genes["G1"], "duplicate of G3": genes["G3"]}
    table = fit_gene_pair_model(cohort, fit_covariate_model(cohort), genes, [["G0", "duplicate of G1"]]).table
    assert table.filter(CALL="interaction").select("GENE1", "GENE2", "CLUMP").rows() == [
        ("G0", "duplicate of G1", 1),
        ("G0", "G1", 1),
    ]
    selected = index_by_term(table, "SELECTED")
    assert (selected["G0", "G1"], selected["G3", None] + selected["duplicate of G3", None]) == (0, 1)


@pytest.mark.parametrize(("supported_gene", "unsupported_gene"), [("G1", "G6"), ("G6", "G1")])
def test_pathway_support_selects_between_correlated_pairs(simulated_data, supported_gene, unsupported_gene):
    genes, trait, _ = simulated_data
    similar_calls = np.where(np.arange(1200) < 12, genes[1][:, ::-1], genes[1])
    table = fit_genes([*genes, similar_calls], trait, pathways=[["G0", supported_gene]]).table
    selected = index_by_term(table, "SELECTED")
    assert (selected["G0", supported_gene], selected["G0", unsupported_gene]) == (1, 0)


def test_trait_rescaling_changes_only_beta(simulated_data):
    unscaled, scaled = (
        fit_genes(simulated_data[0], unit * simulated_data[1] + 1e4 * unit).table for unit in (1, 1e-6)
    )
    assert_frame_equal(unscaled, scaled.with_columns(pl.col("BETA") * 1e6), rel_tol=1e-3, abs_tol=1e-4)


def test_unpenalized_covariate_absorbs_gene_effect(simulated_data):
    genes, trait, _ = simulated_data
    table = fit_genes(genes, trait, covariates=genes[3].mean(axis=0)[:, None]).table
    assert index_by_term(table, "SELECTED")["G3", None] == 0


def test_null_trait_usually_selects_empty_model(simulated_data):
    rng = np.random.default_rng(2)
    fits = [
        fit_genes(simulated_data[0], rng.normal(size=1200), GenePairConfig(weights=())) for _ in range(10)
    ]
    assert sum(fit.table["SELECTED"].sum() == 0 for fit in fits) >= 8


@pytest.fixture(scope="module")
def high_dimensional_inputs():
    """Cohort, background and genes that give 1,830 terms in 200 samples."""
    rng = np.random.default_rng(3)
    genes = [draw_gene(rng, 3, 200) for _ in range(60)]
    cohort, gene_variant_indices = make_cohort(
        genes, 4 * genes[7].mean(axis=0) * genes[50].mean(axis=0) + rng.normal(size=200)
    )
    return cohort, fit_covariate_model(cohort), gene_variant_indices


@pytest.fixture(scope="module")
def high_dimensional_fit(high_dimensional_inputs):
    return fit_gene_pair_model(*high_dimensional_inputs)


def test_fit_recovers_pair_with_more_terms_than_samples(high_dimensional_fit):
    fit = high_dimensional_fit
    assert fit.table.select("GENE1", "GENE2", "SELECTED", "CALL").row(0) == ("G7", "G50", 1, "interaction")
    assert fit.table["SELECTED"].sum() < 20
    assert fit.tuning["DF"].max() <= 50


def test_fit_is_identical_with_threads_and_pickled_jobs(
    high_dimensional_inputs, high_dimensional_fit, monkeypatch
):
    monkeypatch.setattr(selection, "MIN_PARALLEL_DESIGN_SIZE", 0)
    actual = fit_gene_pair_model(
        *high_dimensional_inputs, resources=Resources(3), executor=PicklingExecutor()
    )
    assert_frame_equal(actual.table, high_dimensional_fit.table, check_exact=True)
    assert_frame_equal(actual.tuning, high_dimensional_fit.tuning, check_exact=True)


def test_fit_raises_on_infeasible_configuration(high_dimensional_inputs):
    with pytest.raises(ConfigurationError, match="needs fewer coefficients than samples"):
        fit_gene_pair_model(*high_dimensional_inputs, settings=GenePairConfig(effect_weights="ols"))
    with pytest.raises(GxgError, match="needs about"):
        fit_gene_pair_model(*high_dimensional_inputs, resources=Resources(1, 100 * MIB))


def test_fit_size_limit_applies_to_pairs_if_they_are_listed():
    check_fit_size(3000, listed_pair_count=1500)
    for arguments in ((1001, None), (3000, 500_000)):
        with pytest.raises(GxgError, match="gxg pathgxg scan"):
            check_fit_size(*arguments)


def test_polygenic_features_are_whitened(simulated_data):
    genes, trait, _ = simulated_data
    cohort, variant_indices = make_cohort(genes[:2], trait)
    root = np.diag(np.linspace(0.5, 2, 1200))
    model = fit_trait_model(cohort, replace(fit_covariate_model(cohort), covariance=DenseCovariance(root)))
    terms = build_terms(plan_gene_pairs(cohort.variants, variant_indices))
    scan = scan_terms(FeatureJob(cohort.genotypes, terms, "pc1", model), Resources(), ThreadExecutor())
    expected = root @ compute_explicit_components(*genes[:2])[0][0]
    assert scan.design.columns[scan.group[2]] == pytest.approx(expected, abs=2e-3)
    assert abs(np.corrcoef(model.covariate_basis[0], np.diag(root))[0, 1]) > 0.99999
