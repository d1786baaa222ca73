import numpy as np
import pytest

from gxg_cli.config.gene_pairs import GenePairConfig
from tests.helpers.genes import compute_burden, draw_gene, fit_genes, get_term_row

UNWEIGHTED = GenePairConfig(weights=())


def draw_proxy(rng, calls):
    return np.where(rng.random(calls.shape[1]) < 0.7, calls, draw_gene(rng, *calls.shape))


def list_interactions(fit):
    return fit.table.filter(CALL="interaction").select("GENE1", "GENE2", "CLUMP").rows()


@pytest.fixture(scope="module")
def genes_with_proxy():
    """Genes and a trait: G0 × G1 interact, and G3 is correlated with G0."""
    rng = np.random.default_rng(5)
    genes = [draw_gene(rng, 5, 1500) for _ in range(3)]
    genes.append(draw_proxy(rng, genes[0]))
    return genes, 0.6 * compute_burden(genes[0]) * compute_burden(genes[1]) + rng.normal(size=1500)


def test_proxy_on_another_chromosome_is_unconfirmed(genes_with_proxy):
    fit = fit_genes(*genes_with_proxy)
    assert list_interactions(fit) == [("G0", "G1", 1)]
    proxy = get_term_row(fit, "G1", "G3")
    assert (proxy["P_ADJ"] > 5, proxy["P_CHECKED"] < 3, proxy["CALL"], proxy["CLUMP"]) == (
        True,
        True,
        "unconfirmed",
        2,
    )


def test_neighbor_in_ld_joins_clump_of_true_pair(genes_with_proxy):
    fit = fit_genes(*genes_with_proxy, chromosomes=[0, 1, 2, 0], starts=[1, 1, 1, 50_000])
    assert list_interactions(fit) == [("G0", "G1", 1), ("G1", "G3", 1)]


def test_many_true_pairs_are_called_and_their_proxies_are_not():
    rng = np.random.default_rng(8)
    genes = [draw_gene(rng, 2, 1500) for _ in range(28)]
    burdens = np.array(list(map(compute_burden, genes)))
    trait = (burdens[::2] * burdens[1::2]).sum(axis=0) + rng.normal(size=1500)
    genes += [draw_proxy(rng, calls) for calls in genes[::2]]
    actual = {row[:2] for row in list_interactions(fit_genes(genes, trait, UNWEIGHTED))}
    assert actual == {(f"G{index}", f"G{index + 1}") for index in range(0, 28, 2)}


def test_gene_by_covariate_effect_is_not_called():
    rng = np.random.default_rng(6)
    genes = [draw_gene(rng, 5, 2000) for _ in range(3)]
    exposure = compute_burden(genes[1]) + rng.normal(size=2000)
    trait = 0.4 * compute_burden(genes[0]) * exposure + rng.normal(size=2000)
    fit = fit_genes(genes, trait, covariates=exposure[:, None])
    assert get_term_row(fit, "G0", "G1")["P_ADJ"] > 10
    assert not list_interactions(fit)


@pytest.mark.parametrize(("distance", "call"), [(5_000_000, "linked"), (50_000_000, "interaction")])
def test_nearby_genes_are_linked(distance, call):
    rng = np.random.default_rng(7)
    genes = [draw_gene(rng, 20, 500) for _ in range(2)]
    trait = compute_burden(genes[0]) * compute_burden(genes[1]) + rng.normal(size=500)
    fit = fit_genes(genes, trait, chromosomes=[0, 0], starts=[1, distance])
    assert get_term_row(fit, "G0", "G1")["CALL"] == call
