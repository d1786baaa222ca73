"""A run of many traits does not accumulate their models."""

import functools
import gc

import numpy as np
import pytest

import gxg_cli
from gxg_cli.stats.null_model import NullModel


def count_null_models():
    return sum(type(value) is NullModel for value in gc.get_objects())


@pytest.mark.parametrize(
    ("function_name", "options"),
    [
        ("scan_pairs", {}),
        ("scan_pairs", {"test": "rank"}),
        ("scan_pairs", {"background": "polygenic"}),
        ("screen_variants", {"test": "variance"}),
        ("fit_gene_pairs", {}),
        ("scan_gene_pairs", {}),
    ],
)
def test_models_of_finished_traits_are_freed_without_automatic_collection(function_name, options, tmp_path):
    rng = np.random.default_rng(1)
    calls = rng.binomial(2, 0.3, (200, 600))
    traits = rng.normal(size=(200, 4)) + 2 * (calls[:, [0]] - 0.6) * (calls[:, [9]] - 0.6)
    cohort = gxg_cli.Cohort.from_arrays(calls, traits, variant_ids=[f"snp{index}" for index in range(600)])
    if "gene" in function_name:
        gene_map = tmp_path / "genes.tsv"
        gene_map.write_text("SNP\tGENE\n" + "".join(f"snp{index}\tG{index // 3}\n" for index in range(30)))
        options = {"gene_map": gene_map}
    analyze_cohort = functools.partial(getattr(gxg_cli, function_name), cohort, threads=1, **options)
    analyze_cohort()  # The compiler's own reference cycles hold the frames of its callers.
    gc.collect()
    initial_count = count_null_models()
    gc.disable()  # The command line's threshold has nearly this effect.
    try:
        analyze_cohort()
        assert count_null_models() - initial_count <= 1
    finally:
        gc.enable()
