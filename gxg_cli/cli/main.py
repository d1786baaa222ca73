"""The executables `gxg`, `limepi` and `pathgxg`."""

import atexit
import gc
import importlib
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from gxg_cli import __version__
from gxg_cli.cli.flag_names import replace_parameter_names
from gxg_cli.cli.process import attach_log_handler, describe_error
from gxg_cli.cli.repeated_options import check_repeated_options
from gxg_cli.errors import ConfigurationError, GxgError
from gxg_cli.runtime.summary import message_formatter

# Idle BLAS threads cost start-up time and address space. NumPy reads these on import, which no command module
# triggers at its top.
for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
    os.environ[variable] = "1"

# Importing Numba creates many long-lived objects; garbage collection among them is a tenth of a short run.
gc.set_threshold(200_000)
atexit.register(gc.freeze)


class CommandGroup(click.Group):
    """A group that imports each command on demand, from the module of its name in `gxg_cli.cli`."""

    def __init__(self, name: str, help: str, example: str, command_names: list[str]) -> None:
        super().__init__(
            name,
            help=help,
            epilog=f"\b\nExample:\n  {example}",
            context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
        )
        self.command_names = command_names
        click.version_option(__version__, prog_name="gxg", message="%(prog)s %(version)s")(self)

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the names of the subgroups and of the commands."""
        return [*self.commands, *self.command_names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Return the command or subgroup `cmd_name`, if there is one."""
        if cmd_name in self.command_names:
            return getattr(importlib.import_module(f"gxg_cli.cli.{cmd_name}"), cmd_name)
        return self.commands.get(cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Find the command, and reject a single-valued option that `args` repeat."""
        name, command, arguments = super().resolve_command(ctx, args)
        if command and not isinstance(command, click.Group) and not ctx.resilient_parsing:
            check_repeated_options(click.Context(command, ctx, name, **command.context_settings), arguments)
        return name, command, arguments

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command. The outermost group handles its messages and errors."""
        if ctx.parent:
            return super().invoke(ctx)
        handler = logging.StreamHandler(sys.stderr)
        handler.setLevel(logging.INFO)
        with (
            message_formatter.set(lambda message: replace_parameter_names(message, click.Context(gxg))),
            attach_log_handler(handler),
            _translate_errors(ctx),
        ):
            return super().invoke(ctx)


@contextmanager
def _translate_errors(context: click.Context) -> Iterator[None]:
    """Raise expected failures as click's exceptions, which set the exit status and show no traceback."""
    try:
        yield
    except ConfigurationError as error:
        raise click.UsageError(describe_error(error)) from error
    except BrokenPipeError:
        # The reader has closed the pipe. Redirect the flush at exit away from it.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        context.exit(0)
    except (GxgError, OSError, MemoryError) as error:
        raise click.ClickException(describe_error(error)) from error


limepi = CommandGroup(
    "limepi",
    "Search for interacting SNP pairs.",
    "gxg limepi pairs --bfile cohort --pheno traits.tsv --out results",
    ["screen", "pairs", "power"],
)
pathgxg = CommandGroup(
    "pathgxg",
    "Search for interacting gene pairs, guided by pathways.",
    "gxg pathgxg fit --bfile cohort --gene-map glist-hg19 --gmt reactome.gmt --pathway-regex TCR",
    ["fit", "scan"],
)
gxg = CommandGroup(
    "gxg",
    "Find gene-gene interactions in GWAS data.",
    "gxg limepi pairs --bfile cohort --pheno traits.tsv --out results",
    ["simulate", "merge", "report", "compile"],
)
gxg.add_command(limepi)
gxg.add_command(pathgxg)
