"""The single-SNP screen."""

from typing import Unpack

from gxg_cli.api.options import AnalysisOptions, create_configs
from gxg_cli.config.screen import ScreenConfig
from gxg_cli.pipeline.analysis import run_analysis
from gxg_cli.pipeline.cohort import Cohort
from gxg_cli.pipeline.results import AnalysisResult
from gxg_cli.pipeline.screen import ScreenAnalysis


def screen_variants(
    cohort: Cohort,
    *,
    test: str = ScreenConfig.test,
    interact: str | None = None,
    **options: Unpack[AnalysisOptions],
) -> AnalysisResult:
    """Test each SNP on its own, as `gxg limepi screen` does.

    Parameters
    ----------
    cohort : Cohort
    test : {"latent", "paper", "marginal", "variance", "interaction"}
        The calibrated test for an unobserved partner, the paper's uncalibrated statistic, the additive test,
        the test of the trait's variance, or the test of each SNP times a covariate.
    interact : str, optional
        The name of that covariate.
    **options
        See `AnalysisOptions`.

    Returns
    -------
    AnalysisResult
        Its `table` has one row for each SNP.
    """
    config, execution = create_configs(ScreenConfig, locals())
    return run_analysis(ScreenAnalysis(config), cohort, execution)
