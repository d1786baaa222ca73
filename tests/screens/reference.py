"""Running a screen, and input for reference implementations that fit one variant at a time."""

import numpy as np

from gxg_cli.background.fit import fit_covariate_model
from gxg_cli.data.cohort import MISSING
from gxg_cli.screens.screen import build_screen, load_screen_class


def iter_called_samples(cohort):
    """Yield each variant's dosages, trait and covariate design over its called samples, and their mask."""
    design = np.column_stack([np.ones(cohort.sample_count), cohort.covariates])
    for x in cohort.genotypes.read_dosages(np.arange(len(cohort.variants))):
        is_called = x != MISSING
        yield x[is_called].astype(float), cohort.trait[is_called], design[is_called], is_called


def run_screen(cohort, config, fit_background=fit_covariate_model):
    """Return the rows of all variants, on the background that `fit_background(cohort)` returns."""
    cohort = load_screen_class(config.test).prepare_cohort(cohort, config)
    return build_screen(cohort, fit_background(cohort), config).test_variants(np.arange(len(cohort.variants)))
