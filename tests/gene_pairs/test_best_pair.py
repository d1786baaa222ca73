import numpy as np
import pytest

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.pairs.best_pair import find_best_variant_pair
from gxg_cli.pairs.scan import build_pair_test
from tests.helpers.genes import draw_gene, make_cohort


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(("sizes", "effect"), [((1, 1), 0), ((3, 9), 0), ((20, 30), 1), ((75, 80), 0)])
def test_best_pair_matches_exhaustive_search(sizes, effect, binary):
    rng = np.random.default_rng(sizes)
    genes = [draw_gene(rng, size, 400, missing=0.02) for size in sizes]
    covariates = rng.normal(size=(400, 2))
    trait = effect * (genes[0][-1] > 0) * (genes[1][0] > 0) + covariates[:, 0] + rng.normal(size=400)
    cohort, gene_variant_indices = make_cohort(genes, trait > 0.5 if binary else trait, covariates, binary)
    background = fit_covariate_model(cohort)
    first, second = (indices.ravel() for indices in np.meshgrid(*gene_variant_indices.values()))
    neg_log10_p = build_pair_test(cohort, background, PairScanConfig())(first, second)["NEG_LOG10_P"]
    best_index = np.nanargmax(neg_log10_p.to_numpy())
    expected = first[best_index], second[best_index], neg_log10_p[int(best_index)]
    assert find_best_variant_pair(cohort, background, *gene_variant_indices.values()) == pytest.approx(
        expected
    )


def test_best_pair_is_none_without_joint_carriers():
    calls = np.repeat(np.eye(4, dtype=np.int8), 50, axis=1)
    cohort, gene_variant_indices = make_cohort(
        [calls[:2], calls[2:]], np.random.default_rng(0).normal(size=200)
    )
    assert find_best_variant_pair(cohort, fit_covariate_model(cohort), *gene_variant_indices.values()) is None
