"""The options that name a gene map."""

from gxg_cli.cli.options import (
    Decorator,
    combine_options,
    make_choice_option,
    make_file_option,
    make_value_option,
)
from gxg_cli.config.gene_map import GeneMapConfig, GeneMapFormat


def make_gene_map_options(required: bool = False) -> Decorator:
    """Return a decorator that adds the options of `GeneMapConfig`."""
    return combine_options(
        make_file_option(
            "--gene-map",
            "Genes: PLINK gene list, MAGMA gene.loc, UCSC BED, GTF, GFF3, or a table of SNP and gene.",
            required=required,
        ),
        make_choice_option(
            "--gene-map-format",
            GeneMapFormat,
            GeneMapConfig.gene_map_format,
            "With auto, the file's name and first lines decide.",
        ),
        make_value_option(
            "--window",
            float,
            round(GeneMapConfig.window),
            "KB",
            "A gene also holds the SNPs this close to its ends.",
        ),
    )
