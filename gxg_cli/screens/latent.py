"""Screens for the mean curve that an interaction with an unobserved partner produces."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gxg_cli.screens.latent_model import (
    compute_carrier_curve,
    compute_latent_neg_log10_p,
    compute_paper_statistic,
)
from gxg_cli.screens.marginal import SADDLEPOINT_NEG_LOG10_P, MarginalFit, MarginalScreen
from gxg_cli.screens.tails import compute_cone_neg_log10_p
from gxg_cli.stats.tails import LN10, compute_f_neg_log10_p

NORMAL_SADDLEPOINT_NEG_LOG10_P = 3.0  # Replaces SADDLEPOINT_NEG_LOG10_P if the residuals are normal.


class LatentScreen(MarginalScreen):
    """The calibrated test of the latent-partner model."""

    def compute_test(self, fit: MarginalFit) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return T and -log10 P. For a small P, T is replaced by the χ²₁ value of the saddlepoint P."""
        latent = fit.latent
        neg_log10_p = compute_cone_neg_log10_p(latent.statistic, latent.angle)
        is_small = neg_log10_p > (
            NORMAL_SADDLEPOINT_NEG_LOG10_P if self.is_normal else SADDLEPOINT_NEG_LOG10_P
        )
        curves = compute_carrier_curve(fit.allele_frequency[is_small], latent.d[is_small])
        curve_neg_log10_p = self.compute_saddlepoint_p(fit, is_small, curves, latent.statistic)
        chi2 = special.ndtri_exp(-curve_neg_log10_p * LN10 - np.log(2)) ** 2
        neg_log10_p[is_small] = compute_latent_neg_log10_p(chi2, latent.angle[is_small])
        return latent.statistic, neg_log10_p


class PaperScreen(MarginalScreen):
    """The LIMEpi paper's test, which is not calibrated."""

    def compute_test(self, fit: MarginalFit) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the paper's t² and -log10 P."""
        sample_count, trait_variance = fit.sums.called_count, fit.dispersion
        if self.null.binary:  # The variance of the working response, in log odds.
            trait_variance = sample_count / (fit.sums.weight_sum * fit.dispersion)
        statistic = compute_paper_statistic(
            sample_count, fit.allele_frequency, fit.latent.d, fit.latent.beta, trait_variance
        )
        return statistic, compute_f_neg_log10_p(statistic, 1, sample_count - 1)
