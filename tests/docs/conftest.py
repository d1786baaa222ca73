import os
import sysconfig

import click
import pytest

from gxg_cli.cli.main import gxg


@pytest.fixture(scope="session")
def commands():
    """Every click command and group, keyed by its path, such as "gxg limepi pairs"."""

    def iter_commands(command_path, command):
        yield command_path, command
        if isinstance(command, click.Group):
            context = click.Context(command)
            for name in command.list_commands(context):
                yield from iter_commands(f"{command_path} {name}", command.get_command(context, name))

    return dict(iter_commands("gxg", gxg))


@pytest.fixture(scope="session")
def environment():
    """Environment variables with this installation's scripts directory first on PATH."""
    return {**os.environ, "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
