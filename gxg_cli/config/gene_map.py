"""The parameters that name a gene map."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from gxg_cli.config.base import Config, declare_choice, declare_file, declare_number

MAX_WINDOW_KB = 1e6


class GeneMapFormat(StrEnum):
    """The file format of a gene map."""

    AUTO = "auto"
    PLINK = "plink"
    MAGMA = "magma"
    BED = "bed"
    GTF = "gtf"
    GFF3 = "gff3"
    SNP_TABLE = "snp-table"
    MAGMA_ANNOT = "magma-annot"


@dataclass(frozen=True, kw_only=True)
class GeneMapConfig(Config):
    """A base class of the configurations that take a gene map. `window` is in kilobases."""

    gene_map: Path | None = declare_file()
    gene_map_format: GeneMapFormat = declare_choice(GeneMapFormat.AUTO, GeneMapFormat)
    window: float = declare_number(20.0, 0, MAX_WINDOW_KB)
