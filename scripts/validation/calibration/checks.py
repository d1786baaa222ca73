"""The validation commands that calibrate the variance, SNP × covariate and rank tests."""

from typing import Any

import click

from scripts.validation.pairs.command import pairs
from scripts.validation.screen import screen

# A command, and the values that replace the defaults of its options.
CHECKS: dict[str, tuple[click.Command, dict[str, Any]]] = {
    "screens": (screen, {"checks": ("calls", "dosages"), "tests": ("variance", "interaction")}),
    "anchors": (screen, {"checks": ("anchors",)}),
    "rank": (pairs, {"checks": ("rank-null",)}),
}


def run_check(name: str, seed: int) -> bool:
    """Print the table of the check `name`, and return whether it passes."""
    command, options = CHECKS[name]
    try:
        click.get_current_context().invoke(command, seed=seed, **options)
    except SystemExit as exit_request:
        return not exit_request.code
    return True
