"""Power and sample size."""

from collections.abc import Iterable
from typing import Any, BinaryIO

from gxg_cli.config.base import PathArgument
from gxg_cli.config.execution import ExecutionConfig
from gxg_cli.config.power import PowerConfig
from gxg_cli.pipeline.power import run_power_analysis
from gxg_cli.pipeline.results import AnalysisResult


def estimate_power(
    *,
    samples: int | Iterable[int] = (),
    snps: int | Iterable[int] = (),
    h2: float | Iterable[float] = (),
    maf: float | Iterable[float] = (),
    ld: float | Iterable[float] = (),
    power: float = PowerConfig.power,
    alpha: float = PowerConfig.alpha,
    out: PathArgument | BinaryIO | None = None,
    figure: str = PowerConfig.figure,
) -> AnalysisResult:
    """Compute the power to find one interacting pair, as `gxg limepi power` does.

    The first five parameters take one value or several. With none of them, the scenarios are those of the
    LIMEpi paper's curves.

    Parameters
    ----------
    samples, snps : int or list of int, default 2000 and 3395
        The size of the study.
    h2 : float or list of float, default 0.02
        The fraction of the trait's variance that the pair explains.
    maf, ld : float or list of float, default 0.2 and 0
        The minor allele frequency of both SNPs, and the linkage disequilibrium D between them.
    power : float
        The target power of the sample sizes.
    alpha : float
        The family-wise error rate.
    out : path or binary stream, optional
        A prefix for the table, its summary and a plot; or a stream that receives the table.
    figure : {"png", "pdf", "svg"}
        The format of the plot.

    Returns
    -------
    AnalysisResult
        Its `table` has one row for each combination of the values.
    """
    config = PowerConfig.from_arguments(locals())
    return run_power_analysis(config, ExecutionConfig.from_arguments({"out": out}), _save_plot)


def _save_plot(*arguments: Any) -> None:
    from gxg_cli.report.power_plot import save_power_plot  # Matplotlib is slow to import.

    save_power_plot(*arguments)
