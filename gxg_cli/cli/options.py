"""Factories of click options. The configurations validate the values, and supply the defaults."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource
from click.shell_completion import CompletionItem

type Decorator = Callable[[Callable[..., Any]], Any]


def combine_options(*options: Decorator) -> Decorator:
    """Return a decorator that adds `options` in order."""

    def add_options(command: Callable[..., Any]) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return add_options


def get_given_options(context: click.Context) -> dict[str, Any]:
    """Return the values of the options that are on the command line, by parameter name."""
    return {
        name: value
        for name, value in context.params.items()
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE
    }


def make_value_option(
    flag: str, value_type: Any, default: Any, metavar: str | None, help: str, **settings: Any
) -> Decorator:
    """Return an option whose help shows `default`."""
    return click.option(
        flag, type=value_type, default=default, show_default=True, metavar=metavar, help=help, **settings
    )


def make_choice_option(flag: str, choices: Iterable[str], default: str, help: str) -> Decorator:
    """Return an option that takes one of `choices`."""
    return make_value_option(
        flag, click.Choice([str(choice) for choice in choices]), str(default), None, help
    )


def make_file_option(flag: str, help: str, **settings: Any) -> Decorator:
    """Return an option that names one input file."""
    path_type = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
    return click.option(flag, type=path_type, help=help, **settings)


def make_files_option(flag: str, help: str) -> Decorator:
    """Return a repeatable option whose files together make one list."""
    return make_file_option(flag, f"{help.removesuffix('.')}; repeatable.", multiple=True)


def make_names_option(flag: str, help: str, metavar: str = "A,B") -> Decorator:
    """Return a repeatable option that takes comma-separated names."""
    return click.option(flag, multiple=True, metavar=metavar, help=help)


def make_prefix_option(flag: str, help: str, **settings: Any) -> Decorator:
    """Return an option that takes the start of file names, which the shell completes."""
    return click.option(flag, metavar="PREFIX", shell_complete=_complete_path, help=help, **settings)


def _complete_path(context: click.Context, parameter: click.Parameter, text: str) -> list[CompletionItem]:
    return [CompletionItem(text, type="file")]
