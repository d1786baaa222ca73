"""Entry point of `python -m scripts.validation`."""

import click

from scripts.measurements import CONTEXT_SETTINGS
from scripts.validation.background import background
from scripts.validation.calibration.command import calibration
from scripts.validation.cluster import cluster
from scripts.validation.formats import formats
from scripts.validation.gene_pair_power import pathgxg_power
from scripts.validation.gene_pair_prefilter import pathgxg_prefilter
from scripts.validation.gene_pairs import pathgxg, pathgxg_tails
from scripts.validation.gene_pairs_in_mice import pathgxg_mice
from scripts.validation.glmnet import glmnet
from scripts.validation.pairs.command import pairs
from scripts.validation.power import power
from scripts.validation.prefilter import prefilter
from scripts.validation.screen import screen

COMMANDS = [
    background,
    calibration,
    cluster,
    formats,
    glmnet,
    pairs,
    pathgxg,
    pathgxg_mice,
    pathgxg_power,
    pathgxg_prefilter,
    pathgxg_tails,
    power,
    prefilter,
    screen,
]


@click.group(commands=COMMANDS, context_settings=CONTEXT_SETTINGS)
def main() -> None:
    """Validate gxg. A command exits with status 1 if a result is outside its acceptance limits."""


if __name__ == "__main__":
    main()
