"""Rejection of single-valued options that are given twice, of which click would keep the last."""

from collections import Counter
from collections.abc import Sequence

import click


def check_repeated_options(context: click.Context, arguments: Sequence[str]) -> None:
    """Raise `click.UsageError` if `arguments` repeat a single-valued option of `context.command`."""
    _, _, parsed_parameters = context.command.make_parser(context).parse_args(list(arguments))
    for parameter, count in Counter(parsed_parameters).items():
        if count > 1 and not parameter.multiple:
            flag = max(parameter.opts, key=len)
            raise click.UsageError(
                f"{flag} is given {count} times, and is not repeatable. Keep one.", context
            )
