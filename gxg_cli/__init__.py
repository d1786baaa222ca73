"""Search for gene-gene interactions in GWAS data. docs/api.md introduces the functions."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from gxg_cli.api.cohort import load_cohort
    from gxg_cli.api.gene_pairs import fit_gene_pairs, scan_gene_pairs
    from gxg_cli.api.options import AnalysisOptions
    from gxg_cli.api.pairs import scan_pairs
    from gxg_cli.api.power import estimate_power
    from gxg_cli.api.screen import screen_variants
    from gxg_cli.api.simulation import simulate_cohort
    from gxg_cli.errors import (
        ConfigurationError,
        ExecutionError,
        GxgError,
        InputFileError,
        ResourceLimitError,
    )
    from gxg_cli.pipeline.cohort import Cohort
    from gxg_cli.pipeline.results import AnalysisResult
    from gxg_cli.runtime.summary import RunSummary

# The module of each public name. It is imported on first use, which keeps the command line's start-up short.
_MODULE_NAMES = {
    "AnalysisOptions": "api.options",
    "AnalysisResult": "pipeline.results",
    "Cohort": "pipeline.cohort",
    "ConfigurationError": "errors",
    "ExecutionError": "errors",
    "GxgError": "errors",
    "InputFileError": "errors",
    "ResourceLimitError": "errors",
    "RunSummary": "runtime.summary",
    "estimate_power": "api.power",
    "fit_gene_pairs": "api.gene_pairs",
    "load_cohort": "api.cohort",
    "scan_gene_pairs": "api.gene_pairs",
    "scan_pairs": "api.pairs",
    "screen_variants": "api.screen",
    "simulate_cohort": "api.simulation",
}
__all__ = [
    "AnalysisOptions",
    "AnalysisResult",
    "Cohort",
    "ConfigurationError",
    "ExecutionError",
    "GxgError",
    "InputFileError",
    "ResourceLimitError",
    "RunSummary",
    "estimate_power",
    "fit_gene_pairs",
    "load_cohort",
    "scan_gene_pairs",
    "scan_pairs",
    "screen_variants",
    "simulate_cohort",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_NAMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
