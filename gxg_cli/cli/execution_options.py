"""The options for resources, outputs and distribution."""

import click

from gxg_cli.cli.options import combine_options, make_prefix_option

resource_options = combine_options(
    click.option("--threads", type=int, metavar="N", help="[default: the CPUs granted]"),
    click.option("--memory", type=int, metavar="MIB", help="[default: the memory granted]"),
)
execution_options = combine_options(
    resource_options,
    make_prefix_option("--out", "Start of the output files' names.  [default: standard output]"),
    click.option("--gz", is_flag=True, help="Compress the tables."),
    click.option(
        "--combine-traits", is_flag=True, help="Write all traits to one table, with a last column TRAIT."
    ),
    click.option("--resume", is_flag=True, help="Continue a killed run, or start if there is none."),
    click.option(
        "--scheduler",
        metavar="ADDRESS",
        help="Run the scan on this Dask cluster: an address or a scheduler file.",
    ),
)
shard_options = combine_options(
    click.option(
        "--parallel",
        type=(int, int),
        metavar="K N",
        help="Run shard K of N, from 1. `gxg merge PREFIX` then makes the tables.",
    ),
    click.option("--prepare", is_flag=True, help="Save what all shards have in common, and stop."),
)
