"""Measured values with acceptance limits, and the options that the commands share."""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import click

CONTEXT_SETTINGS = {"show_default": True}
DATA_DIRECTORY_TYPE = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)

data_option = click.option(
    "--data",
    "data_directory",
    type=DATA_DIRECTORY_TYPE,
    required=True,
    help="Directory of the public cohorts.",
)
seed_option = click.option("--seed", default=1)
threads_option = click.option("--threads", "thread_count", type=click.IntRange(1), default=1)


@dataclass(frozen=True)
class Measurement:
    """A value with inclusive limits. One without limits is only reported; NaN never passes."""

    name: str
    value: float
    minimum: float = -math.inf
    maximum: float = math.inf
    detail: str = "."

    @property
    def is_passed(self) -> bool:
        return bool(self.minimum <= self.value <= self.maximum)

    def format_row(self) -> str:
        bounds = (">=", self.minimum), ("<=", self.maximum)
        limit = " ".join(f"{operator} {bound:.6g}" for operator, bound in bounds if math.isfinite(bound))
        value = f"{self.value:.0f}" if self.value >= 1000 else f"{self.value:.4g}"
        status = "FAIL" if not self.is_passed else "pass" if limit else "."
        return "\t".join([self.name, value, limit or ".", status, self.detail])


def report_and_exit(checks: Iterable[tuple[str, Iterable[Measurement]]]) -> NoReturn:
    """Print the measurements of each named check as they arrive. Exit with status 1 if any fails."""
    outcomes = []
    click.echo("#CHECK\tMEASUREMENT\tVALUE\tLIMIT\tVERDICT\tDETAIL")
    for name, measurements in checks:
        for measurement in measurements:
            click.echo(f"{name}\t{measurement.format_row()}")
            outcomes.append(measurement.is_passed)
    if not outcomes:
        raise click.UsageError("The options select no measurement.")
    sys.exit(0 if all(outcomes) else 1)
