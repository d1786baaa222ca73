"""`gxg merge`."""

import click

from gxg_cli.cli.execution_options import resource_options
from gxg_cli.cli.options import get_given_options
from gxg_cli.cli.pairs import pairs
from gxg_cli.cli.process import configure_process, log_failure
from gxg_cli.cli.repeated_options import check_repeated_options
from gxg_cli.cli.scan import scan
from gxg_cli.cli.screen import screen
from gxg_cli.config.execution import ExecutionConfig

COMMANDS_BY_ANALYSIS = {"screen": screen, "pairs": pairs, "gene_pairs": scan}


@click.command(epilog="\b\nExample:\n  gxg merge results", context_settings={"ignore_unknown_options": True})
@click.argument("prefix", type=click.Path())
@click.argument("flags", nargs=-1, type=click.UNPROCESSED)
@resource_options
@click.pass_context
def merge(
    context: click.Context, prefix: str, flags: tuple[str, ...], threads: int | None, memory: int | None
) -> None:
    """Join the shards of a run with --parallel K N --out PREFIX into the tables of a single run.

    The follow-up reads the inputs again. If they have moved, give their new paths in FLAGS, as in
    --bfile elsewhere/cohort.
    """
    if prefix.startswith("-"):
        raise click.UsageError("The prefix comes first, as in: gxg merge results --bfile cohort")
    configure_process(ExecutionConfig(threads=threads, memory=memory))
    from gxg_cli.checkpoint.shards import find_shards
    from gxg_cli.pipeline.merge import merge_shards

    for analysis, shards in find_shards(prefix).items():
        command = COMMANDS_BY_ANALYSIS[analysis]
        check_repeated_options(click.Context(command, context), flags)
        # The shards supply the required options.
        defaults = {parameter.name: "-" for parameter in command.params if parameter.required}
        given = get_given_options(command.make_context("", list(flags), context, default_map=defaults))
        overrides = {"out": prefix, "threads": threads, "memory": memory} | given
        with log_failure(ExecutionConfig(out=given.get("out", prefix)), analysis):
            merge_shards(shards, overrides)
