"""The options that select genes and gene pairs, which `fit` and `scan` share."""

import sys
from collections.abc import Mapping
from typing import Any

import click

from gxg_cli.cli.gene_map_options import make_gene_map_options
from gxg_cli.cli.options import combine_options, make_files_option, make_value_option
from gxg_cli.cli.process import configure_process
from gxg_cli.config.cohort import CohortConfig
from gxg_cli.config.execution import ExecutionConfig
from gxg_cli.config.gene_pairs import GeneSelectionConfig
from gxg_cli.runtime.resources import detect_resources
from gxg_cli.runtime.summary import collect_summary

gene_selection_options = combine_options(
    make_gene_map_options(required=True),
    make_files_option("--gmt", "Pathways, without which all genes of the map are candidates."),
    click.option("--pathway", multiple=True, metavar="NAME", help="Choose this pathway; repeatable."),
    click.option("--pathway-regex", metavar="R", help="Choose the pathways that match, in any case."),
    make_files_option("--genes", "Candidate genes, in place of the pathways' members."),
    make_files_option("--gene-pairs", "Test only these pairs: two columns of names, STRING or BioGRID."),
    click.option(
        "--list-pathways", is_flag=True, help="Print the chosen pathways and their sizes, and stop."
    ),
    make_value_option(
        "--min-support",
        int,
        GeneSelectionConfig.min_support,
        "N",
        "Leave out pairs that share fewer pathways.",
    ),
    make_value_option(
        "--gap",
        float,
        round(GeneSelectionConfig.gap),
        "KB",
        "Leave out pairs of genes this close on one chromosome.",
    ),
)


def print_pathways(options: Mapping[str, Any]) -> None:
    """Write the table of `--list-pathways` to standard output."""
    execution = ExecutionConfig.from_arguments(options)
    configure_process(execution)
    from gxg_cli.data.schemas.base import TableSchema
    from gxg_cli.io.result_writer import TableWriter
    from gxg_cli.pipeline.gene_pairs import tabulate_pathways

    resources = detect_resources(execution.threads, execution.memory)
    with collect_summary(silent=True):
        table = tabulate_pathways(
            CohortConfig.from_arguments(options), GeneSelectionConfig.from_arguments(options), resources
        )
    TableWriter(sys.stdout.buffer, TableSchema.from_frame("pathways", table)).write_rows(table)
    sys.stdout.buffer.flush()
