"""Entry point of `python -m scripts.studies`."""

import click

from scripts.measurements import CONTEXT_SETTINGS
from scripts.studies.limepi.command import limepi
from scripts.studies.pathgxg.command import pathgxg


@click.group(commands=[limepi, pathgxg], context_settings=CONTEXT_SETTINGS)
def main() -> None:
    """Replicate the simulation study of a paper."""


if __name__ == "__main__":
    main()
