"""The translation of parameter names in messages into the flags of the command line."""

import re
from collections.abc import Iterator

import click

PARAMETER_PATTERN = re.compile(r"`([a-z][a-z0-9_]*)(?:=([^`]*))?`")


def replace_parameter_names(message: str, root: click.Context) -> str:
    """Rewrite `max_p` as --max-p and `trait=binary` as --trait binary, for any option below `root`."""
    if not PARAMETER_PATTERN.search(message):
        return message
    flags = {option.name: max(option.opts, key=len) for option in _iter_options(root.command, root)}

    def format_flag(match: re.Match[str]) -> str:
        return " ".join(filter(None, [flags[match[1]], match[2]])) if match[1] in flags else match[0]

    return PARAMETER_PATTERN.sub(format_flag, message)


def _iter_options(command: click.Command, context: click.Context) -> Iterator[click.Option]:
    yield from (parameter for parameter in command.params if isinstance(parameter, click.Option))
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            if subcommand := command.get_command(context, name):
                yield from _iter_options(subcommand, context)
