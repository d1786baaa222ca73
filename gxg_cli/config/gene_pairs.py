"""The parameters of an analysis of gene pairs."""

import math
import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from gxg_cli.config.analysis import AnalysisConfig
from gxg_cli.config.base import (
    declare_choice,
    declare_files,
    declare_integer,
    declare_number,
    declare_option,
    declare_texts,
    to_tuple,
)
from gxg_cli.config.gene_map import GeneMapConfig
from gxg_cli.errors import ConfigurationError

WEIGHT_NAMES = ("size", "path", "effect")


class SummaryMethod(StrEnum):
    """How the SNP products of a gene pair are reduced to features."""

    PC1 = "pc1"
    PRODUCT = "product"
    PC80 = "pc80"


class EffectWeightMethod(StrEnum):
    """The estimator behind the `effect` weight."""

    ITERATIVE = "iterative"
    RIDGE = "ridge"
    OLS = "ols"


def _convert_pattern(value: Any) -> str:
    try:
        return str(re.compile(value).pattern)
    except re.error as error:
        raise ValueError(f"it is not a regular expression: {error}") from error


def _convert_weights(value: Any) -> tuple[str, ...]:
    names = tuple(name.strip().lower() for text in to_tuple(value) for name in text.split(","))
    if names == ("none",):
        return ()
    if not set(names) <= set(WEIGHT_NAMES):
        raise ValueError(f"give any of {','.join(WEIGHT_NAMES)}, or none")
    return names


@dataclass(frozen=True, kw_only=True)
class GeneSelectionConfig(AnalysisConfig, GeneMapConfig):
    """The parameters that select genes and gene pairs, for a fit or a scan."""

    gmt: tuple[Path, ...] = declare_files()
    pathway: tuple[str, ...] = declare_texts()
    pathway_regex: str | None = declare_option(None, _convert_pattern)
    genes: tuple[Path, ...] = declare_files()
    gene_pairs: tuple[Path, ...] = declare_files()
    min_support: int = declare_integer(0, 0)
    gap: float = declare_number(1000.0, 0, math.inf)

    def check_pathway_file(self, lists_pathways: bool = False) -> None:
        """Raise `ConfigurationError` if a field refers to pathways and `gmt` is empty."""
        if not self.gmt and (self.pathway or self.pathway_regex or self.min_support or lists_pathways):
            raise ConfigurationError(
                "`pathway`, `pathway_regex`, `list_pathways` and `min_support` need `gmt`."
            )


@dataclass(frozen=True, kw_only=True)
class GenePairConfig(GeneSelectionConfig):
    """The parameters of `gxg_cli.fit_gene_pairs`, which documents them."""

    summary: SummaryMethod = declare_choice(SummaryMethod.PC1, SummaryMethod)
    weights: tuple[str, ...] = declare_option(WEIGHT_NAMES, _convert_weights)
    effect_weights: EffectWeightMethod = declare_choice(EffectWeightMethod.ITERATIVE, EffectWeightMethod)


@dataclass(frozen=True, kw_only=True)
class GenePairScanConfig(GeneSelectionConfig):
    """The parameters of `gxg_cli.scan_gene_pairs`, which documents them."""

    max_p: float | None = declare_number(None, 0, 1, exclude=(0,))
