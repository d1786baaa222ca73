"""`gxg compile`."""

import click

from gxg_cli.cli.process import configure_process
from gxg_cli.config.execution import ExecutionConfig


@click.command(epilog="\b\nExample:\n  gxg compile")
def compile() -> None:
    """Compile the kernels of all analyses for this CPU type, so that no later run has to.

    They go to the directory GXG_CACHE_DIR, or else to the user's cache directory. Later runs use that
    directory as it is, also if it is read-only.
    """
    configure_process(ExecutionConfig())
    from gxg_cli.api.compilation import compile_kernels

    click.echo(f"Kernels cached in: {compile_kernels()}", err=True)
