"""Simulated imputed dosages."""

import numpy as np
import pytest

import gxg_cli
from gxg_cli.config.cohort import CohortConfig
from gxg_cli.config.simulation import SimulationConfig
from gxg_cli.loading.cohort_loader import load_genotypes
from gxg_cli.runtime.resources import Resources
from gxg_cli.simulation.dataset import simulate_dataset
from gxg_cli.simulation.imputation import impute_genotypes
from tests.helpers.genotypes import draw_genotypes


@pytest.mark.parametrize("r2", [0.3, 0.8, 1.0])
@pytest.mark.parametrize("frequency", [0.05, 0.5, 0.96])
def test_dosages_have_requested_r2_and_are_calibrated(r2, frequency):
    genotypes = draw_genotypes(
        np.random.default_rng(0), 1, 100_000, frequency_range=(frequency, frequency), missing_rate=0.1
    )
    dosages = impute_genotypes(genotypes, np.array([7], np.uint64), r2)
    is_called = genotypes >= 0
    assert np.array_equal(dosages >= 0, is_called)
    assert np.corrcoef(dosages[is_called], genotypes[is_called])[0, 1] ** 2 == pytest.approx(r2, abs=0.02)
    assert np.polyfit(dosages[is_called].astype(float), genotypes[is_called], 1) == pytest.approx(
        [1, 0], abs=0.05
    )


def test_written_pgen_equals_in_memory_dataset_with_unchanged_trait(tmp_path):
    options = {"samples": 101, "snps": 8, "generations": 0, "missing_rate": 0.05, "maf_range": (0.2, 0.4)}
    gxg_cli.simulate_cohort(out=tmp_path / "calls", threads=1, **options)
    gxg_cli.simulate_cohort(out=tmp_path / "dosages", imputation_r2=0.7, threads=2, **options)
    assert (tmp_path / "dosages.pheno").read_bytes() == (tmp_path / "calls.pheno").read_bytes()
    assert not (tmp_path / "dosages.bed").exists()
    config = SimulationConfig(imputation_r2=0.7, **options)
    expected = simulate_dataset(config, config, config.seed).to_cohort().genotypes
    _, _, actual = load_genotypes(CohortConfig(pfile=tmp_path / "dosages"), Resources())
    assert actual.has_dosages
    assert np.array_equal(actual.read_dosages(np.arange(8)), expected.read_dosages(np.arange(8)))
