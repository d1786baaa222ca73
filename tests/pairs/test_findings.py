"""The rows of the findings table."""

import numpy as np
import pytest
import statsmodels.api as sm

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.config.pairs import PairScanConfig
from gxg_cli.data.gene_map import GeneMap
from gxg_cli.data.in_memory import build_cohort_from_arrays
from gxg_cli.pairs.findings import build_findings
from gxg_cli.pairs.pair_set import PairSet
from gxg_cli.pipeline.gene_annotator import GeneAnnotator
from scripts.pair_search import search_pairs
from tests.helpers import pair_reference as reference
from tests.helpers.genotypes import draw_genotypes

SAMPLE_COUNT = 800


@pytest.fixture(scope="module")
def cohort():
    """Two chromosomes of 100 variants, 1 Mb apart. Variant 10, tagged by 30 and 50, interacts with 150."""
    rng = np.random.default_rng(1)
    calls = draw_genotypes(rng, 200, SAMPLE_COUNT, frequency_range=(0.3, 0.4))
    for index in (30, 50):
        calls[index] = np.where(rng.random(SAMPLE_COUNT) < 0.15, calls[index], calls[10])
    covariate = rng.normal(size=SAMPLE_COUNT)
    trait = rng.normal(size=SAMPLE_COUNT) + covariate + calls[10] * (calls[150] + 0.5)
    calls[150, :30] = -9
    indices = np.arange(200)
    return build_cohort_from_arrays(
        calls, trait, covariate[:, None], False, indices // 100, (1 + indices % 100) * 10**6
    )


def find_rows(cohort, max_p):
    background = fit_covariate_model(cohort)
    pairs = PairSet.from_variants(cohort.variants, 0, np.array([10, 30, 50, 70]), np.arange(100, 200))
    return build_findings(
        cohort,
        background,
        "conditional",
        search_pairs(cohort, background, pairs, PairScanConfig(max_p=max_p)),
    )


def test_findings_have_one_row_per_clump_and_ten_suggestive_rows(cohort):
    findings = find_rows(cohort, max_p=1.0)
    assert findings["CALL"].to_list() == ["interaction"] + ["suggestive"] * 10
    assert findings["CLUMP", "PAIR_CT"].rows() == [(1, 3)] + [(None, None)] * 10
    assert findings["P"].is_sorted(descending=True)
    assert len({(first == 70, second) for first, second in findings["first", "second"].rows()}) == 11


def test_lead_statistics_match_reference(cohort):
    row = find_rows(cohort, max_p=1e-5).row(0, named=True)
    assert [row[name] // 10**6 for name in ("START1", "END1", "START2", "END2")] == [11, 51, 51, 51]
    design, _, trait, x, z = reference.build_design(cohort, 10, 150, "conditional")
    for side, columns in (("1", [z, x]), ("2", [x, z])):
        effect, standard_error, p = reference.fit_linear_design(
            np.column_stack([design[:, :2], *columns]), 1, trait, x, z
        )
        actual = row[f"BETA{side}"], row[f"SE{side}"], row[f"P{side}"]
        assert actual == pytest.approx((effect, standard_error, -np.log10(p)), rel=1e-6)
    covariate_rss, reduced_rss, full_rss = (
        sm.OLS(trait, design[:, :stop]).fit().ssr for stop in (2, -1, None)
    )
    assert row["VAR_FRACTION"] == pytest.approx((reduced_rss - full_rss) / covariate_rss)


def test_empty_table_has_no_findings(cohort):
    assert find_rows(cohort, max_p=1e-300).is_empty()


def test_nearest_genes_are_sorted_by_distance_on_own_chromosome(cohort):
    gene_map = GeneMap("genes", "ranges")
    for name, chromosome, start, end in [
        ("C", "1", 1, 2),
        ("A", "1", 9, 12),
        ("D", "1", 40, 41),
        ("B", "1", 13, 14),
        ("E", "3", 51, 52),
    ]:
        gene_map.intervals.append((gene_map.add_gene(name), f"chr{chromosome}", start * 10**6, end * 10**6))
    genes = GeneAnnotator(gene_map, cohort.variants, 0).find_nearest_genes(np.array([10, 150]))
    assert genes.to_list() == ["A,B,C", None]
